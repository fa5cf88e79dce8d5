"""`probe run`, with a command for each probe."""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperGroup

from features.settings import Settings
from features.workspace import Workspace
from probes.commands.flags import AsJson, CommandGroup, DryRun, Verbose, with_flags
from probes.running.filing import Filing
from probes.running.grid import combinations
from probes.running.registry import built_in_probes, find_probe

if TYPE_CHECKING:
    from features.store.runs import RunRecord
    from probes.running.plans import PlannedRun


class ProbeCommands(TyperGroup):
    """Lists the probes by their summaries, and imports only the one that is run."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0].startswith("-"):
            return super().resolve_command(ctx, args)
        return args[0], probe_command(args[0]), args[1:]


def run_and_show(
    workspace: Workspace,
    runs: "Sequence[PlannedRun]",
    json: bool,
    verbose: bool,
    dry_run: bool,
    finished: "Sequence[RunRecord]" = (),
) -> "list[PlannedRun]":
    """The cost first; then each run's finding; then a table of them all."""
    from features.vectors.models import keeping_loaded
    from probes.running.plans import carry_out, cost_table, plan
    from probes.running.run_listings import runs_table
    from probes.running.terminal import show_plan, show_run, show_table

    with keeping_loaded():  # a model that is new to the store is loaded for the plan
        runs = plan(workspace.store, runs, finished)
        show_plan(cost_table(workspace.store, runs), dry_run)
        if dry_run:
            return runs
        show = partial(show_run, as_json=json, verbose=verbose, brief=not verbose)
        runs = carry_out(workspace, runs, show)
    if (records := [run.record for run in runs if run.record]) and not json:
        print()
        show_table(runs_table(workspace.store, records))
    return runs


def probe_command(name: str) -> Any:
    probe = find_probe(name)
    panels = {"This probe": probe, "Shared options": Settings, "Filing the run": Filing}

    @with_flags(panels, hidden=probe.unused_options(), grid=[probe, Settings])
    def command(
        json: AsJson = False, verbose: Verbose = False, dry_run: DryRun = False, **options: Any
    ) -> None:
        from probes.running.computing import warn_of_unused
        from probes.running.execute import execute
        from probes.running.plans import check_none_failed, named_runs
        from probes.running.terminal import show_run

        warn_of_unused(probe, options)
        grid = combinations(options, probe, Settings)
        if len(grid) == 1 and not dry_run:
            show_run(partial(execute, probe, Workspace(), grid[0]), json, verbose)
        else:
            runs = named_runs([(probe, each) for each in grid])
            check_none_failed(run_and_show(Workspace(), runs, json, verbose, dry_run))

    single = CommandGroup()
    single.command(name, help=inspect.getdoc(probe))(command)
    return typer.main.get_command(single)


run = CommandGroup(
    "Run a probe, or your own: `probe run my_probe.py`.\n\n"
    "Repeat options that take one value, for a run of each combination.",
    cls=ProbeCommands,
)
for probe_name, summary in built_in_probes().items():
    run.command(probe_name, help=summary)(lambda: None)
