"""Your own labels: predict a column of a table, a treebank or a query from each layer.

Classes get a classifier and numbers a regression, beside what the words alone predict.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import polars as pl

from features.corpora.splits import take
from features.errors import UserError
from features.extraction.requests import Pooling
from features.extraction.units import UNITS
from features.options import option
from features.study import Study
from features.vectors.needs import Need
from features.vectors.reading import Vectors
from probes.classify.report import add_report
from probes.classify.transfer import check_all_tested, parts_for_transfer
from probes.classify.transfer_report import add_transfer_report
from probes.shared.classifiers.classifying import ClassifyingProbe, check_classes
from probes.shared.contract import LABELS, TABLES, TARGETS
from probes.shared.display.wording import vectors_in_words
from probes.shared.folds import make_folds, without_leaks
from probes.shared.labels.finding import Labels, with_whole_groups
from probes.shared.labels.named import LabelType, check_one_source, named_labels, with_type
from probes.shared.labels.two_targets import with_heads
from probes.shared.labels.units import choose_unit, needs_at, rows_at
from probes.shared.result import Result
from probes.shared.statistics.scores import macro_f1

LabelledUnit = Literal[
    "cls", "mean", "last", "end", "root", "word", "span", "mask", "before", "arc"
]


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
        None,
        "SQL, or a .sql file, that returns sentence_id, label, and any word_id or second_word_id.",
    )
    label_type: LabelType | None = option(
        None, "Classify, or regress. Default: regress on fractions, or on over ten integers."
    )
    group: str | None = option(
        None, "Keep each author, document, genre or lemma within one split: a column's name."
    )
    test_corpus: tuple[str, ...] = option(
        (), "Test on this corpus, to measure transfer. May be repeated: there is one fit."
    )
    unit: LabelledUnit | None = option(
        None,
        "Where to read; arc is a word and its head. "
        "Default: the labelled word or span; for sentences cls, else last.",
    )
    site: Literal["hidden", "ff", "pooler"] = option("hidden", "Which output of a layer to read.")
    pooling: Pooling | None = option(
        None, "Which subword stands for a word. Default: first; last for causal models."
    )

    real_corpus = "a table of texts and labels, or a treebank (--corpus PATH)"
    shared_options = (*TABLES, *LABELS, *TARGETS, "seed", "storage", "drop_outliers")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_one_source(self.label, self.query)
        if self.test_corpus and self.folds:
            raise UserError("--test-corpus and --folds both decide what is tested. Give one.")

    def needs(self, study: Study) -> dict[str, Need]:
        labels = self._labels(study, self.label, None, self.group)
        labels = labels if self.folds else with_whole_groups(study, labels)
        parts = {"labels": labels}
        study.used["label"] = None if self.query else labels.name
        if self.test_corpus:
            name = self.label or (None if labels.corpus.is_table else labels.name)
            read = partial(self._labels, study, name)
            parts = parts_for_transfer(study, labels, self.test_corpus, read, self.group)
        unit = choose_unit(study, labels, self.site, "word" if self.unit == "arc" else self.unit)
        if self.pooling and not UNITS[unit].pooled:
            raise UserError(f"--pooling is for words, and the unit is {unit}. Leave it out.")
        rows = pl.concat(
            (
                rows_at(study, part, unit).with_columns(name=pl.lit(part.name), part=pl.lit(key))
                for key, part in parts.items()
            ),
            how="diagonal_relaxed",
        )
        rows = with_type(study, labels, rows, bool(self.query), self.label_type)
        if not self.folds:
            rows, notices = without_leaks(rows, by_word=True)
            study.tell(*notices)
        rows = take(rows, study.limit)
        check_all_tested(parts, rows)
        if rows["numeric"].any():
            self.check_numbers(rows, labels.name)
        else:
            check_classes(rows, make_folds(rows, self.folds), labels.name)
        corpora = {name: part.corpus for name, part in parts.items()}
        needs = needs_at(study, rows, corpora, unit, self.site, self.pooling)
        return self.with_untrained(study, needs)

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        names = [name for name in features if "/untrained-" not in name]
        data = self.labelled(study, features, *names)
        if data.rows.is_empty():
            raise UserError("No example has a vector; see the notices. Choose another --unit.")
        what, result = data.rows["name"][0], Result()
        outcome = (self.regress if data.rows["numeric"].any() else self.classify)(study, data, what)
        corpora = [features[name].corpus for name in names]
        outcome.report(result, {"macro_f1": macro_f1} if outcome.classes else {}, *corpora)
        result.add_file("probe.safetensors", outcome.layers[outcome.best_layer].fitted.to_bytes())
        unit = self.unit if self.unit == "arc" else data.reads["unit"]
        unit = "both targets'" if unit == "word" and data.reads["targets"] == 2 else unit
        title = f"Reading {what} from {vectors_in_words(self.site, unit)}"
        if len(outcome.parts) > 1:
            add_transfer_report(result, outcome, f"{title}, trained on {corpora[0].name}")
        else:
            where = f", tested on {corpora[-1].name}" if self.test_corpus else ""
            add_report(result, outcome, title + where)
        return result

    def _labels(
        self, study: Study, name: str | None, source: str | None, group: str | None
    ) -> Labels:
        labels = named_labels(study, source, name, self.query, group, self.label_type)
        return with_heads(study, labels) if self.unit == "arc" else labels
