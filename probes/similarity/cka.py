"""Linear centred kernel alignment (Kornblith et al. 2019), from rows that come in blocks.

Memory holds two blocks and one (dim, dim) product, however many rows and layers there are.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probes.shared.statistics.arrays import ROUNDING, Array

FEWEST_ROWS = 4  # for the debiased estimate


@dataclass(frozen=True, eq=False)
class Representation:
    """A matrix (rows, dim) whose `blocks` can be read again and again."""

    blocks: Callable[[], Iterable[Array]]
    rows: int

    @cached_property
    def mean(self) -> Array:
        return np.asarray(sum(b.sum(axis=0, dtype=np.float64) for b in self.blocks()) / self.rows)

    @cached_property
    def squares(self) -> Array:
        """(rows,): each centred row's squared length."""
        return np.concatenate([np.einsum("ij,ij->i", block, block) for block in self.centred()])

    @property
    def is_constant(self) -> bool:
        """Whether all rows are the same, apart from rounding."""
        return bool(self.squares.mean() <= ROUNDING**2 * (self.mean @ self.mean))

    @cached_property
    def self_dependence(self) -> Array:
        return _dependence(self, self)

    def centred(self) -> Iterable[Array]:
        # Centring first, in float64, keeps a large mean from swamping a small variance.
        return (block - self.mean for block in self.blocks())


def cka(first: Representation, second: Representation) -> tuple[float, float]:
    """The usual estimate, and the debiased one. Both matrices' blocks hold the same examples."""
    shared = first.self_dependence if first is second else _dependence(first, second)
    sizes = first.self_dependence * second.self_dependence
    usual, debiased = shared / np.sqrt(np.where(sizes > 0, sizes, np.nan))
    return float(usual), float(debiased)


def _dependence(first: Representation, second: Representation) -> Array:
    """HSIC with linear kernels, up to factors that CKA divides out: the usual, and the unbiased."""
    product = np.zeros((len(first.mean), len(second.mean)))
    if first is second:
        for block in first.centred():
            product += block.T @ block
    else:
        for left, right in zip(first.centred(), second.centred(), strict=True):
            product += left.T @ right
    usual, n = np.vdot(product, product), first.rows
    own = n / (n - 2) * (first.squares @ second.squares)
    chance = first.squares.sum() * second.squares.sum() / ((n - 1) * (n - 2))
    return np.array([usual, usual - own + chance])
