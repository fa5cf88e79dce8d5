"""Results on standard output: tables for people, JSON and CSV for programs."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from features.messages import answer_first, counted, printable
from probes.shared.display.tables import Table, as_csv, as_latex, as_markdown, as_terminal
from probes.shared.metrics import METRIC_COLUMNS

if TYPE_CHECKING:  # `probe sql` prints its tables here too, and starts without SciPy
    from probes.running.execute import Finished
    from probes.running.stored import StoredRun
    from probes.shared.result import Result

_WRITERS = {"csv": lambda table: as_csv(table.numbers), "markdown": as_markdown, "latex": as_latex}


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


def show_result(result: "Result", form: str = "table", everything: bool = False) -> None:
    """The finding and the main tables."""
    tables = list(result.tables.values()) or [Table("Metrics", result.metrics())]
    printed = [table for table in tables if table.printed or everything]
    if form != "table":
        print(*map(_WRITERS[form], printed), sep="\n", end="")
        return
    if result.finding:
        console = Console()
        finding = Text(printable(result.finding), "bold")
        console.print(finding, end="\n\n", soft_wrap=not console.is_terminal)
    show_table(*printed)


def show_files(result: "Result", folder: Path) -> None:
    if main := result.main_artifact:
        print(f"{'Page' if main.endswith('.html') else 'Figure'}: {_nearby(folder / main)}")
    else:
        print(f"Tables: {_nearby(folder)}")


def show_plan(table: Table, dry_run: bool) -> None:
    """For a dry run the plan is the result; otherwise it is a notice."""
    show_table(table, console=Console(stderr=not dry_run))


def show_run(
    execute: "Callable[[], Finished]", as_json: bool, verbose: bool, brief: bool = False
) -> "Finished":
    """Run, and show the answer; then what could change its reading; then where the rest is."""
    with answer_first(verbose):
        run, result = execute()
        if as_json or brief:
            print(json.dumps(_as_json(run, result)) if as_json else printable(run.finding))
            return run, result
        where = "" if run.probe == "reproduce" else f" on {run.corpus}"  # a paper has several
        print(printable(f"{run.probe}: {run.model}{where}"))
        show_result(result, everything=verbose)
    if run.artifacts:
        show_files(result, run.artifacts[0].parent)
    unseen = {
        "more table": sum(not table.printed for table in result.tables.values()),
        "detail": len(run.notices) - len(run.warnings),
    }
    rest = " and ".join(counted(number, noun) for noun, number in unseen.items() if number)
    hint = f" --verbose shows {rest}." if rest and not verbose else ""
    files = counted(len(run.artifacts), "file")
    print(f"Run {run.run_id} has {files} in that folder; see it with `probe ui`.{hint}", flush=True)
    return run, result


def _as_json(run: "StoredRun", result: "Result") -> dict[str, Any]:
    metrics = [
        {key: value for key, value in row.items() if value is not None or key in METRIC_COLUMNS}
        for row in run.metrics.iter_rows(named=True)
    ]
    return {
        **{"run_id": run.run_id, "probe": run.probe, "model": run.model, "corpus": run.corpus},
        **{"finding": run.finding or None, "warnings": run.warnings},
        **result.facts,
        "artifacts": [str(path) for path in run.artifacts],
        **{"notices": run.notices, "metrics": metrics},
    }


def _nearby(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
