"""A list for an option that takes one value gives a run for each combination."""

import re
from collections.abc import Mapping
from glob import glob
from itertools import product
from os.path import expanduser, lexists
from pathlib import Path
from typing import Any, get_origin, get_type_hints

from features import UserError
from features.options import names_of


def combinations(options: Mapping[str, Any], *kinds: type) -> list[dict[str, Any]]:
    """The options of each run. The model changes slowest, and the last list fastest."""
    axes = axes_of(options, *kinds)
    grid = [{**options, **dict(zip(axes, each, strict=True))} for each in product(*axes.values())]
    if len(grid) > 1 and options.get("output"):
        raise UserError("--output takes the rows of one run. Repeat no option, or leave it out.")
    return grid


def axes_of(options: Mapping[str, Any], *kinds: type) -> dict[str, list[Any]]:
    """The options of these kinds that were given a list, or a glob of models, with their values."""
    single, axes = single_valued(*kinds), {}
    for name in sorted(options, key=lambda name: name != "model"):
        is_list = isinstance(options[name], list | tuple | range)
        values = list(options[name]) if is_list else [options[name]]
        if name not in single or (name == "corpus" and any(map(_is_prose, values))):
            continue
        if not values:
            raise UserError(f"The list for {name} is empty. Give a value, or leave it out.")
        if name == "model" and any(map(_is_glob, values)):
            is_list, values = True, [model for each in values for model in _models(each)]
        if is_list:
            axes[name] = [value for at, value in enumerate(values) if value not in values[:at]]
    return axes


def single_valued(*kinds: type) -> list[str]:
    """The options that take one value. Several layers are one run's, as in `--layer 3,6`."""
    hints = {name: hint for kind in kinds for name, hint in get_type_hints(kind).items()}
    return [n for n in names_of(*kinds) if get_origin(hints[n]) is not tuple and n != "layer"]


def _is_prose(corpus: Any) -> bool:
    """A list of texts is no grid of corpora: `Settings` says how to store it."""
    return isinstance(corpus, str) and " " in corpus and not lexists(expanduser(corpus))  # noqa: PTH111


def _is_glob(model: Any) -> bool:
    return isinstance(model, str) and bool(re.search(r"[*?[]", model)) and not Path(model).exists()


def _models(name: Any) -> list[Any]:
    """A glob stands for its folders: checkpoint-9 before checkpoint-10."""

    def natural(name: str) -> list[str]:
        return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]

    if not _is_glob(name):
        return [name]
    matches = glob(str(Path(name).expanduser()))  # noqa: PTH207 (the pattern may be absolute)
    if not (folders := [match for match in matches if Path(match).is_dir()]):
        raise UserError(f"--model {name} matches no folder. Check the pattern.")
    return sorted(folders, key=natural)
