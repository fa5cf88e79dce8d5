"""LEACE (Belrose et al. 2023): the least change after which all classes have the same mean.

With the vectors' covariance S and their covariance with the labels C, the eraser takes away
C (C' S⁻¹ C)⁻¹ C' S⁻¹ (h - mean). Only C depends on the labels, so S is factored once.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import polars as pl
from scipy import linalg, sparse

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


def fit_erasers(x: Array, *labellings: Array) -> list[Eraser]:
    """For vectors (n, dim), one for each labelling: class indices or real numbers (n,)."""
    centred, (n, dim) = Centred(x), x.shape
    covariance = centred.gram()
    covariance /= n
    share, variance = _shrinkage(covariance, n, dim), np.trace(covariance) / dim
    covariance *= 1 - share
    factor = cholesky(covariance, share * variance)

    contrasts = [_contrasts(y) for y in labellings]
    weights = sparse.hstack(contrasts, format="csr")  # so one pass over the vectors serves all
    cross = centred.sums(weights)
    solved = centred.solve(factor, weights, cross)
    edges = accumulate((each.shape[1] for each in contrasts), initial=0)
    return [_eraser(centred.mean, cross[:, a:b], solved[:, a:b]) for a, b in pairwise(edges)]


def _eraser(mean: Array, cross: Array, solved: Array) -> Eraser:
    inverse = linalg.pinvh(cross.T @ solved, atol=_ROUNDING)
    left, right = -cross @ inverse, solved.T
    add = -left @ (right @ mean)
    return Eraser(*(each.astype(np.float32) for each in (left, right, add)))


def _contrasts(y: Array) -> sparse.csr_array:
    """Weights that give each class's mean but the first, which follows from the others."""
    if not np.issubdtype(y.dtype, np.integer):
        return sparse.csr_array(((y - y.mean()) / y.std() / len(y))[:, None])
    _, classes, counts = np.unique(y, return_inverse=True, return_counts=True)
    return sparse.csr_array((1 / counts[classes], (np.arange(len(y)), classes)))[:, 1:]


def _shrinkage(triangle: Array, n: int, dim: int) -> float:
    """Towards a multiple of the identity (Bodnar et al. 2014), as LEACE's own code does."""
    diagonal = triangle.diagonal()
    squares = 2 * np.einsum("ij,ij", triangle, triangle) - diagonal @ diagonal
    error, spread = diagonal.sum() ** 2 / n, squares - diagonal.sum() ** 2 / dim
    return float(error / max(spread, error))
