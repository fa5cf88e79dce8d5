"""A run's parameters, and which of them differ: for names, MLflow's table and `probe compare`."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cache
from os.path import commonprefix
from pathlib import Path
from typing import Any

from features.options import flag
from features.settings import Settings
from features.store.runs import RunRecord
from probes.running.registry import built_in_probes, find_probe

# The options that say what is predicted. Scores on different tasks are not to be compared.
TASK_OPTIONS = ("label", "query", "feature", "task")
CORPUS_OPTIONS = ("corpus", "test_corpus", "calibrate_on", "ordinary_text")
PATH_OPTIONS = ("model", "tokenizer", "against", "query", "output", *CORPUS_OPTIONS)
_NO_RESULT_DEPENDS_ON = ("device", "trust_remote_code", "strict")
_SPEAK_FOR_THEMSELVES = ("probe", "corpus", "label", "task", "feature", "fit")
_LEFT_OPEN = {"layer": "all layers", "test_corpus": "own test split", "task": "all tasks"} | {
    name: f"usual {name}" for name in ("label", "site", "unit", "pooling")
}
_LONGEST_VALUE, _LONGEST_BEGINNING = 40, 6


def parameters(record: RunRecord) -> dict[str, Any]:
    """What the run used. An option that was left open has the value that it came to."""
    own = {"probe": record.probe, "model": without_commit(record.model), "corpus": record.corpus}
    options = record.options | record.used
    return (
        own
        | {name: options[name] for name in TASK_OPTIONS if name in options}
        | {k: v for k, v in options.items() if k not in (*own, *_NO_RESULT_DEPENDS_ON)}
        | {"revision": record.revision[:8], "corpus_hash": record.corpus_hash[:8]}
    )


def chosen_options(record: RunRecord) -> dict[str, Any]:
    """The options that are not at their default."""
    usual = defaults(record.probe) | record.probe_defaults
    return {
        name: value
        for name, value in record.options.items()
        if as_text(value) not in ("", as_text(usual.get(name, False)))
    }


def without_commit(model: str) -> str:
    """`gpt2@607a30d…` is called gpt2. A branch, such as `@step1000`, is part of the name."""
    return re.sub(r"@[0-9a-f]{40}$", "", model)


def comparable_parameters(records: Sequence[RunRecord]) -> list[dict[str, Any]]:
    """Each run's, under the same names. An option that a run is too old for has its default."""
    every = [parameters(record) for record in records]
    names = dict.fromkeys(name for each in every for name in each)
    return [
        {name: each[name] if name in each else defaults(each["probe"]).get(name) for name in names}
        for each in every
    ]


def differing(every: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Each parameter that differs, with its value in each run."""
    values = {name: [each[name] for each in every] for name in every[0]}
    found = {name: each for name, each in values.items() if distinct(map(as_text, each)) > 1}
    for version, name in (("revision", "model"), ("corpus_hash", "corpus")):
        # A version says something only where one name stands for several.
        if distinct(zip(values[version], values[name], strict=True)) == distinct(values[name]):
            found.pop(version, None)
    return found


def differences_in_words(differences: Mapping[str, Sequence[Any]]) -> str:
    """`unit (cls and mean), limit (500 and none)`."""
    return ", ".join(
        f"{name} ({' and '.join(dict.fromkeys(as_text(value) or 'none' for value in values))})"
        for name, values in differences.items()
    )


def same_task(first: RunRecord, second: RunRecord) -> bool:
    """Tasks that a run has several of are its slices, so it compares with any other choice."""

    def task(record: RunRecord) -> list[Any]:
        values = map(parameters(record).get, TASK_OPTIONS)
        return [None if isinstance(value, list | tuple) else value for value in values]

    return task(first) == task(second)


def phrase(name: str, value: Any) -> str:
    """`layer 8`, `no control`, `tested on ewt`."""
    words, text = name.replace("_", " "), " ".join(as_text(value).split())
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
        return phrase(name, value)
    heading = f"{name.replace('_', ' ')} "
    text, *others = (phrase(name, each).removeprefix(heading) for each in (value, *among))
    shared = re.sub(r"[^\W_]*$", "", commonprefix(others))  # noqa: RUF071 (cut to whole words)
    return f"…{text.removeprefix(shared)}" if len(shared) > _LONGEST_BEGINNING else text


def as_text(value: Any) -> str:
    """Empty for an option that plays no part."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return "" if value is None else str(value)


def distinct(values: Iterable[Any]) -> int:
    return len({json.dumps(value) for value in values})


@cache
def defaults(probe: str) -> dict[str, Any]:
    return defaults_of(Settings, *([find_probe(probe)] if probe in built_in_probes() else []))


def defaults_of(*kinds: type) -> dict[str, Any]:
    return {f.name: f.default for kind in kinds for f in fields(kind) if f.default is not MISSING}
