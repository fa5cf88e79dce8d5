"""95% intervals and a paired test. Examples of one group (a sentence's words) count as one draw."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from probes.fitting.fitted import Array

# More groups than this are pooled at random into this many units. Units are as independent as
# groups are, so an interval's width moves by a few percent, while its cost stops growing.
MAX_UNITS = 1000
SIGN_FLIPS = 10_000


@dataclass(frozen=True)
class Estimate:
    """A value from `n` examples: NaN if undefined. Fewer than two groups give no interval."""

    value: float
    low: float | None
    high: float | None
    n: int


@dataclass(frozen=True)
class Resamples:
    """A bootstrap: example `i` is in resample `r` `counts[r, units[i]]` times."""

    units: Array
    counts: Array

    def sums(self, values: Any) -> Array:
        """Sum `values`, dense (n,) or (n, k) or sparse (n, k), within each resample."""
        n = len(self.units)
        members = sparse.csr_array((np.ones(n), (self.units, np.arange(n))))
        by_unit = members @ values
        totals: Array = self.counts @ (by_unit.toarray() if sparse.issparse(by_unit) else by_unit)
        return totals


def resample_weights(groups: ArrayLike, resamples: int = 1000) -> Resamples:
    """Draw whole groups with replacement. The same ids give the same draws, so results pair up."""
    units = _pooled(group_indices(groups, np.size(groups)))
    return Resamples(units, _draws(int(units.max()) + 1, resamples))


def mean_interval(values: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    """The mean of `values` (n,), with a standard error that allows for the groups.

    Values within [0, 1] get Wilson's interval at the effective sample size, others Student's.
    """
    values = np.asarray(values, np.float64)
    n = len(values)
    index = group_indices(groups, n)
    mean = float(values.mean()) if n else np.nan
    if not np.isfinite(mean) or not index.any():
        return Estimate(mean, None, None, n)
    residuals = np.bincount(index, values - mean)
    count = len(residuals)
    # Few groups often understate the variance, so it is never put below that of ungrouped data.
    variance = max(
        residuals @ residuals / n**2 * count / (count - 1) * (n - 1) / n, values.var() / n
    )
    if values.min() >= 0 and values.max() <= 1:
        return proportion_interval(mean, variance, n, count)
    margin = float(_student(count) * np.sqrt(variance * n / (n - 1)))
    return Estimate(mean, mean - margin, mean + margin, n)


def proportion_interval(value: float, variance: float, n: int, groups: int) -> Estimate:
    """Wilson's interval for the sample size that would give this variance (Korn and Graubard).

    Where the data show no variance, as at 0% and 100%, each group counts as one example.
    """
    size = value * (1 - value) / variance if variance > 1e-20 and 0 < value < 1 else groups
    z = special.ndtri(0.975) * _student(groups) / _student(n)
    pull = z**2 / size
    spread = pull * value * (1 - value)
    centre, margin = value + pull / 2, np.sqrt(spread + pull**2 / 4)
    # Wilson's interval is too short within about three examples of an end. Reaching the end there
    # also keeps a paired difference that rests on so few examples from excluding zero.
    low = 0.0 if value**2 <= spread else (centre - margin) / (1 + pull)
    high = 1.0 if (1 - value) ** 2 <= spread else (centre + margin) / (1 + pull)
    return Estimate(value, float(low), float(high), n)


def ratio_interval(
    numerators: ArrayLike, denominators: ArrayLike, groups: ArrayLike | None = None
) -> Estimate:
    """`sum(numerators) / sum(denominators)`, with a percentile bootstrap over the groups."""
    terms = np.column_stack([numerators, denominators]).astype(np.float64)
    n = len(terms)
    index = group_indices(groups, n)
    top, bottom = terms.sum(axis=0)
    value = float(top / bottom) if bottom else np.nan
    if not np.isfinite(value) or not index.any():
        return Estimate(value, None, None, n)
    tops, bottoms = resample_weights(index).sums(terms).T
    low, high = np.quantile(tops[bottoms != 0] / bottoms[bottoms != 0], [0.025, 0.975])
    return Estimate(value, min(float(low), value), max(float(high), value), n)


def paired_p_value(differences: ArrayLike, groups: ArrayLike | None = None) -> float:
    """Two-sided sign-flip test of a zero mean difference; exact when few groups differ."""
    differences = np.asarray(differences, np.float64)
    if not len(differences) or not np.isfinite(differences).all():
        return np.nan
    sums = np.bincount(group_indices(groups, len(differences)), differences)
    sums = sums[sums != 0]
    if not len(sums):
        return 1.0
    sums = np.bincount(_pooled(np.arange(len(sums))), sums)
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


def _pooled(index: Array) -> Array:
    count = int(index.max()) + 1
    if count <= MAX_UNITS:
        return index
    units: Array = np.random.default_rng(0).permutation(count)[index] % MAX_UNITS
    return units


@lru_cache(maxsize=8)
def _draws(units: int, resamples: int) -> Array:
    drawn = np.random.default_rng(0).integers(units, size=(resamples, units))
    counts = np.array([np.bincount(row, minlength=units) for row in drawn], np.float64)
    counts.flags.writeable = False
    return counts


def _student(draws: int) -> float:
    return float(special.stdtrit(draws - 1, 0.975))
