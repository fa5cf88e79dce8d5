"""The finding, table and figures of `probe run pairs`."""

from functools import partial

import polars as pl
from matplotlib.figure import Figure

from probes.shared.display.figures import layer_curves
from probes.shared.display.style import COLOURS, COLUMN_WIDTH, GREY
from probes.shared.display.tables import in_words, join_notes, percent, with_interval
from probes.shared.result import Result

CHANCE = 0.5
MOST_TASKS = 12  # in the table
_SLICES = ("phenomenon", "task", "attractors")


def add_report(result: Result, measure: str) -> None:
    """`result` holds the metrics already."""
    ties = _by_slice(result, "ties").select("by", "name", ties=pl.col("value").cast(pl.Int64))
    rows = _by_slice(result, "accuracy").join(ties, on=["by", "name"], maintain_order="left")
    # A slice with one value only repeats the whole.
    rows = rows.filter((pl.col("by") == "") | (pl.len().over("by") > 1))
    rank = pl.when(pl.col("by") != "attractors").then("value")
    rows = rows.sort(pl.col("by").rle_id(), rank, maintain_order=True)
    whole, tasks = rows.row(0, named=True), rows.filter(by="task")
    weakest = (
        f" Weakest: {tasks['name'][0]}, {percent(tasks['value'][0])}%." if tasks.height else ""
    )
    result.set_finding(
        f"The model prefers the good sentence in {in_words(whole)} of {whole['n']:,} pairs; "
        f"chance is 50%.{weakest}",
        "accuracy",
    )
    _add_table(result, rows, measure)
    drawn = rows.filter(pl.col("by").is_in(["", "task" if tasks.height else rows["by"][-1]]))
    result.add_figure("accuracy", partial(_dots, drawn), drawn)
    if (lens := _by_slice(result, "lens_accuracy").filter(by="")).height:
        cells = lens.select("layer", accuracy=pl.Series(map(with_interval, lens.to_dicts())))
        note = "The finding and the table above are about the model's own output."
        result.add_table("lens", "Accuracy (%) through the lens", cells, note=note)
        draw = partial(
            layer_curves,
            lens,
            title="Minimal pairs through the lens",
            y_label="Accuracy",
            by="name",
            baselines={"chance": CHANCE},
            percent=True,
        )
        result.add_figure("lens_by_layer", draw, lens)


def _by_slice(result: Result, metric: str) -> pl.DataFrame:
    """A metric's rows, each with its slice (`by`) and that slice's value (`name`)."""
    rows = result.metrics(metric)
    slices = [name for name in _SLICES if name in rows]
    by = [pl.when(pl.col(name).is_not_null()).then(pl.lit(name)) for name in slices]
    return rows.select(
        pl.coalesce(*by, pl.lit("")).alias("by"),
        pl.coalesce(pl.col(slices).cast(pl.String), pl.lit("all pairs")).alias("name"),
        *("layer", "value", "low", "high", "n"),
    )


def _add_table(result: Result, rows: pl.DataFrame, measure: str) -> None:
    shown = rows.filter((pl.col("by") != "task") | (pl.int_range(pl.len()).over("by") < MOST_TASKS))
    cells = shown.select(
        "by",
        "name",
        accuracy=pl.Series([with_interval(row) for row in shown.to_dicts()]),
        ties="ties",
        n="n",
    )
    note = join_notes(
        f"By {measure}, with 95% intervals. A tie counts as wrong.",
        f"Only the {MOST_TASKS} weakest tasks are listed; the figure has all."
        if shown.height < rows.height
        else "",
    )
    result.add_table("pairs", "Accuracy (%) on minimal pairs", cells, note=note)


def _dots(rows: pl.DataFrame) -> Figure:
    """Each slice's accuracy with its interval, below that of all pairs."""
    names = [
        f"attractors: {name}" if by == "attractors" else name
        for by, name in rows["by", "name"].rows()
    ]
    width = max(COLUMN_WIDTH, 2.4 + 0.055 * max(map(len, names)))
    figure = Figure(figsize=(width, 0.9 + 0.125 * max(4, rows.height)))
    axes = figure.add_subplot(title="Minimal pairs", xlabel="Accuracy", xlim=(0, 1.02))
    places, colours = range(rows.height), ["black", *[COLOURS[0]] * (rows.height - 1)]
    axes.hlines(places, rows["low"].to_numpy(), rows["high"].to_numpy(), colours, alpha=0.6)
    axes.scatter(rows["value"], places, s=10, c=colours, zorder=3)
    axes.axvline(CHANCE, color=GREY, linestyle="--", linewidth=0.9)
    axes.set_yticks(places, names)
    axes.set_ylim(rows.height - 0.4, -0.6)
    axes.xaxis.set_major_formatter(lambda share, _: f"{share:.0%}")
    axes.grid(axis="y")
    return figure
