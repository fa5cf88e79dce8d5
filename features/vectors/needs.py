"""A wish for vectors, and the feature set that grants it."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import polars as pl

from features.errors import UserError
from features.extraction.requests import (
    EXTRACTION_VERSION,
    Layer,
    Pooling,
    Request,
    Site,
    Unit,
    Variant,
)
from features.extraction.sites import check_request
from features.store.corpus import Corpus
from features.store.files import digest
from features.store.frames import digest_frames, write_frame
from features.store.layout import Store
from features.store.sets import FeatureSet, SetManifest, Storage
from features.store.shard_format import Integers, stored_rows
from features.store.shards import Shard
from features.vectors.models import Model, identity
from features.vectors.places import INPUT, POSITION, hides_target, key_columns, places


@dataclass(frozen=True, eq=False)
class Need:
    """Vectors for some rows of a corpus: sentences, words or examples, as the unit requires."""

    corpus: Corpus
    model: Model
    site: Site
    unit: Unit
    rows: pl.DataFrame
    layers: tuple[Layer, ...]
    pooling: Pooling = "first"
    variant: Variant = "standard"
    storage: Storage = "float32"

    def __post_init__(self) -> None:
        request = Request(self.site, self.unit, self.layers, (), self.pooling, self.variant)
        try:
            check_request(request, self.model.info)
        except UserError as error:
            raise UserError(f"{self.model.name}: {error}") from error
        if absent := [key for key in key_columns(self.site, self.unit) if key not in self.rows]:
            raise UserError(f"Rows for the unit {self.unit} need the column {absent[0]}.")

    @property
    def is_padded(self) -> bool:
        return self.variant == "as-published" and not hides_target(self.unit)


@dataclass(frozen=True, eq=False)
class Placement:
    """Where the vectors of one kind of need lie, or will lie, in the store."""

    store: Store
    need: Need

    @cached_property
    def places(self) -> pl.DataFrame:
        return places(self.need.corpus, self.need.site, self.need.unit)

    @cached_property
    def items(self) -> pl.DataFrame:
        """One row per item: row i is item i."""
        return self.places.filter(pl.col("item").is_first_distinct())

    @cached_property
    def blocks(self) -> dict[int, range]:
        """The items of each block."""
        bounds = self.items.group_by("block", maintain_order=True).agg(
            pl.col("item").first(), pl.len()
        )
        return {block: range(first, first + size) for block, first, size in bounds.rows()}

    @cached_property
    def feature_set(self) -> FeatureSet:
        need, info = self.need, self.need.model.info
        pooled = need.unit in ("word", "root") and need.site != "attention"
        widths = {"attention": None, "logits": 2, "input": info.input_dim}
        manifest = SetManifest(
            model=need.model.label,
            **identity(need.model),
            site=need.site,
            unit=need.unit,
            pooling=need.pooling if pooled else None,
            variant=need.variant,
            storage=need.storage,
            long_sentences="left out",
            extraction_version=EXTRACTION_VERSION,
            places=digest_frames(self.items.select("block", *INPUT, *POSITION)),
            dim=widths.get(need.site, info.dim),
            depth=info.depth,
            heads=info.heads,
        )
        # The same weights under another name give the same vectors.
        set_id = digest({**asdict(manifest), "model": None})
        return FeatureSet(self.store.features / set_id, manifest)

    @property
    def pass_key(self) -> tuple[object, ...]:
        """Equal for the sets that one forward pass can fill."""
        need = self.need
        model = digest(identity(need.model))
        return (model, need.corpus.hash, hides_target(need.unit), need.is_padded)

    def locate(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`rows` with each one's `item`, null where it has no place; for roots, `word_id` too."""
        keys = key_columns(self.need.site, self.need.unit)
        added = ["item", "word_id"] if self.need.unit == "root" else ["item"]
        return rows.drop(added, strict=False).join(
            self.places[[*keys, *added]].cast({key: rows.schema[key] for key in keys}),
            on=keys,
            how="left",
            maintain_order="left",
        )

    def stored_items(self, block: int, shards: list[Shard]) -> Integers:
        """The items of a block that its shards account for."""
        span = self.blocks[block]
        if sum(shard.items for shard in shards) == len(span):
            return np.arange(span.start, span.stop, dtype=np.int32)
        contents = [stored_rows(shard.read()) for shard in shards]
        items = [item for rows in contents for item in (*rows.columns["item"], *rows.left_out)]
        return np.unique(np.array(items, dtype=np.int32))

    def register(self) -> None:
        """Make the set known to the views, under this corpus's name."""
        corpus, feature_set = self.need.corpus, self.feature_set
        index = feature_set.index_path(corpus.name, corpus.hash)
        if index.exists() and (feature_set.folder / "manifest.json").exists():
            return
        with self.store.lock(f"{feature_set.id}/set"):
            ids = self.places["item", "sentence_id", "example_id", "word_id", "end_word_id"]
            write_frame(ids, index)
            if not (feature_set.folder / "manifest.json").exists():
                feature_set.save()
