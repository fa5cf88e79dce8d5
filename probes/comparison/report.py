"""A comparison of runs as tables and figures."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from features.errors import UserError
from features.messages import tell
from features.store.corpus import SAMPLE
from features.store.files import digest, explaining_disk_faults
from probes.comparison.comparing import Comparison
from probes.comparison.pairing import paired_tests
from probes.comparison.panels import Panel, draw_panels, panels_of
from probes.comparison.plain_scores import add_plain_scores
from probes.comparison.transfer import add_transfer
from probes.running.artifacts import Source, write_artifacts
from probes.running.differences import as_text, phrase
from probes.shared.display.figures import heat_map
from probes.shared.display.tables import Table, decimals, join_notes, percent
from probes.shared.result import METRIC_COLUMNS, Result

_MOST_PANELS = 24
_PRINTED_PANELS = 2
_TESTS_IN_THE_FINDING = 3
_IN_POINTS = ("accuracy", "UUAS", "R²")
_WHERE_TESTED = {
    "R²": "Each run at its last layer.",
    "NMI": "Each run at its best layer on these spans, with its clusters taken as given.",
}


def report_comparison(
    comparison: Comparison,
    metrics: Sequence[str],
    where: Sequence[str],
    folder: Path | None,
    title: str | None = None,
    relative_depth: bool = False,
) -> tuple[Result, Path]:
    """Make the tables and figures, and save them in `folder`, or else in the store."""
    ids, names = [record.run_id for record in comparison.records], comparison.names()
    asked = digest(ids, metrics, where, names, title, relative_depth)
    folder = folder or comparison.store.root / "comparisons" / asked[:8]
    result, panels = Result(), []
    if comparison.has_layers() or metrics or where:  # runs on the pooler have only a paired test
        panels = panels_of(comparison.curves(metrics, where), comparison.rows())
        if not 0 < len(panels) <= _MOST_PANELS:
            raise UserError(
                f"That makes {len(panels)} curves a run. Choose others with --where or --metric."
            )
    depths = dict(zip(names, comparison.depths(), strict=True)) if relative_depth else None
    tests, notices = paired_tests(comparison)
    notices = [*comparison.warnings(), *notices]
    tell(*notices)
    _add_parameters(result, comparison)
    add_plain_scores(result, comparison, title)
    add_transfer(result, comparison, metrics)
    if panels:
        _add_curves(result, panels, names, title or _title(comparison, panels), depths)
        if steps := comparison.steps():
            _add_steps(result, panels, dict(zip(names, steps, strict=True)))
    if not tests.is_empty():
        _add_tests(result, tests, sliced=bool(where))
    with explaining_disk_faults(folder):
        write_artifacts(result, folder, notices, _source(comparison))
    return result, folder


def _shared(comparison: Comparison, names: Sequence[str]) -> list[str]:
    """Those of the named parameters that all runs have alike, in words."""
    first, differing = comparison.every_parameter[0], comparison.parameters()
    alike = [name for name in names if first.get(name) and name not in differing]
    return [phrase(name, first[name]) for name in alike]


def _source(comparison: Comparison) -> Source:
    corpus = [f"on {name}" for name in _shared(comparison, ["corpus"])]
    text = " ".join([*_shared(comparison, ["model"]), *corpus])
    text += ", outliers dropped" if _shared(comparison, ["drop_outliers"]) else ""
    synthetic = any(record.corpus == SAMPLE for record in comparison.records)
    return Source(text.removeprefix(", "), synthetic)


def _title(comparison: Comparison, panels: list[Panel]) -> str:
    first, *others = dict.fromkeys(panel.measure for panel in panels)
    measures = " and ".join([first, *(n if n[1:] != n[1:].lower() else n.lower() for n in others)])
    tasks = _shared(comparison, ["label", "task"])
    tasks += [f"agreement in {each.lower()}" for each in _shared(comparison, ["feature"])]
    return f"{measures} on {tasks[0]}, by layer" if tasks else f"{measures} by layer"


def _add_parameters(result: Result, comparison: Comparison) -> None:
    differing = comparison.parameters()
    runs = {"run": comparison.names(), "run_id": [each.run_id for each in comparison.records]}
    shown = {name: [as_text(v) or None for v in values] for name, values in differing.items()}
    title = "The runs, and the parameters that differ"
    result.add_table("parameters", title, pl.DataFrame(runs | shown))


def _add_curves(
    result: Result, panels: list[Panel], runs: list[str], title: str, depths: dict[str, int] | None
) -> None:
    for number, panel in enumerate(panels, 1):
        grid = panel.rows.pivot("run", index="layer", values="value").sort("layer")
        show = percent if panel.percent else decimals
        cells = {"layer": [*map(str, grid["layer"]), *panel.baselines]} | {
            run: [*map(show, [*grid[run], *(each.get(run) for each in panel.baselines.values())])]
            for run in grid.columns[1:]
        }
        heading = f"{panel.measure}{' (%)' if panel.percent else ''} by layer"
        result.tables["curves" if number == 1 else f"curves_{number}"] = Table(
            ", ".join(filter(None, [heading, panel.slices])),
            pl.DataFrame(cells),
            printed=len(panels) <= _PRINTED_PANELS,
            unscaled=grid,
        )
    numbers = pl.concat(panel.rows.select("run", *METRIC_COLUMNS, "panel") for panel in panels)
    if depths:
        depth = pl.col("run").replace_strict(depths)
        numbers = numbers.with_columns(relative_depth=pl.col("layer") / depth)
    result.add_figure("layer_curves", partial(draw_panels, panels, runs, title, depths), numbers)


def _add_steps(result: Result, panels: list[Panel], steps: dict[str, int]) -> None:
    for number, panel in enumerate(panels, 1):
        step = pl.col("run").replace_strict(steps)
        rows = panel.rows.select("run", *METRIC_COLUMNS, "panel", step=step)
        rows = rows.sort("layer", maintain_order=True)
        grid = rows.pivot("layer", index="step", values="value").sort("step")
        figure = partial(
            heat_map,
            grid.drop("step").to_numpy() * (100 if panel.percent else 1),
            title=", ".join(filter(None, [f"{panel.measure} over training", panel.slices])),
            rows=grid["step"].to_list(),
            columns=grid.columns[1:],
            y_label="Step",
            x_label="Layer",
            value_label=panel.measure + (" (%)" if panel.percent else ""),
            cell_format="{:.0f}" if panel.percent else "{:.2f}",
        )
        result.add_figure("steps" if number == 1 else f"steps_{number}", figure, rows)


def _add_tests(result: Result, tests: pl.DataFrame, sliced: bool) -> None:
    measure, against = tests["measure"][0], tests["against"][0]
    in_points = measure in _IN_POINTS

    def signed(value: float, scaled: bool = in_points) -> str:
        return f"{100 * value:+z.1f}" if scaled else f"{value:+z.3f}"

    def line(test: dict[str, Any], scaled: bool) -> dict[str, Any]:
        ends = (signed(test[end], scaled) for end in ("low", "high"))
        layers = (test["layer"], test["against_layer"])
        return {
            **{"run": test["run"], "task": test["task"]},
            "layers": " against ".join("none" if at is None else str(at) for at in layers),
            "difference": signed(test["difference"], scaled),
            "95% interval": "–" if test["low"] is None else f"[{', '.join(ends)}]",
            **{"n": test["n"], "p": test["p"], "p (Holm)": test["p_holm"]},
        }

    cells, unscaled = (
        pl.DataFrame([line(test, scaled) for test in tests.to_dicts()])
        for scaled in (in_points, False)
    )
    by_layer = tests["layer"].count() + tests["against_layer"].count()
    note = join_notes(
        ""
        if not by_layer
        else _WHERE_TESTED.get(
            measure, "Each run, or each of its folds, at the layer that validation chose."
        ),
        "On all test examples, whatever --where chooses." if sliced else "",
        "Sign-flip test over sentences or groups.",
    )
    unit = " points" if in_points else ""
    title = f"Paired difference in {measure}{' (points)' if in_points else ''} from {against}"
    cells = cells.drop("task") if cells["task"].n_unique() == 1 else cells
    cells = cells if by_layer else cells.drop("layers")
    result.tables["paired_tests"] = Table(title, cells, note, unscaled=unscaled)

    if "all tasks" in tests["task"].cast(pl.String):
        tests = tests.filter(task="all tasks")
    if tests.height <= _TESTS_IN_THE_FINDING and tests["task"].n_unique() == 1:
        gaps = (
            f"{test['run']} {signed(test['difference'])}{unit}"
            + (
                ""
                if test["low"] is None
                else f" (95% interval {signed(test['low'])} to {signed(test['high'])})"
            )
            for test in tests.to_dicts()
        )
        result.set_finding(f"In {measure}, against {against}: {'; '.join(gaps)}.")
    else:
        clear = (tests["p_holm"] < 0.05).sum()
        result.set_finding(
            f"{clear} of {tests.height} differences in {measure} from {against} are significant "
            "(p < 0.05 after Holm's correction)."
        )
