"""Choosing stored runs by their experiment and options."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from features import UserError
from features.options import name_of_flag
from features.store.runs import RunRecord
from probes.running.parameters import as_text, parameters


def select_runs(
    records: Sequence[RunRecord],
    experiment: str | None = None,
    probe: str | None = None,
    where: Sequence[str] = (),
) -> list[RunRecord]:
    """`where` holds OPTION=VALUE. Of several values for one option, any will do."""
    wanted: dict[str, list[str]] = defaultdict(list)
    for name, value in (("experiment", experiment), ("probe", probe)):
        if value is not None:
            wanted[name].append(value)
    for condition in where:
        name, equals, value = condition.partition("=")
        if not equals:
            raise UserError(f"--where takes OPTION=VALUE, such as label=upos; got {condition!r}.")
        wanted[name_of_flag(name)].append(value)

    found = [(each, {**parameters(each), "experiment": each.experiment_name}) for each in records]
    for name, values in wanted.items():
        present = sorted({as_text(own.get(name)) for _, own in found} - {""})
        found = [(each, own) for each, own in found if _is_one_of(name, own.get(name), values)]
        if not found:
            others = f"These have runs: {', '.join(present)}." if present else "See `probe runs`."
            raise UserError(f"No run has the {name} {' or '.join(values)}. {others}")
    return [each for each, _ in found]


def _is_one_of(name: str, value: Any, wanted: Sequence[str]) -> bool:
    """A model may go without its publisher or folder, and a switch is true or false."""
    if isinstance(value, bool):
        return str(value).lower() in map(str.lower, wanted)
    return as_text(value) in wanted or (name == "model" and Path(value).name in wanted)
