"""Your own labels: predict a column of a table, a treebank or a query from each layer.

Classes get a classifier and numbers a regression, beside what the words alone predict.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import polars as pl

from features import Corpus, UserError, Vectors
from features.extraction.requests import Pooling
from features.extraction.units import UNITS
from probes import Need, Result, Study, option
from probes.classify.component_report import add_component_report, choice_in_words
from probes.classify.components import ComponentFitting, choice_of
from probes.classify.numbers import names_in, report_numbers, split_like, with_all_labels
from probes.classify.report import add_report, add_transfer_report
from probes.classify.transfer import check_all_tested, with_test_corpora
from probes.shared.classifiers.activations import activations_of, needs_of
from probes.shared.classifiers.alarm import Alarm, check_alarm_options
from probes.shared.classifiers.alarm_report import add_alarm_report, add_thresholds
from probes.shared.classifiers.classifying import ClassifyingProbe
from probes.shared.classifiers.cross_fitting import CrossFitting
from probes.shared.classifiers.report import add_predicted_against_true
from probes.shared.contract import LABELS, TABLES, TARGETS
from probes.shared.display.wording import vectors_in_words
from probes.shared.folds import Fold
from probes.shared.labels.dataset import Aggregate, Dataset, once_per_study
from probes.shared.labels.numbers import LabelType, with_label_type
from probes.shared.labels.positive import positive_of
from probes.shared.labels.reading import check_one_source, read_dataset
from probes.shared.labels.units import at_unit, choose_unit, with_heads
from probes.shared.statistics.scores import macro_f1

LabelledUnit = Literal[
    "cls", "mean", "all", "last", "end", "root", "word", "span", "mask", "before", "arc", "subword"
]


@dataclass(frozen=True, kw_only=True)
class Classify(ClassifyingProbe):
    """Predict your own labels, of sentences or of words, from each layer.

    Example: probe run classify --corpus reviews.csv --label stars --group author --control
    """

    label: str | None = option(
        None,
        "A table's column; a treebank's upos, deprel, Number, genre and so on; or a task. "
        "Several numbers at once: A,B. Default: label in a table, upos in a treebank.",
    )
    query: str | None = option(
        None,
        "SQL or a .sql file that returns sentence_id, label and, for words, word_id.",
    )
    label_type: LabelType | None = option(
        None, "Classify or regress. Required if the labels are over ten integers that recur."
    )
    positive: str | None = option(
        None, "The class that a high score stands for, and that --fpr flags."
    )
    fpr: float | None = option(
        None, "Set a threshold for this false positive rate, such as 0.01, and report recall."
    )
    calibrate_on: str | None = option(
        None, "With --fpr: a corpus of negatives that sets the threshold. Default: those of dev."
    )
    group: str | None = option(
        None, "Keep each value of this column, such as author or lemma, in one split."
    )
    test_corpus: tuple[str, ...] = option(
        (), "Test on this corpus, to measure transfer. Repeat it to test one fit on several."
    )
    unit: LabelledUnit | None = option(
        None,
        "Where to read the vector. arc is a word and its head, and subword is every token. "
        "Default: the labelled word or span; for sentences cls, or last without [CLS].",
    )
    site: Literal["hidden", "ff", "pooler", "head", "neuron"] = option(
        "hidden", "Which output of a layer to read. Each head gets a probe of its own."
    )
    top: tuple[str, ...] = option((), "With --site neuron: use only the best N, such as 1,4,16.")
    aggregate: Aggregate | None = option(
        None, "With --unit subword: how to combine the tokens' scores. Default: mean."
    )
    pooling: Pooling | None = option(
        None, "Which subword stands for a word. Default: first; last for causal models."
    )

    real_corpus = "a table of texts and labels, or a treebank (--corpus PATH)"
    shared_options = (*TABLES, *LABELS, *TARGETS, "seed", "storage", "drop_outliers")
    has_baseline = True

    def __post_init__(self) -> None:
        if isinstance(self.calibrate_on, Corpus):
            object.__setattr__(self, "calibrate_on", str(self.calibrate_on))
        super().__post_init__()
        check_one_source(self.label, self.query)
        if self.test_corpus and self.folds:
            raise UserError("--test-corpus and --folds both decide what is tested. Give one.")
        if self.aggregate and self.unit != "subword":
            raise UserError("--aggregate combines the scores of tokens. Add --unit subword.")
        if self.unit == "subword" and (self.site == "head" or self.top):
            raise UserError("Heads and neurons are chosen on one vector a text. Use --unit mean.")
        check_alarm_options(self.fpr, self.calibrate_on)
        if self.fpr and (self.folds or (self.classifier == "mlp" and self.seeds > 1)):
            several = "--folds" if self.folds else "--seeds"
            raise UserError(f"--fpr is for one probe, and {several} fits several. Give one.")

    @once_per_study
    def dataset(self, study: Study) -> Dataset:
        dataset, *others = self._labelled(study)
        study.used["label"] = None if self.query else self.label if others else dataset.name
        dataset = with_all_labels(study, dataset, others) if others else dataset
        label_type = "number" if others else self.label_type
        unit = choose_unit(study, dataset, self.site, "word" if self.unit == "arc" else self.unit)
        if self.pooling and not UNITS[unit].pooled:
            raise UserError(f"--pooling is for words, and the unit is {unit}. Leave it out.")
        dataset = with_label_type(study, at_unit(study, dataset, unit), label_type)
        dataset = dataset.split(study, study.limit, self.folds)
        dataset = self._with_scoring(study, dataset)
        if not self.test_corpus:
            return dataset
        label = self.label or (None if dataset.corpus.is_table else dataset.name)
        read = partial(self._read, study, label)
        dataset = with_test_corpora(study, dataset, self.test_corpus, read, self.group)
        # Again, since two tables may spell a number differently.
        dataset = with_label_type(study, dataset, "number" if dataset.is_numeric else "class")
        return dataset.limited(study.limit)

    def needs(self, study: Study) -> dict[str, Need]:
        dataset, alarm = self._examples(study)
        check_all_tested(dataset)
        needs = needs_of(study, dataset, self.site, self.pooling)
        for other in self._other_labels(study):
            needs |= needs_of(study, other, self.site, self.pooling)
        needs = self.with_untrained(study, needs)
        choice_of(self.site, self.top, study.model.info)  # a refusal must cost no forward pass
        return needs | (needs_of(study, alarm.negatives, self.site, self.pooling) if alarm else {})

    def fitting(self, study: Study, dataset: Dataset, folds: Sequence[Fold]) -> CrossFitting:
        usual = super().fitting(study, dataset, folds)
        choice = choice_of(self.site, self.top, study.model.info)
        return ComponentFitting(**vars(usual), choice=choice) if choice else usual

    def count_fits(self, study: Study, layers: int) -> int:
        heads = study.model.info.heads if self.site == "head" else 1
        return len(self._labelled(study)) * heads * super().count_fits(study, layers)

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        result, (dataset, alarm) = Result(), self._examples(study)
        outcome = self.fit(study, dataset, features)
        if more := [self.fit(study, each, features) for each in self._other_labels(study)]:
            vectors = vectors_in_words(self.site, str(self.unit or dataset.unit))
            return report_numbers([outcome, *more], vectors)
        if alarm:
            alarm = alarm.set_on(features, {at: fit.fitted for at, fit in outcome.layers.items()})
            for layer, fit in outcome.layers.items():
                fit.fitted = replace(fit.fitted, threshold=alarm.thresholds[layer].value)
            add_thresholds(result, alarm)
        outcome.report(result, {} if dataset.is_numeric else {"macro_f1": macro_f1})
        result.add_file("probe.safetensors", outcome.layers[outcome.best_layer].fitted.to_bytes())
        unit = str(self.unit or dataset.unit)
        unit = "both targets'" if unit == "word" and dataset.has_two_targets else unit
        choice = choice_of(self.site, self.top, study.model.info)
        predicted = "the label" if dataset.name == "label" else dataset.name
        what = f"Predicting {predicted} from {vectors_in_words(self.site, unit)}"
        title = what + choice_in_words(choice)
        tested, *also_tested = outcome.tested.by_test_corpus()
        if also_tested:
            add_transfer_report(result, outcome, f"{title}, trained on {dataset.corpus.name}")
        else:
            add_report(result, outcome, f"{title}, tested on {tested}" if tested else title)
        if choice:
            add_component_report(result, outcome, what, study, activations_of(dataset, features))
        if alarm:
            add_alarm_report(result, study, alarm, outcome)
        add_predicted_against_true(result, [outcome])
        return result

    @once_per_study
    def _labelled(self, study: Study) -> list[Dataset]:
        """As read, one for each name in --label."""
        names = names_in(study, self.label)
        picks = self.site == "head" or self.top
        if len(names) > 1 and (self.label_type == "class" or self.test_corpus or picks):
            raise UserError(
                "--label A,B does not go with classes, --test-corpus, --site head or --top. Repeat "
                "--label for a run of each."
            )
        return [self._read(study, name, None, self.group) for name in names]

    @once_per_study
    def _other_labels(self, study: Study) -> list[Dataset]:
        return [split_like(study, self.dataset(study), each) for each in self._labelled(study)[1:]]

    @once_per_study
    def _examples(self, study: Study) -> tuple[Dataset, Alarm | None]:
        """With --fpr, a text that sets the threshold is not tested."""
        dataset, alarm = self.dataset(study), None
        self.check(dataset)
        if self.fpr:
            trained = dataset.where(pl.col("split") != "test")
            alarm = Alarm.of(study, self.fpr, trained, self.calibrate_on)
            dataset = dataset.where(alarm.is_new(study, dataset))
        return dataset, alarm

    def _with_scoring(self, study: Study, dataset: Dataset) -> Dataset:
        is_max = self.aggregate == "max"
        if is_max and len(dataset.classes) != 2:
            raise UserError(
                f"--aggregate max looks for one of two classes, and {dataset.name} has "
                f"{len(dataset.classes) or 'numbers'}. Use --aggregate mean."
            )
        needed_by = "--fpr" if self.fpr else "--aggregate max" if is_max else None
        positive = positive_of(dataset.classes, self.positive, needed_by)
        aggregate = (self.aggregate or "mean") if dataset.unit == "subword" else None
        study.used |= {"positive": positive, "aggregate": aggregate}
        return replace(dataset, positive=positive, aggregate=aggregate)

    def _read(
        self, study: Study, label: str | None, source: str | None, group: str | None
    ) -> Dataset:
        dataset = read_dataset(
            study, source, label=label, query=self.query, group=group, label_type=self.label_type
        )
        return with_heads(study, dataset) if self.unit == "arc" else dataset
