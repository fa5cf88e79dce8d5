"""The tables and figures of the sentence tasks."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl
from matplotlib.figure import Figure

from probes import Result
from probes.shared.classifiers.report import add_controls_table
from probes.shared.curves import named_curves
from probes.shared.display.figures import Panel, curve_panels, grid_map
from probes.shared.display.tables import join_notes
from probes.shared.display.wording import vectors_in_words
from probes.shared.metrics import percent

_CONTROLS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "gain": ("Gain over the untrained model (points)", percent),
    "selectivity": ("Selectivity: gain over the control task (points)", percent),
    "compression": ("Compression of the online code", "{:.2f}".format),
}
_FEW_LAYERS = 4  # with more, the controls' tables are only saved


class Heading(NamedTuple):
    """A task as the paper's table heads it."""

    name: str
    level: str  # surface, syntactic or semantic


Headings = Mapping[str, Heading]


def add_report(result: Result, headings: Headings, classes: Mapping[str, int], unit: str) -> None:
    """The layer-by-task table and heat map, each task's best layer, and its curve."""
    title = f"Accuracy (%) from {vectors_in_words('hidden', unit)}"
    accuracy = _grid(result, "accuracy", headings)
    best = {row["task"]: int(row["value"]) for row in result.metrics("best_layer").to_dicts()}
    layers = accuracy["layer"].to_list()
    marked = [(layers.index(best[task]), column) for column, task in enumerate(headings)]
    marked = marked if len(layers) > 1 else []

    notes = [f"{level.capitalize()}: {', '.join(names)}." for level, names in _levels(headings)]
    result.add_table(
        "senteval",
        title,
        _cells(accuracy, percent),
        note=join_notes(*notes, "* The best layer on validation data." if marked else ""),
        marked=[(row, accuracy.columns[column + 1]) for row, column in marked],
    )
    for metric, (name, show) in _CONTROLS.items():
        if not result.metrics(metric).is_empty():
            result.add_table(
                metric,
                name,
                _cells(_grid(result, metric, headings), show),
                printed=len(layers) <= _FEW_LAYERS,
            )
    add_controls_table(result, printed=False)
    _add_best_layers(result, headings, classes, best)
    _state_finding(result, headings, best)

    curves = result.metrics("accuracy", "untrained_accuracy", "majority")
    result.add_figure("accuracy_by_layer", partial(_curves, result, headings, title), curves)
    heat = partial(_heat_map, result, accuracy, headings, marked, title)
    result.add_figure("accuracy_heat_map", heat, result.metrics("accuracy"))


def _grid(result: Result, metric: str, headings: Headings) -> pl.DataFrame:
    """A row per layer and a column per task."""
    rows = result.metrics(metric).sort("layer")
    grid = rows.pivot("task", on_columns=list(headings), index="layer", values="value")
    return grid.rename({task: heading.name for task, heading in headings.items()})


def _cells(grid: pl.DataFrame, show: Callable[[Any], str]) -> pl.DataFrame:
    layers, *tasks = grid
    shown = (pl.Series(t.name, ["–" if v is None else show(v) for v in t]) for t in tasks)
    return pl.DataFrame([layers, *shown])


def _levels(headings: Headings) -> list[tuple[str, list[str]]]:
    return [
        (level, [heading.name for heading in members])
        for level, members in groupby(headings.values(), lambda heading: heading.level)
    ]


def _add_best_layers(
    result: Result, headings: Headings, classes: Mapping[str, int], best: Mapping[str, int]
) -> None:
    metrics, lines = result.metrics(), []
    for task, heading in headings.items():
        accuracy = result.row("best_accuracy", task=task)
        majority = metrics.filter(task=task, metric="majority")["value"][0]
        line = {
            "level": heading.level,
            "task": heading.name,
            "classes": f"{classes[task]:,}",
            "tested": f"{accuracy['n']:,}",
            "layer": str(best[task]),
            "accuracy": result.with_interval(accuracy),
            "majority": percent(majority),
        }
        lines.append(line)
    title = "Each task at its best layer (%), with 95% intervals"
    result.add_table("best_layers", title, pl.DataFrame(lines))


def _state_finding(result: Result, headings: Headings, best: Mapping[str, int]) -> None:
    majority = dict(result.metrics("majority")["task", "value"].rows())
    rows = [result.among(row, len(best)) for row in result.metrics("best_accuracy").to_dicts()]
    clear = [row for row in rows if (row["low"] or 0) > majority[row["task"]]]
    top = max(rows, key=lambda row: row["value"] - majority[row["task"]])
    task = top["task"]
    text = (
        f"{headings[task].name} is read from layer {best[task]} at {result.in_words(top)}; the "
        f"majority baseline is {percent(majority[task])}%."
    )
    if len(rows) > 1:
        text = (
            f"{len(clear)} of {len(rows)} tasks clearly beat the majority baseline. The best: "
            f"{text}"
        )
    result.set_finding(text)


def _heat_map(
    result: Result,
    accuracy: pl.DataFrame,
    headings: Headings,
    marked: list[tuple[int, int]],
    title: str,
) -> Figure:
    figure = grid_map(
        accuracy,
        result.declaration("accuracy"),
        title=title,
        y_label="Layer",
        x_label="Framed: the best layer on validation data" if marked else "",
        marked=marked,
        limits=(0, 1),
    )
    figure.set_figheight(figure.get_figheight() + 0.4)
    axes, edge = figure.axes[0], -0.5
    middles: dict[str, float] = {}
    for level, names in _levels(headings):
        if middles:
            axes.axvline(edge, color="white", linewidth=2.5, zorder=0.5)
        middles[level] = edge + len(names) / 2
        edge += len(names)
    above = axes.secondary_xaxis("top")
    above.set_xticks(list(middles.values()), list(middles))
    above.tick_params(length=0)
    above.spines["top"].set_visible(False)
    return figure


def _curves(result: Result, headings: Headings, title: str) -> Figure:
    """A panel per task, each on its own scale."""
    names, panels = {"accuracy": "trained", "untrained_accuracy": "untrained"}, []
    for task, (name, level) in headings.items():
        curves = named_curves(result, names).filter(task=task)
        majority = {"majority": result.metrics("majority").filter(task=task)["value"][0]}
        panels.append(Panel(curves, result.declaration("accuracy"), f"{name} ({level})", majority))
    return curve_panels(panels, title=f"{title}, with 95% intervals", by="curve", own_scales=True)
