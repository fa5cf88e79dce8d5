"""The feature set that stores a need's vectors, and which of its items each row is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from features.extraction.feed import Feed
from features.extraction.requests import EXTRACTION_VERSION, Input, Layer, Reading, Request
from features.extraction.sites import SITES, width_of
from features.store.cached import cached_table
from features.store.corpus import Corpus
from features.store.files import digest
from features.store.frames import rows_with, write_frame
from features.store.layout import Store
from features.store.sets import LEFT_OUT, FeatureSet, SetManifest, read_set
from features.store.shard_format import Integers, stored_rows
from features.store.shards import Shard
from features.vectors import places
from features.vectors.cuts import as_read
from features.vectors.models import identity
from features.vectors.needs import Need
from features.vectors.pair_places import pair_inputs, pair_places
from features.vectors.place_table import PlaceTable, digest_items, summarise
from features.vectors.texts import columns_read, inputs_of, is_spaced, text_keys


@dataclass(frozen=True, eq=False)
class Placement:
    """Where the vectors of one kind of need lie, or will lie, in the store."""

    store: Store
    need: Need

    @property
    def unedited(self) -> "Placement":
        return self

    @cached_property
    def feed(self) -> Feed:
        """The need's, without what changes no token: such feeds share one set."""
        feed, causal = self.need.feed, self.need.model.info.causal
        if feed.spacing == "words" and self._words_are_the_text:
            feed = replace(feed, spacing="text")
        return replace(feed, bos=feed.bos or not causal)

    @property
    def _words_are_the_text(self) -> bool:
        corpus = self.need.corpus
        cuts_words = "example_id" in self.need.kind.keys or self.need.unit == "target"
        if self._of_pairs or (cuts_words and corpus.has_cut_targets):
            return False
        return is_spaced(corpus)

    @property
    def _of_pairs(self) -> bool:
        return self.need.kind.places == "pairs"

    @cached_property
    def places(self) -> PlaceTable:
        need, feed = self.need, self.feed
        sought = need.kind.places, SITES[need.site].scores_forms, places.BLOCK_WORDS
        name = *sought, feed.spacing, columns_read(need.corpus, feed)
        rows = cached_table(need.corpus, ("places", name), self._find_places)
        summary = cached_table(need.corpus, ("summary", name), lambda _: summarise(rows))
        return PlaceTable(rows, summary.collect())

    def _find_places(self, corpus: Corpus) -> pl.DataFrame:
        if self._of_pairs:
            return pair_places(corpus, self.feed)
        return places.places(corpus, self.need.site, self.need.unit, text_keys(corpus, self.feed))

    @property
    def blocks(self) -> dict[int, range]:
        return self.places.blocks

    @cached_property
    def manifest(self) -> SetManifest:
        need, feed, info = self.need, self.feed, self.need.model.info
        return SetManifest(
            model=need.model.label,
            **identity(need.model),
            site=need.site,
            unit=need.unit,
            pooling=need.pooling if need.kind.pooled else None,
            variant=need.variant,
            storage=need.storage,
            long_sentences=LEFT_OUT if feed.long == "leave-out" else feed.long,
            extraction_version=EXTRACTION_VERSION,
            places=self.places.digest,
            dim=width_of(need.site, need.unit, info),
            depth=info.depth,
            heads=info.heads,
            feed=feed.spacing,
            template=feed.template,
            chat=feed.chat,
            system=feed.system,
            bos=feed.bos,
            drop_outliers=need.drop_outliers,
        )

    @cached_property
    def feature_set(self) -> FeatureSet:
        from features.vectors.superseded import take_over_earlier_set

        own = FeatureSet(self.store.features / self.manifest.id, self.manifest)
        return own if own.folder.exists() else take_over_earlier_set(self) or own

    def earlier_set(self) -> FeatureSet | None:
        """The one that layerprobe 0.1 built for the same words and positions."""
        earlier = replace(self.manifest, extraction_version=1, feed="text", bos=True)
        if self.places.has("text_key"):
            items = self.places.items.with_columns(text_key=None).collect()
            earlier = replace(earlier, places=digest_items(items))
        folder = self.store.features / earlier.id
        return read_set(folder) if (folder / "manifest.json").exists() else None

    @property
    def pass_key(self) -> tuple[str, ...]:
        """Equal for the sets that one forward pass can fill. The model's part comes first."""
        need = self.need
        # Words that are cut at a target make inputs, and so blocks, of their own.
        is_cut = self.places.has("target_start")
        inputs = (
            need.corpus.hash,
            self.feed,
            need.kind.hides_target,
            need.is_padded,
            self._of_pairs,
            need.own_targets,
            need.kind.places if is_cut else None,
        )
        return digest(identity(need.model)), repr(inputs)

    def lock_name(self, block: int) -> str:
        return f"{self.feature_set.id}/{block}"

    def with_sources(self, items: pl.DataFrame) -> pl.DataFrame:
        """Some rows of `items`, and those whose inputs an edit takes vectors from."""
        return items

    def inputs(self, items: pl.DataFrame, feed: Feed) -> tuple[list[Input], dict[int, int]]:
        """The distinct inputs of some rows of `items`, and each one's index by its number."""
        distinct = items.unique("input", maintain_order=True)
        indices = {number: index for index, number in enumerate(distinct["input"])}
        read = pair_inputs if self._of_pairs else inputs_of
        return list(read(self.need.corpus, feed, distinct)), indices

    def request(
        self, items: pl.DataFrame, indices: Mapping[int, int], layers: Sequence[Layer]
    ) -> Request:
        """A reading for each of some rows of `items`. There, words count from 0."""
        items = as_read(items)
        rows = items.select("input", pl.col("word_id", "end_word_id") - 1, "candidates").rows()
        readings = [
            Reading(indices[number], word, end_word, tuple(forms.split("\t")) if forms else ())
            for number, word, end_word, forms in rows
        ]
        return self.need.request(layers, readings)

    def locate(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`rows` with each one's `item`, null where it has no place; for roots, `word_id` too."""
        keys = self.need.kind.keys
        added = ["item", "word_id"] if self.need.kind.places == "roots" else ["item"]
        found = rows_with(self.places.rows.select(*keys, *added), rows[keys[0]])
        return rows.drop(added, strict=False).join(
            found.cast({key: rows.schema[key] for key in keys}),
            on=keys,
            nulls_equal=self.need.unit == "target",  # a whole word has no offsets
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
            ids = ["item", "sentence_id", "example_id", "word_id", "end_word_id"]
            columns = list(dict.fromkeys([*ids, *self.need.kind.keys]))
            write_frame(self.places.rows.select(columns).collect(), index)
            if not (feature_set.folder / "manifest.json").exists():
                feature_set.save()
