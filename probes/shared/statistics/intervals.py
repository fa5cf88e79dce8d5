"""95% intervals and a paired test. Examples of one group (a sentence's words) count as one draw.

Intervals come from the jackknife over groups. With few or unequal groups, such as authors, it
keeps close to its stated rate where the percentile bootstrap is much too short.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from probes.shared.statistics.arrays import Array

TAIL = 0.025  # what a 95% interval leaves out on each side
SIGN_FLIPS = 10_000
# More groups than this are pooled at random into this many units. Units are as independent as
# groups are, so an interval's width moves by a few percent, while its cost stops growing.
MAX_UNITS = 1000

Range = tuple[float | None, float | None]


@dataclass(frozen=True)
class Spread:
    """What an interval is made from. A proportion's `variance` is in units of p (1 - p)."""

    variance: float
    draws: float  # how many independent ones the variance rests on
    is_proportion: bool = False
    range: Range = (None, None)
    tail: float = TAIL
    shortfall: float = 0  # of a proportion that comes out too low: by how much it may

    def plus(self, variance: float, draws: float = np.inf) -> Self:
        """With an independent source of variance, and Satterthwaite's count of the draws."""
        total = self.variance + variance
        doubt = self.variance**2 / (self.draws - 1) + variance**2 / (draws - 1)
        return replace(self, variance=total, draws=1 + total**2 / doubt if doubt else self.draws)

    def ends(self, value: float) -> tuple[float, float]:
        """Wilson's interval for a proportion, and Student's for anything else."""
        margin = _quantile(self.draws, self.tail) * float(np.sqrt(self.variance))
        low, high = value - margin, value + margin
        least, most = self.range
        if self.is_proportion:
            low, high = _wilson(value, margin**2)[0], _wilson(value + self.shortfall, margin**2)[1]
        elif least == 0 and most is None and value > 0:
            # Errors and surprisals have a long upper tail. A sample that lacks it has both a low
            # mean and a low variance, so this end is taken on the log scale.
            high = value * float(np.exp(margin / value))
        # One error rules out 100%. By Markov's inequality, a mean seldom lies 1 / tail times as
        # far from a bound as the truth does.
        if least is not None and value >= least:
            low = max(low, least + self.tail * (value - least))
        if most is not None and value <= most:
            high = min(high, most - self.tail * (most - value))
        return low, high


@dataclass(frozen=True)
class Estimate:
    """A value from `n` examples: NaN if undefined. Fewer than two groups give no interval."""

    value: float
    low: float | None
    high: float | None
    n: int
    groups: int | None = None  # how many of them are independent
    spread: Spread | None = field(default=None, repr=False)

    def within(self, range: Range) -> Self:
        """For a mean of values that all lie in this range."""
        return self._from(self.spread and replace(self.spread, range=range))

    def clipped(self, range: Range) -> Self:
        """With its interval cut off at the ends of the range."""
        low, high, (least, most) = self.low, self.high, range
        if low is not None and least is not None and self.value >= least:
            low = max(low, least)
        if high is not None and most is not None and self.value <= most:
            high = min(high, most)
        return replace(self, low=low, high=high)

    def cross_validated(self) -> Self:
        """For a score pooled over folds, whose variance is up to twice that of a test split.

        Two examples of different folds meet twice, since each trains the probe that tests the
        other. A chance likeness between them thus moves both their scores the same way.
        """
        return self._from(self.spread and replace(self.spread, variance=2 * self.spread.variance))

    def with_seeds(self, by_seed: ArrayLike) -> Self:
        """For the mean over several seeds, of which `by_seed` has each one's own value."""
        values = np.asarray(by_seed, np.float64)
        if not self.spread or len(values) < 2 or not np.ptp(values) > 0:
            return self
        unit = self.value * (1 - self.value) if self.spread.is_proportion else 1
        variance, seeds = values.var(ddof=1) / len(values) / unit, len(values)
        # A few seeds that agree by luck would also pass for many draws. So in counting those,
        # their variance is weighted by its quantile.
        weighted = self.spread.plus(variance * _quantile(seeds) / _quantile(np.inf), seeds)
        return self._from(replace(self.spread.plus(variance, seeds), draws=weighted.draws))

    def among(self, candidates: int) -> Self:
        """For one of several that was singled out by its value (Bonferroni's correction)."""
        if self.spread or self.low is None or self.high is None:
            return self._from(self.spread and replace(self.spread, tail=TAIL / candidates))
        wider = _quantile(np.inf, TAIL / candidates) / _quantile(np.inf)
        low, high = (self.value + wider * (end - self.value) for end in (self.low, self.high))
        return replace(self, low=low, high=high)

    @property
    def p_value(self) -> float:
        """Of a difference: the level at which its interval would just reach zero."""
        if not self.spread or not self.spread.variance:
            return 0.0 if self.spread and self.value else 1.0
        t = abs(self.value) / np.sqrt(self.spread.variance)
        return float(2 * special.stdtr(self.spread.draws - 1, -t))

    def _from(self, spread: Spread | None) -> Self:
        if spread is None:
            return self
        low, high = spread.ends(self.value)
        return replace(self, low=low, high=high, spread=spread)


