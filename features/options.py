"""Declaring an option once, for Python and the command line alike. Pydantic checks its value."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields
from functools import cache
from keyword import iskeyword
from os import PathLike
from os.path import lexists
from typing import Annotated, Any, Self, TypeVar, get_origin, get_type_hints

from features.errors import UserError

T = TypeVar("T")
# By the type of Pydantic's error. Only a Python caller can give a value of the wrong type.
_MESSAGES = {
    "bool_type": "The option {name} takes True or False",
    "int_type": "The option {name} takes a whole number",
    "float_type": "The option {name} takes a number",
    "string_type": "The option {name} takes text",
    "tuple_type": "The option {name} takes text, or a list of texts",
    "literal_error": "{flag} takes {expected}",
    "greater_than_equal": "{flag} must be at least {ge}",
}
_OPPOSITES = {"drop_outliers": "keep_outliers"}  # any other switch is turned off by --no-NAME


@dataclass(frozen=True)
class Options:
    """Settings whose fields are made with `option`. Their names and values are checked."""

    def __new__(cls, *_: Any, **given: Any) -> Self:
        check_names(given, names_of(cls))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        kinds = get_type_hints(type(self))
        for each in fields(self):
            if (value := getattr(self, each.name)) is not each.default:
                value = checked(each.name, value, kinds[each.name], each.metadata.get("minimum"))
                object.__setattr__(self, each.name, value)


def option(default: T, help: str, *, minimum: float | None = None) -> T:
    """A dataclass field that is also a flag: `max_train` becomes `--max-train`.

    Its type is str, int, float, bool or a Literal of strings, alone or `| None`; or
    `tuple[str, ...]` for a flag that may be repeated.
    """
    return field(default=default, metadata={"help": help, "minimum": minimum})


def flag(name: str, value: Any = None) -> str:
    """The option's flag; for the value False, the one that turns it off."""
    if value is False:
        name = _OPPOSITES.get(name, f"no_{name}")
    return "--" + name.rstrip("_").replace("_", "-")


def name_of_flag(word: str) -> str:
    """A word that Python keeps for itself gets an underscore: `--from` is `from_`."""
    return word.replace("-", "_") + ("_" if iskeyword(word) else "")


def names_of(*kinds: type) -> list[str]:
    """The names of the options of these classes."""
    return [each.name for kind in kinds for each in fields(kind)]


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    if unknown := sorted(set(given).difference(known)):
        raise UserError(f"There is no option {unknown[0]}. See these: {', '.join(sorted(known))}.")


def checked(name: str, value: Any, kind: Any, minimum: float | None = None) -> Any:
    """`value` as a `kind`. Nothing is guessed: neither "100" nor 100.0 is a whole number."""
    from pydantic import ValidationError  # `probe --help` starts without it

    try:
        return _adapter(kind, minimum).validate_python(_plain(value, kind))
    except ValidationError as error:
        problem = error.errors()[0]
        message = _MESSAGES.get(problem["type"], "The option {name} takes another type")
        message = message.format(name=name, flag=flag(name), **problem.get("ctx", {}))
        raise UserError(f"{message}; got {value!r}.") from None


@cache
def _adapter(kind: Any, minimum: float | None) -> Any:
    from pydantic import Field, TypeAdapter

    return TypeAdapter(
        Annotated[kind, Field(ge=minimum)], config={"strict": True, "arbitrary_types_allowed": True}
    )


def _plain(value: Any, kind: Any) -> Any:
    """Python's own forms of what is typed on the command line."""
    if getattr(value, "ndim", None) == 0:  # a NumPy scalar
        value = value.item()
    if get_origin(kind) is tuple and value is not None:
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return tuple(part for item in items for part in _split_at_commas(str(item)))
    if kind in (str, str | None) and (isinstance(value, PathLike) or type(value) is int):
        return str(value)  # such as the number of a column, a layer or a word
    return value


def _split_at_commas(text: str) -> list[str]:
    """A file's name may have a comma of its own."""
    return [text] if "," in text and lexists(text) else [part.strip() for part in text.split(",")]
