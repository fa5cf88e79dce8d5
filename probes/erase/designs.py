"""Where a concept is erased and what is then scored: a hidden verb's form, or a text's words."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from features import UserError, Vectors
from features.corpora.splits import take
from features.extraction.changes import Where
from features.messages import counted
from features.vectors.scores import score_rows, word_surprisals
from probes import Edit, Need, Study
from probes.shared.labels.dataset import Dataset
from probes.shared.labels.units import each_target

TESTED = 300
TESTED_BY_MASKING = 30  # a masked model reads a text once for each of its tokens
# Without --limit, an eraser gets so many training words, or so many for each dimension.
ENOUGH_WORDS, WORDS_A_DIMENSION = 20_000, 10
HELD_OUT_SHARE = 0.2  # of that number, for each of dev and test
WORDS_A_TEXT = 10  # on average: a few long texts would say little about a text's label


@dataclass(frozen=True)
class VerbDesign:
    """Erase at the hidden verb or at its subject. Does the model still choose the right form?"""

    key: ClassVar[str] = "example_id"  # of what is scored
    label_key: ClassVar[str] = "example_id"  # of what has a label

    dataset: Dataset
    concept: Need  # the labelled vectors, at the kind of place where they are erased
    at: Where | pl.DataFrame
    tested: pl.DataFrame

    def behaviour(self, study: Study, edit: Edit | None = None) -> Need:
        return study.need(self.tested, study.target_unit(), "logits", edit=edit)

    def lens(self, study: Study) -> Need:
        return study.need(self.tested, study.target_unit(), "lens")

    def nats(self, forms: Vectors, layer: int | None = None) -> pl.DataFrame:
        """By how much the model prefers each right form."""
        margins = pl.Series("nats", forms.margins(layer), pl.Float64)
        ids = ("sentence_id", "word_id", "example_id", "label", "sort_key", "group")
        return forms.rows[ids].with_columns(margins)


@dataclass(frozen=True)
class WordDesign:
    """Erase at the labelled words. How much worse does the model predict the other words?"""

    key: ClassVar[str] = "sentence_id"
    label_key: ClassVar[str] = "index"  # the row of the dataset that a word has its label from

    dataset: Dataset
    concept: Need
    at: pl.DataFrame
    tested: pl.DataFrame
    affected: pl.DataFrame  # the words that the model predicts from an erased one

    def behaviour(self, study: Study, edit: Edit | None = None) -> Need:
        return self._scores(study, [study.model.info.depth], edit)

    def lens(self, study: Study) -> Need:
        return self._scores(study, list(self.concept.layers))  # type: ignore[arg-type]

    def nats(self, scores: Vectors, layer: int | None = None) -> pl.DataFrame:
        """Each affected word's loss."""
        words = word_surprisals(score_rows(scores, layer))
        losses = words.select("sentence_id", "word_id", nats="plain_surprisal")
        return losses.join(self.affected, on=["sentence_id", "word_id"], maintain_order="left")

    def _scores(self, study: Study, layers: list[int], edit: Edit | None = None) -> Need:
        corpus = self.concept.corpus
        return study.need(self.tested, "subword", "scores", layers=layers, corpus=corpus, edit=edit)


Design = VerbDesign | WordDesign


def of_verbs(study: Study, dataset: Dataset, at_subject: bool, most: int | None) -> VerbDesign:
    verbs = dataset.rows
    at: Where | pl.DataFrame = "target"
    if at_subject:
        verbs = _with_subjects(study, verbs)
        rows = verbs.with_columns(word_id="subject_id")
        # An affine map erases the mean of a word's subwords by erasing each of them.
        concept, at = study.need(rows, "context", pooling="mean"), rows["example_id", "word_id"]
    else:
        concept = study.need(verbs, study.target_unit())
    tested = verbs.filter(split="test").drop_nulls("wrong_form")
    tested = _first(study, tested, most or TESTED, "test verbs", tested.height)
    return VerbDesign(dataset, concept, at, tested)


def of_words(study: Study, dataset: Dataset, most: int | None) -> WordDesign:
    """`dataset` has whole texts, so that a limit leaves no text half erased."""
    words = _each_word(dataset.limited(study.limit))
    usual = TESTED if study.model.info.causal else TESTED_BY_MASKING
    at = _each_word(dataset.where(pl.col("split") == "test"))["sentence_id", "word_id"]
    available = words.filter(split="test")["sentence_id"].n_unique()
    if study.limit is None:
        words = _enough(study, words, most or usual)
    concept = study.need(words, "word", pooling="mean", corpus=dataset.corpus)
    texts = words.filter(split="test").unique("sentence_id", keep="first", maintain_order=True)
    tested = _first(study, texts, most or usual, "test texts", available)
    tested = tested["sentence_id", "sort_key", "group"]
    return WordDesign(dataset, concept, at, tested, _affected(study, dataset, at, tested))


