"""95% intervals and a paired test. Examples of one group (a sentence's words) count as one draw.

Intervals come from the jackknife over groups. With few or unequal groups, such as authors, it
keeps close to its stated rate where the percentile bootstrap is much too short.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from probes.shared.statistics.arrays import Array

SIGN_FLIPS = 10_000
# More groups than this are pooled at random into this many units. Units are as independent as
# groups are, so an interval's width moves by a few percent, while its cost stops growing.
MAX_UNITS = 1000


@dataclass(frozen=True)
class Estimate:
    """A value from `n` examples: NaN if undefined. Fewer than two groups give no interval."""

    value: float
    low: float | None
    high: float | None
    n: int


def mean_interval(
    values: ArrayLike, groups: ArrayLike | None = None, *, is_proportion: bool
) -> Estimate:
    """The mean of `values` (n,), with a standard error that allows for the groups.

    A proportion, such as a mean of hits, gets Wilson's interval at the effective sample size.
    Anything else gets Student's, which does not depend on the values' unit.
    """
    values = np.asarray(values, np.float64)
    wilson = partial(_wilson, fewest=fewest_draws(np.ones(len(values)), groups))
    return _of_a_mean(values, groups, wilson if is_proportion else _student)


def difference_interval(
    differences: ArrayLike, groups: ArrayLike | None = None, *, of_hits: bool = True
) -> Estimate:
    """The mean of paired `differences` (n,). Swapping the two sides mirrors the interval.

    Two good classifiers differ on few examples, and so few understate the variance. With `of_hits`
    it counts one more win and one more loss, as in Bonett and Price (2012).
    """

    def interval(value: float, variance: float, draws: float, n: int) -> Estimate:
        if not of_hits:
            return _student(value, variance, draws, n)
        widened = variance + 2 / n**2
        if variance:  # Satterthwaite again: the added part is certain
            most = group_indices(groups, n).max() + 1
            draws = min(1 + (draws - 1) * (widened / variance) ** 2, most)
        margin = _quantile(draws) * float(np.sqrt(widened))
        return Estimate(value, max(value - margin, -1.0), min(value + margin, 1.0), n)

    return _of_a_mean(np.asarray(differences, np.float64), groups, interval)


def ratio_interval(
    numerators: ArrayLike,
    denominators: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    is_proportion: bool,
) -> Estimate:
    """`sum(numerators) / sum(denominators)`. It is a proportion if each is a part of its whole."""
    terms = np.column_stack([numerators, denominators]).astype(np.float64)
    if not len(terms):
        return Estimate(np.nan, None, None, 0)
    ratios = divided(*jackknife_sums(terms, unit_indices(groups, len(terms))).T)
    fewest = fewest_draws(terms[:, 1], groups) if is_proportion else None
    return jackknife_interval(ratios, len(terms), fewest)


def jackknife_interval(scores: Array, n: int, fewest: float | None = None) -> Estimate:
    """The estimate from a score that was computed on each row of `jackknife_sums`.

    A proportion is given with its `fewest_draws`.
    """
    value = float(scores[0])
    if len(scores) < 3 or not np.isfinite(scores).all():
        return Estimate(value, None, None, n)
    interval = _student if fewest is None else partial(_wilson, fewest=fewest)
    return interval(value, *_spread(scores[1:] - value), n)


def fewest_draws(weights: Array, groups: ArrayLike | None) -> float:
    """Kish's count: what the examples are worth if each group is all right or all wrong."""
    totals = np.bincount(group_indices(groups, len(weights)), weights)
    return float(totals.sum() ** 2 / (totals @ totals or 1))


