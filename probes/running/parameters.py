"""A run's parameters, and which of them differ: for names, MLflow's table and `probe compare`."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cache
from typing import Any

from features.settings import Settings
from features.store.runs import RunRecord
from probes.running.registry import built_in_probes, find_probe

# The options that say what is predicted. Scores on different tasks are not to be compared.
TASK_OPTIONS = ("label", "query", "feature", "task")
CORPUS_OPTIONS = ("corpus", "test_corpus", "calibrate_on", "ordinary_text")
PATH_OPTIONS = ("model", "tokenizer", "against", "query", "output", *CORPUS_OPTIONS)
_NO_RESULT_DEPENDS_ON = ("device", "trust_remote_code", "strict")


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
        if version in found:
            versions = distinct(zip(values[version], values[name], strict=True))
            if versions == distinct(values[name]):
                del found[version]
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
