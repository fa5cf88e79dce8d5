"""Declaring an option once, for Python and the command line alike."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields
from os import PathLike
from os.path import lexists
from types import NoneType, UnionType
from typing import Any, Literal, Self, TypeVar, Union, get_args, get_origin, get_type_hints

from features.errors import UserError

T = TypeVar("T")
_TYPE_NAMES = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Options:
    """Settings whose fields are made with `option`. Their names and values are checked."""

    def __new__(cls, *_: Any, **given: Any) -> Self:
        check_names(given, [each.name for each in fields(cls)])
        return super().__new__(cls)

    def __post_init__(self) -> None:
        check_options(self)


def option(default: T, help: str, *, minimum: float | None = None) -> T:
    """A dataclass field that is also a flag: `max_train` becomes `--max-train`.

    Its type is str, int, float, bool or a Literal of strings, alone or `| None`; or
    `tuple[str, ...]` for a flag that may be repeated.
    """
    return field(default=default, metadata={"help": help, "minimum": minimum})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def names_of(*kinds: type) -> list[str]:
    """The names of the options of these classes."""
    return [each.name for kind in kinds for each in fields(kind)]


def option_types(options: type) -> dict[str, Any]:
    """Each option's type, without its `| None`."""
    hints = get_type_hints(options)
    return {each.name: _without_none(hints[each.name])[0] for each in fields(options)}


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    if unknown := sorted(set(given).difference(known)):
        raise UserError(f"There is no option {unknown[0]}. See these: {', '.join(sorted(known))}.")


def check_options(options: Any) -> None:
    """Give each value its option's type, and refuse one of another type or out of range."""
    hints = get_type_hints(type(options))
    for each in fields(options):
        name, value, hint = each.name, getattr(options, each.name), hints[each.name]
        if value is None and (each.default is None or NoneType in get_args(hint)):
            continue
        kind, *others = _without_none(hint)
        # A wider union is no flag's type, and a default is its author's affair.
        if not others and (value is not each.default or get_origin(kind) is tuple):
            object.__setattr__(options, name, value := checked(name, value, kind))
        if (minimum := each.metadata.get("minimum")) is not None and not value >= minimum:
            raise UserError(f"{flag(name)} must be at least {minimum}; got {value}.")


def checked(name: str, value: Any, kind: Any) -> Any:
    """`value` as a `kind`, where that leaves no doubt: a path is text, but "100" is no number."""
    if get_origin(kind) is tuple:
        given = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        texts = [] if value is None else map(str, given)
        parts = ([text] if "," in text and lexists(text) else text.split(",") for text in texts)
        return tuple(part.strip() for of_text in parts for part in of_text)
    if get_origin(kind) is Literal and value not in get_args(kind):
        choices = ", ".join(map(str, get_args(kind)))
        raise UserError(f"{flag(name)} takes one of {choices}; got {value!r}.")
    if kind not in _TYPE_NAMES:
        return value
    if getattr(value, "ndim", None) == 0:  # a NumPy scalar
        value = value.item()
    if kind is bool and isinstance(value, int | None) and value in (0, 1, None):
        return bool(value)
    if kind is int and type(value) in (int, float) and value % 1 == 0:
        return int(value)
    if kind is float and type(value) in (int, float):
        return value
    if kind is str and isinstance(value, str):
        return value
    if kind is str and (isinstance(value, PathLike) or type(value) is int):
        return str(value)
    raise UserError(f"The option {name} takes {_TYPE_NAMES[kind]}; got {value!r}.")


def _without_none(kind: Any) -> list[Any]:
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
    return [member for member in members if member is not NoneType]
