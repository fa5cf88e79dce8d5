"""A request for vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from features.errors import UserError
from features.extraction.feed import Feed, template_names
from features.extraction.requests import Layer, Pooling, Reading, Request, Site, Unit, Variant
from features.extraction.sites import check_request, kind_of
from features.extraction.units import UnitKind
from features.store.corpus import Corpus
from features.store.sets import Storage
from features.vectors.edits import Edit
from features.vectors.models import Model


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
    feed: Feed = Feed()  # noqa: RUF009 (it is frozen)
    drop_outliers: bool = False
    edit: Edit | None = None

    def __post_init__(self) -> None:
        try:
            check_request(self.request(self.layers), self.model.info, self.feed)
            if self.edit:
                self._check_edit(self.edit)
        except UserError as error:
            raise UserError(f"{self.model.name}: {error}") from error
        if absent := [key for key in self.kind.keys if key not in self.rows]:
            raise UserError(f"Rows for the unit {self.unit} need the column {absent[0]}.")
        if self.kind.hides_target and template_names(self.feed.template or "").count("text") > 1:
            raise UserError(
                f"The unit {self.unit} hides a word, and --template would show it in its second "
                "{text}. Name the text once."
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
        if edit.source is not None and self.masks_each_token:
            raise UserError(
                "A masked model's scores cannot take vectors from a source, whose words are not "
                "masked alike. Read the site logits."
            )

    @property
    def kind(self) -> UnitKind:
        return kind_of(self.site, self.unit)

    @property
    def own_targets(self) -> tuple[str, str] | None:
        """Tells apart the places that depend on which of a table's columns were chosen."""
        choice = self.corpus.choice
        return (choice, self.kind.places) if choice and "example_id" in self.kind.keys else None

    @property
    def is_padded(self) -> bool:
        return self.request(self.layers).is_padded

    @property
    def masks_each_token(self) -> bool:
        return self.site == "scores" and not self.model.info.causal

    def request(self, layers: Sequence[Layer], readings: Sequence[Reading] = ()) -> Request:
        how = self.pooling, self.variant, self.drop_outliers
        return Request(self.site, self.unit, tuple(layers), readings, *how)
