"""Public names that are imported on first use, so that `probe --help` stays quick."""

from collections.abc import Callable
from importlib import import_module


def lazy_attributes(package: str, **homes: str) -> Callable[[str], object]:
    """A module `__getattr__` that finds each name in the module given for it."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name]), name)

    return find
