"""The table that a paper prints, with a run in each cell, and its figure."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import polars as pl
from matplotlib.figure import Figure

from features.options import name_of_flag
from probes.comparison.cells import Cell, cells_of
from probes.comparison.comparing import Comparison
from probes.comparison.curves import baselines_of, by_relative_depth, depths
from probes.comparison.options import CompareOptions
from probes.comparison.pairing import ALL_TASKS, Unpaired, holm, paired_tests, unpaired_in_words
from probes.running.stored import slice_names
from probes.shared.display.figures import Panel, curve_panels, dot_plot
from probes.shared.display.tables import Table, join_notes
from probes.shared.metrics import BEST, METRIC_COLUMNS, Metric
from probes.shared.result import Result

_NUMBERS = ("value", "low", "high", "n")
_FOLLOW = ("layer", "begin_token")  # from the model, so they go without saying


def add_paper_table(result: Result, comparison: Comparison, options: CompareOptions) -> list[str]:
    """The runs of a column are compared with each other. Returns the warnings."""
    down, across = list(map(name_of_flag, options.rows)), list(map(name_of_flag, options.columns))
    down = down or ["probe" if "model" in across else "model"]
    cells = cells_of(comparison, [*down, *across], next(iter(options.metric), None), options.where)
    columns: dict[str, dict[str, Cell]] = defaultdict(dict)
    for cell in cells:
        columns[cell.heading(across) or "score"][cell.heading(down)] = cell

    winners: dict[str, str] = {}  # the best row of each column that has one
    tested_on, caveats, warnings, unpaired = set(), [], [], []
    for heading, column in columns.items():
        runs = Comparison([cell.run for cell in column.values()], tuple(column))
        caveats.append(runs.caveat([n for n in runs.parameters() if n not in (*down, *_FOLLOW)]))
        warnings += runs.warnings()
        if len(column) > 1 and not (options.metric or options.where):
            winner, metric, own = _winner(column)
            winners |= {heading: winner} if winner else {}
            tested_on |= {metric.words} if metric else set()
            unpaired += own

    caveat = join_notes(*dict.fromkeys(caveats))
    measures = " and ".join(dict.fromkeys(cell.metric.heading for cell in cells))
    title = options.title or " ".join(
        [measures, *map("on {}".format, comparison.in_common("corpus"))]
    )
    best = [columns[heading][row] for heading, row in winners.items()]
    note = join_notes(caveat, _legend(cells), _test_in_words(sorted(tested_on), bool(best)))
    result.tables["table"] = _table(title, columns, down, best, note)
    result.set_finding(join_notes(caveat, _finding(winners, len(columns)) if tested_on else ""))
    _add_figure(result, columns, options)
    return [*dict.fromkeys(warnings), *unpaired_in_words(unpaired)]


def _winner(column: dict[str, Cell]) -> tuple[str | None, Metric | None, list[Unpaired]]:
    """The row that is better than each other one; what they were tested on; and why not."""
    way = _better_is(next(iter(column.values())).metric)
    scores = {row: cell.score["value"] for row, cell in column.items()}
    if not way or None in scores.values() or len({cell.metric for cell in column.values()}) > 1:
        return None, None, []
    rows = sorted(column, key=lambda row: -way * scores[row])
    runs, slices = (
        Comparison([column[row].run for row in rows], tuple(rows)),
        column[rows[0]].slices,
    )
    if any(cell.slices != slices for cell in column.values()):
        return None, None, []
    tests, unpaired = paired_tests(runs)
    if tests.height and ("task" in slices or ALL_TASKS in tests["task"].cast(pl.String)):
        tests = tests.filter(task=slices.get("task", ALL_TASKS))
    is_on_these_items = "task" in slices or not slices or _is_reported(column[rows[0]])
    if not is_on_these_items or tests.is_empty() or tests["run"].to_list() != rows[1:]:
        return None, None, unpaired
    metric = runs.declared[tests["metric"][0]]
    is_behind = (_better_is(metric) * tests["difference"] < 0) & (holm(tests["p"]) < 0.05)
    return rows[0] if is_behind.all() else None, metric, unpaired


def _is_reported(cell: Cell) -> bool:
    return cell.score in cell.run.reported()


def _better_is(metric: Metric) -> int:
    """Higher (1) for a score with a ceiling, lower (-1) for an error, or unknown (0)."""
    least, most = metric.range
    return 1 if most is not None else -1 if least is not None else 0


def _finding(winners: dict[str, str], columns: int) -> str:
    if not winners:
        return "No run is significantly better than all others of its column."
    won = defaultdict(list)
    for column, row in winners.items():
        won[row].append(column)
    if columns == 1:
        return f"Significantly best: {next(iter(won))}."
    parts = (f"{row} in {len(own)} of {columns} columns" for row, own in won.items())
    return f"Significantly best: {'; '.join(parts)}."


def _legend(cells: Sequence[Cell]) -> str:
    kinds = dict.fromkeys(
        "the range over seeds" if cell.metric.interval == "seeds" else "95% intervals"
        for cell in cells
        if cell.score["low"] is not None
    )
    has_layers = any(cell.score["layer"] is not None for cell in cells)
    return join_notes(
        f"In brackets: {' or '.join(kinds)}." if kinds else "",
        "L: the layer." if has_layers else "",
    )


def _test_in_words(metrics: Sequence[str], any_marked: bool) -> str:
    if not metrics:
        return "The differences are not tested."
    test = f"in a paired test of {' or '.join(metrics)} (p < 0.05, with Holm's correction)."
    if any_marked:
        return f"* Better than each other run of its column {test}"
    return f"No run is better than all others of its column {test}"


def _table(
    title: str, columns: dict[str, dict[str, Cell]], down: list[str], best: list[Cell], note: str
) -> Table:
    """Its CSV file has a line for each cell, with the numbers apart."""
    cells = [cell for column in columns.values() for cell in column.values()]
    lines = {cell.heading(down): cell for cell in cells}
    is_mixed = len({cell.metric.heading for cell in cells}) > 1

    def text(cell: Cell) -> str:
        at = "" if cell.score["layer"] is None else f" L{cell.score['layer']}"
        score = cell.metric.with_interval(cell.score) + at
        return f"{cell.metric.words} {score}" if is_mixed else score

    def value(cell: Cell, name: str) -> str:
        return cell.place[name].removeprefix(f"{name.replace('_', ' ')} ")

    shown = {name: [value(cell, name) for cell in lines.values()] for name in down}
    for heading, column in columns.items():
        shown[heading] = [text(column[row]) if row in column else "–" for row in lines]
    marked = [
        (list(lines).index(row), heading)
        for heading, column in columns.items()
        for row, cell in column.items()
        if cell in best
    ]
    numbers = [
        {"metric": cell.score["metric"].removeprefix(BEST), "at_layer": cell.score["layer"]}
        | {name: cell.score[name] for name in _NUMBERS}
        | {"best": cell in best, "run_id": cell.run.run_id}
        for cell in cells
    ]
    places = pl.DataFrame([{name: value(cell, name) for name in cell.place} for cell in cells])
    unscaled = places.hstack(pl.DataFrame(numbers, infer_schema_length=None))
    return Table(title, pl.DataFrame(shown), note, marked, unscaled=unscaled)


def _add_figure(
    result: Result, columns: dict[str, dict[str, Cell]], options: CompareOptions
) -> None:
    """A panel of layer curves for each column; for scores without layers, dots."""
    cells = [(heading, *each) for heading, column in columns.items() for each in column.items()]
    order, metrics = [row for _, row, _ in cells], dict.fromkeys(c.metric for *_, c in cells)
    measures = " and ".join(dict.fromkeys(metric.title for metric in metrics))
    if any(cell.score["layer"] is None for *_, cell in cells):
        dots = pl.DataFrame(
            {"run": row, "slice": heading} | {name: cell.score[name] for name in _NUMBERS}
            for heading, row, cell in cells
        )
        if len(metrics) == 1:
            draw = partial(dot_plot, dots, *metrics, title=options.title or measures, by="run")
            result.add_figure("scores", draw, dots)
        return
    panels = [_panel(*each, options.relative_depth) for each in columns.items()]
    numbers, title = (
        pl.concat(each.rows for each in panels),
        options.title or f"{measures} by layer",
    )

    def figure() -> Figure:
        if options.relative_depth:
            return by_relative_depth(panels, pl.col("relative_depth"), title, order)
        return curve_panels(panels, title=title, by="run", order=order, same_layers=True)

    result.add_figure("layer_curves", figure, numbers)


def _panel(heading: str, column: dict[str, Cell], relative_depth: bool) -> Panel:
    curves, levels = [], defaultdict[str, dict[str, float]](dict)
    for row, cell in column.items():
        run, name = Comparison([cell.run], (row,)), cell.score["metric"].removeprefix(BEST)
        rows = run.rows.drop_nulls("layer").filter(metric=name)
        rows = rows.filter(
            *(pl.col(n).eq_missing(cell.slices.get(n)) for n in slice_names(rows)), True
        )
        for baseline, own in (baselines_of(run, name, rows) if rows.height else {}).items():
            levels[baseline] |= own
        rows = rows.select("run", *METRIC_COLUMNS, panel=pl.lit(heading))
        if relative_depth:
            rows = rows.with_columns(relative_depth=pl.col("layer") / depths(run)[0])
        curves.append(rows)
    return Panel(pl.concat(curves), cell.metric, "" if heading == "score" else heading, levels)
