"""Runs that were tested on other corpora, as a matrix of training by test corpus."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from probes.comparison.comparing import Comparison, tested_corpus
from probes.comparison.panels import in_per_cent, name_of
from probes.shared.display.figures import heat_map
from probes.shared.display.style import DIVERGING
from probes.shared.display.tables import Table, decimals, percent
from probes.shared.result import Result


def add_transfer(result: Result, comparison: Comparison, metrics: Sequence[str]) -> None:
    """A matrix for each metric; by default for the score and, if there is one, for AUROC."""
    if not any(record.options.get("test_corpus") for record in comparison.records):
        return
    rows = _at_best_layers(comparison)
    usual = [name for name in ("accuracy", "r2", "auroc") if name in rows["metric"]]
    for number, metric in enumerate(metrics or usual):
        own = rows.filter(metric=metric)
        if own.is_empty():
            continue
        own = own.unique(["trained", "tested"], keep="last", maintain_order=True)
        # In the order of the rows, so that a corpus meets itself on the diagonal.
        tested = [c for c in dict.fromkeys([*own["corpus"], *own["tested"]]) if c in own["tested"]]
        grid = own.pivot("tested", on_columns=tested, index="trained", values="value")
        name, scaled = f"transfer_{metric}" if number else "transfer", in_per_cent(metric, rows)
        title = f"{name_of(metric)}{' (%)' if scaled else ''} by training and test corpus"
        show = percent if scaled else decimals
        cells = {"trained on": grid["trained"]} | {c: [*map(show, grid[c])] for c in tested}
        note = (
            "Down: trained on. Across: tested on. Each run at the layer that its validation chose."
        )
        result.tables[name] = Table(title, pl.DataFrame(cells), note, unscaled=grid)
        draw = partial(
            heat_map,
            grid.drop("trained").to_numpy() * (100 if scaled else 1),
            title=title,
            rows=grid["trained"].to_list(),
            columns=tested,
            y_label="Trained on",
            x_label="Tested on",
            value_label=name_of(metric),
            cell_format="{:.1f}" if scaled else "{:.2f}",
            limits=(0, 100) if scaled else (0, 1) if metric == "auroc" else None,
            colours=DIVERGING if metric == "auroc" else "Blues",
        )
        result.add_figure(name, draw, own.drop("corpus"))


def _at_best_layers(comparison: Comparison) -> pl.DataFrame:
    """Runs that differ only in where they were tested share a row of the matrix."""
    parts = []
    for record, name, results in zip(
        comparison.records,
        comparison.names(apart_from="test_corpus"),
        comparison.results,
        strict=True,
    ):
        best = record.view(comparison.store, "results").filter(metric="best_layer")["value"]
        rows = results.filter(pl.col("layer").eq_missing(next(iter(best), None)))
        tested = pl.col("test_corpus") if "test_corpus" in rows else pl.lit(tested_corpus(record))
        parts.append(
            rows.select(
                *("metric", "layer", "value", "low", "high", "n"),
                corpus=pl.lit(record.corpus),
                trained=pl.lit(name or record.corpus),
                tested=tested,
            )
        )
    return pl.concat(parts)
