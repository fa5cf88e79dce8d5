"""`probe compare`: the tables and figures of a comparison, for the command and for programs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from features import Workspace
from features.messages import Notices, keeping, tell
from features.options import checked
from features.store.corpus import SAMPLE
from features.store.files import digest, explaining_disk_faults
from probes.comparison.choosing import choose_runs
from probes.comparison.comparing import Comparison
from probes.comparison.curves import add_curves
from probes.comparison.pairing import add_paired_tests, paired_tests
from probes.comparison.scores import add_scores, add_transfer
from probes.running.artifacts import Source, write_artifacts
from probes.running.parameters import as_text
from probes.running.stored import StoredRun, artifacts_in, workspace_or_default
from probes.shared.display.pages import notebook_html
from probes.shared.result import Result


@dataclass(frozen=True, eq=False)
class Compared:
    finding: str
    tables: dict[str, pl.DataFrame]
    warnings: list[str]
    artifacts: list[Path]
    _printed: list[str]

    def _repr_html_(self) -> str:
        return notebook_html([self.finding], self._printed, self.warnings, self.artifacts)


def compare(
    *runs: StoredRun | str,
    metric: str | Sequence[str] = (),
    where: str | Sequence[str] = (),
    label: Sequence[str] = (),
    title: str | None = None,
    relative_depth: bool = False,
    output: str | Path | None = None,
    workspace: Workspace | None = None,
) -> Compared:
    """Set runs side by side. The options are the flags of `probe compare`."""
    given = next((run.workspace for run in runs if isinstance(run, StoredRun)), None)
    store = workspace_or_default(workspace or given).store
    names = [r.run_id if isinstance(r, StoredRun) else checked("runs", r, str) for r in runs]
    metric, where, label = ([x] if isinstance(x, str) else list(x) for x in (metric, where, label))
    with keeping(Notices()) as told:
        comparison, folder = choose_runs(store, names, label), Path(output) if output else None
        result, folder = report_comparison(comparison, metric, where, folder, title, relative_depth)
    tables = {name: table.numbers for name, table in result.tables.items()}
    files = artifacts_in(folder, result.main_artifact)
    return Compared(result.finding, tables, told.warnings, files, result.printed_tables)


def report_comparison(
    comparison: Comparison,
    metrics: Sequence[str],
    where: Sequence[str],
    folder: Path | None,
    title: str | None = None,
    relative_depth: bool = False,
) -> tuple[Result, Path]:
    """Make the tables and figures, and save them in `folder`, or else in the store."""
    ids, names = [run.run_id for run in comparison.runs], comparison.names()
    asked = digest(ids, metrics, where, names, title, relative_depth)
    folder = folder or comparison.runs[0].store.root / "comparisons" / asked[:8]

    differing = comparison.parameters().items()
    shown = {name: [as_text(value) or None for value in values] for name, values in differing}
    result, cells = Result(), pl.DataFrame({"run": names, "run_id": ids} | shown)
    result.add_table("parameters", "The runs, and the parameters that differ", cells)
    add_scores(result, comparison, title)
    add_transfer(result, comparison, metrics)
    if comparison.has_layers() or metrics or where:  # runs on the pooler have only a paired test
        add_curves(result, comparison, metrics, where, title, relative_depth)
    tests, unpaired = paired_tests(comparison)
    add_paired_tests(result, tests, comparison.declared, sliced=bool(where))

    notices = [*comparison.warnings(), *unpaired]
    tell(*notices)
    with explaining_disk_faults(folder):
        write_artifacts(result, folder, notices, _source(comparison))
    return result, folder


def _source(comparison: Comparison) -> Source:
    corpus = [f"on {name}" for name in comparison.in_common("corpus")]
    text = " ".join([*comparison.in_common("model"), *corpus])
    synthetic = any(run.corpus == SAMPLE for run in comparison.runs)
    return Source(text, synthetic, bool(comparison.in_common("drop_outliers")))
