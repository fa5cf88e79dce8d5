"""Solving (X'X + cI) w = X'y for centred vectors X, as ridge regression and LEACE both do."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import linalg, sparse

from probes.shared.statistics.arrays import Array

_BATCH = 512  # rows that are held in float64 at once


class Centred:
    """Vectors (n, dim) less their mean, in float64, without a copy of them all.

    Since (X'X + cI)⁻¹ X' = X' (XX' + cI)⁻¹, the smaller of the two Gram matrices serves.
    """

    def __init__(self, x: Array) -> None:
        self._x, self.mean = x, x.mean(axis=0, dtype=np.float64)
        self._in_span = len(x) < x.shape[1]

    def gram(self) -> Array:
        """Its upper triangle, with zeros below."""
        if self._in_span:
            return np.asarray(linalg.blas.dsyrk(1, (self._x - self.mean).T, trans=True))
        gram = np.zeros((len(self.mean), len(self.mean)), order="F")
        for _, batch in self._batches():
            gram = linalg.blas.dsyrk(1, batch.T, beta=1, c=gram, overwrite_c=True)
        return gram

    def sums(self, y: Array | sparse.csr_array) -> Array:
        """X'y, for y (n, columns)."""
        return np.asarray(sum(y[rows].T @ batch for rows, batch in self._batches())).T

    def solve(self, factor: Array, y: Array | sparse.csr_array, sums: Array) -> Array:
        """From the `cholesky` factor of the Gram matrix plus cI, and y with its `sums`."""
        solve = partial(linalg.cho_solve, (factor, False), check_finite=False)
        if self._in_span:
            return self.sums(solve(y.toarray() if isinstance(y, sparse.csr_array) else y))
        return np.asarray(solve(sums))

    def _batches(self) -> Iterator[tuple[slice, Array]]:
        for start in range(0, len(self._x), _BATCH):
            rows = slice(start, start + _BATCH)
            yield rows, self._x[rows] - self.mean


def cholesky(gram: Array, ridge: float) -> Array:
    """The factor of `gram` + `ridge` I, in the place of `gram`."""
    gram[np.diag_indices_from(gram)] += ridge
    return np.asarray(linalg.cho_factor(gram, overwrite_a=True, check_finite=False)[0])
