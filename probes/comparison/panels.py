"""The runs' layer curves: a panel for each metric and slice, on the scale that the probe uses."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator

from probes.running.headline import slice_names
from probes.shared.display.figures import add_legend, draw_curves
from probes.shared.display.style import COLUMN_WIDTH, PAGE_WIDTH, wrapped

_IN_PER_CENT = re.compile(r".*(accuracy|uu?as|_gain)|majority|macro_f1|explained_variance")
_NAMES = {
    **{name: name.upper() for name in ("auroc", "cka", "mae", "mse", "nmi", "uas", "uuas")},
    **{"r2": "R²", "macro_f1": "Macro F1"},
}
_CHANCE = {"auroc": ("chance", 0.5), "r2": ("mean", 0.0)}


@dataclass(frozen=True)
class Panel:
    rows: pl.DataFrame  # run, layer, value, low, high
    metric: str
    slices: str
    baselines: dict[str, dict[str, float]]  # by name, then by run
    percent: bool

    @property
    def measure(self) -> str:
        return name_of(self.metric)


def name_of(metric: str) -> str:
    return _NAMES.get(metric, metric.replace("_", " ").capitalize())


def in_per_cent(metric: str, every_row: pl.DataFrame) -> bool:
    if metric in ("selectivity", "gain", "gain_over_bow"):
        return "accuracy" in every_row["metric"]
    return bool(_IN_PER_CENT.fullmatch(metric)) or (metric == "r2" and "scheme" in every_row)


def panels_of(curves: pl.DataFrame, every_row: pl.DataFrame) -> list[Panel]:
    panels = []
    for rows in curves.partition_by("panel", maintain_order=True):
        metric = rows["metric"][0]
        slices = rows["panel"][0].removeprefix(metric).removeprefix(", ").replace("_", " ", 1)
        baselines = _baselines(metric, rows, every_row)
        panels.append(Panel(rows, metric, slices, baselines, in_per_cent(metric, every_row)))
    return panels


def draw_panels(
    panels: Sequence[Panel], runs: Sequence[str], title: str, depths: Mapping[str, int] | None
) -> Figure:
    """With `depths`, a layer stands at its share of its model's depth."""
    columns = min(len(panels), 2 if len(panels) <= 4 else 3)
    lines, width = math.ceil(len(panels) / columns), COLUMN_WIDTH if columns == 1 else PAGE_WIDTH
    figure = Figure(figsize=(width, 0.2 + 2.1 * lines))
    figure.suptitle(wrapped(title, width + 0.3), x=0.01, ha="left", size=8.5)
    # A recovery of 0.02 must not look like one of 1.
    share_scale = all(panel.metric == "recovery" for panel in panels)
    for number, panel in enumerate(panels, 1):
        first = figure.axes[0] if share_scale and figure.axes else None
        axes = figure.add_subplot(lines, columns, number, ylabel=panel.measure, sharey=first)
        axes.set_title(wrapped(panel.slices, width / columns), size=7.5)
        rows = panel.rows
        if depths:
            rows = rows.with_columns(pl.col("layer") / pl.col("run").replace_strict(depths))
        draw_curves(axes, rows, "run", panel.baselines, panel.percent, order=runs)
        if depths and rows["layer"].n_unique() > 1:
            axes.set_xlabel("Relative depth (layer / layers of the model)")
            axes.xaxis.set_major_locator(MultipleLocator(0.25))
        elif depths:
            axes.set_xlabel(f"Relative depth {rows['layer'][0]:.2g}")
    add_legend(figure)
    return figure


def _baselines(metric: str, rows: pl.DataFrame, every: pl.DataFrame) -> dict[str, dict[str, float]]:
    """Those that the runs report for this metric, on the same slice."""
    names = {
        **({"majority": "majority"} if metric == "accuracy" else {}),
        **{f"bow_{metric}": "words alone", f"baseline_{metric}": "baseline"},
        f"shuffled_{metric}": "shuffled labels",
    }
    own = {name: rows[name][0] for name in slice_names(every)}
    found = {}
    for baseline, name in names.items():
        levels = every.filter(metric=baseline).drop_nulls("value")
        # A baseline need not have the slice (a head), and may have one of its own (a scheme).
        for column, value in own.items():
            if levels[column].count() and (value is not None or levels[column].has_nulls()):
                levels = levels.filter(pl.col(column).eq_missing(value))
        levels = levels.filter(pl.col("run").is_in(rows["run"].implode()))
        by_slice = levels.group_by("run", *own).agg(pl.col("value").mean())  # over the layers
        if by_run := dict(by_slice.group_by("run").agg(pl.col("value").max()).rows()):
            found[name] = by_run
    if metric in _CHANCE and not found:
        name, level = _CHANCE[metric]
        found[name] = dict.fromkeys(rows["run"], level)
    return found
