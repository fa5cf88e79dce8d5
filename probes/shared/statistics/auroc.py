"""The area under the ROC curve: how often a class's example outscores one of another class."""

import numpy as np
from numpy.typing import ArrayLike

from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, divided, fewest_draws, jackknife_interval
from probes.shared.statistics.resampling import unit_indices


def auroc(
    y: Array, scores: Array, groups: ArrayLike | None = None, folds: Array | None = None
) -> Estimate:
    """From `scores` (seeds, n, classes), the mean over seeds and over each class against the rest.

    Ties count half. Different folds' probes score on different scales, so only examples of one
    fold are compared.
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
    return jackknife_interval(means, len(y), fewest_draws(y == present[sizes.argmin()], groups))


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
