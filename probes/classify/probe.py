"""Your own labels: predict a column of a table, a treebank or a query from each layer.

Classes get a classifier and numbers a regression, beside what the words alone predict.
"""

from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from features.corpora.splits import take
from features.errors import UserError
from features.extraction.requests import Pooling, Unit
from features.messages import counted
from features.options import option
from features.study import Study
from features.vectors.needs import Need
from features.vectors.reading import Vectors
from probes.classify.label_query import query_labels
from probes.classify.labels import Labels, are_numbers, read_labels
from probes.classify.report import add_report
from probes.shared.classifiers.classifying import ClassifyingProbe, check_classes
from probes.shared.folds import (
    divided_groups,
    has_own_test_split,
    make_folds,
    split_by_group,
    without_leaks,
)
from probes.shared.result import Result
from probes.shared.statistics.scores import macro_f1

SENTENCE_UNITS: tuple[Unit, ...] = ("cls", "mean", "last", "root")


@dataclass(frozen=True, kw_only=True)
class Classify(ClassifyingProbe):
    """Predict your own labels, of sentences or of words, from each layer.

    Example: probe run classify --corpus reviews.csv --label stars --group author --control
    """

    label: str | None = option(
        None,
        "A table's column; a treebank's upos, deprel, Number, genre and so on; or a task. "
        "Default: label in a table, upos in a treebank.",
    )
    query: str | None = option(
        None, "SQL, or a .sql file, that returns sentence_id and label, and word_id for words."
    )
    label_type: Literal["class", "number"] | None = option(
        None, "Classify, or regress. Default: regress on fractions, or on over ten integers."
    )
    group: str | None = option(
        None, "Keep each author, document, genre or lemma within one split: a column's name."
    )
    test_corpus: str | None = option(None, "Test on this corpus, to measure transfer.")
    unit: Literal["cls", "mean", "last", "root", "word", "span", "mask", "before"] | None = option(
        None, "Where to read. Default: the labelled word or span; for sentences cls, else last."
    )
    site: Literal["hidden", "ff", "pooler"] = option("hidden", "Which output of a layer to read.")
    pooling: Pooling | None = option(
        None, "Which subword stands for a word. Default: first; last for causal models."
    )

    real_corpus = "a table of texts and labels, or a treebank (--corpus PATH)"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label and self.query:
            raise UserError("--label and --query both name the labels. Give one.")
        if self.test_corpus and self.folds:
            raise UserError("--test-corpus and --folds both decide what is tested. Give one.")

    def needs(self, study: Study) -> dict[str, Need]:
        labels = self._grouped(study, self._labels(study, None, self.label))
        parts = {"labels": labels}
        if self.test_corpus:
            parts = self._for_transfer(study, labels, self.test_corpus)
        unit = self._unit(study, labels)
        rows = pl.concat(
            (
                _described(part, unit).with_columns(part=pl.lit(name))
                for name, part in parts.items()
            ),
            how="diagonal_relaxed",
        )
        # Decided before the limit, so that the limit changes only the size. The rows carry the
        # decision to `run`.
        rows = rows.with_columns(numeric=self._are_numbers(study, labels, rows))
        if not self.folds:
            rows, notices = without_leaks(rows, by_word=True)
            study.tell(*notices)
        rows = take(rows, study.limit)
        if rows["numeric"].any():
            self.check_numbers(rows, labels.name)
        else:
            check_classes(rows, make_folds(rows, self.folds), labels.name)
        needs = {
            name: study.need(
                rows.filter(part=name), unit, self.site, pooling=self.pooling, corpus=part.corpus
            )
            for name, part in parts.items()
        }
        return self.with_untrained(study, needs)

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        names = ["labels", "test"] if self.test_corpus else ["labels"]
        data, tested = self.labelled(study, features, *names), features[names[-1]]
        if data.rows.is_empty():
            raise UserError("No example has a vector; see the notices. Choose another --unit.")
        what, result = data.rows["name"][0], Result()
        outcome = (self.regress if data.rows["numeric"].any() else self.classify)(study, data, what)
        outcome.report(result, {"macro_f1": macro_f1} if outcome.classes else {}, tested.corpus)
        result.add_file("probe.safetensors", outcome.layers[outcome.best_layer].fitted.to_bytes())
        where = f", tested on {tested.corpus.name}" if self.test_corpus else ""
        add_report(result, outcome, f"{what} from {self.site}/{tested.unit}{where}")
        return result

    def _labels(self, study: Study, source: str | None, name: str | None) -> Labels:
        if self.query:
            return query_labels(study, source, self.query, self.group)
        return read_labels(study, source, name, self.group)

    def _grouped(self, study: Study, labels: Labels) -> Labels:
        """Keep the splits if they keep each group whole; else make ones that do."""
        rows = labels.rows
        if self.folds or "group" not in rows or rows["group"].null_count() == rows.height:
            return labels
        divided, groups = divided_groups(rows), rows["group"].n_unique()
        if divided.is_empty() and rows["split"].n_unique() == 3:
            return labels
        if groups < 3:
            raise UserError(
                f"Three splits need three groups, not {groups}. Choose another --group."
            )
        rows = split_by_group(rows)
        sizes = rows.group_by("split").agg(pl.col("group").n_unique())
        made = ", ".join(f"{count:,} {split}" for split, count in sizes.sort("split").rows())
        why = f"divided {divided.len():,} of them" if divided.len() else "left a split empty"
        study.tell(f"Split anew by whole groups ({made}): the data's own splits {why}.")
        return replace(labels, rows=rows)

    def _for_transfer(self, study: Study, labels: Labels, source: str) -> dict[str, Labels]:
        name = self.label or (None if labels.corpus.format == "table" else labels.name)
        other = self._labels(study, source, name)
        if (other.corpus.hash, other.name) == (labels.corpus.hash, labels.name):
            raise UserError("--test-corpus is the corpus that is trained on. Leave it out.")
        if labels.rows["word_id"].is_null().all() != other.rows["word_id"].is_null().all():
            raise UserError("One corpus labels words and the other sentences. They must be alike.")
        published = has_own_test_split(other.corpus)
        tested = other.rows.filter(split="test") if published else other.rows
        study.tell(
            f"Training and tuning on {labels.corpus.name}; testing on "
            f"{'the test split' if published else 'all'} of {other.corpus.name}."
        )
        fitted = labels.rows.filter(pl.col("split") != "test")
        other = replace(other, rows=tested.with_columns(split=pl.lit("test")))
        return {
            "labels": replace(labels, rows=fitted),
            "test": _in_new_groups(study, other, fitted),
        }

    def _are_numbers(self, study: Study, labels: Labels, rows: pl.DataFrame) -> bool:
        if labels.are_examples and labels.corpus.format != "table" and not self.label_type:
            return False  # the tasks of the other formats are all classes
        numeric, notices = are_numbers(rows["label"], self.label_type)
        study.tell(*notices)
        return numeric

    def _unit(self, study: Study, labels: Labels) -> Unit:
        fitting = _fitting_units(labels)
        unit: Unit = self.unit or ("cls" if self.site == "pooler" else fitting[0])
        if not self.unit and self.site != "pooler":
            if unit == "cls":
                unit = study.sentence_unit()
            elif "mask" in fitting and labels.rows["right_form"].count():
                unit = study.target_unit()  # an agreeing verb would give its own label away
        if unit not in fitting:
            raise UserError(
                f"{labels.name} cannot be read at {self.site}/{unit}. "
                f"--unit takes {', '.join(fitting)} for these labels."
            )
        if self.pooling and unit not in ("word", "root"):
            raise UserError(f"--pooling is for words, and the unit is {unit}. Leave it out.")
        if unit == "word" and labels.spans:
            study.tell(
                f"{counted(labels.spans, 'span')} among the targets: the first word is read."
            )
        return unit


