"""What a set lacks of one block, and where it is to come from."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from features.extraction.requests import Layer
from features.store.sets import Storage
from features.store.shard_format import Integers
from features.store.shards import Shard
from features.vectors.placement import Placement

SUBWORDS_A_WORD = 1.25  # a guess, for sizing before any text is tokenised
NO_ITEMS: Integers = np.empty(0, np.int32)


@dataclass(frozen=True)
class Copy:
    """Items that a shard of another set holds, under numbers of its own."""

    shard: Shard
    storage: Storage  # of that shard
    theirs: Integers
    ours: Integers


@dataclass(frozen=True, eq=False)
class Gap:
    """The items of one set and block that are not stored yet, by layer."""

    placement: Placement
    block: int
    missing: dict[Layer, Integers]  # those that the model must give
    copies: dict[Layer, list[Copy]] = field(default_factory=dict)
    keys: pl.DataFrame | None = None  # of the items, where there are copies

    @cached_property
    def items(self) -> Integers:
        return np.unique(np.concatenate([NO_ITEMS, *self.missing.values()]))

    @property
    def rows(self) -> pl.DataFrame:
        """The place of each of `items`."""
        return self.placement.places.items_at(self.items)

    @cached_property
    def copied(self) -> Integers:
        return np.unique(np.concatenate([NO_ITEMS, *self._copied]))

    @property
    def _copied(self) -> list[Integers]:
        return [copy.ours for copies in self.copies.values() for copy in copies]

    @property
    def size(self) -> float:
        """In bytes."""
        parts = (*self.missing.values(), *self._copied)
        return sum(size_of(self.placement, items) for items in parts)

    def stored(self, layer: Layer) -> Integers:
        shards = self.placement.feature_set.shards(layer, self.block)
        return self.placement.stored_items(self.block, shards)

    def lacking(self, missing: dict[Layer, Integers]) -> "Gap":
        return replace(self, missing={at: items for at, items in missing.items() if items.size})

    def refreshed(self) -> "Gap":
        """Look again: another builder may have been here."""
        missing = self.missing.items()
        return self.lacking({at: np.setdiff1d(items, self.stored(at)) for at, items in missing})


def size_of(placement: Placement, items: Integers) -> float:
    """Bytes for these items at one layer."""
    manifest, rows = placement.manifest, placement.need.kind.rows
    if manifest.dim is not None and rows is not None:
        return float(manifest.dim * items.size * rows * np.dtype(manifest.storage).itemsize)
    lengths = placement.places.items_at(items)["length"].to_numpy().astype(np.float64)
    if manifest.dim is None:
        numbers = manifest.heads * (lengths * (lengths + 4)).sum()  # a row's ids take four
    else:
        numbers = manifest.dim * (lengths * SUBWORDS_A_WORD + 2).sum()
    return float(numbers * np.dtype(manifest.storage).itemsize)
