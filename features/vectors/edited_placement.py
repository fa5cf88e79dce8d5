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
    def places(self) -> pl.DataFrame:
        """Those that the edit names, each with its words (as "2 5") and its source's input."""
        places, at, source = self.original.places, self.edit.at, self.edit.source
        key = input_key(self.need.kind)
        names_places = isinstance(at, pl.DataFrame) or source is not None
        if names_places and "target_start" in places and places["target_start"].count():
            raise UserError(
                "Some targets of this corpus are only part of a word, so an edit cannot name words "
                "or sources by their ids. Edit at target, words or all, with no source."
            )
        if isinstance(at, pl.DataFrame):
            ids = pl.col("word_id").unique().sort().cast(pl.String).str.join(" ")
            words = at.group_by(pl.col(key).cast(pl.Int64)).agg(edited_words=ids)
            places = places.join(words, on=key)
        if source is not None:
            inputs = self.original.places.select(source_id=key, source_input="input").unique()
            given = source.select(pl.col(key, "source_id").cast(pl.Int64))
            places = places.join(given.join(inputs, on="source_id"), on=key).drop("source_id")
        absent = (pl.lit(None, pl.String).alias(name) for name in _HOW if name not in places)
        return (
            places.with_columns(absent)
            .with_columns(pl.col("source_input").cast(pl.Int64))
            .sort("item", *_HOW, *self.need.kind.keys)
            .with_columns(item=pl.struct("item", *_HOW).rle_id().cast(pl.Int32))
        )

    @cached_property
    def manifest(self) -> SetManifest:
        original = self.original.manifest
        how = digest_frames(self.items.select("input", *_HOW))
        places = digest(original.places, self._digest(self.items), how)
        return replace(original, places=places, edit=self.edit.change.name)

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
        inputs = self.original.items
        is_source = pl.col("input").cast(pl.Int64).is_in(items["source_input"].implode())
        return pl.concat([items, inputs.filter(is_source)], how="diagonal")

    def request(
        self, items: pl.DataFrame, indices: Mapping[int, int], layers: Sequence[Layer]
    ) -> Request:
        request = super().request(items, indices, layers)
        readings = [
            replace(
                reading,
                edited=tuple(int(word) - 1 for word in (words or "").split()),
                source=None if source is None else indices[source],
            )
            for reading, (words, source) in zip(request.readings, items[_HOW].rows(), strict=True)
        ]
        return replace(request, readings=readings, change=self.edit.change)
