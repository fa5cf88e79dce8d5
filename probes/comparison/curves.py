"""The runs' layer curves: a table and a panel for each metric and slice."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator

from features import UserError
from probes.comparison.comparing import Comparison
from probes.running.stored import slice_names, widest
from probes.shared.display.figures import Panel, curve_panels, grid_map
from probes.shared.display.tables import Table
from probes.shared.metrics import METRIC_COLUMNS, slice_text
from probes.shared.result import Result

_MOST_PANELS = 24
_PRINTED_PANELS = 2


def add_curves(
    result: Result,
    comparison: Comparison,
    metrics: Sequence[str],
    where: Sequence[str],
    title: str | None,
    relative_depth: bool,
) -> None:
    panels, runs = _panels(comparison, metrics, where), comparison.names()
    for number, panel in enumerate(panels, 1):
        name = "curves" if number == 1 else f"curves_{number}"
        result.tables[name] = _table(panel, printed=len(panels) <= _PRINTED_PANELS)

    numbers, title = pl.concat(panel.rows for panel in panels), title or _title(comparison, panels)
    draw = partial(curve_panels, panels, title=title, by="run", order=runs)
    if relative_depth:
        depth = pl.col("layer") / pl.col("run").replace_strict(runs, depths(comparison))
        numbers = numbers.with_columns(relative_depth=depth)
        draw = partial(by_relative_depth, panels, depth, title, runs)
    result.add_figure("layer_curves", draw, numbers)

    if steps := comparison.steps():
        for number, panel in enumerate(panels, 1):
            rows = panel.rows.with_columns(step=pl.col("run").replace_strict(runs, steps))
            rows = rows.sort("layer", maintain_order=True)
            name = "steps" if number == 1 else f"steps_{number}"
            result.add_figure(name, partial(_over_training, panel, rows), rows)


def _panels(comparison: Comparison, metrics: Sequence[str], where: Sequence[str]) -> list[Panel]:
    shared, declared = comparison.by_layer, comparison.declared
    if not comparison.main_metric or set(metrics) - set(shared):
        raise UserError(
            f"The metrics by layer that these runs share: {', '.join(shared) or 'none'}. "
            "Choose from them with --metric, or compare runs of one probe."
        )
    usual = [comparison.main_metric, *(name for name in shared if declared[name].featured)]
    rows, panels = narrowed(comparison.rows.drop_nulls("layer"), where), []
    for name in dict.fromkeys(metrics or usual):
        labelled = widest(rows.filter(metric=name)).with_columns(panel=slices_in_words(rows))
        for own in labelled.partition_by("panel"):
            slices = own["panel"][0]
            shown = own.select(
                "run", *METRIC_COLUMNS, panel=pl.lit(f"{name}, {slices}".removesuffix(", "))
            )
            baselines = baselines_of(comparison, name, own)
            panels.append(Panel(shown, declared[name], slices.replace("_", " ", 1), baselines))
    if not 0 < len(panels) <= _MOST_PANELS:
        raise UserError(
            f"That makes {len(panels)} curves a run. Choose others with --where or --metric."
        )
    return panels


def slices_in_words(rows: pl.DataFrame) -> pl.Expr:
    """`task tense, attractors 2`; empty for a row that covers everything."""
    parts = [pl.format(f"{name} {{}}", name) for name in slice_names(rows)]
    return pl.concat_str(parts, separator=", ", ignore_nulls=True) if parts else pl.lit("")


def narrowed(rows: pl.DataFrame, where: Sequence[str]) -> pl.DataFrame:
    for condition in where:
        name, _, value = condition.partition("=")
        if name not in slice_names(rows):
            known = ", ".join(slice_names(rows)) or "none"
            raise UserError(f"--where takes SLICE=VALUE. These runs' slices: {known}.")
        values = rows[name].map_elements(slice_text, pl.String)
        if value not in values:
            raise UserError(
                f"No row has {condition}. Values: {', '.join(values.drop_nulls().unique().sort())}."
            )
        rows = rows.filter(values == value)
    return rows


def baselines_of(
    comparison: Comparison, name: str, rows: pl.DataFrame
) -> dict[str, dict[str, float]]:
    """Those that the runs report for this metric, on the slice of these rows."""
    own = {column: rows[column][0] for column in slice_names(comparison.rows)}
    found = {}
    for baseline, declared in comparison.declared.items():
        if declared.baseline_of != name:
            continue
        levels = comparison.rows.filter(metric=baseline).drop_nulls("value")
        # A baseline need not have the slice (a head), and may have one of its own (a scheme).
        for column, value in own.items():
            if levels[column].count() and (value is not None or levels[column].has_nulls()):
                levels = levels.filter(pl.col(column).eq_missing(value))
        levels = levels.filter(pl.col("run").is_in(rows["run"].implode()))
        by_slice = levels.group_by("run", *own).agg(pl.col("value").mean())  # over the layers
        if by_run := dict(by_slice.group_by("run").agg(pl.col("value").max()).rows()):
            found[declared.words] = by_run
    chance = comparison.declared[name].chance
    return found if found or chance is None else {"chance": dict.fromkeys(rows["run"], chance)}


def depths(comparison: Comparison) -> list[int | None]:
    if unknown := [record.run_id for record in comparison.records if not record.depth]:
        raise UserError(
            f"The run {unknown[0]} does not know its model's depth. Leave out --relative-depth."
        )
    return [record.depth for record in comparison.records]


def _title(comparison: Comparison, panels: list[Panel]) -> str:
    first, *others = dict.fromkeys(panel.metric for panel in panels)
    measures = " and ".join([first.title, *(metric.words for metric in others)])
    # A table's usual column, `label`, names no task.
    tasks = [name for name in comparison.in_common("label", "task", "feature") if name != "label"]
    return f"{measures} on {tasks[0]}, by layer" if tasks else f"{measures} by layer"


def _table(panel: Panel, printed: bool) -> Table:
    grid = panel.rows.pivot("run", index="layer", values="value").sort("layer")
    cells = {"layer": [*map(str, grid["layer"]), *panel.baselines]}
    for run in grid.columns[1:]:
        levels = [
            by_run.get(run) for by_run in panel.baselines.values() if isinstance(by_run, dict)
        ]
        cells[run] = [panel.metric.cell(value) for value in (*grid[run], *levels)]
    title = f"{panel.metric.heading} by layer, {panel.title}".removesuffix(", ")
    return Table(title, pl.DataFrame(cells), printed=printed, unscaled=grid)


def by_relative_depth(panels: list[Panel], depth: pl.Expr, title: str, runs: list[str]) -> Figure:
    panels = [replace(panel, rows=panel.rows.with_columns(layer=depth)) for panel in panels]
    figure = curve_panels(panels, title=title, by="run", order=runs)
    for axes, panel in zip(figure.axes, panels, strict=True):
        if panel.rows["layer"].n_unique() > 1:
            axes.set_xlabel("Relative depth")
            axes.xaxis.set_major_locator(MultipleLocator(0.25))
        else:
            axes.set_xlabel(f"Relative depth {panel.rows['layer'][0]:.2g}")
    return figure


def _over_training(panel: Panel, rows: pl.DataFrame) -> Figure:
    grid = rows.pivot("layer", index="step", values="value").sort("step")
    title = f"{panel.metric.title} over training, {panel.title}".removesuffix(", ")
    return grid_map(grid, panel.metric, title=title, y_label="Step", x_label="Layer")
