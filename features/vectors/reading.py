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
from features.extraction.requests import Layer, Site, Unit
from features.extraction.sites import SITES, width_of
from features.store.corpus import Corpus
from features.store.pools import Found
from features.store.shard_format import stored_columns, stored_remarks, stored_values
from features.store.shards import Shard
from features.vectors.models import Model
from features.vectors.needs import Need

Matrix = NDArray[np.float32]
Positions = NDArray[np.intp]
# A shard, and the rows that it serves: each one's `number`, and its `item` and `start` there.
_Part = tuple[Shard, pl.DataFrame]
_MOST_READERS = 4
_NO_POSITION = {
    "root": "the sentence has no single root",
    **dict.fromkeys(("logits", "lens"), "no wrong form is known"),
}


@dataclass(frozen=True, eq=False)
class Vectors:
    """Stored vectors. Row i of every matrix belongs to row i of `rows`."""

    rows: pl.DataFrame
    layers: tuple[Any, ...]  # integers; (None,) at the sites pooler, input and logits
    left_out: dict[str, int]  # how many of the rows asked for have no vector, by reason
    feature_set: str
    need: Need
    skipped: pl.DataFrame  # the rows that the model could not read, each with its `reason`
    _found: Found
    # For each row: its item's `key`, its `offset` among that item's rows, and `right_is_first`.
    _items: pl.DataFrame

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
        try:
            condition = keep if isinstance(keep, pl.Expr) else pl.Series(keep)
            mask = self.rows.with_columns(condition.alias("kept"))["kept"]
            return replace(self, rows=self.rows.filter(mask), _items=self._items.filter(mask))
        except pl.exceptions.PolarsError as error:
            raise UserError(
                f"where() takes a condition on the columns {', '.join(self.rows.columns)}, or one "
                f"True or False for each of the {self.rows.height:,} rows: {error}"
            ) from error

    def matrix(self, layer: Layer = None) -> Matrix:
        """(rows, dim) in float32. A span's row is its two ends side by side: (rows, 2 * dim)."""
        matrix = np.empty((self.rows.height, self._dim * self._rows_a_vector), dtype=np.float32)

        def fill(parts: list[_Part]) -> None:
            for numbers, batch in self._batches(parts):
                matrix[numbers] = batch

        # Reading, hashing and copying all let other threads run.
        parts, readers = self._parts(layer), min(os.cpu_count() or 1, _MOST_READERS)
        with ThreadPoolExecutor(readers) as pool:
            list(pool.map(fill, (parts[first::readers] for first in range(readers))))
        return matrix

    def batches(self, layer: Layer = None) -> Iterator[tuple[Positions, Matrix]]:
        """The matrix in pieces, for data larger than memory: row numbers, and those rows."""
        return self._batches(self._parts(layer))

    def maps(self, layer: int) -> list[Matrix]:
        """For the site attention: each sentence's (heads, attending words, attended words)."""
        if self.site != "attention":
            raise UserError(f"Only the site attention has maps; for {self.site} use matrix().")
        maps: dict[int, Matrix] = {}
        heads = self.model.info.heads
        for shard, rows in self._parts(layer):
            content = shard.read()
            items, counts = np.unique(stored_columns(content)["item"], return_counts=True)
            words = counts // heads  # an item has a row for each head and word
            ends = np.cumsum(counts * words)
            values = np.split(stored_values(content, ends[-1], self.need.recipe.storage), ends)
            for number, at in zip(rows["number"], items.searchsorted(rows["item"]), strict=True):
                maps[number] = values[at].reshape(heads, words[at], words[at]).astype(np.float32)
        return [maps[number] for number in range(self.rows.height)]

    def margins(self, layer: Layer = None) -> NDArray[np.float32]:
        """At the sites logits and lens: the right form's log-probability minus the wrong one's.

        At an attribution site: how far the patch of each head or neuron would move that.
        """
        if not SITES[self.site].scores_forms:
            raise UserError(f"Only the sites logits and lens have margins, and not {self.site}.")
        stored = self.matrix(layer).T
        lead = stored if SITES[self.site].is_attribution else stored[0] - stored[1]
        return np.asarray(np.where(self._items["right_is_first"], lead, -lead).T)

    def remarks(self) -> dict[str, Counter[str]]:
        """How many rows have each kind of remark, at any layer, by the token at fault."""
        remarks = self._remarks().items()
        return defaultdict(Counter, {kind: Counter(own.values()) for kind, own in remarks if own})

    def has_remark(self, kind: str) -> NDArray[np.bool_]:
        """For each row."""
        return np.isin(np.arange(self.rows.height), list(self._remarks()[kind]))

    def _remarks(self) -> dict[str, dict[int, str]]:
        found: dict[str, dict[int, str]] = defaultdict(dict)
        # Only the remarks on a mean differ from layer to layer.
        for layer in self.layers if self.unit == "mean" else self.layers[:1]:
            for shard, rows in self._parts(layer):
                for kind, tokens in stored_remarks(shard).items():
                    remarked = rows.filter(pl.col("item").is_in(list(tokens)))["number", "item"]
                    found[kind] |= {number: tokens[item] for number, item in remarked.rows()}
        return found

    @property
    def _dim(self) -> int:
        if (dim := width_of(self.site, self.unit, self.model.info)) is None:
            raise UserError("Attention maps differ in size, so they form no matrix: use maps().")
        return dim

    @property
    def _rows_a_vector(self) -> int:
        return self.need.kind.rows or 1

    def _parts(self, layer: Layer) -> list[_Part]:
        if layer is not None:
            (layer,) = self.model.counted_up([layer])
        if layer not in self.layers:
            raise UserError(f"These vectors have the layers {list(self.layers)}, not {layer}.")
        stored = self._items.with_row_index("number").join(self._found.at(layer), on="key")
        rows = stored.select("block", "number", "item", start=pl.col("start") + pl.col("offset"))
        by_block = rows.sort("block", "start", "number").partition_by("block")
        return [(self._found.shards[layer][part["block"][0]], part) for part in by_block]

    def _batches(self, parts: list[_Part]) -> Iterator[tuple[Positions, Matrix]]:
        dim, storage = self._dim, self.need.recipe.storage
        for shard, rows in parts:
            values = stored_values(shard.read(), shard.rows * dim, storage)
            values = values.reshape(-1, dim * self._rows_a_vector)
            chosen = rows["start"].to_numpy() // self._rows_a_vector
            if not np.array_equal(chosen, np.arange(len(values))):
                values = values[chosen]
            yield rows["number"].to_numpy().astype(np.intp), values.astype(np.float32, copy=False)


