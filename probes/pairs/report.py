"""The finding, table and figures of `probe run pairs`."""

from functools import partial

import polars as pl

from probes import Result
from probes.shared.curves import add_curves
from probes.shared.display.figures import dot_plot

MOST_LISTED, MOST_DRAWN = 12, 70  # tasks; all of BLiMP fits one figure
_SLICES = ("phenomenon", "task", "attractors")


def add_report(result: Result, measure: str) -> None:
    """`result` holds the metrics already."""
    ties = _by_slice(result, "ties").select("by", "name", ties=pl.col("value").cast(pl.Int64))
    rows = _by_slice(result, "accuracy").join(ties, on=["by", "name"], maintain_order="left")
    # A slice with one value only repeats the whole.
    rows = rows.filter((pl.col("by") == "") | (pl.len().over("by") > 1))
    rank = pl.when(pl.col("by") != "attractors").then("value")
    rows = rows.sort(pl.col("by").rle_id(), rank, maintain_order=True)
    whole, tasks = result.row("accuracy"), rows.filter(by="task")
    accuracy, weakest = result.declaration("accuracy"), ""
    if tasks.height:
        lowest = result.pick(result.metrics("accuracy").drop_nulls("task"), lowest=True)
        weakest = f" Weakest: {lowest['task']}, {result.in_words(lowest)}."
    result.set_finding(
        f"The model prefers the good sentence in {result.in_words(whole)} of {whole['n']:,} "
        f"pairs; chance is 50%.{weakest}",
        "accuracy",
    )
    _add_table(result, rows, measure)
    drawn = rows.filter(pl.col("by").is_in(["", "task" if tasks.height else rows["by"][-1]]))
    title = "Minimal pairs"
    if drawn.height > 1 + MOST_DRAWN:
        title += f": the {MOST_DRAWN} weakest of {drawn.height - 1:,}"
        drawn = drawn.head(1 + MOST_DRAWN)
    names = [
        f"attractors: {name}" if by == "attractors" else name
        for by, name in drawn["by", "name"].rows()
    ]
    dots = drawn.with_columns(slice=pl.Series(names))
    result.add_figure("accuracy", partial(dot_plot, dots, accuracy, title=title), drawn)
    if (lens := _by_slice(result, "lens_accuracy").filter(by="")).height:
        shown = map(accuracy.with_interval, lens.to_dicts())
        cells = lens.select("layer", accuracy=pl.Series(shown))
        note = "The finding is about the model's own output, and not about the lens."
        result.add_table("lens", "Accuracy (%) through the lens", cells, note=note)
        title = "Minimal pairs through the lens"
        add_curves(result, "lens_by_layer", lens, "accuracy", title, by="name")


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
    intervals = map(result.declaration("accuracy").with_interval, rows.to_dicts())
    cells = rows.select("by", "name", accuracy=pl.Series(intervals), ties="ties", n="n")
    title = "Accuracy (%) on minimal pairs"
    note = f"By {measure}, with 95% intervals. A tie counts as wrong."
    shown = cells.filter(pl.int_range(pl.len()).over("by") < MOST_LISTED)
    if shown.height < cells.height:
        result.add_table("all_pairs", title, cells, note=note, printed=False)
        note += f" Only the {MOST_LISTED} weakest of each kind are listed; all_pairs.csv has all."
    result.add_table("pairs", title, shown, note=note)
