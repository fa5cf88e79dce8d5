"""Reading stored vectors into NumPy, aligned with a table of their rows."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from features.errors import UserError
from features.extraction.requests import Layer, Remarks, Site, Unit
from features.extraction.sites import SITES
from features.store.corpus import Corpus
from features.store.shard_format import Integers, Rows, stored_remarks, stored_rows, stored_values
from features.store.shards import Shard, damage
from features.vectors.models import Model
from features.vectors.needs import Need
from features.vectors.placement import Placement

Matrix = NDArray[np.float32]
Positions = NDArray[np.intp]
_Block = tuple[list[Shard], Positions]  # a block's shards, and the rows that they should serve
_MOST_READERS = 4
_NO_PLACE = {
    "root": "the sentence has no single root",
    **dict.fromkeys(("logits", "lens"), "no wrong form is known"),
}


@dataclass(frozen=True, eq=False)
class Vectors:
    """Stored vectors. Row i of every matrix belongs to row i of `rows`."""

    rows: pl.DataFrame
    layers: tuple[Any, ...]  # integers; (None,) at the sites pooler, input and logits
    left_out: dict[str, int]  # how many of the rows asked for have no vector, by reason
    need: Need
    skipped: pl.DataFrame  # the rows that the model could not read, each with its `reason`
    _placement: Placement
    _items: Integers
    _offsets: Integers  # which of its item's stored rows each row is

    @property
    def feature_set(self) -> str:
        return self._placement.feature_set.id

    @property
    def corpus(self) -> Corpus:
        return self.need.corpus

    @property
    def model(self) -> Model:
        return self.need.model

    @property
    def site(self) -> Site:
        return self.need.site

    @property
    def unit(self) -> Unit:
        return self.need.unit

    def where(self, keep: pl.Expr | pl.Series | NDArray[np.bool_]) -> "Vectors":
        """The same vectors, for some of the rows."""
        mask = self.rows.select(keep).to_series() if isinstance(keep, pl.Expr) else pl.Series(keep)
        chosen = mask.arg_true().to_numpy()
        items, offsets = self._items[chosen], self._offsets[chosen]
        return replace(self, rows=self.rows.filter(mask), _items=items, _offsets=offsets)

    def matrix(self, layer: Layer = None) -> Matrix:
        """(rows, dim) in float32. A span's row is its two ends side by side: (rows, 2 * dim)."""
        matrix = np.empty((self.rows.height, self._width()), dtype=np.float32)

        def fill(blocks: list[_Block]) -> None:
            for positions, batch in self._batches(blocks):
                matrix[positions] = batch

        # Reading, hashing and copying all let other threads run.
        blocks, readers = self._blocks(layer), min(os.cpu_count() or 1, _MOST_READERS)
        with ThreadPoolExecutor(readers) as pool:
            list(pool.map(fill, (blocks[first::readers] for first in range(readers))))
        return matrix

    def batches(self, layer: Layer = None) -> Iterator[tuple[Positions, Matrix]]:
        """The matrix in pieces, for data larger than memory: row numbers, and those rows."""
        return self._batches(self._blocks(layer))

    def maps(self, layer: int) -> list[Matrix]:
        """For the site attention: each sentence's (heads, attending words, attended words)."""
        manifest = self._placement.feature_set.manifest
        if manifest.dim is not None:
            raise UserError(f"Only the site attention has maps; for {self.site} use matrix().")
        maps: dict[int, Matrix] = {}
        for positions, starts, content, rows in self._shards(self._blocks(layer)):
            widths = self._placement.places.items_at(rows.columns["item"])["length"].to_numpy()
            offsets = np.concatenate([[0], np.cumsum(widths)])
            values = stored_values(content, offsets[-1], manifest.storage)
            for position, start in zip(positions, starts, strict=True):
                shape = (manifest.heads, widths[start], widths[start])
                flat = values[offsets[start] : offsets[start] + np.prod(shape)]
                maps[position] = flat.reshape(shape).astype(np.float32)
        return [maps[position] for position in range(self.rows.height)]

    def margins(self, layer: Layer = None) -> NDArray[np.float32]:
        """At the sites logits and lens: the right form's log-probability minus the wrong one's."""
        if not SITES[self.site].scores_forms:
            raise UserError(f"Only the sites logits and lens have margins, and not {self.site}.")
        first, second = self.matrix(layer).T  # the two forms are stored in alphabetical order
        right_is_first = (self.rows["right_form"] < self.rows["wrong_form"]).to_numpy()
        return np.asarray(np.where(right_is_first, first - second, second - first))

    def remarks(self) -> dict[str, Counter[str]]:
        """How many rows have each kind of remark, at any layer, by the token at fault."""
        # Only the remarks on a mean differ from layer to layer.
        layers = self.layers if self.unit == "mean" else self.layers[:1]
        found: Remarks = defaultdict(dict)
        for shard in (s for layer in layers for shards, _ in self._blocks(layer) for s in shards):
            for kind, tokens in stored_remarks(shard).items():
                found[kind] |= tokens
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for kind, tokens in found.items():
            remarked = self._items[np.isin(self._items, list(tokens))]
            counts[kind].update(tokens[item] for item in remarked.tolist())
        return counts

    def _width(self) -> int:
        dim = self._placement.feature_set.manifest.dim
        if dim is None:
            raise UserError("Attention maps differ in size, so they form no matrix: use maps().")
        return dim * (self.need.kind.rows or 1)

    def _blocks(self, layer: Layer) -> list[_Block]:
        if layer is not None:
            (layer,) = self.model.counted_up([layer])
        if layer not in self.layers:
            raise UserError(f"These vectors have the layers {list(self.layers)}, not {layer}.")
        return _blocks_holding(self._placement, layer, self._items)

    def _batches(self, blocks: list[_Block]) -> Iterator[tuple[Positions, Matrix]]:
        width, manifest = self._width(), self._placement.feature_set.manifest
        rows_an_item = width // (manifest.dim or width)
        for positions, starts, content, rows in self._shards(blocks):
            values = stored_values(
                content, len(rows.columns["item"]) * width // rows_an_item, manifest.storage
            ).reshape(-1, width)
            chosen = starts // rows_an_item + self._offsets[positions]
            whole = np.array_equal(chosen, np.arange(len(values)))
            yield positions, (values if whole else values[chosen]).astype(np.float32, copy=False)

    def _shards(self, blocks: list[_Block]) -> Iterator[tuple[Positions, Positions, bytes, Rows]]:
        """Each shard with the rows that it serves, and where in it their items start."""
        for shards, positions in blocks:
            items, served = self._items[positions], np.zeros(len(positions), dtype=bool)
            for shard in shards:
                content = shard.read()
                rows = _plain_rows(self._placement, shard) or stored_rows(content)
                starts = rows.columns["item"].searchsorted(items)
                here = rows.columns["item"].searchsorted(items, "right") > starts
                if (served & here).any():
                    raise damage([shard])
                served |= here
                if here.any():
                    yield positions[here], starts[here], content, rows
            if not served.all():
                raise UserError(
                    f"The feature set {self.feature_set} changed while it was read. "
                    "Run `probe features verify --repair`, then the command again."
                )


