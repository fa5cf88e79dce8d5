"""`probe compare`: the tables and figures of a comparison, for the command and for programs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import polars as pl

from features import Workspace
from features.messages import Notices, keeping, tell
from features.options import checked
from features.store.corpus import SAMPLE
from features.store.files import digest, explaining_disk_faults
from features.store.layout import Store
from probes.comparison.choosing import choose_runs
from probes.comparison.comparing import Comparison
from probes.comparison.curves import add_curves
from probes.comparison.options import CompareOptions
from probes.comparison.pairing import add_paired_tests, paired_tests, unpaired_in_words
from probes.comparison.paper_table import add_paper_table
from probes.comparison.scores import add_scores, add_transfer
from probes.running.artifacts import Source, write_artifacts
from probes.running.parameters import as_text
from probes.running.stored import StoredRun, artifacts_in, workspace_or_default
from probes.shared.display.pages import notebook_html
from probes.shared.display.tables import join_notes
from probes.shared.result import Result

_HOW_TEXT_IS_READ = ("unit", "pooling", "feed", "template", "chat", "system", "bos")


@dataclass(frozen=True, eq=False)
class Compared:
    finding: str
    tables: dict[str, pl.DataFrame]
    warnings: list[str]
    artifacts: list[Path]
    _printed: list[str]

    def _repr_html_(self) -> str:
        return notebook_html([self.finding], self._printed, self.warnings, self.artifacts)


def compare(*runs: StoredRun | str, workspace: Workspace | None = None, **options: Any) -> Compared:
    """Set runs side by side. The options are the flags of `probe compare`."""
    given = next((run.workspace for run in runs if isinstance(run, StoredRun)), None)
    store = workspace_or_default(workspace or given).store
    names = [r.run_id if isinstance(r, StoredRun) else checked("runs", r, str) for r in runs]
    with keeping(Notices()) as told:
        result, folder = report_comparison(store, names, CompareOptions(**options))
    tables = {name: table.numbers for name, table in result.tables.items()}
    files = artifacts_in(folder, result.main_artifact)
    return Compared(result.finding, tables, told.warnings, files, result.printed_tables)


def report_comparison(
    store: Store, runs: Sequence[str], options: CompareOptions
) -> tuple[Result, Path]:
    """Make the tables and figures, and save them in the options' folder, or else in the store."""
    comparison, options = choose_runs(store, runs, options)
    ids, result = [run.run_id for run in comparison.runs], Result()
    folder = Path(options.output or store.root / "comparisons" / digest(ids, asdict(options))[:8])
    add = add_paper_table if options.is_table else _add_side_by_side
    notices = add(result, comparison, options)
    tell(*notices)
    with explaining_disk_faults(folder):
        write_artifacts(result, folder, notices, _source(comparison))
    return result, folder


def _add_side_by_side(result: Result, comparison: Comparison, options: CompareOptions) -> list[str]:
    """Returns the warnings."""
    metrics, where, title = options.metric, options.where, options.title
    differing = comparison.parameters()
    cells = {"run": comparison.names(), "run_id": [run.run_id for run in comparison.runs]}
    shown = {name: [as_text(value) or None for value in differing[name]] for name in differing}
    heading = "The runs, and the parameters that differ"
    result.add_table("parameters", heading, pl.DataFrame(cells | shown))
    add_scores(result, comparison, title)
    add_transfer(result, comparison, metrics)
    if comparison.has_layers() or metrics or where:  # runs on the pooler have only a paired test
        add_curves(result, comparison, metrics, where, title, options.relative_depth)
    tests, unpaired = paired_tests(comparison)
    add_paired_tests(result, tests, comparison.declared, sliced=bool(where))
    if set(differing).difference(_HOW_TEXT_IS_READ):
        result.set_finding(join_notes(comparison.caveat(_HOW_TEXT_IS_READ), result.finding))
    return [*comparison.warnings(), *unpaired_in_words(unpaired)]


def _source(comparison: Comparison) -> Source:
    corpus = [f"on {name}" for name in comparison.in_common("corpus")]
    text = " ".join([*comparison.in_common("model"), *corpus])
    synthetic = any(run.corpus == SAMPLE for run in comparison.runs)
    return Source(text, synthetic)
