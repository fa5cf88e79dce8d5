"""Results on standard output: tables for people, JSON and CSV for programs."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from features.messages import printable
from probes.shared.display.tables import Table, as_csv, as_latex, as_markdown, as_terminal
from probes.shared.result import METRIC_COLUMNS, Result

if TYPE_CHECKING:
    from probes.running.execute import Run

_WRITERS = {"csv": lambda table: as_csv(table.cells), "markdown": as_markdown, "latex": as_latex}


def show_table(*tables: Table, console: Console | None = None) -> None:
    console = console or Console()
    if not console.is_terminal:  # a pipe or a file has no width to fold at
        console.width = 10_000
    for table in tables:
        if table.title:
            console.print(Text(printable(table.title), "bold"))
        if table.cells.width:
            console.print(as_terminal(table))
        if table.note:
            console.print(Text(printable(table.note), "dim"), end="\n\n")


def show_result(result: Result, folder: Path | None, form: str = "table") -> None:
    tables = list(result.tables.values()) or [Table("Metrics", result.metrics())]
    printed = [table for table in tables if table.printed]
    if form != "table":
        print(*map(_WRITERS[form], printed), sep="\n", end="")
        return
    show_table(*printed)
    for name in [*(f"{name}.png" for name in result.figures), *result.files]:
        if folder and name.endswith((".png", ".html")):
            print(f"{'Page' if name.endswith('.html') else 'Figure'}: {_nearby(folder / name)}")


def show_run(run: "Run", result: Result, as_json: bool) -> None:
    if as_json:
        metrics = [
            {key: value for key, value in row.items() if value is not None or key in METRIC_COLUMNS}
            for row in run.metrics.iter_rows(named=True)
        ]
        about = {"run_id": run.run_id, "probe": run.probe, "model": run.model, "corpus": run.corpus}
        about |= result.facts
        files = [str(path) for path in run.artifacts]
        print(
            json.dumps(about | {"artifacts": files, "notices": run.notices, "metrics": metrics}),
            flush=True,
        )
        return
    print(printable(f"{run.probe}: {run.model} on {run.corpus}"))
    print(printable(result.finding), end="\n\n" if result.finding else "\n")
    show_result(result, run.artifacts[0].parent if run.artifacts else None)
    print(f"Run {run.run_id} is stored. See it with `probe ui`, or in SQL.", flush=True)


def _nearby(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
