"""Linear centred kernel alignment (Kornblith et al. 2019), from rows that come in blocks.

Unrelated layers look alike because a row resembles itself, and the other rows of its text, in both.
The debiased estimate shares the texts out among a few parts, and counts only pairs of rows from
different parts. With one row in each part it is that of Song et al. (2012).

Memory holds two blocks and a (dim, dim) product for each part, however many rows there are. Wide
products are made a strip at a time, for each of which the blocks are read again.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probes.shared.leakage.unlabelled import shared_out
from probes.shared.statistics.arrays import ROUNDING, Array
from probes.shared.statistics.intervals import Estimate, divided, jackknife_interval

PARTS, FEWEST_PARTS = 20, 4
MOST_NUMBERS = 120_000_000  # in the products' strips


@dataclass(frozen=True, eq=False)
class Representation:
    """A matrix (rows, dim) whose `blocks` can be read again and again."""

    blocks: Callable[[], Iterable[Array]]
    documents: Array  # (rows,) from 0

    @cached_property
    def parts(self) -> Array:
        return shared_out(self.documents, PARTS)

    @cached_property
    def mean(self) -> Array:
        total = sum(block.sum(axis=0, dtype=np.float64) for block in self.blocks())
        return np.asarray(total / len(self.parts))

    @property
    def is_constant(self) -> bool:
        """Whether all rows are the same, apart from rounding."""
        squares = sum(float(np.vdot(block, block)) for _, block in self.centred())
        return bool(squares / len(self.parts) <= ROUNDING**2 * (self.mean @ self.mean))

    @cached_property
    def row_sums(self) -> Array:
        """(rows,): each row's dot products with the rows of all other parts, added up."""
        members = np.eye(self.parts.max() + 1)
        sums = sum(members[parts].T @ block for parts, block in self.centred())
        others = np.sum(sums, axis=0) - sums
        return np.concatenate([(block * others[at]).sum(axis=1) for at, block in self.centred()])

    @cached_property
    def row_effects(self) -> Array:
        """(rows,): the a whose a[i] + a[j] fits those dot products best. Centring takes it away."""
        n, sizes = len(self.parts), np.bincount(self.parts)
        equations = np.diag(n - 2 * sizes) + sizes[:, None]
        totals = np.linalg.solve(equations, np.bincount(self.parts, self.row_sums))
        return np.asarray(
            (self.row_sums - (totals.sum() - totals)[self.parts]) / (n - sizes)[self.parts]
        )

    @cached_property
    def self_dependence(self) -> Array:
        return _dependence(self, self)

    def centred(self, columns: slice = slice(None)) -> Iterator[tuple[Array, Array]]:
        """Each block with its rows' parts. A large mean would swamp a small variance."""
        start = 0
        for block in self.blocks():
            rounded = np.empty_like(block[:, columns], np.float32)
            np.subtract(block[:, columns], self.mean[columns], out=rounded)
            yield self.parts[start : start + len(block)], rounded
            start += len(block)


def cka(first: Representation, second: Representation) -> tuple[float, Estimate]:
    """The usual estimate, and the debiased one. Both matrices' blocks hold the same examples."""
    shared = first.self_dependence if first is second else _dependence(first, second)
    sizes = np.maximum(first.self_dependence, 0) * np.maximum(second.self_dependence, 0)
    scores = divided(shared, np.sqrt(sizes)).clip(-1, 1)
    return float(scores[0]), jackknife_interval(
        scores[1:], len(first.parts), groups=first.documents
    )


def _dependence(first: Representation, second: Representation) -> Array:
    """HSIC, up to a factor: the usual, the unbiased, and the unbiased without each part."""
    step = math.ceil(MOST_NUMBERS / PARTS / len(second.mean))
    strips = (slice(start, start + step) for start in range(0, len(first.mean), step))
    between = np.sum([_between_parts(first, second, columns) for columns in strips], axis=0)
    centring = np.bincount(first.parts, first.row_effects * second.row_sums)
    by_part = between.sum(axis=1) - between.diagonal() - 2 * centring
    return np.array([between.sum(), by_part.sum(), *(by_part.sum() - 2 * by_part)])


def _between_parts(first: Representation, second: Representation, columns: slice) -> Array:
    """(parts, parts): the dot products of the parts' products, for some columns of `first`."""
    count = first.parts.max() + 1
    products = np.zeros((count, len(first.mean[columns]), len(second.mean)), np.float32)
    for (parts, left), (_, right) in zip(first.centred(columns), second.centred(), strict=True):
        for part in np.unique(parts):
            products[part] += left[parts == part].T @ right[parts == part]
    between = np.zeros((count, count))
    for row in products.transpose(1, 0, 2):  # a little at a time, so that it can be in float64
        exact = row.astype(np.float64)
        between += exact @ exact.T
    return between
