"""Labelled examples, as every probe that learns from labels holds them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Literal, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from features import Corpus, UserError
from features.corpora.splits import SPLITS, take
from features.corpora.tables import EXAMPLES
from features.extraction.requests import Unit
from features.extraction.units import UNITS
from features.messages import counted, first_few
from features.store.frames import rows_with
from features.study import Study
from probes.shared.folds import Fold, Mask, has_own_test_split, make_folds, without_leaks
from probes.shared.leakage.splitting import Splitter, with_groups
from probes.shared.statistics.arrays import Array

P = TypeVar("P")
T = TypeVar("T")

COLUMNS = {
    **EXAMPLES,
    **dict.fromkeys(("text", "before", "after", "test_corpus"), pl.String()),
    "sort_key": pl.Int64(),
}
POSITION = ("word_id", "end_word_id", "target_start", "second_word_id")
# SentEval's tasks whose splits share no target word, so that remembering words does not help.
SPLIT_BY_TARGET = ("past_present", "subj_number", "obj_number", "odd_man_out")
SENTENCE_UNITS = tuple(
    unit for unit, kind in UNITS.items() if kind.places in ("sentences", "roots", "originals")
)
Aggregate = Literal["mean", "max"]


@dataclass(frozen=True, eq=False)
class Dataset:
    """`rows` has a row for each example, and all of `COLUMNS`, null where they do not apply.

    Only the examples of a corpus's own tasks have an `example_id`. Examples with the same whole
    input have the same `sort_key`. `before` and `after` are what a prompt puts around the text.
    """

    name: str  # what the labels are, for messages
    corpus: Corpus
    rows: pl.DataFrame
    source: Literal["task", "column", "query"] = "task"
    is_numeric: bool = False  # whether the labels are numbers to regress on, and not classes
    positive: str | None = None  # the class that scores speak for, which then comes last
    unit: Unit | None = None  # where the vectors are read
    aggregate: Aggregate | None = None  # at the unit subword: from tokens' scores to an example's
    drops_outliers: bool = False  # at that unit: whether huge tokens are left out
    is_causal: bool = False  # whether the model sees only what comes before that place
    has_own_splits: bool = False  # a query's, or a task's by target word; else the corpus's
    can_fold: bool = True  # not if it is split by target words that its files do not name
    is_stratified: bool = True
    test_only: frozenset[int] = frozenset()  # the sort keys of inputs that never train or tune
    test_corpora: Mapping[str, Corpus] = field(default_factory=dict)  # those of `test_corpus`

    def __post_init__(self) -> None:
        absent = {name: kind for name, kind in COLUMNS.items() if name not in self.rows}
        nulls = (pl.lit(None, kind).alias(name) for name, kind in absent.items())
        object.__setattr__(self, "rows", self.rows.with_columns(nulls))

    @classmethod
    def of_task(cls, corpus: Corpus, task: str, name: str | None = None) -> Self:
        rows = corpus.select_examples(task)
        names_targets = not corpus.is_table and rows["group"].count() > 0
        can_fold = names_targets or not (task in SPLIT_BY_TARGET and has_own_test_split(corpus))
        return cls(name or task, corpus, rows, has_own_splits=names_targets, can_fold=can_fold)

    @property
    def corpora(self) -> dict[str | None, Corpus]:
        """Each row's corpus, by its `test_corpus`."""
        return {None: self.corpus} | dict(self.test_corpora)

    @property
    def spans(self) -> int:
        """How many examples label a span."""
        return self.rows["end_word_id"].count()

    @property
    def has_two_targets(self) -> bool:
        return self.rows["second_word_id"].count() > 0

    @cached_property
    def classes(self) -> tuple[str, ...]:
        labels = () if self.is_numeric else self.rows["label"].unique()
        return tuple(sorted(labels, key=lambda label: (label == self.positive, label)))

    @cached_property
    def y(self) -> Array:
        """The labels as numbers, or as indices into `classes`."""
        labels = self.rows["label"]
        if self.is_numeric:
            return labels.cast(pl.Float64).to_numpy()
        return labels.cast(pl.Enum(self.classes)).to_physical().to_numpy().astype(np.int64)

    @property
    def strata(self) -> Array:
        """What each split gets its share of: the classes, or the numbers' quartiles."""
        if not self.is_stratified:
            return np.zeros(self.rows.height, int)
        if not self.is_numeric or self.rows.is_empty():
            return self.y
        # A label that is no number is refused elsewhere, with the way out.
        values = self.rows["label"].cast(pl.Float64, strict=False).fill_null(0).to_numpy()
        return np.asarray(np.digitize(values, np.quantile(values, [0.25, 0.5, 0.75])))

    @property
    def is_test_only(self) -> Mask:
        return self.rows["sort_key"].is_in(self.test_only).to_numpy()

    def where(self, keep: Mask | pl.Series | pl.Expr) -> Self:
        return replace(self, rows=self.rows.filter(keep))

    def limited(self, limit: int | None) -> Self:
        return replace(self, rows=take(self.rows, limit))

    def split(
        self,
        study: Study,
        limit: int | None,
        folds: int | None = None,
        tell: Callable[..., None] | None = None,
    ) -> Self:
        """Up to the limit, with the groups and the splits that a run uses."""
        tell = tell or study.tell
        if folds and not self.can_fold:
            folds = None
            tell(
                "--folds is not used: the published splits share no target word, and the files do "
                "not name those words, so folds would put one in both training and test."
            )
        # Before the limit, so that what is tested does not depend on what else is selected.
        rows, notices = (self.rows, []) if folds else without_leaks(self.rows, self.position)
        chosen = replace(self, rows=take(rows, limit))
        tell(*notices, *chosen._on_conflicts())
        published = SPLITS if self.has_own_splits else self.corpus.published_splits
        splitter = Splitter(study, self.corpus, tell, published, folds, self.position)
        return replace(chosen, rows=splitter.split(chosen.rows, chosen.strata))

    def grouped(self, study: Study) -> Self:
        """For examples that are only tested."""
        return replace(self, rows=with_groups(study, self.corpus, self.rows, self.strata))

    def folds(self, count: int | None = None) -> list[Fold]:
        """One fold from the splits, or `count` folds that test every example once."""
        count = count if self.can_fold else None
        return make_folds(self.rows, count, self.position, self.is_test_only, self.strata)

    def by_test_corpus(self) -> dict[str | None, Mask]:
        """Which examples each test corpus has. Without transfer, all are under None."""
        names = self.rows["test_corpus"]
        return {
            name: names.eq_missing(name).to_numpy() for name in names.unique(maintain_order=True)
        }

    @property
    def position(self) -> tuple[str, ...]:
        """The columns that tell the vectors of one input apart."""
        return () if self.unit in SENTENCE_UNITS else POSITION

    def _on_conflicts(self) -> list[str]:
        torn = self.rows.filter(pl.col("label").n_unique().over("sort_key", *self.position) > 1)
        if torn.is_empty() or not self.corpus.is_table:
            return []
        first = torn.filter(sort_key=torn["sort_key"][0])["sentence_id"].unique().head(2)
        places = rows_with(self.corpus.scan("sentences"), first)["source", "line"].rows()
        lines = ", ".join(f"{source}:{line}" for source, line in places)
        return [
            f"{counted(torn['sort_key'].n_unique(), 'input')} with conflicting labels (the first: "
            f"{lines}). No probe can get all of those right."
        ]


