"""Scores that are no plain mean over examples, with intervals from leaving out whole groups.

`y` is (n,) and `predicted` is (seeds, n). A score is the mean over the seeds.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, divided, fewest_draws, jackknife_interval
from probes.shared.statistics.resampling import jackknife_sums, unit_indices


def balanced_accuracy(y: Array, predicted: Array, groups: ArrayLike | None = None) -> Estimate:
    """The mean recall of the classes in `y`; undefined unless there are two."""
    if len(np.unique(y)) < 2:
        return Estimate(np.nan, None, None, len(y))
    units, classes = unit_indices(groups, len(y)), int(y.max()) + 1
    right = np.atleast_2d(predicted) == y
    hits = _tally(y, classes, units, right.sum(axis=0)) / len(right)
    recall = _mean_over_classes(hits, _tally(y, classes, units))
    return jackknife_interval(recall, len(y), _fewest_draws(y, groups))


def macro_f1(y: Array, predicted: Array, groups: ArrayLike | None = None) -> Estimate:
    """The mean F1 of the classes that are in `y` or are predicted, as in scikit-learn."""
    if not len(y):
        return Estimate(np.nan, None, None, 0)
    units, classes = unit_indices(groups, len(y)), int(max(y.max(), np.max(predicted))) + 1
    support = _tally(y, classes, units)
    by_seed = [
        _mean_over_classes(
            2 * _tally(y, classes, units, guesses == y), support + _tally(guesses, classes, units)
        )
        for guesses in np.atleast_2d(predicted)
    ]
    return jackknife_interval(np.mean(by_seed, axis=0), len(y), _fewest_draws(y, groups))


def r2(y: Array, predicted: Array, groups: ArrayLike | None = None) -> Estimate:
    """The share of the variance of `y` that is explained; undefined if `y` is constant."""
    if not len(y) or y.min() == y.max():
        return Estimate(np.nan, None, None, len(y))
    y = y.astype(np.float64)
    centred = y - np.median(y)
    errors = np.square(np.atleast_2d(predicted) - y).mean(axis=0)
    terms = np.column_stack([np.ones(len(y)), centred, centred**2, errors])
    n, sums, squares, residual = jackknife_sums(terms, unit_indices(groups, len(y))).T
    scores = 1 - divided(residual, squares - divided(sums**2, n))
    estimate = jackknife_interval(scores, len(y))
    return estimate if estimate.high is None else replace(estimate, high=min(estimate.high, 1.0))


def r2_shares(y: Array, predicted: Array) -> Array:
    """(n,) values whose mean is `r2`, and whose spread is its own to first order.

    Two fits' shares can thus be subtracted for a paired interval, as hits can.
    """
    errors = np.square(np.atleast_2d(predicted) - y).mean(axis=0)
    squares = np.square(y - y.mean())
    if y.min() == y.max():
        return np.full(len(y), np.nan)
    unexplained = errors.mean() / squares.mean()
    shares: Array = 1 - unexplained - (errors - unexplained * squares) / squares.mean()
    return shares


def _fewest_draws(y: Array, groups: ArrayLike | None) -> float:
    """Where each class weighs the same."""
    return fewest_draws(1 / np.bincount(y)[y], groups)


def _tally(labels: Array, classes: int, units: Array, weights: Array | float = 1.0) -> Array:
    """Jackknife counts (1 + units, classes) of the examples with each label."""
    n = len(labels)
    one_hot = sparse.csr_array((np.ones(n) * weights, (np.arange(n), labels)), shape=(n, classes))
    return jackknife_sums(one_hot, units)


def _mean_over_classes(hits: Array, totals: Array) -> Array:
    return divided((hits / np.maximum(totals, 1)).sum(axis=1), np.count_nonzero(totals, axis=1))
