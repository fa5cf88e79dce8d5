"""What to call a run: alone, in a grid, or beside the runs that it is compared with."""

import re
from collections.abc import Collection, Mapping, Sequence
from os.path import commonprefix
from pathlib import Path
from typing import Any

from features.options import flag, names_of
from features.store.runs import RunRecord
from probes.running.filing import Filing
from probes.running.parameters import (
    TASK_OPTIONS,
    as_text,
    chosen_options,
    comparable_parameters,
    defaults,
    differing,
    distinct,
    parameters,
    without_commit,
)

_SPEAK_FOR_THEMSELVES = ("probe", "corpus", "label", "task", "feature", "fit")
_LEFT_OPEN = {"layer": "all layers", "test_corpus": "own test split", "task": "all tasks"} | {
    name: f"usual {name}" for name in ("label", "site", "unit", "pooling")
}
_LONGEST_VALUE, _LONGEST_BEGINNING = 40, 6


def run_name(record: RunRecord) -> str:
    """The user's name; or what its grid varied; or its task, model, corpus and other options.

    Charts show only the first letters, so what most often tells runs apart comes first.
    """
    if record.name or record.varied:
        return record.name or " ".join(record.varied)
    own = parameters(record)
    if record.probe == "apply":  # most of its options are inherited
        return f"{record.corpus}, with the probe of run {own['run_id'].rpartition('-')[2]}"
    chosen = [n for n in chosen_options(record) if n in own and n not in ("model", "corpus")]
    task = [phrase(name, own[name]) for name in chosen if name in TASK_OPTIONS]
    rest = [phrase(name, own[name]) for name in chosen if name not in TASK_OPTIONS]
    return ", ".join([*task, f"{phrase('model', own['model'])} on {record.corpus}", *rest])


def grid_names(grid: Sequence[Mapping[str, Any]]) -> list[tuple[list[str], str | None]]:
    """For each run's options: what tells it from the others, and the user's name made unique.

    The model comes last, since its name is long and MLflow cuts a run's name short.
    """
    values = differing(grid)
    order = sorted((n for n in values if n not in names_of(Filing)), key=lambda n: n == "model")
    given, found = [own.get("name") for own in grid], []
    for own, name in zip(grid, given, strict=True):
        varied = [short_phrase(option, own[option], values[option]) for option in order]
        is_shared = name and varied and given.count(name) > 1
        found.append((varied, f"{' '.join(varied)}, {name}" if is_shared else name))
    return found


def legend_names(
    records: Sequence[RunRecord], last_resorts: Collection[str], apart_from: str | None
) -> list[str]:
    """The user's names, or else all that the user chose differently.

    The `last_resorts` are named only for runs that would share a name. Runs that differ only in the
    parameter `apart_from` do.
    """
    every = comparable_parameters(records)
    values = {name: own for name, own in differing(every).items() if name != apart_from}
    # GPT-2's pooling is not BERT's, but it is the model that the user changed.
    implied = [n for n in values if all(n in r.used and not r.options.get(n) for r in records)]
    later = [name for name in values if name in last_resorts or name in implied]
    names = [_unusual(own, {n: values[n] for n in values if n not in later}) for own in every]
    for extra in later:
        longer = [
            name
            if names.count(name) == 1  # and a run of all layers keeps its name
            or (name and extra == "layer" and not record.options.get(extra))
            else f"{name}, {phrase(extra, value, values[extra])}".removeprefix(", ")
            for name, record, value in zip(names, records, values[extra], strict=True)
        ]
        names = longer if distinct(longer) > distinct(names) else names
    names = [record.name or name for record, name in zip(records, names, strict=True)]
    if apart_from:
        return names
    return [
        name if name and names.count(name) == 1 else f"{name} {record.short_id}".strip()
        for name, record in zip(names, records, strict=True)
    ]


def _unusual(own: Mapping[str, Any], values: Mapping[str, Sequence[Any]]) -> str:
    """An option at its default is named only where nothing else is."""
    usual = defaults(own["probe"]) | {"model": None, "corpus": None}
    unusual = [name for name in values if as_text(own[name]) != as_text(usual.get(name))]
    return ", ".join(phrase(name, own[name], values[name]) for name in unusual or values)


def phrase(name: str, value: Any, among: Sequence[Any] = ()) -> str:
    """`layer 8`, `no control`, `tested on ewt`. In full, if two values `among` would read alike."""
    if distinct(phrase(name, each) for each in among) < distinct(map(as_text, among)):
        return as_text(value)
    words, text = name.replace("_", " ").strip(), " ".join(as_text(value).split())
    if name in ("model", "against", "corpus", "test_corpus"):
        text = ", ".join(Path(without_commit(part)).name for part in text.split(","))
    if len(text) > _LONGEST_VALUE:
        text = f"{text[: _LONGEST_VALUE // 2]}…{text[-_LONGEST_VALUE // 2 :]}"
    if not text or value is False:
        return _LEFT_OPEN.get(name, flag(name, False)[2:].replace("-", " "))
    if value is True:
        return words
    if name == "test_corpus":
        return f"tested on {text}"
    return text if name in ("model", *_SPEAK_FOR_THEMSELVES) else f"{words} {text}"


def short_phrase(name: str, value: Any, among: Sequence[Any] = ()) -> str:
    """For MLflow's list, which shows about 20 letters: `upos`, `first`, `seed 1`, `…step1000`.

    A word needs no option's name before it, and a long beginning that all share is left out.
    """
    if not (isinstance(value, str) and re.search(r"[^\W\d]", value)):
        return phrase(name, value, among)
    heading = f"{name.replace('_', ' ').strip()} "
    text, *others = (phrase(name, each, among).removeprefix(heading) for each in (value, *among))
    shared = re.sub(r"[^\W_]*$", "", commonprefix(others))  # noqa: RUF071 (cut to whole words)
    return f"…{text.removeprefix(shared)}" if len(shared) > _LONGEST_BEGINNING else text
