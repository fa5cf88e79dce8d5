"""Scores that belong to no layer, as on minimal pairs: the runs side by side, slice by slice."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from probes.comparison.comparing import Comparison
from probes.comparison.panels import in_per_cent, name_of
from probes.running.headline import slice_names
from probes.shared.display.figures import add_legend
from probes.shared.display.style import COLOURS, COLUMN_WIDTH, GREY, MARKERS, wrapped
from probes.shared.display.tables import Table, decimals, percent, with_interval
from probes.shared.result import Result

_PRINTED_SLICES = 25


def add_plain_scores(result: Result, comparison: Comparison, title: str | None) -> None:
    """Where every run's finding rests on the same such metric."""
    (metric, *others) = {record.score.get("metric") for record in comparison.records}
    every = comparison.rows()
    if others or not metric or every.filter(metric=metric)["layer"].count():
        return
    if metric.startswith("best_") and comparison.has_layers():  # the curves show it
        return
    parts = [pl.format(f"{name} {{}}", name) for name in slice_names(every)]
    named = pl.concat_str(pl.lit(None, pl.String), *parts, separator=", ", ignore_nulls=True)
    rows = every.filter(metric=metric).select(
        "run", "value", "low", "high", "n", slice=named.fill_null("").replace("", "all")
    )
    if rows["slice"].n_unique() == 2 and rows.select("run", "n").is_duplicated().all():
        rows = rows.filter(slice="all")  # the only slice is the whole
    scaled, measure = in_per_cent(metric, every), name_of(metric.removeprefix("best_"))
    shown = [with_interval(row, percent if scaled else decimals) for row in rows.to_dicts()]
    cells, numbers = (
        each.pivot("run", index="slice", values="value")
        for each in (rows.with_columns(value=pl.Series(shown)), rows)
    )
    heading = f"{measure}{' (%)' if scaled else ''}, with 95% intervals"
    fits = cells.height <= _PRINTED_SLICES
    result.tables["scores"] = Table(heading, cells, printed=fits, unscaled=numbers)
    chance = 0.5 if comparison.records[0].probe == "pairs" else None
    draw = partial(_dots, rows, comparison.names(), title or measure, measure, scaled, chance)
    result.add_figure("scores", draw, rows)


def _dots(
    rows: pl.DataFrame,
    runs: Sequence[str],
    title: str,
    measure: str,
    scaled: bool,
    chance: float | None,
) -> Figure:
    slices = rows["slice"].unique(maintain_order=True).to_list()
    width = max(COLUMN_WIDTH, 2.4 + 0.055 * max(map(len, slices)))
    figure = Figure(figsize=(width, 1 + (0.06 + 0.06 * len(runs)) * max(3, len(slices))))
    axes = figure.add_subplot(title=wrapped(title, COLUMN_WIDTH), xlabel=measure)
    for number, run in enumerate(runs):
        own = rows.filter(run=run)
        places = np.array([*map(slices.index, own["slice"])]) + 0.7 * (
            (number + 0.5) / len(runs) - 0.5
        )
        colour, marker = COLOURS[number % len(COLOURS)], MARKERS[number % len(MARKERS)]
        axes.hlines(places, own["low"].to_numpy(), own["high"].to_numpy(), colour, alpha=0.6)
        axes.plot(own["value"].to_numpy(), places, marker, color=colour, label=run, gid="named")
    if chance:
        axes.axvline(chance, color=GREY, linestyle="--", linewidth=0.9, label="chance", gid="named")
    if scaled:
        axes.xaxis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")
    axes.set_yticks(range(len(slices)), slices)
    axes.set_ylim(len(slices) - 0.5, -0.5)
    axes.grid(axis="x")
    add_legend(figure)
    return figure
