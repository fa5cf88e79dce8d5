"""`probe apply`: score new text with a run's probe, read just as its training data was."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from features import Corpus, UserError, Vectors, Workspace
from features.corpora.label_values import equal_numbers
from features.corpora.options import ReadOptions
from features.messages import counted
from features.options import check_names, names_of
from features.settings import Settings
from features.store.from_memory import as_file
from features.store.recipe import Recipe
from features.store.runs import RunRecord, find_run, read_run, stored_runs
from features.study import Study
from features.vectors.needs import Need
from probes.running.applying.examples import (
    columns_as_in_training,
    corpus_of,
    examples_for,
    trained_on,
    was_trained_on,
)
from probes.running.applying.models import check_model
from probes.running.applying.options import ApplyOptions
from probes.running.applying.output import output_rows
from probes.running.applying.report import add_report
from probes.running.applying.tokens import add_tokens, need_of_tokens
from probes.running.execute import execute
from probes.running.filing import Filing, split_options
from probes.running.rows import check_output, save_rows
from probes.running.stored import StoredRun
from probes.shared.classifiers.activations import Activations, activations_of, needs_of
from probes.shared.classifiers.alarm import Alarm, check_alarm_options
from probes.shared.classifiers.alarm_report import add_alarm_report, add_thresholds
from probes.shared.classifiers.fitted import Fitted, prediction_scores
from probes.shared.classifiers.keeping import stored_probe
from probes.shared.classifiers.outcome import PREDICTION_FACTS, LayerFit, Outcome, as_labels
from probes.shared.classifiers.report import add_predicted_against_true
from probes.shared.contract import Probe
from probes.shared.folds import Mask
from probes.shared.labels.dataset import Dataset, once_per_study
from probes.shared.labels.positive import positive_of
from probes.shared.labels.reading import read_dataset
from probes.shared.labels.units import at_unit, choose_unit, with_heads
from probes.shared.result import Result
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.scores import macro_f1

_TOKENS = "every token"  # as a need's name


def apply_command(
    workspace: Workspace, run: str, options: Mapping[str, Any], output: Path | None
) -> tuple[StoredRun, Result]:
    check_output(workspace.store, output)
    applied, result = apply_run(workspace, run, options)
    if output:
        corpus = corpus_of(workspace.store, applied.record)
        with_unscored = not (options.get("limit") or options.get("query"))
        save_rows(workspace.store, output_rows(corpus, applied.predictions, with_unscored), output)
    return applied, result


def apply_run(
    workspace: Workspace, run: str, options: Mapping[str, Any]
) -> tuple[StoredRun, Result]:
    store = workspace.store
    check_names(options, names_of(ApplyOptions, ReadOptions, Filing))
    given = {name: value for name, value in options.items() if value is not None}
    if "corpus" not in given:
        raise UserError("Name the text to score with --corpus.")
    for name in {"corpus", "calibrate_on"}.intersection(given):
        is_named = isinstance(given[name], str | PathLike | Corpus)
        given[name] = str(given[name] if is_named else as_file(store, given[name]))
    own, _ = split_options(ApplyOptions, given)
    record = find_run(stored_runs(store), run)
    reads = stored_probe(store, record, own.layer, own.task).reads
    if record.outdated:
        raise UserError(f"The run {record.run_id} cannot be applied. {record.outdated}")
    deciding = {"model", "tokenizer", "turn", *names_of(Recipe)}
    inherited = deciding.intersection(names_of(Settings), record.options)
    settings = {name: record.options[name] for name in inherited}
    template = reads["template"] and reads["template"].replace("\\", "\\\\")
    settings |= {"feed": reads["feed"], "template": template, "chat": reads["chat"]}
    settings |= columns_as_in_training(store, reads["columns"], given)
    settings |= _alarm_of(record, own)
    probe = {"run_id": record.run_id, "task": reads["task"], "layer": reads["layer"]}
    return execute(Apply, workspace, settings | given | probe)


def _alarm_of(record: RunRecord, given: ApplyOptions) -> dict[str, Any]:
    """The run's threshold holds, unless another class is looked for."""
    used = record.options | record.used
    if given.positive not in (None, used.get("positive")):
        return {}
    return {name: used.get(name) for name in ("fpr", "calibrate_on")}


