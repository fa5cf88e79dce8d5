"""The feature set of an edited need. Its inputs and blocks are those of the unedited one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from features.errors import UserError
from features.extraction.requests import Layer, Request
from features.store.files import digest
from features.store.frames import digest_frames
from features.store.sets import FeatureSet, SetManifest
from features.vectors.edits import Edit, input_key
from features.vectors.place_table import PlaceTable, summarise
from features.vectors.placement import Placement

# An input that is edited in two ways is two items.
_HOW = ["edited_words", "source_input"]


@dataclass(frozen=True, eq=False)
class EditedPlacement(Placement):
    edit: Edit
    original: Placement

    @property
    def unedited(self) -> Placement:
        return self.original

    @cached_property
    def places(self) -> PlaceTable:
        """Those that the edit names, each with its words (as "2 5") and its source's input."""
        original, at, source = self.original.places, self.edit.at, self.edit.source
        if not self._names_places:
            return original
        if original.has("target_start"):
            raise UserError(
                "Some targets of this corpus are only part of a word, so an edit cannot name words "
                "or sources by their ids. Edit at target, words or all, with no source."
            )
        places, key = original.rows, input_key(self.need.kind)
        if isinstance(at, pl.DataFrame):
            ids = pl.col("word_id").unique().sort().cast(pl.String).str.join(" ")
            words = at.group_by(pl.col(key).cast(pl.Int64)).agg(edited_words=ids)
            places = places.join(words.lazy(), on=key)
        if source is not None:
            inputs = original.rows.select(source_id=key, source_input="input").unique()
            given = source.lazy().select(pl.col(key, "source_id").cast(pl.Int64))
            places = places.join(given.join(inputs, on="source_id"), on=key).drop("source_id")
        rows = (
            _with_how(places.collect())
            .sort("item", *_HOW, *self.need.kind.keys)
            .with_columns(item=pl.struct("item", *_HOW).rle_id().cast(pl.Int32))
        )
        return PlaceTable(rows.lazy(), summarise(rows.lazy()))

    @property
    def _names_places(self) -> bool:
        return isinstance(self.edit.at, pl.DataFrame) or self.edit.source is not None

    @cached_property
    def manifest(self) -> SetManifest:
        manifest = replace(self.original.manifest, edit=self.edit.change.name)
        if not self._names_places:
            return manifest
        how = digest_frames(self.places.items.select("input", *_HOW).collect())
        return replace(manifest, places=digest(manifest.places, self.places.digest, how))

    @cached_property
    def feature_set(self) -> FeatureSet:
        return FeatureSet(self.store.features / self.manifest.id, self.manifest)

    @property
    def pass_key(self) -> tuple[str, ...]:
        return self.original.pass_key

    def lock_name(self, block: int) -> str:
        """One for all edits of a block: each is an open file, and there may be hundreds."""
        return f"{self.original.manifest.id}/edited-{block}"

    def with_sources(self, items: pl.DataFrame) -> pl.DataFrame:
        if self.edit.source is None:
            return items
        is_source = pl.col("input").cast(pl.Int64).is_in(items["source_input"].implode())
        sources = self.original.places.items.filter(is_source).collect()
        return pl.concat([items, sources], how="diagonal")

    def request(
        self, items: pl.DataFrame, indices: Mapping[int, int], layers: Sequence[Layer]
    ) -> Request:
        request, how = super().request(items, indices, layers), _with_how(items)[_HOW]
        readings = [
            replace(
                reading,
                edited=tuple(int(word) - 1 for word in (words or "").split()),
                source=None if source is None else indices[source],
            )
            for reading, (words, source) in zip(request.readings, how.rows(), strict=True)
        ]
        return replace(request, readings=readings, change=self.edit.change)


def _with_how(places: pl.DataFrame) -> pl.DataFrame:
    absent = (pl.lit(None, pl.String).alias(name) for name in _HOW if name not in places)
    return places.with_columns(absent).with_columns(pl.col("source_input").cast(pl.Int64))
