"""`probe study`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from features.workspace import Workspace
from probes.commands.compare import show_comparison
from probes.commands.flags import DryRun, Verbose
from probes.commands.run import run_and_show


def study(
    file: Annotated[Path, Argument(help="A TOML file of corpora, runs and comparisons.")],
    check: Annotated[
        bool,
        Option("--check", help="Compare with the expected scores. Exits with 1 if one differs."),
    ] = False,
    device: Annotated[str | None, Option(help="auto, cpu, cuda, cuda:N or mps.")] = None,
    dry_run: DryRun = False,
    verbose: Verbose = False,
) -> None:
    """Run a study from one file. Runs that are finished are not repeated.

    Example: probe study paper.toml --check
    """
    from features.store.runs import stored_runs
    from probes.running.plans import check_none_failed
    from probes.running.terminal import show_table
    from probes.studies.checking import check_inputs, check_scores
    from probes.studies.reading import read_study
    from probes.studies.stages import in_stages

    workspace = Workspace()
    wanted = read_study(workspace.store, file, device, needs_scores=check)
    check_inputs(workspace, wanted)
    earlier = stored_runs(workspace.store)
    runs = in_stages(
        wanted, lambda due: run_and_show(workspace, due, False, verbose, dry_run, earlier)
    )
    if dry_run or not check:
        check_none_failed(runs)
    if dry_run:
        return
    if not any(run.error for run in runs):
        for options in wanted.comparisons:
            show_comparison(workspace, [run.record.run_id for run in runs if run.record], options)
    if check:
        table, came_out = check_scores(workspace.store, runs, wanted.expected, earlier)
        show_table(table)
        raise typer.Exit(0 if came_out else 1)
