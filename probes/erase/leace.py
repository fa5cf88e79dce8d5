"""LEACE (Belrose et al. 2023): the least change after which all classes have the same mean."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from features.extraction.changes import Where
from probes import Edit
from probes.shared.statistics.arrays import Array


@dataclass(frozen=True)
class Eraser:
    """A vector h becomes `h + left @ right @ h + add`. The rank is at most the classes'."""

    left: Array
    right: Array
    add: Array

    def __call__(self, x: Array) -> Array:
        return np.asarray(x + x @ self.right.T @ self.left.T + self.add)

    def as_edit(self, layer: int, at: Where | pl.DataFrame) -> Edit:
        return Edit(layer, at, matrix=(self.left, self.right), add=self.add)


def fit_eraser(x: Array, y: Array) -> Eraser:
    """For vectors (n, dim), and class indices or real numbers (n,)."""
    import torch
    from concept_erasure import LeaceEraser

    are_classes = np.issubdtype(y.dtype, np.integer)
    concept = y[:, None] == np.unique(y) if are_classes else (y - y.mean()) / y.std()
    fitted = LeaceEraser.fit(
        torch.tensor(x, dtype=torch.float64),
        torch.tensor(concept, dtype=torch.float64),
        # With either default, the means could go on differing: the first spares rare classes,
        # and the second may mix in another projection.
        svd_tol=1e-8,
        constrain_cov_trace=False,
    )
    left, right, mean = -fitted.proj_left.numpy(), fitted.proj_right.numpy(), fitted.bias.numpy()
    return Eraser(*(each.astype(np.float32) for each in (left, right, -left @ (right @ mean))))
