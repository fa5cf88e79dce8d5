"""A request for vectors, and the items that it comes to."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from features.errors import UserError
from features.extraction.feed import Feed, Spacing, template_names
from features.extraction.inputs import Input, Item
from features.extraction.requests import Layer, Pooling, Site, Unit
from features.extraction.sites import SITES, check_request, width_of
from features.extraction.units import UnitKind
from features.store.corpus import Corpus
from features.store.items import items_at
from features.store.layout import Store
from features.store.positions import positions_of, rows_of_inputs
from features.store.recipe import Recipe, unusual_begin
from features.store.sets import FeatureSet, SetManifest, new_set
from features.vectors.edits import Edit, input_key
from features.vectors.models import Model


@dataclass(frozen=True, eq=False)
class Need:
    """Vectors for some rows of a corpus: sentences, words or examples, as the unit requires."""

    store: Store
    corpus: Corpus
    model: Model
    recipe: Recipe
    rows: pl.DataFrame
    layers: tuple[Layer, ...]
    spacing: Spacing = "text"  # see --feed
    edit: Edit | None = None
    texts: pl.DataFrame | None = None  # a probe's own, in place of the corpus's: see `positions_of`

    def __post_init__(self) -> None:
        # The recipe says where vectors are stored, so it follows the model, also in `replace`.
        begin = unusual_begin(self.model.info, self.feed)
        recipe = replace(self.recipe, **self.model.in_recipe, begin_token=begin)
        object.__setattr__(self, "recipe", recipe)
        try:
            check_request(self.recipe.request(self.layers), self.model.info, self.feed)
            if SITES[self.site].is_attribution:
                self._check_attribution()
            if self.edit:
                self._check_edit(self.edit)
        except UserError as error:
            raise UserError(f"{self.model.name}: {error}") from error
        if self.recipe.scored is not None:
            self._check_scored(self.recipe.scored)
        if absent := [key for key in self.kind.keys if key not in self.rows]:
            raise UserError(f"Rows for the unit {self.unit} need the column {absent[0]}.")
        if self.kind.hides_target and template_names(self.feed.template or "").count("text") > 1:
            raise UserError(
                f"The unit {self.unit} hides a word, but --template has {{text}} twice, and the "
                "second would show that word. Use it only once."
            )

    def _check_scored(self, scored: str) -> None:
        names = template_names(self.feed.template or "{text}")
        # What comes before the text is the same for both sides of a pair to a causal model.
        choices = names[names.index("text") :] if self.model.info.causal else names
        if scored not in choices:
            raise UserError(
                f"--scored takes text, or a column that --template names after it; got {scored!r}. "
                f"Choose from {', '.join(dict.fromkeys(choices))}."
            )

    def _check_attribution(self) -> None:
        change, place = self.edit and self.edit.change, SITES[self.site].state
        # Without arrays, an edit has a source.
        if not change or change.arrays or change.components or change.place != place:
            raise UserError(
                f"The site {self.site} estimates a patch. Use `probe run patch --site {place}`, or "
                f"give an edit with site={place!r} and only a source."
            )

    def _check_edit(self, edit: Edit) -> None:
        edit.check(self.model.info, self.kind)
        if not self.layers or not all(edit.reaches(self.site, layer) for layer in self.layers):
            raise UserError(
                f"An edit at {edit.site} {edit.layer} changes nothing below it. Read a higher "
                f"layer, or another site than {self.site}."
            )
        if self.feed.long == "window":
            raise UserError("An edit needs its whole input in one window. Use --long truncate.")
        if edit.source is not None and self.site == "scores" and not self.model.info.causal:
            raise UserError(
                "A masked model's scores cannot use an edit with a source, since the source's "
                "words are not masked in the same way. Read the site logits instead."
            )

    @property
    def site(self) -> Site:
        return self.recipe.site

    @property
    def unit(self) -> Unit:
        return self.recipe.unit

    @property
    def kind(self) -> UnitKind:
        return self.recipe.kind

    @property
    def feed(self) -> Feed:
        return self.recipe.feed

    @property
    def pooling(self) -> Pooling | None:
        return self.recipe.pooling

    @cached_property
    def positions(self) -> pl.DataFrame:
        """Of the rows that have one, whether or not an edit names them."""
        return positions_of(self.corpus, self.recipe, self.rows, self.texts)

    @cached_property
    def items(self) -> list[Item | None]:
        """One for each position; None where an edit names no word or source."""
        items = self._items_at(self.positions)
        return list(self._edited(self.edit, items) if self.edit else items)

    @cached_property
    def keys(self) -> pl.Series:
        """Of its `items`, which need not be made if the set has linked every position before."""
        if self._ids_decide_items:
            ids = self.kind.keys
            links = self.feature_set.links().select(*ids, "key").unique(ids)
            keys = self.positions.select(ids).join(links, ids, "left", maintain_order="left")["key"]
            if not keys.has_nulls():
                return keys
        return pl.Series("key", [item and item.key for item in self.items], pl.Int64)

    @property
    def _ids_decide_items(self) -> bool:
        """Whether the same ids are always the same item, in this corpus and by this recipe."""
        if self.edit or self.texts is not None or self.kind.of_tokens:  # those come in parts
            return False
        if self.kind.places in ("spans", "targets", "contexts"):
            return not self.corpus.is_table  # whose examples follow the choice of columns
        return self.kind.places in ("sentences", "originals", "roots", "words")

    @cached_property
    def feature_set(self) -> FeatureSet:
        """The one that a first build makes. It need not be stored."""
        manifest = SetManifest(
            model=self.model.name,
            recipe=self.recipe,
            pool=self.recipe.id,
            spacing=self.effective_spacing,
            dim=width_of(self.site, self.unit, self.model.info),
        )
        return new_set(self.store, manifest, self.corpus.name, self.corpus.hash)

    @cached_property
    def effective_spacing(self) -> str:
        """`text` also where the texts are their words with one space between them."""
        if self.spacing == "text" or self.kind.places == "pairs":
            return self.spacing
        as_written = items_at(self.corpus, self.recipe, "text", self.positions)
        pairs = zip(self.items, as_written, strict=True)
        return "words" if any(own and own.input != other.input for own, other in pairs) else "text"

    def _items_at(self, positions: pl.DataFrame) -> Iterator[Item]:
        return items_at(self.corpus, self.recipe, self.spacing, positions)

    def _edited(self, edit: Edit, items: Iterator[Item]) -> Iterator[Item | None]:
        key, at = input_key(self.kind), edit.at
        names_ids = isinstance(at, pl.DataFrame) or edit.source is not None
        if names_ids and self.positions["target_start"].count():
            raise UserError(
                "Some targets of this corpus are only part of a word, so an edit cannot name "
                "words or sources by their ids. Use at='target', 'words' or 'all', without a "
                "source."
            )
        words: dict[int, list[int]] = {}
        if isinstance(at, pl.DataFrame):
            words = dict(at.group_by(key).agg((pl.col("word_id") - 1).unique().sort()).rows())
        sources = {} if edit.source is None else self._sources(edit.source, key)
        for own_id, item in zip(self.positions[key], items, strict=True):
            lacks_words = isinstance(at, pl.DataFrame) and own_id not in words
            if lacks_words or (edit.source is not None and own_id not in sources):
                yield None
            else:
                edited = tuple(words.get(own_id, ()))
                yield replace(item, change=edit.change, edited=edited, source=sources.get(own_id))

    def _sources(self, given: pl.DataFrame, key: str) -> dict[int, Input]:
        """By the id of the input that each is for."""
        given = given.select(pl.col(key, "source_id").cast(pl.Int64))
        given = given.filter(pl.col(key).is_in(self.positions[key].implode()))
        ids = given["source_id"].unique().alias(key)
        if self.texts is None:
            rows = rows_of_inputs(self.corpus, self.recipe, ids)
        else:
            rows = ids.to_frame().with_columns(word_id=1)
        positions = positions_of(self.corpus, self.recipe, rows, self.texts)
        inputs = dict(zip(positions[key], self._items_at(positions), strict=True))
        return {own: inputs[source].input for own, source in given.rows() if source in inputs}
