"""LEACE (Belrose et al. 2023): the least change after which all classes have the same mean.

With the vectors' covariance S and their covariance with the labels C, the eraser takes away
C (C' S⁻¹ C)⁻¹ C' S⁻¹ (h - mean). Only C depends on the labels, so S is factored once.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import linalg

from features.extraction.changes import Where
from probes import Edit
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.gram import Centred, cholesky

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
        self._x, (n, dim) = Centred(x), x.shape
        covariance = self._x.gram()
        covariance /= n
        share, variance = _shrinkage(covariance, n, dim), np.trace(covariance) / dim
        covariance *= 1 - share
        self._factor = cholesky(covariance, share * variance)

    def eraser(self, y: Array) -> Eraser:
        """For class indices or real numbers (n,)."""
        weights = _contrasts(y)
        cross = self._x.sums(weights)
        solved = self._x.solve(self._factor, weights, cross)
        inverse = linalg.pinvh(cross.T @ solved, atol=_ROUNDING)
        left, right = -cross @ inverse, solved.T
        add = -left @ (right @ self._x.mean)
        return Eraser(*(each.astype(np.float32) for each in (left, right, add)))


def _contrasts(y: Array) -> Array:
    """Weights that give each class's mean but the first, which follows from the others."""
    if not np.issubdtype(y.dtype, np.integer):
        return np.asarray((y - y.mean()) / y.std() / len(y))[:, None]
    members = y[:, None] == np.unique(y)[1:]
    return np.asarray((members - members.mean(axis=0)) / members.sum(axis=0))


def _shrinkage(triangle: Array, n: int, dim: int) -> float:
    """Towards a multiple of the identity (Bodnar et al. 2014), as LEACE's own code does."""
    diagonal = triangle.diagonal()
    squares = 2 * np.einsum("ij,ij", triangle, triangle) - diagonal @ diagonal
    error, spread = diagonal.sum() ** 2 / n, squares - diagonal.sum() ** 2 / dim
    return float(error / max(spread, error))
