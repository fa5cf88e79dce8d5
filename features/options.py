"""Declaring an option once, for Python and the command line alike."""

from dataclasses import field, fields
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from features.errors import UserError

T = TypeVar("T")


def option(default: T, help: str, *, minimum: float | None = None) -> T:
    """A dataclass field that is also a flag: `max_train` becomes `--max-train`.

    Its type is str, int, float, bool or a Literal of strings, alone or `| None`; or
    `tuple[str, ...]` for a flag that may be repeated.
    """
    return field(default=default, metadata={"help": help, "minimum": minimum})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def option_types(options: type) -> dict[str, Any]:
    """Each option's type, without its `| None`."""
    hints = get_type_hints(options)
    return {each.name: _without_none(hints[each.name]) for each in fields(options)}


def check_options(options: Any) -> None:
    """Refuse values outside an option's choices or range; split lists given as `a,b`."""
    types = option_types(type(options))
    for each in fields(options):
        value, kind = getattr(options, each.name), types[each.name]
        minimum = each.metadata.get("minimum")
        if value is None:
            continue
        if get_origin(kind) is tuple:
            given = [value] if isinstance(value, str) else value
            parts = tuple(part.strip() for text in given for part in str(text).split(","))
            object.__setattr__(options, each.name, parts)
        elif get_origin(kind) is Literal and value not in get_args(kind):
            choices = ", ".join(get_args(kind))
            raise UserError(f"{flag(each.name)} takes one of {choices}; got {value!r}.")
        elif minimum is not None and not value >= minimum:
            raise UserError(f"{flag(each.name)} must be at least {minimum}; got {value}.")


def _without_none(kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType):
        return next(member for member in get_args(kind) if member is not NoneType)
    return kind
