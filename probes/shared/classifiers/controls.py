"""Controls that tell what the vectors hold from what a probe can learn by itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, logsumexp

from probes.shared.classifiers.fitted import Data, Fitted
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import group_indices

# Where the online code's portions end, as in Voita and Titov (2020).
PORTIONS = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.0625, 0.125, 0.25, 0.5, 1.0)
VALIDATION_SHARE = 0.1
# Factors on a probe's logits. Zero is the uniform code.
SHARPNESS = (0.0, *(2 ** (exponent / 2) for exponent in range(-8, 5)))


@dataclass(frozen=True)
class Codelength:
    """What it costs to send some labels."""

    bits: float  # to one who has the vectors
    uniform_bits: float  # to one who knows only the classes
    prior_bits: float  # to one who knows how frequent each is
    labels: int
    first_portion: float  # the share of the labels that is sent before any probe is fitted


def control_labels(types: Sequence[str], y: Array, train_mask: Array, seed: int) -> Array:
    """Hewitt and Liang's control task: one label a word type, drawn from the training labels."""
    names, index = np.unique(np.asarray(types, np.dtypes.StringDType()), return_inverse=True)
    labels: Array = np.random.default_rng(seed).choice(y[train_mask], len(names))[index]
    return labels


def shuffled_labels(y: Array, seed: int) -> Array:
    """The same labels in a random order: the control for examples that have no word type."""
    return np.random.default_rng(seed).permutation(y)


def online_codelength(
    fit: Callable[[Data, Data], Fitted],
    train: Data,
    classes: int,
    seed: int,
    groups: ArrayLike | None = None,
) -> float:
    """Voita and Titov's online code: the bits that send the labels to one who has the vectors.

    Whole groups go in a random order. The first portion is coded uniformly, and each later one
    by `fit(training, validation)` on a split of what was sent before it.
    """
    turn, ends = _order(groups, len(train.y), seed)
    nats = np.count_nonzero(turn < ends[0]) * np.log(classes)
    for sent, end in pairwise(ends):
        cut = sent - max(1, round(VALIDATION_SHARE * sent))
        dev = train.take((cut <= turn) & (turn < sent))
        probe = fit(train.for_one_fit(turn < cut), dev)
        nats += _portion_cost(probe, dev, train.take((sent <= turn) & (turn < end)))
    return float(nats / np.log(2))


def first_portion(groups: ArrayLike, seed: int) -> float:
    """The share of the labels that `online_codelength` codes uniformly."""
    turn, ends = _order(groups, np.size(groups), seed)
    return float(np.mean(turn < ends[0]))


def _order(groups: ArrayLike | None, n: int, seed: int) -> tuple[Array, list[int]]:
    """The turn at which each example's group is sent, and the turns at which portions end."""
    index = group_indices(groups, n)
    count = int(index.max()) + 1
    # A fit needs one group to train on and one to validate on.
    ends = sorted({max(2, round(portion * count)) for portion in PORTIONS})
    return np.random.default_rng(seed).permutation(count)[index], ends


def _portion_cost(probe: Fitted, dev: Data, portion: Data) -> float:
    """Nats for a portion's labels, under a Bayesian mixture of sharper and flatter probes.

    A probe tuned for accuracy can be far too sure of itself, and the code would then measure
    that. The mixture's weights follow only labels already sent, so the receiver can decode it.
    """
    before = _log_likelihoods(probe, dev)
    return float(logsumexp(before) - logsumexp(before + _log_likelihoods(probe, portion)))


def _log_likelihoods(probe: Fitted, data: Data) -> Array:
    logits = probe.log_probabilities(data.x)
    true = np.arange(len(data.y)), data.y
    return np.array([log_softmax(s * logits, 1)[true].sum(dtype=np.float64) for s in SHARPNESS])