def _fitting_units(labels: Labels) -> tuple[Unit, ...]:
    """The natural one first. The store has spans and masks only for a corpus's own examples."""
    if labels.rows["word_id"].null_count():
        return SENTENCE_UNITS
    if not labels.are_examples:
        return ("word",)
    if labels.spans == labels.rows.height:
        return ("span", "word", *SENTENCE_UNITS)
    return (
        ("word", *SENTENCE_UNITS) if labels.spans else ("word", "mask", "before", *SENTENCE_UNITS)
    )


def _in_new_groups(study: Study, tested: Labels, fitted: pl.DataFrame) -> Labels:
    """Without the rows whose group is also trained or tuned on."""
    if "group" not in tested.rows or "group" not in fitted:
        return tested
    rows, name = (
        tested.rows.join(fitted, on="group", how="anti", maintain_order="left"),
        tested.corpus.name,
    )
    if rows.is_empty():
        raise UserError(
            f"Every group of {name} is also trained on. Choose another --group, or none."
        )
    if known := tested.rows.height - rows.height:
        study.tell(f"{counted(known, 'example')} of {name} kept out: their group is trained on.")
    return replace(tested, rows=rows)


def _described(labels: Labels, unit: Unit) -> pl.DataFrame:
    """The rows, with the words that the baseline and the control task go by."""
    rows = labels.rows.with_columns(name=pl.lit(labels.name))
    if unit in SENTENCE_UNITS:
        return rows.with_columns(bag_of_words="text", whole_sentence=True)
    words = labels.corpus.words
    if unit == "word":
        types = words.select("sentence_id", "word_id", word_type="form", bag_of_words="form")
        return rows.join(types, on=["sentence_id", "word_id"], maintain_order="left")
    forms, word = pl.col("form"), pl.col("word_id")
    before = forms.list.head(word - 1)
    seen = {
        "span": forms.list.slice(word - 1, pl.col("end_word_id") - word + 1),
        "mask": pl.concat_list(before, forms.list.slice(word)),
        "before": before,
    }
    sentences = words.group_by("sentence_id").agg("form")
    rows = rows.join(sentences, on="sentence_id", maintain_order="left")
    return rows.with_columns(bag_of_words=seen[unit].list.join(" ")).drop("form")
