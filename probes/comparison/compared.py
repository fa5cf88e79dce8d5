"""`probe compare` for a program or a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from features.messages import Notices, keeping
from features.options import checked
from features.workspace import Workspace
from probes.comparison.choosing import choose_runs
from probes.comparison.report import report_comparison
from probes.running.stored import Run, as_html, workspace_or_default


@dataclass(frozen=True, eq=False)
class Compared:
    finding: str
    tables: dict[str, pl.DataFrame]
    warnings: list[str]
    artifacts: list[Path]
    _printed: list[Path]

    def _repr_html_(self) -> str:
        return as_html([self.finding], self._printed, self.warnings, self.artifacts)


def compare(
    *runs: Run | str,
    metric: str | Sequence[str] = (),
    where: str | Sequence[str] = (),
    label: Sequence[str] = (),
    title: str | None = None,
    relative_depth: bool = False,
    output: str | Path | None = None,
    workspace: Workspace | None = None,
) -> Compared:
    """Set runs side by side. The options are the flags of `probe compare`."""
    given = next((run.workspace for run in runs if isinstance(run, Run)), None)
    store = workspace_or_default(workspace or given).store
    names = [run.run_id if isinstance(run, Run) else checked("runs", run, str) for run in runs]
    metric, where, label = ([x] if isinstance(x, str) else list(x) for x in (metric, where, label))
    with keeping(Notices()) as told:
        comparison, folder = choose_runs(store, names, label), Path(output) if output else None
        result, folder = report_comparison(comparison, metric, where, folder, title, relative_depth)
    main, tables = result.main_artifact, result.tables
    return Compared(
        result.finding,
        {name: table.numbers for name, table in tables.items()},
        told.warnings,
        sorted(folder.iterdir(), key=lambda path: (path.name != main, path)),
        [folder / f"{name}.md" for name, table in tables.items() if table.printed],
    )
