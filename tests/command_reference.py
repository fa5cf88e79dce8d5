"""Print docs/commands.md from the command line's own definitions. `make docs` runs this."""

import inspect

import typer

import cli
from probes.commands.run import probe_command
from probes.running.registry import built_in_probes

SHARED = {
    "Shared options": "Of `probe features build` and `probe run`. A probe says if it ignores one.",
    "Reading the corpus": "Of `probe data add`, `probe features build`, `probe run` and "
    "`probe apply`. They describe the file, so one that a command does not list is still used to "
    "read it.",
    "Filing the run": "Of `probe run`, `probe apply` and `probe reproduce`.",
}


def commands():
    def below(name, command):
        if not hasattr(command, "commands"):
            yield name, command
        for word, child in getattr(command, "commands", {}).items():
            yield from below(f"{name} {word}", child)

    found = dict(below("probe", typer.main.get_command(cli.app)))
    found |= {f"probe run {name}": probe_command(name) for name in built_in_probes()}
    return dict(sorted(found.items()))


def shown(command, panel):
    """The flags that the command's help lists in a panel."""
    return [p.opts[0] for p in command.params if p.rich_help_panel == panel and not p.hidden]


def table(command, parameters):
    records = (each.get_help_record(typer.Context(command)) for each in parameters)
    cells = [[" ".join(text.split()).replace("|", r"\|") for text in each] for each in records]
    rows = [f"| `{spelling}` | {text} |" for spelling, text in cells]
    return "\n".join(["| | |", "|---|---|", *rows]) if rows else ""


def description(command):
    paragraphs = (" ".join(text.split()) for text in inspect.cleandoc(command.help).split("\n\n"))
    return [
        f"    {text.removeprefix('Example: ')}" if text.startswith("Example: ") else text
        for text in paragraphs
    ]


def link(panel, own, every):
    """A link to a shared panel, and the shorter way to say which of its flags a command has."""
    text = f"[{panel.lower()}](#{panel.lower().replace(' ', '-')})"
    others = [flag for flag in every if flag not in own]
    if not others:
        return text
    word, flags = ("without", others) if len(others) < len(own) else ("only", own)
    return f"{text} ({word} {', '.join(f'`{flag}`' for flag in flags)})"


def reference():
    parts = ["# Commands", "Made from `probe --help` by `make docs`."]
    every = commands()
    build, apply = every["probe features build"], every["probe apply"]
    fullest = {panel: build if shown(build, panel) else apply for panel in SHARED}
    for name, command in every.items():
        links = [
            link(panel, shown(command, panel), shown(fullest[panel], panel))
            for panel in SHARED
            if shown(command, panel)
        ]
        parts += [f"## {name}", *description(command)]
        parts += [table(command, [p for p in command.params if p.rich_help_panel not in SHARED])]
        parts += [f"See also: {', '.join(links)}."] if links else []
    for panel, command in fullest.items():
        flags = [each for each in command.params if each.rich_help_panel == panel]
        parts += [f"## {panel}", SHARED[panel], table(command, flags)]
    return "\n\n".join(filter(None, parts))


if __name__ == "__main__":
    print(reference())
