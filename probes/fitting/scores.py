"""Scores that are no plain mean over examples, with intervals from resampling whole groups.

`y` is (n,) and `predicted` is (seeds, n). A score is the mean over the seeds.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from probes.fitting.fitted import Array
from probes.fitting.intervals import (
    Estimate,
    Resamples,
    group_indices,
    proportion_interval,
    ratio_interval,
    resample_weights,
)


def balanced_accuracy(y: Array, predicted: Array, groups: ArrayLike | None = None) -> Estimate:
    """The mean recall of the classes in `y`; undefined unless there are two."""
    if len(np.unique(y)) < 2:
        return Estimate(np.nan, None, None, len(y))
    index = group_indices(groups, len(y))
    tally = _Tally(index, y, predicted)
    hits = tally(y, (np.atleast_2d(predicted) == y).mean(axis=0))
    return _estimate(_mean_over_classes(hits, tally(y)), y, index)


def macro_f1(y: Array, predicted: Array, groups: ArrayLike | None = None) -> Estimate:
    """The mean F1 of the classes that are in `y` or are predicted, as in scikit-learn."""
    if not len(y):
        return Estimate(np.nan, None, None, 0)
    index = group_indices(groups, len(y))
    tally = _Tally(index, y, predicted)
    support = tally(y)
    by_seed = [
        _mean_over_classes(2 * tally(y, guesses == y), support + tally(guesses))
        for guesses in np.atleast_2d(predicted)
    ]
    return _estimate(np.mean(by_seed, axis=0), y, index)


def r2(y: Array, predicted: Array, groups: ArrayLike | None = None) -> Estimate:
    """The share of the variance of `y` that is explained; undefined if `y` is constant."""
    if not len(y) or y.min() == y.max():
        return Estimate(np.nan, None, None, len(y))
    y = y.astype(np.float64)
    total = np.square(y - y.mean())
    residual = np.square(np.atleast_2d(predicted) - y).mean(axis=0)
    return ratio_interval(total - residual, total, groups)


class _Tally:
    """Counts examples by class: (1 + resamples, classes), the first row for the data as it is."""

    def __init__(self, index: Array, y: Array, predicted: Array) -> None:
        drawn = resample_weights(index)
        self.resamples = Resamples(drawn.units, np.insert(drawn.counts, 0, 1, axis=0))
        self.shape = len(y), int(max(y.max(), np.max(predicted))) + 1

    def __call__(self, labels: Array, weights: Array | float = 1.0) -> Array:
        cells = np.arange(len(labels)), labels
        one_hot = sparse.csr_array((np.ones(len(labels)) * weights, cells), shape=self.shape)
        return self.resamples.sums(one_hot)


def _mean_over_classes(hits: Array, totals: Array) -> Array:
    means: Array = (hits / np.maximum(totals, 1)).sum(axis=1) / np.count_nonzero(totals, axis=1)
    return means


def _estimate(scores: Array, y: Array, index: Array) -> Estimate:
    """Only the resamples' variance is used: rare classes bias their percentiles."""
    value, groups = float(scores[0]), int(index.max()) + 1
    if groups < 2:
        return Estimate(value, None, None, len(y))
    variance = scores[1:].var() * groups / (groups - 1)
    return proportion_interval(value, variance, len(y), groups)