def estimate_of(value: float, spread: Spread, n: int, groups: int) -> Estimate:
    return Estimate(value, *spread.ends(value), n, groups, spread)


def mean_interval(
    values: ArrayLike, groups: ArrayLike | None = None, *, is_proportion: bool
) -> Estimate:
    """The mean of `values` (n,), with a standard error that allows for the groups.

    A proportion, such as a mean of hits, gets Wilson's interval at the effective sample size.
    Anything else gets Student's, which does not depend on the values' unit.
    """
    values = np.asarray(values, np.float64)
    n, index = len(values), group_indices(groups, len(values))
    mean = float(values.mean()) if n else np.nan
    if not np.isfinite(mean) or not index.any():
        return Estimate(mean, None, None, n)
    sizes, spread = np.bincount(index), Spread(values.var(ddof=1) / n, n)
    if len(sizes) < n:
        grouped = jackknife_spread(np.bincount(index, mean - values) / (n - sizes))
        # Few groups often understate the variance, so it is never put below the ungrouped one.
        spread = replace(grouped, variance=max(spread.variance, grouped.variance))
    if is_proportion:
        spread = as_proportion(mean, spread, n, fewest_draws(sizes, None))
    return estimate_of(mean, spread, n, len(sizes))


def difference_interval(
    differences: ArrayLike, groups: ArrayLike | None = None, *, of_hits: bool = True
) -> Estimate:
    """The mean of paired `differences` (n,). Swapping the two sides mirrors the interval.

    Two good classifiers differ on few examples, and so few understate the variance. With `of_hits`
    it counts one more win and one more loss, as in Bonett and Price (2012).
    """
    mean = mean_interval(differences, groups, is_proportion=False)
    if not (of_hits and mean.spread and mean.groups):
        return mean
    spread = mean.spread.plus(2 / mean.n**2)
    spread = replace(spread, draws=min(spread.draws, mean.groups), range=(-1, 1))
    return estimate_of(mean.value, spread, mean.n, mean.groups)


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
    return jackknife_interval(ratios, len(terms), fewest, groups=groups)


def jackknife_interval(
    scores: Array, n: int, fewest: float | None = None, *, groups: ArrayLike | None = None
) -> Estimate:
    """The estimate from a score that was computed on each row of `jackknife_sums`.

    A proportion is given with its `fewest_draws`.
    """
    value = float(scores[0])
    if len(scores) < 3 or not np.isfinite(scores).all():
        return Estimate(value, None, None, n)
    spread = jackknife_spread(scores[1:] - value)
    if fewest is not None:
        spread = as_proportion(value, spread, n, fewest)
    return estimate_of(value, spread, n, int(group_indices(groups, n).max()) + 1)


def jackknife_spread(shifts: Array) -> Spread:
    """From how a score moves without each group.

    The draws are Satterthwaite's count: a variance that comes from a few groups is itself unsure.
    """
    squares, count = shifts**2, len(shifts)
    share = min(1, 2 * squares.mean() ** 2 / squares.var()) if squares.var() else 1
    return Spread(float(squares.mean() * (count - 1)), float(count * share))


def as_proportion(value: float, spread: Spread, n: int, fewest: float) -> Spread:
    """For Wilson's interval at the sample size that would give this variance (Korn and Graubard).

    That size is at least `fewest`, which also serves where the data show no variance, as at 100%.
    """
    widest = Spread(1 / fewest, np.inf, is_proportion=True, range=(0, 1))
    if not (spread.variance > 1e-20 and 0 < value < 1):
        return widest
    variance = spread.variance / (value * (1 - value)) * (n - 1) / n
    variance *= (_quantile(np.inf) / _quantile(n)) ** 2
    measured = replace(widest, variance=variance, draws=spread.draws)
    return min(widest, measured, key=lambda each: each.variance * _quantile(each.draws) ** 2)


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


def _wilson(value: float, pull: float) -> tuple[float, float]:
    """`pull` is the squared quantile over the sample size."""
    spread = pull * value * (1 - value)
    centre, margin = value + pull / 2, float(np.sqrt(spread + pull**2 / 4))
    # Wilson's interval is too short within about three examples of an end, so there it reaches it.
    low = 0.0 if value**2 <= spread else (centre - margin) / (1 + pull)
    high = 1.0 if (1 - value) ** 2 <= spread else (centre + margin) / (1 + pull)
    return low, high


def _quantile(draws: float, tail: float = TAIL) -> float:
    return float(special.stdtrit(draws - 1, 1 - tail))
