"""Runs for a program or a notebook: `probes.run`, `probes.runs` and `Run`."""

from pathlib import Path
from typing import Any, Self

import polars as pl

from features import Workspace
from features.messages import tell
from features.settings import Settings
from features.store.runs import find_run, stored_runs
from features.vectors.models import keeping_loaded
from probes.running.applying.apply import apply_run
from probes.running.computing import warn_of_unused
from probes.running.execute import execute
from probes.running.grid import axes_of, combinations
from probes.running.plans import carry_out, check_none_failed, cost_table, named_runs, plan
from probes.running.registry import find_probe
from probes.running.stored import StoredRun, workspace_or_default
from probes.shared.classifiers.fitted import Fitted
from probes.shared.classifiers.keeping import stored_probe
from probes.shared.contract import Probe
from probes.shared.display.pages import notebook_html
from probes.shared.display.tables import as_markdown


class Run(StoredRun):
    """A finished run."""

    @classmethod
    def load(cls, run_id: str, workspace: Workspace | None = None) -> Self:
        """By its id or the end of that, or the latest of a name or a probe."""
        store = workspace_or_default(workspace).store
        return cls(store, find_run(stored_runs(store), run_id))

    def fitted(self, layer: int | None = None, task: str | None = None) -> Fitted:
        """The probe of a layer; by default, of the one that validation chose."""
        return stored_probe(self.store, self.record, layer, task)

    def apply(self, corpus: Any, **options: Any) -> "Run":
        """Score a corpus, a frame or a list of texts. The options are `probe apply`'s flags."""
        applied, _ = apply_run(self.workspace, self.run_id, {"corpus": corpus, **options})
        return Run(applied.store, applied.record)

    def __repr__(self) -> str:
        return f"<Run {self.run_id}, {self._heading}. {self.finding}".rstrip() + ">"

    def _repr_html_(self) -> str:
        lines, tables = (self._heading, self.finding), self.record.printed_tables
        return notebook_html(lines, tables, self.warnings, self.artifacts)

    @property
    def _heading(self) -> str:
        return f"{self.probe}: {self.model} on {self.corpus}"


def run(
    probe: str | Path | type[Probe], *, workspace: Workspace | None = None, **options: Any
) -> Any:
    """Run a probe, given by name, file or class. The options are its flags, with `_` for `-`.

    Returns a `Run`; or, given lists for options that take one value, a list with a `Run` for each
    combination.
    """
    probe, workspace = find_probe(probe), workspace_or_default(workspace)
    warn_of_unused(probe, options)
    if not axes_of(options, probe, Settings):
        return Run(workspace.store, execute(probe, workspace, options)[0].record)
    grid = [(probe, each) for each in combinations(options, probe, Settings)]
    with keeping_loaded():
        planned = plan(workspace.store, named_runs(grid))
        tell(as_markdown(cost_table(workspace.store, planned)), level="status")
        made = carry_out(workspace, planned)
    check_none_failed(made)
    return [Run(workspace.store, each.record) for each in made if each.record]


def runs(workspace: Workspace | None = None) -> pl.DataFrame:
    """A row for each stored run, the oldest first."""
    columns = ("run_id", "name", "probe", "model", "corpus", "finding")
    records = stored_runs(workspace_or_default(workspace).store)
    rows = [[getattr(record, name) for name in columns] for record in records]
    return pl.DataFrame(rows, dict.fromkeys(columns, pl.String), orient="row")
