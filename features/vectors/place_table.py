"""A set's places and items, of which only the parts that are asked for are read."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from features.corpora.packed import ROW_GROUP
from features.store.frames import digest_frames
from features.store.shard_format import Integers
from features.vectors.places import INPUT, POSITION

_STARTS_ITEM = pl.col("item").ne_missing(pl.col("item").shift())


@dataclass(frozen=True, eq=False)
class PlaceTable:
    rows: pl.LazyFrame  # sorted by `item`
    summary: pl.DataFrame  # what `summarise` makes of them
    _pages: dict[int, pl.DataFrame] = field(default_factory=dict)

    @property
    def items(self) -> pl.LazyFrame:
        """One row per item: row i is item i."""
        return self.rows.filter(_STARTS_ITEM)

    @property
    def digest(self) -> str:
        return str(self.summary["digest"].item())

    def has(self, column: str) -> bool:
        return bool(self.summary.get_column(column, default=pl.Series([False])).item())

    @cached_property
    def blocks(self) -> dict[int, range]:
        """The items of each block."""
        spans = self.summary["blocks"].item().struct.unnest().rows()
        return {block: range(first, first + size) for block, first, size in spans}

    def by_block(self, items: Integers) -> Iterator[tuple[int, NDArray[np.intp]]]:
        """The blocks that hold some of `items`, each with where those stand, sorted by item."""
        order = np.argsort(items, kind="stable")
        starts = np.searchsorted(items[order], [span.start for span in self.blocks.values()])
        ends, blocks = np.append(starts[1:], items.size), list(self.blocks)
        return ((blocks[i], order[starts[i] : ends[i]]) for i in np.flatnonzero(ends > starts))

    def items_at(self, numbers: Integers) -> pl.DataFrame:
        pages, page = np.unique(numbers // ROW_GROUP, return_inverse=True)
        read = pl.concat(map(self._page, pages.tolist() or [0]), rechunk=False)
        return read[page * ROW_GROUP + numbers % ROW_GROUP]

    def _page(self, number: int) -> pl.DataFrame:
        if number not in self._pages:
            inside = pl.col("item").is_between(number * ROW_GROUP, (number + 1) * ROW_GROUP - 1)
            self._pages[number] = self.rows.filter(inside).collect().filter(_STARTS_ITEM)
        return self._pages[number]


def summarise(rows: pl.LazyFrame) -> pl.DataFrame:
    """One row, with what takes all of the places to know."""
    items = rows.select("item", "block", *INPUT, *POSITION).filter(_STARTS_ITEM).collect()
    blocks = items.group_by("block", maintain_order=True).agg(pl.col("item").first(), pl.len())
    filled = rows.select(pl.col("^(text_key|target_start)$").count() > 0).collect()
    return filled.with_columns(
        digest=pl.lit(digest_items(items)), blocks=blocks.to_struct().implode()
    )


def digest_items(items: pl.DataFrame) -> str:
    columns = items.select("block", *INPUT, *POSITION)
    return digest_frames(columns if items["text_key"].count() else columns.drop("text_key"))