def open_vectors(need: Need, placement: Placement) -> Vectors:
    """The stored vectors of a need, without the rows that the model could not give one."""
    located = placement.locate(need.rows)
    rows = located.drop_nulls("item")
    left_out: Counter[str] = Counter()
    if unplaced := located.height - rows.height:
        reason = _NO_PLACE.get(need.site) or _NO_PLACE.get(need.unit)
        if need.edit and placement.unedited.locate(need.rows)["item"].count() > rows.height:
            reason = f"the edit names no word or source there{f', or {reason}' if reason else ''}"
        left_out[reason or f"the corpus has no {need.unit} there"] = unplaced

    blocks = _blocks_holding(placement, need.layers[0], rows["item"].to_numpy())
    shards = [shard for each, _ in blocks for shard in each]
    contents = [stored_rows(shard.read()) for shard in shards if not _plain_rows(placement, shard)]
    reasons = {item: reason for each in contents for item, reason in each.left_out.items()}
    is_skipped = pl.col("item").is_in(list(reasons))
    skipped = rows.filter(is_skipped)
    why = [reasons[item] for item in skipped["item"]]
    skipped = skipped.drop("item").with_columns(reason=pl.Series(why, dtype=pl.String))
    left_out.update(why)
    rows = rows.filter(~is_skipped).with_columns(offset=pl.lit(0, pl.Int32))
    if "position" in need.kind.columns and contents:  # each token becomes a row
        subwords = pl.concat(pl.DataFrame(each.columns) for each in contents).with_columns(
            pl.col("word_id").replace(0, None),
            offset=pl.int_range(pl.len(), dtype=pl.Int32).over("item"),
        )
        rows = rows.drop("word_id", "offset", strict=False)
        rows = rows.join(subwords, on="item", maintain_order="left_right")
    items, offsets = rows["item"].to_numpy(), rows["offset"].to_numpy()
    rows = rows.drop("item", "offset")
    return Vectors(rows, need.layers, dict(left_out), need, skipped, placement, items, offsets)


def _blocks_holding(placement: Placement, layer: Layer, items: Integers) -> list[_Block]:
    shards = placement.feature_set.shards_by_block(layer)
    return [(shards[block], positions) for block, positions in placement.places.by_block(items)]


def _plain_rows(placement: Placement, shard: Shard) -> Rows | None:
    """The rows of a shard whose name tells them: a whole block with one row an item."""
    span = placement.blocks[shard.block]
    if placement.need.kind.columns or not shard.rows == shard.items == len(span):
        return None
    return Rows({"item": np.arange(span.start, span.stop, dtype=np.int32)}, {})
