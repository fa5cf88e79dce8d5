"""`probe run`, with a command for each probe."""

import inspect
from functools import partial
from typing import Any

import typer
from typer.core import TyperGroup

from features.settings import Settings
from features.workspace import Workspace
from probes.commands.flags import AsJson, CommandGroup, Verbose, for_each_model, with_flags
from probes.running.filing import Filing
from probes.running.registry import built_in_probes, find_probe


class ProbeCommands(TyperGroup):
    """Lists the probes by their summaries, and imports only the one that is run."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0].startswith("-"):
            return super().resolve_command(ctx, args)
        return args[0], probe_command(args[0]), args[1:]


def probe_command(name: str) -> Any:
    probe = find_probe(name)
    panels = {"This probe": probe, "Shared options": Settings, "Filing the run": Filing}

    @with_flags(panels, hidden=probe.unused_options())
    def command(json: AsJson = False, verbose: Verbose = False, **options: Any) -> None:
        from probes.running.computing import warn_of_unused
        from probes.running.execute import execute
        from probes.running.terminal import show_run

        warn_of_unused(probe, options)
        for each in for_each_model(options):
            show_run(partial(execute, probe, Workspace(), each), json, verbose)

    single = CommandGroup()
    single.command(name, help=inspect.getdoc(probe))(command)
    return typer.main.get_command(single)


run = CommandGroup("Run a probe, or your own: `probe run my_probe.py`.", cls=ProbeCommands)
for probe_name, summary in built_in_probes().items():
    run.command(probe_name, help=summary)(lambda: None)
