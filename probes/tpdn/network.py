"""The Tensor Product Decomposition Network of McCoy et al. (2019), with frozen fillers.

It computes W vec(sum of role ⊗ (P filler + p)) + b. The projection and the final map are both
linear, so they fold into one matrix over the fillers and a constant. The functions that can
be learned stay the same, and no token is ever multiplied by a matrix.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from features.extraction.devices import resolve_device
from probes.shared.gpu import making_room
from probes.shared.statistics.arrays import Array
from probes.tpdn.roles import ROLE_DIM, Bindings

BATCH_SIZE = 128
MIN_STEPS = 20  # an epoch: a small corpus gets smaller batches, or it would be stopped too early
MAP_RATE, ROLE_RATE = 2e-3, 1e-2
# Roles start almost equal, so the network starts as a bag of words and learns what sets them apart.
ROLE_SPREAD = 0.03
BIAS_INPUT = 0.2  # beside fillers of length 1, a larger one would swamp the first steps
MIN_GAIN = 1e-3
PATIENCE = 4
MAX_EPOCHS = 300


class TensorNetwork(nn.Module):
    """A role's embedding is a shared part plus its own, which stays zero for an unseen role."""

    def __init__(
        self, bindings: Bindings, train: Array, outputs: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        seen = np.bincount(bindings.roles, train[bindings.sentences]) > 0
        # Fewer roles than dimensions span no more than their number.
        role_dim = min(ROLE_DIM, int(seen.sum()))
        self.table = nn.Buffer(_standardised(bindings, train))
        self.fillers = nn.Buffer(torch.tensor(bindings.fillers, dtype=torch.int64))
        self.roles = nn.Buffer(torch.tensor(bindings.roles, dtype=torch.int64))
        self.lengths = nn.Buffer(torch.tensor(np.bincount(bindings.sentences)))
        self.starts = nn.Buffer(self.lengths.cumsum(0) - self.lengths)
        own = ROLE_SPREAD * torch.randn(len(seen), role_dim, generator=generator)
        self.own = nn.Parameter(own * torch.tensor(seen)[:, None])
        self.shared = nn.Parameter(torch.eye(role_dim)[0])
        self.map = nn.Parameter(torch.zeros(role_dim * self.table.shape[1], outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, sentences: Tensor) -> Tensor:
        """From the sentences' numbers (batch,) to their vectors (batch, outputs)."""
        lengths = self.lengths[sentences]
        offsets = lengths.cumsum(0) - lengths
        tokens = (self.starts[sentences] - offsets).repeat_interleave(lengths)
        tokens += torch.arange(len(tokens), device=tokens.device)
        fillers, roles = self.fillers[tokens], self.shared + self.own[self.roles[tokens]]
        # Row k of a sum of outer products is a sum of fillers, weighted by their roles' entry k.
        rows = [
            functional.embedding_bag(
                fillers, self.table, offsets, mode="sum", per_sample_weights=weights
            )
            for weights in roles.T.contiguous()
        ]
        return torch.addmm(self.bias, torch.cat(rows, dim=1), self.map)


@dataclass(frozen=True)
class NetworkFit:
    predictions: Array  # (test sentences, dim), from the best epoch on validation data
    epochs: int
    converged: bool


@making_room
def fit_network(
    bindings: Bindings,
    targets: Array,
    masks: tuple[Array, Array, Array],
    seed: int,
    device: str = "cpu",
    streamed: bool = False,
) -> NetworkFit:
    """Fit `targets` (sentences, dim) by Adam. `masks` mark the train, dev and test sentences.

    An epoch that gains under `MIN_GAIN` of the error on dev halves the learning rates, and
    `PATIENCE` of those end the training.
    """
    target = resolve_device(device)
    generator = torch.Generator().manual_seed(seed)
    network = TensorNetwork(bindings, masks[0], targets.shape[1], generator).to(target)
    # One scale for all dimensions keeps the loss proportional to the mean squared error.
    mean = targets[masks[0]].mean(axis=0)
    scale = float((targets[masks[0]] - mean).std()) or 1.0
    home = "cpu" if streamed else target
    y = torch.as_tensor((targets - mean) / scale, dtype=torch.float32, device=home)
    train, dev, test = (torch.as_tensor(np.flatnonzero(mask), device=home) for mask in masks)
    optimiser = torch.optim.Adam(
        [
            {"params": [network.map, network.bias], "lr": MAP_RATE},
            {"params": [network.own, network.shared], "lr": ROLE_RATE},
        ],
        fused=True,
    )
    batch_size = min(BATCH_SIZE, max(1, len(train) // MIN_STEPS))
    best, stalls, epochs = float("inf"), 0, 0
    checkpoint: list[Tensor] = []
    while stalls < PATIENCE and epochs < MAX_EPOCHS:
        for batch in train[torch.randperm(len(train), generator=generator)].split(batch_size):
            optimiser.zero_grad()
            functional.mse_loss(network(batch), y[batch].to(target)).backward()
            optimiser.step()
        epochs += 1
        error = float(functional.mse_loss(_predict(network, dev), y[dev].cpu()))
        if error > (1 - MIN_GAIN) * best:
            stalls += 1
            for group in optimiser.param_groups:
                group["lr"] /= 2
        if error < best:
            best, checkpoint = error, [each.detach().clone() for each in network.parameters()]
    for parameter, saved in zip(network.parameters(), checkpoint, strict=True):
        parameter.data = saved
    predictions = _predict(network, test).numpy() * scale + mean
    return NetworkFit(predictions, epochs, stalls == PATIENCE)


@torch.no_grad()
def _predict(network: TensorNetwork, sentences: Tensor) -> Tensor:
    return torch.cat([network(batch).cpu() for batch in sentences.split(1024)])


def _standardised(bindings: Bindings, train: Array) -> Tensor:
    """The fillers centred, at a typical length of 1, with a constant appended for the bias."""
    table = bindings.embeddings
    shares = np.bincount(bindings.fillers, train[bindings.sentences], len(table))
    centred = table - np.average(table, axis=0, weights=shares)
    centred /= np.sqrt(np.average(np.square(centred).sum(axis=1), weights=shares)) or 1.0
    padded = np.column_stack([centred, np.full(len(table), BIAS_INPUT)])
    return torch.tensor(padded, dtype=torch.float32)