@dataclass(frozen=True, kw_only=True)
class Apply(Probe):
    run_id: str
    task: str
    label: str | None = None
    query: str | None = None
    positive: str | None = None
    unit: str | None = None
    fpr: float | None = None
    calibrate_on: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_alarm_options(self.fpr, self.calibrate_on)

    @once_per_study
    def dataset(self, study: Study) -> Dataset:
        record, fitted = self._trained(study)
        reads = fitted.reads
        check_model(study, fitted)
        if self.query:
            dataset = read_dataset(study, query=self.query)
        else:
            dataset = examples_for(study, record, reads, self.label)
        if record.options.get("unit") == "arc" and not dataset.has_two_targets:
            dataset = with_heads(study, dataset)
        if reads["targets"] and dataset.has_two_targets != (reads["targets"] == 2):
            raise UserError(
                f"The probe reads {counted(reads['targets'], 'target')} an example, and "
                f"{dataset.corpus.name} has a different number. Name them as in training."
            )
        unit = choose_unit(study, dataset, reads["site"], reads["unit"])
        dataset = replace(dataset, positive=fitted.positive, aggregate=reads.get("aggregate"))
        return at_unit(study, dataset, unit).limited(study.limit)

    def needs(self, study: Study) -> dict[str, Need]:
        dataset, alarm, (_, fitted) = self.dataset(study), self._alarm(study), self._trained(study)
        site, pooling, variant = (fitted.reads[name] for name in ("site", "pooling", "variant"))
        # First, or new conversations would make a chat of the plain texts of training.
        negatives = needs_of(study, alarm.negatives, site, pooling, variant) if alarm else {}
        needs = needs_of(study, dataset, site, pooling, variant) | negatives
        if "subword" in (self.unit, dataset.unit):
            needs[_TOKENS] = need_of_tokens(study, dataset, fitted)
        return needs

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        _, fitted = self._trained(study)
        vectors = activations_of(self.dataset(study), features)
        layer, result = fitted.reads["layer"], Result()
        if alarm := self._alarm(study):
            alarm = alarm.set_on(features, {layer: fitted})
            add_thresholds(result, alarm)
        fitted = replace(fitted, threshold=alarm.thresholds[layer].value if alarm else None)
        x, rows = vectors.matrix(layer), _spelt_as(vectors.dataset.rows, fitted.classes)
        predicted, class_scores = fitted.predict(x), fitted.class_scores(x)
        scores = prediction_scores(class_scores, fitted.positive)
        rows = rows.with_columns(
            predicted=as_labels(predicted, fitted.classes),
            score=pl.Series(scores, dtype=pl.Float64),
            flagged=fitted.flagged(scores),
            task=pl.lit(self.task),
            layer=pl.lit(layer, pl.Int32),
            at_best_layer=True,
        )
        kept = (*PREDICTION_FACTS, "label", "predicted", "score", "flagged", "layer")
        result.add_rows("predictions", rows.select(*kept, "at_best_layer"))
        if _TOKENS in features:
            add_tokens(result, features[_TOKENS], fitted, rows)
        outcome = None
        if (known := self._measured(study, vectors)).any():
            tested = replace(vectors.dataset, rows=rows.filter(known), is_numeric=fitted.regression)
            tested = tested.grouped(study)
            outcome = _outcome(study, tested, fitted, predicted[known], class_scores[known])
            every_row = np.ones(len(outcome.y), bool)
            others = {"macro_f1": macro_f1} if fitted.classes else {}
            outcome.report_slice(result, every_row, others)
            outcome.report_items(result, every_row)
            add_predicted_against_true(result, [outcome])
            study.tell(*outcome.notices(self.task))
        add_report(result, rows, vectors.dataset.corpus, fitted)
        if alarm and outcome:
            add_alarm_report(result, study, alarm, outcome)
        return result

    @once_per_study
    def _alarm(self, study: Study) -> Alarm | None:
        if not self.fpr:
            return None
        record, fitted = self._trained(study)
        trained = trained_on(
            study, record, self.task, self.dataset(study), fitted.reads.get("choice")
        )
        return Alarm.of(study, self.fpr, trained, self.calibrate_on)

    def _measured(self, study: Study, vectors: Activations) -> Mask:
        """The labelled rows that are new to the probe."""
        is_labelled = vectors.dataset.rows["label"].is_not_null().to_numpy()
        if not is_labelled.any():
            return is_labelled
        record, _ = self._trained(study)
        is_old = is_labelled & was_trained_on(study, record, self.task, vectors.dataset)
        if old := int(is_old.sum()):
            study.tell(
                f"{old:,} of the {is_labelled.sum():,} labelled examples trained or tuned the "
                "probe, or are related to one that did (--no-grouping lets those count). They get "
                "a prediction, but count in no metric."
            )
        if alarm := self._alarm(study):
            is_old |= ~alarm.is_new(study, vectors.dataset)
        return np.asarray(is_labelled & ~is_old & vectors.first_of_each_vector(study))

    @once_per_study
    def _trained(self, study: Study) -> tuple[RunRecord, Fitted]:
        record, layer = read_run(study.store, self.run_id), study.settings.layer
        fitted = stored_probe(study.store, record, int(layer) if layer else None, self.task)
        needed_by = "--fpr" if self.fpr else None
        positive = positive_of(fitted.classes, self.positive or fitted.positive, needed_by)
        if fitted.reads.get("aggregate") == "max" and positive != fitted.positive:
            raise UserError(
                f"The probe takes the highest token's score for {fitted.positive!r}, which says "
                f"nothing of {positive!r}. Leave out --positive, or train with it."
            )
        return record, fitted.towards(positive) if positive else fitted


