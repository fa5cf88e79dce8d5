"""Examples that are read at every token: each token trains, and a text's score sums them up.

This is the monitor of Goldowsky-Dill et al. (2025).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from features import Vectors
from features.extraction.units import OUTLIER_NORM
from features.messages import counted, tell
from probes.shared.labels.dataset import Aggregate
from probes.shared.statistics.arrays import Array


@dataclass(frozen=True)
class Tokens:
    """Stands in for a layer's matrix, with a row for each example. It holds no vectors."""

    parts: Sequence[Vectors]
    layer: int | None
    aggregate: Aggregate
    owners: Array  # the example of each row of the parts in turn, or -1
    examples: int

    def __len__(self) -> int:
        return self.examples

    def __getitem__(self, keep: Array) -> Self:
        """For the examples that a mask marks."""
        numbers = np.append(np.where(keep, np.cumsum(keep) - 1, -1), -1)
        return replace(self, owners=numbers[self.owners], examples=int(keep.sum()))

    @property
    def owner(self) -> Array:
        """The example of each of its tokens."""
        return np.asarray(self.owners[self.owners >= 0])

    def without_outliers(self) -> Self:
        """By the rule of the unit mean. One huge vector would decide the fit and the score."""
        norms = np.empty(len(self.owner))
        for numbers, x in self._batches():
            norms[numbers] = np.linalg.norm(x, axis=1)
        median = pl.col("norm").quantile(0.5, "lower").over("owner")
        medians = pl.DataFrame({"norm": norms, "owner": self.owner}).select(median).to_series()
        is_huge = norms > OUTLIER_NORM * medians.to_numpy()
        if huge := int(is_huge.sum()):
            tell(
                f"Tokens with over {OUTLIER_NORM} times the median norm of their text neither "
                "train nor count in its score. --keep-outliers keeps them."
            )
            tell(f"Layer {self.layer} has {counted(huge, 'such token')}.", level="detail")
        owners = self.owners.copy()
        owners[np.flatnonzero(owners >= 0)[is_huge]] = -1
        return replace(self, owners=owners)

    def room(self) -> Array:
        """(tokens, dim + 1): its tokens' vectors, and a spare column."""
        room = np.empty((0, 1), np.float32)
        for numbers, x in self._batches():
            if not len(room):
                room = np.empty((len(self.owner), x.shape[1] + 1), np.float32)
            room[numbers, :-1] = x
        return room

    def aggregated(self, probe: Callable[[Array], Array]) -> Array:
        """A probe's outputs for each example, from those for each of its tokens."""
        numbers, scored = zip(*((at, probe(x)) for at, x in self._batches()), strict=True)
        owner, outputs = self.owner[np.concatenate(numbers)], np.concatenate(scored)
        sizes = np.bincount(owner, minlength=self.examples)
        if self.aggregate == "max":  # of the positive class's lead, which is the last
            ranked = np.lexsort((outputs[:, -1] - outputs[:, :-1].max(axis=1), owner))
            return np.asarray(outputs[ranked[np.cumsum(sizes) - 1]])
        sums = [np.bincount(owner, column, self.examples) for column in outputs.T]
        return np.asarray(np.transpose(sums) / sizes[:, None], np.float32)

    def _batches(self) -> Iterator[tuple[Array, Array]]:
        """Its tokens' numbers and vectors, a shard at a time."""
        ends, first = np.cumsum([part.rows.height for part in self.parts]), 0
        for part, is_own in zip(self.parts, np.split(self.owners >= 0, ends[:-1]), strict=True):
            for numbers, x in part.where(is_own).batches(self.layer):
                yield first + numbers, x
            first += is_own.sum()
