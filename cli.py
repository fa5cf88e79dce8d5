"""The `probe` command: it parses arguments, calls the library and prints.

Each command imports what it needs, so that `--help` and `sql` start quickly.
"""

import atexit
import gc
import os
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from features.corpora.options import ReadOptions
from features.errors import UserError
from features.messages import printable, send_notices_to_stderr, tell
from features.workspace import Workspace
from probes.commands.compare import compare
from probes.commands.data import data
from probes.commands.features import features
from probes.commands.flags import (
    AsJson,
    CommandGroup,
    Verbose,
    with_default_values,
    with_flags,
)
from probes.commands.generate import generate
from probes.commands.run import run
from probes.commands.runs import runs
from probes.commands.sql import sql
from probes.commands.study import study
from probes.reproduction.options import ReproduceOptions
from probes.running.applying.options import ApplyOptions
from probes.running.filing import Filing, split_options
from probes.running.grid import combinations
from probes.running.registry import built_in_probes
from probes.running.tracking import background

app = CommandGroup(
    "Find out what a language model's layers know. Start with `probe run agreement`.\n\n"
    "The workspace is the current folder, or PROBE_HOME.",
    add_completion=True,
)
app.add_typer(data, name="data")
app.add_typer(features, name="features")
app.add_typer(run, name="run")
app.add_typer(runs, name="runs")
for command in (generate, study, compare, sql):
    app.command()(command)


@app.callback(invoke_without_command=True)
def show_version(
    wanted: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"layerprobe {version('layerprobe')}")
        raise typer.Exit


@app.command()
@with_flags(
    {"Options": ApplyOptions, "Reading the corpus": ReadOptions, "Filing the run": Filing},
    hidden=("split_column", "good_column", "bad_column", "alternating"),
)
def apply(
    run: Annotated[
        str, Argument(help="A run's id or last characters, or a probe's name for its latest run.")
    ],
    output: Annotated[
        Path | None, Option(help="Write every prediction to a .csv, .json or .parquet file.")
    ] = None,
    json: AsJson = False,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Score new text with a run's fitted probe, reading it exactly as in training.

    Example: probe apply classify --corpus new.csv --output scores.csv
    """
    from probes.running.applying.apply import apply_command
    from probes.running.terminal import show_run

    execute = partial(apply_command, Workspace(), run, options, output)
    show_run(execute, json, verbose)


@app.command()
@with_flags({"Options": ReproduceOptions, "Filing the run": Filing}, grid=[ReproduceOptions])
def reproduce(
    paper: Annotated[str, Argument(help="jawahar or nikolaev.")],
    json: AsJson = False,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Run every table and figure of a paper, and write a report with a verdict on each claim.

    Example: probe reproduce jawahar --data corpora/ --quick
    """
    from probes.reproduction.running import plan_paper, reproduce
    from probes.running.naming import grid_names
    from probes.running.terminal import show_run

    grid = combinations(options, ReproduceOptions)
    for each, (_, name) in zip(grid, grid_names(grid), strict=True):
        filing, own = split_options(Filing, each | {"name": name})
        chosen, workspace = ReproduceOptions(**own), Workspace()
        steps = plan_paper(workspace.store, paper, chosen)
        if not chosen.dry_run:
            show_run(partial(reproduce, workspace, paper, steps, chosen, filing), json, verbose)


@app.command()
def ui(
    experiment: Annotated[
        str | None, Argument(help="A probe's name, or your own experiment's. Default: all.")
    ] = None,
    port: Annotated[int | None, Option(help="Default: the first free from 5000.")] = None,
) -> None:
    """Serve MLflow's pages for this workspace, on this machine only.

    Example: probe ui agreement --port 8080
    """
    from probes.running.tracking.ui import serving

    with serving(Workspace().store, port, experiment) as (addresses, server):
        for name, address in addresses.items():
            print(f"Open {address}\n     for {printable(name)}", flush=True)
        tell(
            "The chart button above the table shows the layer curves. If a page is empty, press "
            "“Model training” at its top left. MLflow forgets this table on Back or a reload: "
            "open the address again.\nStop the server with Ctrl-C.",
            level="status",
        )
        if server.wait():
            tell("MLflow's server has stopped.", level="status")
            raise typer.Exit(1)


def main(arguments: list[str] | None = None) -> None:
    send_notices_to_stderr()
    # As an exit, a termination unwinds: locks are released and the MLflow run is marked.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    given = sys.argv[1:] if arguments is None else arguments
    if arguments is None:  # the process is ours
        # At its usual pace the collector takes a fifth of the imports' time, and more at the exit.
        gc.set_threshold(100_000, 50, 100)
        atexit.register(gc.freeze)
        if Path("/sys/kernel/mm/transparent_hugepage").exists():
            # torch then takes large pages. Mapping small ones costs a tenth of a wide product.
            os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        if given[:1] == ["run"] and not {"--help", "--dry-run"}.intersection(given):
            background.start()
    try:
        if given and given[0] in built_in_probes():
            raise UserError(f"{given[0]} is a probe. Run it with `probe run {given[0]}`.")
        app(with_default_values(given, ray="default"), prog_name="probe")
    except UserError as error:
        tell(f"Error: {error}", level="status")
        sys.exit(2)


if __name__ == "__main__":
    main()
