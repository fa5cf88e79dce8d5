"""The table and figure of `probe run agreement`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from features.messages import counted
from probes.shared.classifiers.report import add_controls_table
from probes.shared.display.figures import layer_curves
from probes.shared.display.tables import in_words, join_notes, percent
from probes.shared.result import Result

SMALL_BUCKET = 30


def add_report(result: Result, best_layer: int, feature: str, as_published: bool) -> None:
    """`result` holds the metrics already."""
    caveat = " (as published)" if as_published else ""
    _add_table(result, best_layer, f"Accuracy (%) on the verb's {feature}, by attractors{caveat}")
    add_controls_table(result)
    large = (pl.col("n") >= SMALL_BUCKET) | (pl.col("attractors") == "all")
    curves, title = _by_bucket(result, "accuracy").filter(large), f"Agreement in {feature}{caveat}"
    majority = dict(_by_bucket(result, "majority")["attractors", "value"].rows())
    one_layer = curves["layer"].n_unique() == 1
    draw = partial(
        layer_curves,
        curves,
        title=title,
        y_label="Accuracy",
        by="attractors",
        legend_title="Attractors",
        baselines={"majority": majority} if one_layer else {"majority (all)": majority["all"]},
        percent=True,
        order=["all", *map(str, range(11))],
    )
    result.add_figure("accuracy_by_layer", draw, curves)
    best = result.metrics("best_accuracy").row(0, named=True)
    result.set_finding(
        f"At layer {best_layer}, a probe tells the verb's {feature} in {in_words(best)} of "
        f"{counted(best['n'], 'test example')}; the majority gets {percent(majority['all'])}%.",
        "best_accuracy",
    )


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
        _line("lower 95% bound", best.with_columns(value="low"), percent),
        _line("upper 95% bound", best.with_columns(value="high"), percent),
        _line("majority", _by_bucket(result, "majority").filter(layer=best_layer), percent),
        _line("words from subject", _by_bucket(result, "distance"), "{:.1f}".format),
        _line("test examples", first.with_columns(value="n"), _count),
        _line("output head", head, percent),
        _line("scored by the head", head.with_columns(value="n"), _count),
    ]
    smallest = min([*first["n"], *head["n"]])
    note = join_notes(
        "* The best layer on validation data, to which the bounds belong." if marked else "",
        f"† Under {SMALL_BUCKET} examples." if smallest < SMALL_BUCKET else "",
        "The output head is the model's own choice of form, scored on all splits."
        if head.height
        else "",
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
