"""Several numbers at once, such as latitude and longitude: the same examples, and one layer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from features import UserError
from features.corpora.readers.cells import find_column
from features.messages import counted
from features.store.importing import open_corpus
from probes import Result, Study
from probes.shared.classifiers.outcome import Outcome
from probes.shared.classifiers.report import add_controls_table, add_predicted_against_true
from probes.shared.curves import add_curves
from probes.shared.folds import groups_of
from probes.shared.labels.dataset import POSITION, Dataset
from probes.shared.labels.numbers import with_label_type
from probes.shared.labels.units import at_unit
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate
from probes.shared.statistics.scores import mean_r2

_PLACE = ("sentence_id", *POSITION)


def names_in(study: Study, label: str | None) -> list[str | None]:
    """A column's own name may have a comma."""
    if not label or "," not in label:
        return [label]
    corpus = open_corpus(study.store, study.settings.corpus, study.settings.read_options)
    if find_column(corpus.column_names(), label):
        return [label]
    return list(dict.fromkeys(name.strip() for name in label.split(",") if name.strip())) or [label]


def with_all_labels(study: Study, first: Dataset, others: Sequence[Dataset]) -> Dataset:
    """The first label's examples that have the other labels too."""
    for each in (first, *others):
        if each.rows["label"].cast(pl.Float64, strict=False).is_null().all():
            raise UserError(
                f"--label A,B fits numbers, and {each.name} has none. "
                "Repeat --label for a run of each."
            )
    rows = first.rows
    for other in others:
        rows = rows.join(other.rows, _PLACE, how="semi", nulls_equal=True, maintain_order="left")
    if rows.is_empty():
        raise UserError("No example has all of these labels. Repeat --label for a run of each.")
    if any(each.rows.height > rows.height for each in (first, *others)):
        study.tell(f"Using the {counted(rows.height, 'example')} with all of the labels.")
    # Folds that follow one label's quartiles would be other folds for the next.
    return replace(first, rows=rows.with_columns(task=pl.lit(first.name)), is_stratified=False)


def split_like(study: Study, first: Dataset, other: Dataset) -> Dataset:
    """The first label's examples, groups and splits, with the other's labels."""
    assert first.unit
    other = with_label_type(study, at_unit(study, other, first.unit), "number")
    labels = other.rows.select(*_PLACE, "example_id", "label", task=pl.lit(other.name))
    rows = first.rows.drop("example_id", "label", "task")
    rows = rows.join(labels, _PLACE, nulls_equal=True, maintain_order="left")
    return replace(first, name=other.name, corpus=other.corpus, rows=rows)


def report_numbers(fitted: Sequence[Outcome], vectors: str) -> Result:
    """Each label is a task. The rows without a task are their mean."""
    result, layers = Result(), list(fitted[0].layers)
    joint = {at: np.mean([o.layers[at].validation for o in fitted], axis=0) for at in layers}
    outcomes = {each.tested.name: replace(each, chosen_by=joint) for each in fitted}
    for name, outcome in outcomes.items():
        outcome.report(result, {}, task=name)
    first = next(iter(outcomes.values()))

    def mean_of(predicted: Sequence[Array]) -> Estimate:
        mean = mean_r2([each.y for each in fitted], predicted, groups_of(first.tested.rows))
        return mean.cross_validated() if first.fold.any() else mean

    for at in layers:
        result.add_metric("r2", mean_of([each.layers[at].predicted for each in fitted]), layer=at)
    result.add_metric("best_r2", mean_of([each.best_predictions for each in outcomes.values()]))
    result.add_metric("bow_r2", result.metrics("bow_r2")["value"].to_numpy().mean())
    result.add_metric("best_layer", first.best_layer)
    _add_scores(result, first, f"Predicting {' and '.join(outcomes)} from {vectors}")
    add_controls_table(result)
    add_predicted_against_true(result, list(outcomes.values()))
    return result


def _add_scores(result: Result, first: Outcome, title: str) -> None:
    curves, best, words = (
        result.metrics(name).with_columns(pl.col("task").fill_null("(mean)"))
        for name in ("r2", "best_r2", "bow_r2")
    )
    layer = first.best_layer
    *own, mean = best.to_dicts()
    each = ", ".join(f"{row['task']} {result.amount(row)}" for row in own)
    where = first.at_best
    if first.fold.any() and len(first.layers) > 1:
        where = ", each fold at its own best layer"
    result.set_finding(
        f"{title}: mean R² {result.in_words(mean)}{where}; {each}; "
        f"baseline: words alone {result.amount(words.row(-1, named=True))}.",
        "best_r2",
    )

    lines: dict[str, dict[str, str]] = {}
    for row in pl.concat([curves, words]).to_dicts():
        at = "pooler" if row["layer"] is None else str(row["layer"])
        name = "words alone" if row["metric"] == "bow_r2" else at
        lines.setdefault(name, {"layer": name})[row["task"]] = result.with_interval(row)
    result.add_table(
        "scores",
        f"{title}: R²",
        pl.DataFrame(list(lines.values())),
        note=f"{counted(len(first.y), 'test example')}; 95% intervals. "
        "* The best layer on validation data, by the mean.",
        marked=[(list(first.layers).index(layer), "layer")],
    )
    if layer is not None:
        add_curves(result, "r2_by_layer", curves, "r2", title, by="task")