def _first(study: Study, rows: pl.DataFrame, most: int, what: str, available: int) -> pl.DataFrame:
    tested = take(rows, most)
    if tested.height < available:
        study.tell(
            f"Scoring {tested.height:,} of the {available:,} {what}. Raise --test-limit for more."
        )
    return tested


def _enough(study: Study, words: pl.DataFrame, tested: int) -> pl.DataFrame:
    """As many words as the fit and its check need, drawn from the first texts of each split."""
    training = max(ENOUGH_WORDS, WORDS_A_DIMENSION * study.model.info.dim)
    held_out = round(HELD_OUT_SHARE * training)
    sizes = {"train": training, "dev": held_out, "test": max(held_out, WORDS_A_TEXT * tested)}
    most = pl.col("split").replace_strict(sizes)
    word, text = (pl.col("sort_key").rank(how).over("split") for how in ("ordinal", "dense"))
    first = words.filter((word <= most) | (text <= most // WORDS_A_TEXT))
    drawn = first.with_columns(draw=np.random.default_rng(0).permutation(first.height))
    kept = drawn.filter(pl.col("draw").rank().over("split") <= most).drop("draw")
    if kept.height < words.height:
        study.tell(
            f"Storing {kept.height:,} of the {words.height:,} labelled words: "
            f"{kept.filter(split='train').height:,} to fit the erasers, and the rest to check "
            "them. --limit chooses another number."
        )
    return kept


def _affected(
    study: Study, dataset: Dataset, at: pl.DataFrame, tested: pl.DataFrame
) -> pl.DataFrame:
    """A causal model predicts a word from those before it, and a masked one from all others."""
    ends = at.group_by("sentence_id").agg(
        first=pl.col("word_id").min(), last=pl.col("word_id").max()
    )
    words = dataset.corpus.words["sentence_id", "word_id"].join(tested, on="sentence_id")
    follows, precedes = pl.col("word_id") > pl.col("first"), pl.col("word_id") < pl.col("last")
    words = words.join(ends, on="sentence_id")
    words = words.filter(follows if study.model.info.causal else follows | precedes)
    if words.is_empty() and tested.height:
        raise UserError(
            "The model predicts no word of the test texts from a labelled one, so erasing can "
            "cost nothing. Label earlier words, or use texts that go on after them."
        )
    return words.drop("first", "last")


def _each_word(dataset: Dataset) -> pl.DataFrame:
    """The label of a text, a span or two targets goes to each of their words."""
    rows = pl.concat(each.with_row_index() for each in each_target(dataset))
    length = pl.lit(dataset.corpus.sentences["length"]).gather(pl.col("sentence_id") - 1)
    last = pl.coalesce("end_word_id", "word_id", length)
    ids = pl.int_ranges(pl.col("word_id").fill_null(1), last + 1, dtype=pl.Int32)
    kept = ("index", "sentence_id", "label", "split", "sort_key", "group")
    return rows.select(*kept, word_id=ids).explode("word_id")


def _with_subjects(study: Study, verbs: pl.DataFrame) -> pl.DataFrame:
    """A corpus keeps the distance to the subject. A tree tells on which side it lies."""
    if not verbs["distance"].count():
        raise UserError(
            f"The corpus {study.corpus.name} does not say where the subjects are. Leave out "
            "--at subject, or use a UD treebank or Linzen's table."
        )
    words = study.corpus.words
    if words["head"].count():
        subjects = words.filter(pl.col("deprel").str.starts_with("nsubj")).select(
            "sentence_id", subject_id="word_id", predicate="head"
        )
        word, own_head = pl.col("word_id"), pl.col("head")
        found = (
            verbs.join(words["sentence_id", "word_id", "head"], on=["sentence_id", "word_id"])
            .join(subjects, on="sentence_id")
            .filter((pl.col("subject_id") - word).abs() == pl.col("distance"))
            .filter((pl.col("predicate") == word) | (pl.col("predicate") == own_head))
            .filter(pl.col("example_id").is_unique())
        )
    else:
        found = verbs.with_columns(subject_id=pl.col("word_id") - pl.col("distance"))
    found = found.filter(pl.col("subject_id") > 0)["example_id", "subject_id"]
    if lost := verbs.height - found.height:
        study.tell(f"{counted(lost, 'verb')} left out: the subject's place is not known.")
    return verbs.join(found, on="example_id", maintain_order="left")
