"""Scores that are no plain mean over examples, with intervals from leaving out whole groups.

`y` is (n,) and `predicted` is (seeds, n). A score is the mean over the seeds.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import (
    Estimate,
    as_proportion,
    divided,
    estimate_of,
    fewest_draws,
    jackknife_interval,
    jackknife_sums,
    unit_indices,
)


def balanced_accuracy(y: Array, predicted: Array, groups: ArrayLike | None = None) -> Estimate:
    """The mean recall of the classes in `y`; undefined unless there are two."""
    if len(np.unique(y)) < 2:
        return Estimate(np.nan, None, None, len(y))
    units, classes = unit_indices(groups, len(y)), int(y.max()) + 1
    right = np.atleast_2d(predicted) == y
    hits = _tally(y, classes, units, right.sum(axis=0)) / len(right)
    recall = _mean_over_classes(hits, _tally(y, classes, units))
    return jackknife_interval(recall, len(y), _fewest_draws(y, groups), groups=groups)


def macro_f1(y: Array, predicted: Array, groups: ArrayLike | None = None) -> Estimate:
    """The mean F1 of the classes that are in `y` or are predicted, as in scikit-learn.

    A few examples of a class give it a lower F1 than many would, so the interval's upper end
    allows for half a hit more in each class.
    """
    if not len(y):
        return Estimate(np.nan, None, None, 0)
    units, classes = unit_indices(groups, len(y)), int(max(y.max(), np.max(predicted))) + 1
    support, by_seed, shortfalls = _tally(y, classes, units), [], []
    for guesses in np.atleast_2d(predicted):
        hits = 2 * _tally(y, classes, units, guesses == y)
        totals = support + _tally(guesses, classes, units)
        by_seed.append(_mean_over_classes(hits, totals))
        shortfalls.append(_gain_of_half_a_hit(hits[0], totals[0]))
    plain = jackknife_interval(np.mean(by_seed, axis=0), len(y), groups=groups)
    if not (plain.spread and plain.groups):
        return plain
    spread = as_proportion(plain.value, plain.spread, len(y), _fewest_draws(y, groups))
    spread = replace(spread, shortfall=float(np.mean(shortfalls)))
    return estimate_of(plain.value, spread, len(y), plain.groups)


def auroc(
    y: Array, scores: Array, groups: ArrayLike | None = None, folds: Array | None = None
) -> Estimate:
    """How often a class's example outscores one of another class, averaged over the classes.

    `scores` is (seeds, n, classes). Ties count half. Different folds' probes score on different
    scales, so only examples of one fold are compared.
    """
    present, sizes = np.unique(y, return_counts=True)
    if len(present) < 2:
        return Estimate(np.nan, None, None, len(y))
    units = unit_indices(groups, len(y))
    folds = np.zeros_like(y) if folds is None else folds
    classes = present[1:] if scores.shape[2] == 2 else present  # two classes have one curve
    areas = np.array(
        [_areas(by_seed[:, c], y == c, units, folds) for by_seed in scores for c in classes]
    )
    means = divided(np.nansum(areas, axis=0), np.isfinite(areas).sum(axis=0))
    # At worst, an order is only as sure as the rarest class is large.
    fewest = fewest_draws(y == present[sizes.argmin()], groups)
    return jackknife_interval(means, len(y), fewest, groups=groups)


def r2(y: Array, predicted: Array, groups: ArrayLike | None = None) -> Estimate:
    """The share of the variance of `y` that is explained; undefined if `y` is constant."""
    return mean_r2([y], [predicted], groups)


def mean_r2(ys: Sequence[Array], predicted: Sequence[Array], groups: ArrayLike | None) -> Estimate:
    """Over several targets of the same examples."""
    n = len(ys[0])
    if not n or any(y.min() == y.max() for y in ys):
        return Estimate(np.nan, None, None, n)
    units = unit_indices(groups, n)
    scores = [_jackknife_r2(*each, units) for each in zip(ys, predicted, strict=True)]
    return jackknife_interval(np.mean(scores, axis=0), n, groups=groups).within((None, 1))


def _jackknife_r2(y: Array, predicted: Array, units: Array) -> Array:
    y = y.astype(np.float64)
    centred = y - np.median(y)
    errors = np.square(np.atleast_2d(predicted) - y).mean(axis=0)
    terms = np.column_stack([np.ones(len(y)), centred, centred**2, errors])
    n, sums, squares, residual = jackknife_sums(terms, units).T
    return 1 - divided(residual, squares - divided(sums**2, n))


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


def _gain_of_half_a_hit(hits: Array, totals: Array) -> float:
    """In the mean F1, if every class had it. F1 counts a hit twice, above and below the line."""
    return float(np.mean(((hits + 1) / (totals + 1) - divided(hits, totals))[totals > 0]))


def _areas(scores: Array, positive: Array, units: Array, folds: Array) -> Array:
    """The area with all examples, and then without each unit in turn."""
    within_units = units * (folds.max() + 1) + folds

    def ordered_pairs(ranks: Array) -> Array:
        by_example, inside = (_wins(ranks, positive, blocks) for blocks in (folds, within_units))
        # A pair is counted at both of its examples.
        lost = np.bincount(units, by_example - inside / 2)
        return np.asarray(by_example.sum() / 2 - np.concatenate([[0], lost]))

    ranks = np.unique(scores, return_inverse=True)[1]
    return divided(ordered_pairs(ranks), 2 * ordered_pairs(np.zeros_like(ranks)))


def _wins(ranks: Array, positive: Array, blocks: Array) -> Array:
    """For each example, in how many of its block's pairs with it the positive ranks higher."""
    size, wins = int(ranks.max()) + 1, np.zeros(len(ranks))
    for side, oriented in ((positive, ranks), (~positive, size - 1 - ranks)):
        keys = blocks * size + oriented
        others = np.sort(keys[~side])
        below, up_to = (others.searchsorted(keys[side], end) for end in ("left", "right"))
        wins[side] = (below + up_to) / 2 - others.searchsorted(blocks[side] * size)
    return wins