def open_vectors(need: Need, feature_set: str, found: Found) -> Vectors:
    """`found` holds each of the need's items. Rows that the model could not read are left out."""
    read = need.positions.with_columns(need.keys).drop_nulls("key")
    read = read.join(found.at(need.layers[0]), on="key", maintain_order="left")
    lost = read.drop_nulls("left_out").unique("row", keep="first", maintain_order=True)
    skipped = need.rows[lost["row"]].with_columns(reason=lost["left_out"])

    left_out = Counter(lost["left_out"])
    reason = _NO_POSITION.get(need.site) or _NO_POSITION.get(need.unit)
    unplaced = need.rows.height - need.positions["row"].n_unique()
    left_out[reason or f"the corpus has no {need.unit} there"] = unplaced
    left_out["the edit names no word or source there"] = need.keys.null_count()

    read = read.filter(pl.col("left_out").is_null()).with_columns(offset=0)
    added = ["word_id"] if need.kind.places == "roots" else []
    if need.kind.of_tokens:
        read, added = _by_token(read, found.shards[need.layers[0]], need), list(need.kind.columns)
    rows = (
        need.rows[read["row"]].drop(added, strict=False).with_columns(read[name] for name in added)
    )
    # The two forms are stored in alphabetical order.
    items = read.select("key", "offset", right_is_first=pl.col("right_form") < pl.col("wrong_form"))
    return Vectors(rows, need.layers, dict(+left_out), feature_set, need, skipped, found, items)


def _by_token(read: pl.DataFrame, shards: dict[str, Shard], need: Need) -> pl.DataFrame:
    """A row for each token of each item."""
    schema = dict.fromkeys(need.kind.columns, pl.Int32)
    tokens = [pl.DataFrame(schema={**schema, "block": pl.String, "at": pl.Int32})]
    for block in read["block"].unique():
        own = pl.DataFrame(stored_columns(shards[block].read()))
        tokens.append(own.select(*schema, block=pl.lit(block), at=pl.row_index().cast(pl.Int32)))
    return (
        read.drop("word_id")
        .with_columns(offset=pl.int_ranges("rows", dtype=pl.Int32))
        .explode("offset")
        .with_columns(at=pl.col("start") + pl.col("offset"))
        .join(pl.concat(tokens), on=["block", "at"], maintain_order="left")
        .with_columns(pl.col("word_id").replace(0, None))
    )