def divided(top: Array, bottom: Array) -> Array:
    """`top / bottom`, and NaN where `bottom` is zero."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))


def paired_p_value(differences: ArrayLike, groups: ArrayLike | None = None) -> float:
    """Two-sided sign-flip test of a zero mean difference; exact when few groups differ.

    SciPy's `permutation_test` gives the same, and takes five times as long on 1,000 groups.
    """
    differences = np.asarray(differences, np.float64)
    if not len(differences) or not np.isfinite(differences).all():
        return np.nan
    sums = np.bincount(group_indices(groups, len(differences)), differences)
    sums = sums[sums != 0]
    if not len(sums):
        return 1.0
    sums = np.bincount(unit_indices(None, len(sums)), sums)
    flips: Array
    if 2 ** len(sums) <= SIGN_FLIPS:
        flips = np.arange(2 ** len(sums))[:, None] >> np.arange(len(sums)) & 1
    else:
        flips = np.random.default_rng(0).integers(2, size=(SIGN_FLIPS, len(sums)), dtype=np.bool_)
        flips[0] = False  # The observed signs are one of the draws, so p is never zero.
    totals = np.abs(sums.sum() - 2 * (flips @ sums))
    return float(np.mean(totals >= totals[0] - 1e-9 * np.abs(sums).sum()))


def group_indices(groups: ArrayLike | None, n: int) -> Array:
    """Number the groups of `n` examples from 0. Without groups each example is its own."""
    if groups is None:
        return np.arange(n)
    return np.unique(np.asarray(groups), return_inverse=True)[1]


def unit_indices(groups: ArrayLike | None, n: int) -> Array:
    """Like `group_indices`, but with at most `MAX_UNITS` values."""
    index = group_indices(groups, n)
    if index.max(initial=0) < MAX_UNITS:
        return index
    units: Array = np.random.default_rng(0).permutation(int(index.max()) + 1)[index] % MAX_UNITS
    return units


def unit_sums(values: Any, units: Array) -> Array:
    """Sum `values`, dense (n,) or (n, k) or sparse (n, k), within each unit."""
    sums = sparse.csr_array((np.ones(len(units)), (units, np.arange(len(units))))) @ values
    return np.asarray(sums.toarray() if sparse.issparse(sums) else sums)


def jackknife_sums(values: Any, units: Array) -> Array:
    """The sum of all `values` in the first row, then the sum without each unit in turn."""
    by_unit = unit_sums(values, units)
    total = by_unit.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - by_unit])


def _of_a_mean(
    values: Array,
    groups: ArrayLike | None,
    interval: Callable[[float, float, float, int], Estimate],
) -> Estimate:
    n = len(values)
    index = group_indices(groups, n)
    mean = float(values.mean()) if n else np.nan
    if not np.isfinite(mean) or not index.any():
        return Estimate(mean, None, None, n)
    variance, draws = values.var(ddof=1) / n, float(n)
    if index.max() + 1 < n:
        grouped, draws = _spread(np.bincount(index, mean - values) / (n - np.bincount(index)))
        # Few groups often understate the variance, so it is never put below the ungrouped one.
        variance = max(variance, grouped)
    return interval(mean, variance, draws, n)


def _spread(shifts: Array) -> tuple[float, float]:
    """From how a score moves without each group: its variance, and the draws that this rests on.

    The second is Satterthwaite's count: a variance that comes from a few groups is itself unsure.
    """
    squares, count = shifts**2, len(shifts)
    share = min(1, 2 * squares.mean() ** 2 / squares.var()) if squares.var() else 1
    return float(squares.mean() * (count - 1)), float(count * share)


def _wilson(value: float, variance: float, draws: float, n: int, fewest: float) -> Estimate:
    """Wilson's interval for the sample size that would give this variance (Korn and Graubard).

    That size is at least `fewest`, which also serves where the data show no variance, as at 100%.
    """
    size = fewest
    if variance > 1e-20 and 0 < value < 1:
        effective = value * (1 - value) / variance * n / (n - 1)
        size = max(size, effective * (_quantile(n) / _quantile(draws)) ** 2)
    pull = special.ndtri(0.975) ** 2 / size
    spread = pull * value * (1 - value)
    centre, margin = value + pull / 2, np.sqrt(spread + pull**2 / 4)
    # Wilson's interval is too short within about three examples of an end, so there it reaches it.
    low = 0.0 if value**2 <= spread else (centre - margin) / (1 + pull)
    high = 1.0 if (1 - value) ** 2 <= spread else (centre + margin) / (1 + pull)
    return Estimate(value, float(low), float(high), n)


def _student(value: float, variance: float, draws: float, n: int) -> Estimate:
    margin = _quantile(draws) * float(np.sqrt(variance))
    return Estimate(value, value - margin, value + margin, n)


def _quantile(draws: float) -> float:
    return float(special.stdtrit(draws - 1, 0.975))