def _spelt_as(rows: pl.DataFrame, classes: tuple[str, ...]) -> pl.DataFrame:
    """With `1.0` as `1`, if that is the probe's class."""
    usual, _ = equal_numbers(
        pl.concat([pl.Series(classes, dtype=pl.String), rows["label"].drop_nulls()]).unique()
    )
    own = {usual.get(name, name): name for name in classes}
    return rows.with_columns(pl.col("label").replace(usual).replace(own))


def _outcome(
    study: Study, tested: Dataset, fitted: Fitted, predicted: Array, class_scores: Array
) -> Outcome:
    y, classes = _in_terms_of(study, fitted, tested.rows["label"])
    for_auroc = class_scores[None] if classes and classes == fitted.classes else None
    scores, no_validation = prediction_scores(class_scores, fitted.positive), np.zeros((1, 2))
    fit = LayerFit(predicted[None], scores[None], for_auroc, no_validation, fitted)
    return Outcome(tested, y, classes, [], {fitted.reads["layer"]: fit}, np.zeros(len(y), int))


def _in_terms_of(study: Study, fitted: Fitted, labels: pl.Series) -> tuple[Array, tuple[str, ...]]:
    """The labels as numbers; or as indices into the probe's classes and then any others."""
    if fitted.regression:
        if (y := labels.cast(pl.Float64, strict=False)).null_count():
            raise UserError(
                f"The probe predicts numbers, and the label {labels.filter(y.is_null())[0]!r} is "
                "not a number. Choose another column with --label."
            )
        return y.to_numpy(), ()
    unknown = sorted(set(labels) - set(fitted.classes))
    if len(unknown) == labels.n_unique():
        raise UserError(
            f"The probe knows none of these labels ({', '.join(unknown[:5])}); its own are "
            f"{', '.join(fitted.classes[:10])}. Spell them the same way, or remove their column."
        )
    if unknown:
        study.tell(
            f"The probe does not know {counted(len(unknown), 'label')} ({', '.join(unknown[:5])}); "
            f"its own are {', '.join(fitted.classes[:10])}. Their examples count as errors, and "
            "there is no AUROC."
        )
    classes = (*fitted.classes, *unknown)
    return labels.cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.int64), classes
