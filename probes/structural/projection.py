"""Hewitt and Manning's two probes: a linear map under which squared lengths match a tree.

Targets of shape (words, words) are distances, matched by `|B(x_i - x_j)|²`; targets of shape
(words,) are depths, matched by `|B x_i|²`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from features.extraction.devices import resolve_device
from probes.shared.gpu import making_room
from probes.shared.statistics.arrays import Array

BATCH_SENTENCES = 20
MIN_STEPS_PER_CHECK = 50
MAX_CHECKS = 40
PATIENCE = 4
DECAY = 0.3
# Over the square root of the width, this is the paper's 0.001 for a model of BERT's size.
LEARNING_RATE = 0.03


@dataclass(frozen=True)
class Sentences:
    vectors: Sequence[Array]  # each (words, dim)
    targets: Sequence[Array]


def squared_distances(projection: Array, vectors: Array) -> Array:
    """(words, words), for a `projection` (rank, dim) and a sentence's `vectors` (words, dim)."""
    from scipy.spatial.distance import pdist, squareform

    return np.asarray(squareform(pdist(vectors @ projection.T, "sqeuclidean")))


def squared_norms(projection: Array, vectors: Array) -> Array:
    """(words,)"""
    return np.asarray(np.square(vectors @ projection.T).sum(axis=1))


@making_room
def fit_projection(
    train: Sentences,
    dev: Sentences,
    rank: int,
    seed: int,
    device: str = "cpu",
    streamed: bool = False,
) -> Array:
    """The map (rank, dim) with the least absolute error on `dev`, trained with Adam.

    A check without gain lowers the learning rate, and `PATIENCE` of those end the training.
    """
    target, generator = resolve_device(device), torch.Generator().manual_seed(seed)
    centre, factor = _scaling(train)
    home = torch.device("cpu") if streamed else target
    batches, dev_batches = (_batches(each, centre, factor, home) for each in (train, dev))
    dim = len(factor)
    weight = torch.randn(dim, rank, generator=generator) / math.sqrt(dim * rank)
    weight = weight.to(target).requires_grad_()
    optimiser = torch.optim.Adam([weight], LEARNING_RATE / math.sqrt(dim), fused=True)
    best, least, failures = weight.detach().clone(), math.inf, 0
    for _ in range(MAX_CHECKS):
        for _ in range(math.ceil(MIN_STEPS_PER_CHECK / len(batches))):
            for index in torch.randperm(len(batches), generator=generator).tolist():
                optimiser.zero_grad()
                batches[index].loss(weight).backward()
                optimiser.step()
        with torch.no_grad():
            loss = sum(float(batch.loss(weight)) for batch in dev_batches)
        if loss < least:
            best, least = weight.detach().clone(), loss
        elif (failures := failures + 1) < PATIENCE:
            optimiser.param_groups[0]["lr"] *= DECAY
        else:
            break
    return np.asarray(best.cpu().numpy().T * factor)


@dataclass(frozen=True)
class _Batch:
    """Sentences of about one length, padded. Each sentence's `shares` sum to one."""

    vectors: torch.Tensor  # (sentences, words, dim)
    targets: torch.Tensor  # (sentences, words, words) or (sentences, words)
    shares: torch.Tensor  # likewise; zero for padding

    def loss(self, weight: torch.Tensor) -> torch.Tensor:
        points = self.vectors.to(weight.device) @ weight
        predicted = points.square().sum(dim=-1)
        if self.targets.ndim == 3:
            predicted = predicted[:, :, None] + predicted[:, None, :] - 2 * points @ points.mT
        errors = (predicted - self.targets.to(weight.device)).abs()
        return (errors * self.shares.to(weight.device)).sum()


def _scaling(train: Sentences) -> tuple[Array, Array]:
    """A centre and a factor for each input, so that one learning rate suits every model.

    Neither changes what a probe can express: the factor goes into the map, and only distances,
    which no shift alters, are centred.
    """
    words = np.concatenate(train.vectors)
    centre = np.zeros(words.shape[1], np.float32)
    if train.targets[0].ndim == 2:
        centre[:] = words.mean(axis=0, dtype=np.float64)
    words -= centre
    size = np.sqrt(np.square(words, out=words).mean(axis=0, dtype=np.float64))
    return centre, np.divide(1, size, out=np.zeros_like(centre), where=size > 0)


def _batches(data: Sentences, centre: Array, factor: Array, device: torch.device) -> list[_Batch]:
    order = np.argsort([len(each) for each in data.vectors], kind="stable")
    batches = []
    for members in np.array_split(order, math.ceil(len(order) / BATCH_SENTENCES)):
        vectors = [torch.from_numpy((data.vectors[i] - centre) * factor) for i in members]
        targets = np.zeros((len(members), *data.targets[members[-1]].shape), np.float32)
        shares = np.zeros_like(targets)
        for row, gold in enumerate(data.targets[i] for i in members):
            filled = tuple(slice(size) for size in gold.shape)
            targets[row][filled], shares[row][filled] = gold, 1 / gold.size
        parts = (pad_sequence(vectors, True), torch.from_numpy(targets), torch.from_numpy(shares))
        batches.append(_Batch(*(part.to(device) for part in parts)))
    return batches
