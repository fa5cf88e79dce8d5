"""What the product offers to programs, one fact a line, so that a lost one shows by name.

At a release, `python -m tests.released.surface` saves the list as VERSION.txt beside this file.
"""

import contextlib
import inspect
import io
import json
import os
import re
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

import cli
import features
import probes
from probes.running.finding import built_in_probes
from tests.command_reference import commands

# A member is public if a release listed it, or if the manual has it in code.
PAGES = [Path(__file__).parents[2] / "docs" / name for name in ("python.md", "edits.md")]
CODE = re.findall(r"`[^`]+`", "".join(page.read_text() for page in PAGES).replace("```", "`"))
MANUAL = set(re.findall(r"\w+", " ".join(CODE)))
FIELDS_SET_AT_RUN_TIME = {"Workspace": ["path"], "Study": ["limit", "seed", "device"]}
QUICK = {
    "agreement": "--limit 140 --control --untrained --mdl",
    "attention": "--limit 60",
    "classify": "--limit 300",
    "erase": "--limit 60 --test-limit 8",
    "pairs": "--limit 6",
    "patch": "--limit 12",
    "pca": "--limit 40 --points 10 --components 2",
    "senteval": "--limit 100 --task Tense",
    "similarity": "--limit 30",
    "spans": "--limit 70 --seeds 2 --tsne none",
    "structural": "--limit 30 --rank 2",
    "tpdn": "--limit 60 --fit ridge",
}


def command_facts():
    for name, command in commands().items():
        yield f"command {name}"
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for place, argument in enumerate(arguments, 1):
            yield f"command {name}: argument {place} is {argument.name}"
        for each in command.params:
            for spelling in (*each.opts, *each.secondary_opts) if each not in arguments else ():
                yield f"command {name}: {spelling}{'' if each.is_flag else ' VALUE'}"
                choices = each.get_help_record(typer.Context(command))[0].split()[-1]
                for choice in choices.strip("<>[]").split("|") if "|" in choices else ():
                    yield f"command {name}: {spelling} {choice}"
        yield f"command {name}: requires {sum(each.required for each in command.params)}"


def python_facts(workspace, model):
    for package in (features, probes):
        for name in package.__all__:
            yield from _facts_of(f"{package.__name__}.{name}", getattr(package, name))
    model = workspace.vectors(model=model, limit=2).model
    for name in ("name", "revision", "layers", "untrained"):
        yield from _facts_of(f"Study.model.{name}", getattr(model, name))


def _facts_of(name, value):
    yield f"python {name}"
    if inspect.isclass(value) and not issubclass(value, Exception):
        fields = [*getattr(value, "__dataclass_fields__", ()), *vars(value)]
        for member in [*fields, *FIELDS_SET_AT_RUN_TIME.get(value.__name__, ())]:
            is_released = f"python {name}.{member}" in released_facts("python ")
            if is_released or (member in MANUAL and not member.startswith("_")):
                yield from _facts_of(f"{name}.{member}", getattr(value, member, None))
    # The other classes are handed to a program; it does not make them.
    if inspect.isroutine(value) or name in ("features.Workspace", "probes.Result"):
        yield from _signature_facts(name, value)


def _signature_facts(name, function):
    if isinstance(function, cached_property):
        return
    parameters = inspect.signature(function).parameters.values()
    for place, each in enumerate(parameters, 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"python {name}({each.kind.description})"
            continue
        yield f"python {name}({each.name}=)"
        if each.kind != each.KEYWORD_ONLY:
            yield f"python {name}: argument {place} is {each.name}"
        if each.default is not each.empty:
            yield f"python {name}({each.name}=) defaults to {each.default!r}"
    plain = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"python {name}: requires {sum(each.default is each.empty for each in plain)}"


def view_facts(workspace):
    with workspace.connect() as connection:
        columns = connection.sql(
            "select table_name, column_name, data_type from information_schema.columns "
            "where table_schema = 'main'"
        ).fetchall()
    return [f"view {view}.{column} {kind}" for view, column, kind in columns]


def run_arguments(name, model):
    own = QUICK.get(name, "--limit 60").split()
    return ["run", name, "--model", model, "--layer", "2", "--json", *own]


def json_facts(name, run):
    yield from (f"json {name}: {key}" for key in run)
    for row in run["metrics"]:
        yield from (f"json {name}: metric {row['metric']} has {key}" for key in row)
    yield from (f"json {name}: artifact {Path(path).name}" for path in run["artifacts"])


@cache
def released_facts(beginning):
    lists = (path.read_text().splitlines() for path in Path(__file__).parent.glob("*.txt"))
    return {fact for facts in lists for fact in facts if fact.startswith(beginning)}


def _all_facts(home):
    from tests.tiny_models import tiny_bert

    workspace, model = features.Workspace(home), str(tiny_bert(home / "model"))
    facts = [*command_facts(), *view_facts(workspace), *python_facts(workspace, model)]
    for name in built_in_probes():
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
            cli.main(run_arguments(name, model))
        facts += json_facts(name, json.loads(out.getvalue()))
    return sorted(set(facts))


if __name__ == "__main__":
    target = Path(__file__).with_name(f"{version('layerprobe')}.txt")
    if target.exists():
        raise SystemExit(f"{target.name} exists, and must never change.")
    with TemporaryDirectory() as folder:
        os.environ["PROBE_HOME"] = folder
        target.write_text("\n".join(_all_facts(Path(folder))) + "\n")
