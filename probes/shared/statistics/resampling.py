"""Sums over resampled data. The examples of one group (a sentence's words) stay together."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from probes.shared.statistics.arrays import Array

# More groups than this are pooled at random into this many units. Units are as independent as
# groups are, so an interval's width moves by a few percent, while its cost stops growing.
MAX_UNITS = 1000
RESAMPLES = 1000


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


def _unit_sums(values: Any, units: Array) -> Array:
    """Sum `values`, dense (n,) or (n, k) or sparse (n, k), within each unit."""
    sums = sparse.csr_array((np.ones(len(units)), (units, np.arange(len(units))))) @ values
    return np.asarray(sums.toarray() if sparse.issparse(sums) else sums)


def jackknife_sums(values: Any, units: Array) -> Array:
    """The sum of all `values` in the first row, then the sum without each unit in turn."""
    by_unit = _unit_sums(values, units)
    total = by_unit.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - by_unit])


def bootstrap_sums(values: Any, groups: Array) -> Array:
    """The sum of all `values` in the first row, then the sum in each resample of whole groups.

    The same groups give the same draws, so results pair up.
    """
    by_unit = _unit_sums(values, unit_indices(groups, len(groups)))
    count = len(by_unit)
    drawn = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    times = [np.ones(count), *(np.bincount(row, minlength=count) for row in drawn)]
    return np.asarray(np.array(times) @ by_unit)
