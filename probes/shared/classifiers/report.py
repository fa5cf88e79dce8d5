"""What any classifying probe may show: its controls, and a regression's predictions."""

import math
from collections.abc import Sequence
from functools import partial

import polars as pl
from matplotlib.figure import Figure

from probes.shared.classifiers.outcome import Outcome
from probes.shared.display.style import COLOURS, COLUMN_WIDTH, GREY, PAGE_WIDTH
from probes.shared.result import Result

_OF_THE_CODE = {"codelength": "{:,.0f}", "compression": "{:.2f}"}
_DIFFERENCES = ("selectivity", "gain")
_NOTES = {
    "accuracy": "Accuracies in per cent.",
    **dict.fromkeys(_DIFFERENCES, "Differences have paired 95% intervals."),
    "codelength": "Codelength in bits.",
}


def add_controls_table(result: Result, printed: bool = True) -> None:
    """A row per layer (and task), over all tested examples. Without controls, nothing."""
    score = "accuracy" if result.metrics("r2").is_empty() else "r2"
    names = (score, f"control_{score}", f"untrained_{score}", *_DIFFERENCES, *_OF_THE_CODE)
    rows = result.metrics(*names)
    if rows["metric"].n_unique() == 1:
        return
    if "attractors" in rows:
        rows = rows.filter(pl.col("attractors").is_null())
    if "task" in rows and rows["task"].count():
        rows = rows.drop_nulls("task")  # their mean has no controls
    if "test_corpus" in rows and rows["test_corpus"].drop_nulls().n_unique() == 1:
        rows = rows.drop("test_corpus")
    keys = [name for name in ("task", "test_corpus", "layer") if name in rows]
    lines: dict[tuple[object, ...], dict[str, object]] = {}
    for row in rows.iter_rows(named=True):
        metric, value = row["metric"], row["value"]
        if metric in _OF_THE_CODE:
            cell = _OF_THE_CODE[metric].format(value)
        else:
            cell = result.with_interval(row) if metric in _DIFFERENCES else result.cell(row)
        place = {key: row[key] for key in keys}
        lines.setdefault(tuple(place.values()), place)[metric.removesuffix(f"_{score}")] = cell
    cells = pl.DataFrame(list(lines.values()))
    result.add_table("controls", "Controls", cells, note=_note(result, cells), printed=printed)


def _note(result: Result, cells: pl.DataFrame) -> str:
    notes = [note for column, note in _NOTES.items() if column in cells]
    if (prior := result.metrics("prior_compression")).height == 1:
        notes.append(
            f"The labels' frequencies alone give a compression of {prior['value'][0]:.2f}."
        )
    return " ".join(dict.fromkeys(notes))


def add_predicted_against_true(result: Result, outcomes: Sequence[Outcome]) -> None:
    """For regressions: a panel for each label and test corpus, at the best layer."""
    points = [
        pl.DataFrame({"true": each.y[keep], "predicted": each.best_predictions[0, keep]})
        .cast(pl.Float64)
        .with_columns(panel=pl.lit(each.tested.name + (f" in {corpus}" if corpus else "")))
        for each in outcomes
        if not each.classes
        for corpus, keep in each.tested.by_test_corpus().items()
    ]
    if points:
        layer, has_folds = outcomes[0].best_layer, outcomes[0].fold.any()
        at = "" if layer is None else " at each fold's layer" if has_folds else f" at layer {layer}"
        draw = partial(_scatter, points, f"Predicted against true{at}")
        result.add_figure("predicted_against_true", draw, pl.concat(points))


def _scatter(panels: Sequence[pl.DataFrame], title: str) -> Figure:
    columns, lines = min(len(panels), 3), math.ceil(len(panels) / 3)
    width = COLUMN_WIDTH if columns == 1 else PAGE_WIDTH
    figure = Figure(figsize=(width, 0.3 + lines * width / columns))
    figure.suptitle(title, x=0.005, ha="left", size=8.5)
    for number, points in enumerate(panels, 1):
        axes = figure.add_subplot(lines, columns, number, xlabel="True", ylabel="Predicted")
        axes.set_title(points["panel"][0], size=7.5)
        x, y = points["true", "predicted"].to_numpy().T
        axes.scatter(x, y, s=6, color=COLOURS[0], alpha=0.5, lw=0, rasterized=len(x) > 2000)
        ends = min(x.min(), y.min()), max(x.max(), y.max())
        axes.plot(ends, ends, color=GREY, ls="--", lw=0.9)
        axes.set_aspect("equal")
    return figure
