"""Finding a probe by name or by its file. Only the one that is asked for gets imported."""

import importlib
import importlib.util
import inspect
import re
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from features import UserError
from features.options import flag, names_of
from features.settings import Settings
from probes.running.filing import Filing

if TYPE_CHECKING:
    from probes.shared.contract import Probe

_FOLDER = Path(__file__).parent.parent


@cache
def built_in_probes() -> dict[str, str]:
    """The name and first line of each folder of `probes` that has a `probe.py`."""
    return {
        path.parent.name: path.read_text("utf-8").partition("\n")[0].strip('"')
        for path in sorted(_FOLDER.glob("*/probe.py"))
    }


def find_probe(probe: "str | Path | type[Probe]") -> "type[Probe]":
    found = probe if isinstance(probe, type) else _import_probe(str(probe))
    shared = ["json", "verbose", "dry_run", "help", *names_of(Settings, Filing)]
    if taken := [name for name in names_of(found) if name in shared]:
        raise UserError(f"{flag(taken[0])} is a shared option already. Rename your probe's own.")
    return found


def _import_probe(name_or_path: str) -> "type[Probe]":
    from probes.shared.contract import Probe

    if name_or_path.endswith(".py"):
        module = _import_file(Path(name_or_path))
    elif name_or_path in (names := built_in_probes()):
        module = importlib.import_module(f"probes.{name_or_path}.probe")
    else:
        raise UserError(
            f"There is no probe {name_or_path!r}. Choose from {', '.join(names)}, "
            "or give the path of your own .py file."
        )
    found = [
        member
        for _, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, Probe) and member.__module__ == module.__name__
    ]
    if len(found) != 1 or inspect.isabstract(found[0]):
        raise UserError(
            f"{name_or_path} must define one subclass of probes.Probe, with the methods needs "
            f"and run; it has {', '.join(each.__name__ for each in found) or 'none'}."
        )
    return found[0]


def name_of(probe: "type[Probe]") -> str:
    """A built-in probe's folder; else its file, or its class if it was defined in a script."""
    if built_in := re.fullmatch(r"probes\.(\w+)\.probe", probe.__module__):
        return built_in[1]
    module = probe.__module__.rpartition(".")[2]
    return probe.__name__.lower() if module == "__main__" else module


def file_of(probe: "type[Probe]") -> Path | None:
    """Where a user's probe is defined. None for one of ours, or of a notebook."""
    file = getattr(sys.modules.get(probe.__module__), "__file__", None)
    return Path(file).resolve() if file and not probe.__module__.startswith("probes.") else None


def _import_file(path: Path) -> ModuleType:
    name = f"user_probes.{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise UserError(f"There is no probe file {path}. Check the path.")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
