"""The runs' scores apart from layers: slice by slice, and by training and test corpus."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from probes.comparison.comparing import Comparison, by_test_corpus
from probes.comparison.curves import slices_in_words
from probes.shared.display.figures import dot_plot, grid_map
from probes.shared.display.style import DIVERGING
from probes.shared.display.tables import Table
from probes.shared.metrics import BEST, BEST_LAYER, Metric
from probes.shared.result import Result

_PRINTED_SLICES = 25


def add_scores(result: Result, comparison: Comparison, title: str | None) -> None:
    """Where every run's finding rests on the same metric, and no curve shows it."""
    name, *others = {record.score.get("metric") for record in comparison.records}
    if others or not name or (name.startswith(BEST) and comparison.has_layers()):
        return
    metric, rows = comparison.declared[name], comparison.rows.filter(metric=name)
    if rows["layer"].count():
        return
    named = slices_in_words(rows).replace("", "all")
    rows = rows.select("run", "value", "low", "high", "n", slice=named)
    if rows["slice"].n_unique() == 2 and rows.select("run", "n").is_duplicated().all():
        rows = rows.filter(slice="all")  # the only slice is the whole
    shown = rows.with_columns(value=pl.Series(map(metric.with_interval, rows.to_dicts())))
    cells, numbers = (each.pivot("run", index="slice", values="value") for each in (shown, rows))
    heading, fits = f"{metric.heading}, with 95% intervals", cells.height <= _PRINTED_SLICES
    result.tables["scores"] = Table(heading, cells, printed=fits, unscaled=numbers)
    draw = partial(dot_plot, rows, metric, title=title or metric.title, by="run")
    result.add_figure("scores", draw, rows)


def add_transfer(result: Result, comparison: Comparison, metrics: Sequence[str]) -> None:
    """A matrix of training by test corpus for each metric.

    By default, for the main metric and for those whose level of chance is the same on any corpus.
    """
    if not any(record.options.get("test_corpus") for record in comparison.records):
        return
    rows, declared = _at_best_layers(comparison), comparison.declared
    present = rows["metric"].unique(maintain_order=True)
    usual = [run.main_metric for run in comparison.runs]
    usual += [name for name in present if declared[name].chance is not None]
    for number, name in enumerate(dict.fromkeys(metrics or usual)):
        if name in present:
            artifact = f"transfer_{name}" if number else "transfer"
            _add_matrix(result, artifact, declared[name], rows.filter(metric=name))


def _at_best_layers(comparison: Comparison) -> pl.DataFrame:
    """Runs that differ only in where they were tested share a row of the matrix."""
    parts = []
    for run, name in zip(comparison.runs, comparison.names(apart_from="test_corpus"), strict=True):
        best = next(iter(run.metrics.filter(metric=BEST_LAYER)["value"]), None)
        rows = by_test_corpus(run).filter(pl.col("layer").eq_missing(best))
        parts.append(
            rows.select(
                *("metric", "layer", "value", "low", "high", "n"),
                corpus=pl.lit(run.corpus),
                trained=pl.lit(name or run.corpus),
                tested="test_corpus",
            )
        )
    return pl.concat(parts)


def _add_matrix(result: Result, name: str, metric: Metric, rows: pl.DataFrame) -> None:
    rows = rows.unique(["trained", "tested"], keep="last", maintain_order=True)
    # In the order of the rows, so that a corpus meets itself on the diagonal.
    tested = [c for c in dict.fromkeys([*rows["corpus"], *rows["tested"]]) if c in rows["tested"]]
    grid = rows.pivot("tested", on_columns=tested, index="trained", values="value")
    cells = {"trained on": grid["trained"]} | {c: [*map(metric.cell, grid[c])] for c in tested}
    title = f"{metric.heading} by training and test corpus"
    note = (
        "Rows are training corpora, and columns are test corpora. Each run at the layer that its "
        "validation chose."
    )
    result.tables[name] = Table(title, pl.DataFrame(cells), note, unscaled=grid)

    draw = partial(
        grid_map,
        grid,
        metric,
        title=title,
        y_label="Trained on",
        x_label="Tested on",
        limits=(0, 1) if metric.range == (0, 1) else None,
        colours=DIVERGING if metric.chance == 0.5 else "Blues",
    )
    result.add_figure(name, draw, rows.drop("corpus"))
