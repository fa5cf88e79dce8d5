"""The corpus, model and settings of one build or run, and how it asks for vectors."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, overload

import polars as pl

from features.building.provide import missing, provide
from features.extraction.feed import Feed
from features.extraction.requests import Decoding, Layer, Pooling, Site, Unit, Variant
from features.extraction.sites import SITES, kind_of
from features.messages import Notices, counted, keeping, tell
from features.settings import DEFAULT_MODEL, Settings, parse_layers
from features.store.corpus import SAMPLE, Corpus
from features.store.importing import open_corpus
from features.store.items import holds_conversations
from features.store.layout import Store
from features.store.made_corpora import corpus_of_text
from features.store.recipe import Recipe
from features.store.written import author_of
from features.vectors.edits import Edit
from features.vectors.feeds import context_of, feed_for, spacing_for
from features.vectors.models import Describe, Model, open_model
from features.vectors.needs import Need
from features.vectors.notices import notices_of
from features.vectors.reading import Vectors

MANY_MALFORMED = 0.01  # for each sentence that was read
_OWN_POOLING: dict[str | None, Unit] = {"cls": "cls", "mean": "all", "lasttoken": "end"}


@dataclass(frozen=True)
class Provided:
    """What a run records of some vectors. To keep them would keep each of their items."""

    feature_set: str
    model: Model
    corpus: Corpus
    kind: str  # site/unit
    layers: tuple[Layer, ...]
    edit: Edit | None
    rows: int

    @classmethod
    def of(cls, vectors: Vectors) -> "Provided":
        need, rows = vectors.need, vectors.rows.height
        kind = f"{need.site}/{need.unit}"
        return cls(vectors.feature_set, need.model, need.corpus, kind, need.layers, need.edit, rows)


class Study:
    """What a probe is given. The corpus and the model are looked up when first used."""

    def __init__(self, store: Store, settings: Settings, describe: Describe | None = None) -> None:
        self.store = store
        self.settings = settings
        self.told = Notices()
        self.notices, self.warnings = self.told.all, self.told.warnings
        self.used: dict[str, Any] = {}  # what the options that were left open came to
        self._read_before = {*store.corpora.glob("*/*"), *store.corpora.glob("*/*/choices/*")}
        self.provided: list[Provided] = []
        self.limit = settings.limit
        self.seed = settings.seed
        self.device = settings.device
        self._describe = describe  # see `open_model`

    @cached_property
    def corpus(self) -> Corpus:
        return self.open_corpus()

    @cached_property
    def model(self) -> Model:
        return self.open_model(self.model_name)

    @cached_property
    def model_name(self) -> str:
        """The one that was given; else the one that wrote the corpus; else the default."""
        given = self.settings
        if given.model is not None:
            return given.model
        if given.corpus == SAMPLE:
            return DEFAULT_MODEL
        return author_of(open_corpus(self.store, given.corpus, given.read_options)) or DEFAULT_MODEL

    def open_corpus(self, name_or_path: str | Corpus | None = None, **read_options: Any) -> Corpus:
        """Another corpus, or this one read with other options."""
        options = replace(self.settings.read_options, **read_options)
        name = self.settings.corpus if name_or_path is None else str(name_or_path)
        corpus = open_corpus(self.store, name, options)
        self.tell_of(corpus)
        return self.with_context(corpus)

    def with_context(self, corpus: Corpus) -> Corpus:
        """The corpus, knowing which of its columns the model is given beside the text."""
        return replace(corpus, context=context_of(corpus, self.settings.as_feed()))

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
            describe=self._describe,
        )

    @property
    def _named_layers(self) -> tuple[int, ...] | None:
        return None if self.settings.layer is None else parse_layers(self.settings.layer)

    @property
    def chosen_layers(self) -> tuple[int, ...] | None:
        """The layers that --layer names; None if it leaves the choice open."""
        layers = self._named_layers
        return self.model.counted_up(layers) if layers and min(layers) < 0 else layers

    def tell(self, *messages: str, detail: bool = False) -> None:
        """Warn of what could change how the result is read, once, and keep that with the run.

        A `detail` says only how the run went about its work. It is kept too, but not pressed on
        the user.
        """
        with keeping(self.told):
            tell(*messages, level="detail" if detail else "warning")

    def tell_of(self, corpus: Corpus, task: str | None = None, *, on_splits: bool = True) -> None:
        """A corpus's notes are shown when it is read. Later, only a great loss is told again."""
        if corpus.synthetic and task is None:  # the run names the real corpus to use instead
            return
        self.tell(*(n.text for n in corpus.stored_notes() if n.is_warning and n.task == task))
        notes = [n for n in corpus.notes(task, on_splits=on_splits) if n not in self.notices]
        if corpus.synthetic or corpus.labels_folder in self._read_before:
            self.tell(*notes, detail=True)
        else:
            tell(*notes, level="status")
            self.notices += notes
        lost = corpus.left_out.filter("malformed").height
        if lost > MANY_MALFORMED * corpus.size:
            self.tell(
                f"{counted(lost, 'malformed row')} left out of {corpus.name}; "
                f"`probe data show {corpus.name}` says which, and why."
            )

    def sentence_unit(self, model: Model | None = None) -> Unit:
        """What sums a sentence up: `cls`, `last` for a model without one, or a prompt's `end`."""
        model, feed = model or self.model, self._feed(self.corpus)
        own = _OWN_POOLING.get(model.info.sentence_pooling)
        if own and (own, feed.long) != ("cls", "window"):
            return own
        if feed.is_prompt:
            return "end"
        if model.info.has_cls and feed.long == "window":
            self.tell(
                "[CLS] covers only one window of a long text, so the mean of the tokens' vectors "
                "is used instead."
            )
            return "mean"
        if model.info.has_cls:
            return "cls"
        self.tell(
            f"{model.name} has no [CLS] token, so each sentence is read at its last token.",
            detail=True,
        )
        return "last"

    def target_unit(self) -> Unit:
        """Where to read a word that the model must not see: `mask`, or else `before`."""
        unit: Unit = "mask" if self.model.info.has_mask else "before"
        if unit == "before":
            self.tell(
                f"{self.model.name} cannot fill a mask, so it is given the words before the "
                "target, and is read at the last of them.",
                detail=True,
            )
        return unit

    def need(
        self,
        rows: pl.DataFrame,
        unit: Unit,
        site: Site = "hidden",
        *,
        layers: Iterable[int] | None = None,
        pooling: Pooling | None = None,
        variant: Variant = "standard",
        model: Model | None = None,
        corpus: Corpus | None = None,
        edit: Edit | None = None,
        texts: pl.DataFrame | None = None,
        scored: str | None = None,
        decoding: Decoding | None = None,
    ) -> Need:
        """Ask for a vector for each of `rows`, by default at the layers that the user chose.

        `rows` names its places by `sentence_id`; for the unit word also by `word_id`; for span,
        mask and before by `example_id`. Its other columns come back in `Vectors.rows`.
        """
        corpus, model = corpus or self.corpus, model or self.model
        if unit == "word" and "target_start" in rows and corpus.has_cut_targets:
            unit = "target"  # not all are words of the corpus, and must not pass for them
        wanted = self._layers(model, site, layers, edit)
        with keeping(self.told):
            feed = feed_for(corpus, model, self._feed(corpus))
            spacing = spacing_for(corpus, rows, self.settings.feed)
        self.used.setdefault("begin_token", feed.begin_token(model.info))
        self._warn_of_pitfalls(model, unit)
        recipe = Recipe(
            **model.in_recipe,
            site=site,
            unit=unit,
            pooling=self._pooling(model, pooling) if kind_of(site, unit).pooled else None,
            variant=variant,
            drop_outliers=self.settings.drop_outliers and unit == "mean",
            **asdict(feed),
            scored=scored,
            **asdict(decoding or Decoding()),
            edited=edit is not None,
            # Half precision would round the difference of two scores away.
            storage="float32" if SITES[site].is_score else self.settings.storage,
        )
        return Need(self.store, corpus, model, recipe, rows, wanted, spacing, edit, texts)

    def _feed(self, corpus: Corpus) -> Feed:
        """Conversations need no --chat. A corpus that is read after them is fed as they were."""
        if holds_conversations(corpus):
            self.used["chat"] = True
        elif self.settings.turn:
            self.tell(f"--turn changes nothing, since {corpus.name} has no conversations.")
        return replace(self.settings.as_feed(), chat=self.used.get("chat", self.settings.chat))

    def _layers(
        self, model: Model, site: Site, given: Iterable[int] | None, edit: Edit | None
    ) -> tuple[Layer, ...]:
        every = model.layers(site)
        if every == (None,):
            return every
        usual = every[-1:] if site == "scores" else every  # the model's own
        named = () if given is None else model.counted_up(given)
        if edit:  # --layer then says where to edit
            return named or tuple(layer for layer in usual if edit.reaches(site, layer))
        return named or model.counted_up(self._named_layers or ()) or usual

    def _pooling(self, model: Model, given: Pooling | None) -> Pooling:
        if given or not model.info.causal:
            return given or "first"
        self.tell(
            f"{model.name} reads left to right, so each word is read at its last subword.",
            detail=True,
        )
        return "last"

    def _warn_of_pitfalls(self, model: Model, unit: Unit) -> None:
        self.tell(*model.warnings)
        trained = model.info.sentence_pooling
        if trained and unit in ("cls", "last") and (own := _OWN_POOLING.get(trained)) != unit:
            self.tell(
                f"{model.name} is a sentence-transformers model that was trained with {trained} "
                f"pooling, not the unit {unit}." + (f" Use --unit {own}." if own else "")
            )

    def is_stored(self, *needs: Need) -> bool:
        """Whether the needs can be met without running the model."""
        return not missing(self.store, needs)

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
            # Beside other vectors, the forms' scores are a reference row, with a count of its own.
            aside = vectors.site == "logits" and len({each.site for each in provided}) > 1
            self.tell(*notices_of(vectors), detail=aside)
        self.provided += map(Provided.of, provided)
        return dict(zip(needs, provided, strict=True))
