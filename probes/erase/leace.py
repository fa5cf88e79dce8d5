"""LEACE (Belrose et al. 2023): the least change after which all classes have the same mean.

With the vectors' covariance S and their covariance with the labels C, the eraser takes away
C (C' S⁻¹ C)⁻¹ C' S⁻¹ (h - mean). Only C depends on the labels, so S is factored once.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import linalg

from features.extraction.changes import Where
from probes import Edit
from probes.shared.statistics.arrays import Array

_BATCH = 2048  # rows that are held in float64 at once
_ROUNDING = 1e-10  # a squared distance between class means, in standard deviations


@dataclass(frozen=True)
class Eraser:
    """A vector h becomes `h + left @ right @ h + add`. The rank is less than the classes."""

    left: Array
    right: Array
    add: Array

    def __call__(self, x: Array) -> Array:
        return np.asarray(x + x @ self.right.T @ self.left.T + self.add)

    def as_edit(self, layer: int, at: Where | pl.DataFrame) -> Edit:
        return Edit(layer, at, matrix=(self.left, self.right), add=self.add)


class Whitening:
    """The covariance of some vectors (n, dim), factored once for all their erasers."""

    def __init__(self, x: Array) -> None:
        self._x, self._mean = x, x.mean(axis=0, dtype=np.float64)
        n, dim = x.shape
        # With X the centred vectors, (X'X + cI)⁻¹ X' = X' (XX' + cI)⁻¹. The smaller side serves.
        self._in_span = n < dim
        if self._in_span:
            centred = x - self._mean
            products = centred @ centred.T
        else:
            products = np.zeros((dim, dim))
            for _, batch in self._batches():
                products += batch.T @ batch
        products /= n
        _shrink(products, n, dim)
        self._factor = linalg.cho_factor(products.T, overwrite_a=True, check_finite=False)

    def eraser(self, y: Array) -> Eraser:
        """For class indices or real numbers (n,)."""
        weights = _contrasts(y)
        cross = self._weighted_sums(weights)
        if self._in_span:
            solved = self._weighted_sums(linalg.cho_solve(self._factor, weights))
        else:
            solved = linalg.cho_solve(self._factor, cross)
        inverse = linalg.pinvh(cross.T @ solved, atol=_ROUNDING)
        left, right = -cross @ inverse, solved.T
        add = -left @ (right @ self._mean)
        return Eraser(*(each.astype(np.float32) for each in (left, right, add)))

    def _weighted_sums(self, weights: Array) -> Array:
        return np.asarray(sum(batch.T @ weights[rows] for rows, batch in self._batches()))

    def _batches(self) -> Iterator[tuple[slice, Array]]:
        for start in range(0, len(self._x), _BATCH):
            rows = slice(start, start + _BATCH)
            yield rows, self._x[rows] - self._mean


def _contrasts(y: Array) -> Array:
    """Weights that give each class's mean but the first, which follows from the others."""
    if not np.issubdtype(y.dtype, np.integer):
        return np.asarray((y - y.mean()) / y.std() / len(y))[:, None]
    members = y[:, None] == np.unique(y)[1:]
    return np.asarray((members - members.mean(axis=0)) / members.sum(axis=0))


def _shrink(covariance: Array, n: int, dim: int) -> None:
    """Towards a multiple of the identity (Bodnar et al. 2014), as LEACE's own code does."""
    trace = np.trace(covariance)
    error, spread = trace**2 / n, np.vdot(covariance, covariance) - trace**2 / dim
    share = error / max(spread, error)
    covariance *= 1 - share
    covariance[np.diag_indices_from(covariance)] += share * trace / dim
