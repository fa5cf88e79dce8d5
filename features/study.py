"""The corpus, model and settings of one build or run, and how it asks for vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, overload

import polars as pl

from features.building.provide import provide
from features.errors import UserError
from features.extraction.requests import Layer, Pooling, Site, Unit, Variant
from features.extraction.sites import units_of
from features.messages import notice
from features.settings import Settings, parse_layers
from features.store.corpus import Corpus
from features.store.importing import corpus_of_text, open_corpus
from features.store.layout import Store
from features.vectors.models import Model, open_model
from features.vectors.needs import Need
from features.vectors.places import hides_target
from features.vectors.reading import Vectors


class Study:
    """What a probe is given. The corpus and the model are looked up when first used."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.settings = settings
        self.notices: list[str] = []
        self.provided: list[Vectors] = []  # all that was asked for, to be recorded with the run
        self.limit = settings.limit
        self.seed = settings.seed
        self.device = settings.device

    @cached_property
    def corpus(self) -> Corpus:
        return self.open_corpus()

    @cached_property
    def model(self) -> Model:
        return self.open_model(self.settings.model)

    def open_corpus(self, name_or_path: str | None = None, **read_options: Any) -> Corpus:
        """Another corpus, or this one read with other options."""
        options = replace(self.settings.read_options, **read_options)
        name = self.settings.corpus if name_or_path is None else name_or_path
        corpus = open_corpus(self.store, name, options)
        if not corpus.synthetic:  # there, the run names the real corpus to use instead
            self.tell(*corpus.notes())
        return corpus

    def corpus_of(self, sentence: str) -> Corpus:
        """A corpus of one sentence, whose words are separated by white space."""
        return corpus_of_text(self.store, sentence)

    def sql(self, query: str) -> pl.DataFrame:
        """The result of one read-only query over the workspace's views."""
        from features.query.queries import run_query

        return run_query(self.store, query)

    def open_model(self, name: str) -> Model:
        settings = self.settings
        return open_model(
            self.store,
            name,
            tokenizer=settings.tokenizer,
            trust_remote_code=settings.trust_remote_code,
            precision=settings.precision,
            device=settings.device,
        )

    @property
    def chosen_layers(self) -> tuple[int, ...] | None:
        """The layers that --layer names; None if it leaves the choice open."""
        return None if self.settings.layer is None else parse_layers(self.settings.layer)

    def tell(self, *messages: str) -> None:
        """Show a notice now, once, and keep it with the run's result."""
        for message in messages:
            if message not in self.notices:
                self.notices.append(message)
                notice(message)

    def sentence_unit(self, model: Model | None = None) -> Unit:
        """The token that sums a sentence up: `cls`, or `last` for a model without one."""
        model = model or self.model
        if model.info.has_cls:
            return "cls"
        self.tell(f"{model.name} has no [CLS] token: a sentence's vector is its last token's.")
        return "last"

    def target_unit(self) -> Unit:
        """Where to read a word that the model must not see: `mask`, or else `before`."""
        unit: Unit = "mask" if self.model.info.has_mask else "before"
        if unit == "before":
            self.tell(
                f"{self.model.name} cannot fill a mask: it is given the words before the target, "
                "and the last of them is read."
            )
        return unit

    def need(
        self,
        rows: pl.DataFrame,
        unit: Unit,
        site: Site = "hidden",
        *,
        layers: Sequence[int] | None = None,
        pooling: Pooling | None = None,
        variant: Variant = "standard",
        model: Model | None = None,
        corpus: Corpus | None = None,
    ) -> Need:
        """Ask for a vector for each of `rows`, by default at the layers that the user chose.

        `rows` names its places by `sentence_id`; for the unit word also by `word_id`; for span,
        mask and before by `example_id`. Its other columns come back in `Vectors.rows`.
        """
        corpus, model = corpus or self.corpus, model or self.model
        wanted: tuple[Layer, ...] = model.layers(site)
        if wanted != (None,):
            wanted = tuple(layers or self.chosen_layers or wanted)
        if (
            pooling is None
            and model.info.causal
            and unit in ("word", "root")
            and site != "attention"
        ):
            self.tell(f"{model.name} reads left to right: a word's vector is its last subword's.")
            pooling = "last"
        storage = self.settings.storage
        return Need(corpus, model, site, unit, rows, wanted, pooling or "first", variant, storage)

    @overload
    def vectors(self, needs: Need, /) -> Vectors: ...
    @overload
    def vectors(self, needs: Mapping[str, Need], /) -> dict[str, Vectors]: ...
    def vectors(self, needs: Need | Mapping[str, Need], /) -> Vectors | dict[str, Vectors]:
        """The vectors for a need, after building those that are missing.

        Needs given together, by name, share forward passes, and come back under the same names.
        """
        if isinstance(needs, Need):
            return self.vectors({"": needs})[""]
        provided = provide(self.store, list(needs.values()), self.device, every_layer=True)
        for vectors in provided:
            self.tell(*vectors.left_out_notices())
        self.provided += provided
        return dict(zip(needs, provided, strict=True))


def whole_corpus_need(
    study: Study,
    site: Site,
    unit: Unit | None,
    *,
    task: str | None = None,
    pooling: Pooling | None = None,
    variant: Variant = "standard",
    untrained: bool = False,
) -> Need:
    """Vectors for everything in the corpus that the unit applies to, up to the study's limit."""
    corpus = study.corpus
    if unit is None and site in ("hidden", "ff"):
        unit = study.sentence_unit()
    elif unit is None:
        unit = study.target_unit() if site == "logits" else units_of(site)[0]

    if task is not None:
        rows = corpus.select_examples(task, study.limit)
    elif unit == "span" or hides_target(unit):
        spans = pl.col("end_word_id").is_not_null()
        fitting = corpus.examples.drop_nulls("word_id").filter(spans if unit == "span" else ~spans)
        tasks = fitting["task"].unique(maintain_order=True)
        rows = pl.concat([corpus.select_examples(each, study.limit) for each in tasks] or [fitting])
    else:
        rows = corpus.select_sentences(study.limit)
        if unit == "word" and site != "attention":
            rows = corpus.words.join(
                rows["sentence_id", "split"], on="sentence_id", maintain_order="left"
            )
    if task is not None and unit == "word" and rows["word_id"].null_count():
        raise UserError(f"The task {task} labels whole sentences. Use the unit cls, mean or last.")
    model = study.model.untrained(study.seed) if untrained else study.model
    return study.need(rows, unit, site, pooling=pooling, variant=variant, model=model)
