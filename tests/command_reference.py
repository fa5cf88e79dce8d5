"""Print docs/commands.md from the command line's own definitions. `make docs` runs this."""

import inspect

import typer

import cli
from probes.running.finding import built_in_probes

SHARED = {
    "Shared options": "Of `probe features build` and every `probe run`.",
    "Reading the corpus": "Of `probe data add`, `probe features build` and every `probe run`.",
    "Filing the run": "Of `probe reproduce` and every `probe run`.",
    "Showing the run": "Likewise.",
}


def commands():
    def below(name, command):
        if not hasattr(command, "commands"):
            yield name, command
        for word, child in getattr(command, "commands", {}).items():
            yield from below(f"{name} {word}", child)

    found = dict(below("probe", typer.main.get_command(cli.app)))
    found |= {f"probe run {name}": cli.probe_command(name) for name in built_in_probes()}
    return dict(sorted(found.items()))


def table(command, panels):
    """The command's parameters in those of the help's panels that `panels` accepts."""
    context = typer.Context(command)
    records = (p.get_help_record(context) for p in command.params if panels(p.rich_help_panel))
    cells = [[" ".join(text.split()).replace("|", r"\|") for text in each] for each in records]
    rows = [f"| `{spelling}` | {text} |" for spelling, text in cells]
    return "\n".join(["| | |", "|---|---|", *rows]) if rows else ""


def description(command):
    paragraphs = (" ".join(text.split()) for text in inspect.cleandoc(command.help).split("\n\n"))
    return [
        f"    {text.removeprefix('Example: ')}" if text.startswith("Example: ") else text
        for text in paragraphs
    ]


def reference():
    parts = ["# Commands", "Made from `probe --help` by `make docs`."]
    every = commands()
    for name, command in every.items():
        panels = {each.rich_help_panel for each in command.params}
        links = [f"[{p.lower()}](#{p.lower().replace(' ', '-')})" for p in SHARED if p in panels]
        parts += [f"## {name}", *description(command)]
        parts += [table(command, lambda panel: panel not in SHARED)]
        parts += [f"See also: {', '.join(links)}."] if links else []
    for panel, text in SHARED.items():
        parts += [f"## {panel}", text, table(every["probe run agreement"], {panel}.__contains__)]
    return "\n\n".join(filter(None, parts))


if __name__ == "__main__":
    print(reference())
