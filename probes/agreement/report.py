"""The table and figure of `probe run agreement`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from probes.shared.classifiers.report import add_controls_table
from probes.shared.display.figures import layer_curves
from probes.shared.display.tables import join_notes, percent
from probes.shared.result import Result

SMALL_BUCKET = 30


def add_report(result: Result, best_layer: int, feature: str, as_published: bool) -> None:
    """`result` holds the metrics already."""
    caveat = " (as published)" if as_published else ""
    _add_table(result, best_layer, f"Accuracy (%) on the verb's {feature}, by attractors{caveat}")
    add_controls_table(result)
    large = (pl.col("n") >= SMALL_BUCKET) | (pl.col("attractors") == "all")
    curves, title = _by_bucket(result, "accuracy").filter(large), f"Agreement in {feature}{caveat}"
    labels: dict[str, Any] = {"title": title, "y_label": "Accuracy", "legend_title": "Attractors"}
    draw = partial(layer_curves, curves, by="attractors", percent=True, **labels)
    result.add_figure("accuracy_by_layer", draw, curves)


def _add_table(result: Result, best_layer: int, title: str) -> None:
    accuracy = _by_bucket(result, "accuracy")
    first = accuracy.filter(pl.col("layer") == pl.col("layer").min())
    lines = [
        _line(str(layer), rows, percent)
        for (layer,), rows in accuracy.group_by("layer", maintain_order=True)
    ]
    best_row = accuracy["layer"].unique(maintain_order=True).index_of(best_layer) or 0
    marked = [(best_row, "layer")] if len(lines) > 1 else []
    best, head = accuracy.filter(layer=best_layer), _by_bucket(result, "lm_accuracy")
    lines += [
        _line(f"95% from (layer {best_layer})", best.with_columns(value="low"), percent),
        _line("to", best.with_columns(value="high"), percent),
        _line("majority", _by_bucket(result, "majority").filter(layer=best_layer), percent),
        _line("mean distance", _by_bucket(result, "distance"), "{:.1f}".format),
        _line("n", first.with_columns(value="n"), _count),
        _line("output head", head, percent),
        _line("its n", head.with_columns(value="n"), _count),
    ]
    smallest = min([*first["n"], *head["n"]])
    note = join_notes(
        "* The best layer on validation data." if marked else "",
        f"† Under {SMALL_BUCKET} examples." if smallest < SMALL_BUCKET else "",
        "The output head is scored on all splits." if head.height else "",
    )
    cells = pl.DataFrame([line for line in lines if len(line) > 1], schema=list(lines[0]))
    result.add_table("agreement", title, cells, note=note, marked=marked)


def _by_bucket(result: Result, metric: str) -> pl.DataFrame:
    rows = result.metrics(metric)
    bucket = pl.col("attractors") if "attractors" in rows else pl.lit(None)
    return rows.with_columns(attractors=bucket.cast(pl.String).fill_null("all")).sort(
        "layer", maintain_order=True
    )


def _line(name: str, rows: pl.DataFrame, show: Callable[[Any], str]) -> dict[str, str]:
    return {"layer": name} | {
        bucket: show(value) for bucket, value in rows["attractors", "value"].rows()
    }


def _count(n: int) -> str:
    return f"{n:,}†" if n < SMALL_BUCKET else f"{n:,}"
