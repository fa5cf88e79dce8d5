"""The table and figure of `probe run agreement`."""

from collections.abc import Callable
from typing import Any

import polars as pl

from probes.shared.classifiers.report import add_controls_table
from probes.shared.display.figures import layer_curves
from probes.shared.display.tables import percent
from probes.shared.result import Result

SMALL_BUCKET = 30


def add_report(result: Result, best_layer: int, feature: str, as_published: bool) -> None:
    """`result` holds the metrics already."""
    caveat = " (as published)" * as_published
    _add_table(result, best_layer, f"Accuracy (%) on the verb's {feature}, by attractors{caveat}")
    add_controls_table(result)
    _add_figure(result, f"Agreement in {feature}{caveat}")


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
    notes = [
        "* The best layer on validation data." * bool(marked),
        f"† Under {SMALL_BUCKET} examples."
        * any(n < SMALL_BUCKET for n in (*first["n"], *head["n"])),
        "The output head is scored on all splits." * (head.height > 0),
    ]
    result.add_table(
        "agreement",
        title,
        pl.DataFrame([line for line in lines if len(line) > 1], schema=list(lines[0])),
        note=" ".join(filter(None, notes)),
        marked=marked,
    )


def _add_figure(result: Result, title: str) -> None:
    accuracy = _by_bucket(result, "accuracy")
    curves = accuracy.filter((pl.col("n") >= SMALL_BUCKET) | (pl.col("attractors") == "all"))
    figure = layer_curves(
        curves,
        title=title,
        y_label="Accuracy",
        by="attractors",
        legend_title="Attractors",
        percent=True,
    )
    result.add_figure("accuracy_by_layer", figure, curves)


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
    return f"{n:,}{'†' * (n < SMALL_BUCKET)}"
