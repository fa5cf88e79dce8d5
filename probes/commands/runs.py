"""`probe runs`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from features.errors import UserError
from features.workspace import Workspace
from probes.commands.flags import CommandGroup

if TYPE_CHECKING:
    from features.store.runs import RunRecord

Ids = Annotated[list[str] | None, Argument(help="Run ids, or their last characters.")]
Experiment = Annotated[str | None, Option(help="Only the runs of this experiment.")]
ProbeName = Annotated[str | None, Option(help="Only the runs of this probe.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="OPTION=VALUE", help="Only the runs with this option, such as label=upos."),
]

runs = CommandGroup("List, show, delete and export runs. Alone, it lists them.")


@runs.callback(invoke_without_command=True, no_args_is_help=False)
def list_by_default(
    context: typer.Context,
    experiment: Experiment = None,
    probe: ProbeName = None,
    where: Where = None,
) -> None:
    if not (command := context.invoked_subcommand):
        list_runs(experiment, probe, where)
    elif experiment or probe or where:
        raise UserError(f"Write the options after `probe runs {command}`.")


@runs.command("list")
def list_runs(experiment: Experiment = None, probe: ProbeName = None, where: Where = None) -> None:
    """List runs with their score and the options that differ, the oldest first.

    Example: probe runs --experiment paper --where label=upos
    """
    from probes.running.run_listings import runs_table
    from probes.running.terminal import show_table

    show_table(runs_table(Workspace().store, _chosen([], experiment, probe, where)))


@runs.command("show")
def show_run(
    run: Annotated[
        str, Argument(help="A run's id or last characters, or a probe's name for its latest run.")
    ],
) -> None:
    """Show a run's finding, and the command that repeats it.

    Example: probe runs show 3fa2c1
    """
    from features.store.runs import find_run, stored_runs
    from probes.running.run_listings import run_in_words

    store = Workspace().store
    print(run_in_words(store, find_run(stored_runs(store), run)))


@runs.command("rm")
def remove_runs(
    ids: Ids = None, experiment: Experiment = None, probe: ProbeName = None, where: Where = None
) -> None:
    """Delete runs, from MLflow too. Their vectors stay.

    Example: probe runs rm --experiment trial
    """
    from features.messages import counted
    from probes.running.tracking.deleting import delete_runs

    if not (ids or experiment or probe or where):
        raise UserError("Name the runs to delete: by id, --experiment, --probe or --where.")
    delete_runs(Workspace().store, records := _chosen(ids or [], experiment, probe, where))
    print(f"Deleted {counted(len(records), 'run')}: {', '.join(r.short_id for r in records)}.")


@runs.command("export")
def export_runs(
    ids: Ids = None,
    experiment: Experiment = None,
    probe: ProbeName = None,
    where: Where = None,
    output: Annotated[Path | None, Option(help="The file to write. Default: print it.")] = None,
) -> None:
    """Write runs as a file for `probe study`, with revisions, corpus hashes and scores.

    Example: probe runs export --experiment paper --output paper.toml
    """
    from probes.running.rows import write_output
    from probes.studies.exporting import study_text

    if output and output.is_file():
        raise UserError(f"{output} exists, and may hold your edits. Delete it, or name another.")
    records, folder = _chosen(ids or [], experiment, probe, where), output and output.parent
    write_output(output, [study_text(Workspace().store, records, folder or Path())])


def _chosen(
    ids: list[str], experiment: str | None, probe: str | None, where: list[str] | None
) -> "list[RunRecord]":
    from features.store.runs import find_by_id, stored_runs
    from probes.running.selecting import select_runs

    records = stored_runs(Workspace().store)
    named = {record.run_id: record for record in (find_by_id(records, each) for each in ids)}
    return select_runs(list(named.values()) or records, experiment, probe, where or [])