def once_per_study(method: Callable[[P, Study], T]) -> Callable[[P, Study], T]:
    """For a probe's method that reads its examples: `needs` and `run` then get the same ones."""
    results: WeakKeyDictionary[Study, T] = WeakKeyDictionary()

    @wraps(method)
    def remembered(probe: P, study: Study) -> T:
        if study not in results:
            results[study] = method(probe, study)
        return results[study]

    return remembered


def places_of(corpus: Corpus, words: bool) -> pl.DataFrame:
    """Every word with its sentence's columns, or every sentence."""
    sentences = corpus.select_sentences()
    if not words:
        return sentences.with_columns(word_id=pl.lit(None, pl.Int32))
    return corpus.words.join(sentences, on="sentence_id", maintain_order="left")


def check_labels(dataset: Dataset, folds: Sequence[Fold]) -> list[str]:
    """Refuse labels that cannot be learned and tested; return notices on those that barely can."""
    labels = dataset.rows["label"]
    counts = labels.value_counts().sort("count", "label", descending=[True, False])
    sizes = ", ".join(f"{label}: {count}" for label, count in counts.head(6).rows())
    if counts.height < 2 and not dataset.is_numeric:
        raise UserError(
            f"{dataset.name} needs two classes, and has {sizes or 'no example'}. Use other data."
        )
    for fold in folds:
        _, trained = np.unique(dataset.y[fold.train], return_counts=True)
        if dataset.is_numeric:
            can_train, needed = len(trained) >= 2, "two different values"
        else:
            can_train, needed = (trained >= 2).sum() >= 2, "two classes of two or more"
        if not (can_train and fold.dev.any() and fold.test.any()):
            raise UserError(
                f"{dataset.name} has too few examples to split ({sizes}): {fold.train.sum()} would "
                f"train, {fold.dev.sum()} tune and {fold.test.sum()} test, and training needs "
                f"{needed}. Use more data, a larger --limit, or --folds."
            )
    return [] if dataset.is_numeric else _check_unseen_classes(dataset, folds)


def _check_unseen_classes(dataset: Dataset, folds: Sequence[Fold]) -> list[str]:
    rows, y = dataset.rows, dataset.y
    unseen = pl.concat(rows.filter(fold.test & ~np.isin(y, y[fold.train])) for fold in folds)
    if unseen.is_empty():
        return []
    labels = unseen["label"].unique(maintain_order=True)
    named = first_few(labels.to_list(), 5)
    if unseen.height == sum(fold.test.sum() for fold in folds):
        trained = rows["label"].filter(folds[0].train).unique(maintain_order=True)
        raise UserError(
            f"{dataset.name}: no tested label ({named}) is among those of training "
            f"({', '.join(trained[:5])}). Spell them the same way, or split the data another way."
        )
    return [
        f"{dataset.name}: {counted(labels.len(), 'label')} of the test split never seen in "
        f"training ({named}; first in sentence {unseen['sentence_id'][0]}). That makes "
        f"{counted(unseen.height, 'error')}, and lowers macro F1 for each such label."
    ]
