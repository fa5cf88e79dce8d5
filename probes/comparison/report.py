"""A comparison of runs as tables and figures."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from features.errors import UserError
from features.messages import notice
from features.store.corpus import SAMPLE
from features.store.files import digest, explaining_disk_faults
from probes.comparison.comparing import Comparison
from probes.comparison.pairing import paired_tests
from probes.running.artifacts import Source, write_artifacts
from probes.shared.display.figures import draw_curves, heat_map
from probes.shared.display.style import COLUMN_WIDTH, PAGE_WIDTH
from probes.shared.result import Result

_MOST_PANELS = 24


def report_comparison(
    comparison: Comparison, metrics: Sequence[str], where: Sequence[str], folder: Path | None
) -> tuple[Result, Path]:
    """Make the tables and figures, and save them in `folder`, or else in the store."""
    ids = [record.run_id for record in comparison.records]
    folder = folder or comparison.store.root / "comparisons" / digest(ids, metrics, where)[:8]
    result, curves = Result(), None
    if comparison.has_layers() or metrics or where:  # runs on the pooler have only a paired test
        curves = comparison.curves(metrics, where)
        if not 0 < (panels := curves["panel"].n_unique()) <= _MOST_PANELS:
            raise UserError(
                f"That makes {panels} curves a run. Choose others with --where or --metric."
            )
    tests, notices = paired_tests(comparison)
    for message in notices:
        notice(message)
    _add_parameters(result, comparison)
    if curves is not None:
        _add_curves(result, curves)
        if steps := comparison.steps():
            _add_steps(result, curves, dict(zip(comparison.names(), steps, strict=True)))
    _add_tests(result, tests)
    synthetic = any(record.corpus == SAMPLE for record in comparison.records)
    with explaining_disk_faults(folder):
        write_artifacts(result, folder, notices, Source("", synthetic))
    return result, folder


def _add_parameters(result: Result, comparison: Comparison) -> None:
    differing = {name: list(map(str, values)) for name, values in comparison.parameters().items()}
    ids = [record.run_id for record in comparison.records]
    cells = pl.DataFrame({"run": comparison.names(), "run_id": ids, **differing})
    result.add_table("parameters", "The runs, and the parameters that differ", cells)


def _add_curves(result: Result, curves: pl.DataFrame) -> None:
    panels = curves.partition_by("panel", maintain_order=True)
    for number, rows in enumerate(panels, 1):
        cells = rows.pivot("run", index="layer", values="value").sort("layer")
        name = "curves" if number == 1 else f"curves_{number}"
        result.add_table(name, f"{rows['panel'][0]} by layer", cells)
    runs = curves["run"].unique(maintain_order=True)
    result.add_figure("layer_curves", partial(_panels, panels, runs), curves.drop("slices"))


def _panels(panels: list[pl.DataFrame], runs: pl.Series) -> Figure:
    columns = min(len(panels), 2 if len(panels) <= 4 else 3)
    lines = math.ceil(len(panels) / columns)
    per_line = max(1, (55 if columns == 1 else 120) // (max(map(len, runs)) + 6))
    height = 2.2 * lines + 0.17 * math.ceil(len(runs) / per_line)
    figure = Figure(figsize=(COLUMN_WIDTH if columns == 1 else PAGE_WIDTH, height))
    for number, rows in enumerate(panels, 1):
        metric = rows["metric"][0].replace("_", " ").capitalize()
        axes = figure.add_subplot(lines, columns, number, title=rows["slices"][0], ylabel=metric)
        # A run that lacks this panel still takes its colour, so that one legend serves all.
        every_run = runs.to_frame().join(rows, on="run", how="left", maintain_order="left")
        draw_curves(axes, every_run, "run", {}, percent=False)
    figure.legend(
        axes.lines, list(runs), loc="outside lower center", ncols=min(per_line, len(runs))
    )
    return figure


def _add_steps(result: Result, curves: pl.DataFrame, steps: dict[str, int]) -> None:
    stepped = curves.drop("slices").with_columns(step=pl.col("run").replace_strict(steps))
    stepped = stepped.sort("layer", maintain_order=True)
    for number, rows in enumerate(stepped.partition_by("panel", maintain_order=True), 1):
        grid = rows.pivot("layer", index="step", values="value").sort("step")
        figure = partial(
            heat_map,
            grid.drop("step").to_numpy(),
            title="Over training",
            rows=grid["step"].to_list(),
            columns=grid.columns[1:],
            y_label="Step",
            x_label="Layer",
            value_label=rows["panel"][0],
        )
        result.add_figure("steps" if number == 1 else f"steps_{number}", figure, rows)


def _add_tests(result: Result, tests: pl.DataFrame) -> None:
    def line(test: dict[str, Any]) -> dict[str, Any]:
        interval = "–" if test["low"] is None else f"[{test['low']:+.3f}, {test['high']:+.3f}]"
        layers = (test["layer"], test["against_layer"])
        return {
            **{"run": test["run"], "task": test["task"]},
            "layers": " against ".join("none" if at is None else str(at) for at in layers),
            **{"difference": f"{test['difference']:+.3f}", "95% interval": interval},
            **{"n": test["n"], "p": test["p"], "p (Holm)": test["p_holm"]},
        }

    if not tests.is_empty():
        result.add_table(
            "paired_tests",
            f"Paired difference in {tests['measure'][0]} from {tests['against'][0]}",
            pl.DataFrame([line(test) for test in tests.iter_rows(named=True)]),
            note="Each run, or each of its folds, at the layer that validation chose. "
            "Sign-flip test over sentences or groups.",
        )
