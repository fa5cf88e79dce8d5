"""What the cells of a column hold: words, numbers with gaps, or lists."""

import ast
import json
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from decimal import Decimal

MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", ".", "?", "-"}

# Not 007: a leading zero marks a code.
_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")
_WITH_COMMA = re.compile(
    r"[+-]?(\d+|\d{1,3}(\s\d{3})+|\d{1,3}(\.\d{3})+(?=,))(,\d+)?([eE][+-]?\d+)?"
)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?""")
_PRINTED_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[,\s]*+)*+\]")


def as_list(cell: str) -> list[str] | None:
    """The items of a list, written as JSON or as Python and NumPy print one into a CSV."""
    if not cell.startswith("["):
        return None
    with suppress(ValueError, RecursionError):
        items = json.loads(cell, parse_int=str, parse_float=str, parse_constant=str, strict=False)
        return [item if isinstance(item, str) else json.dumps(item) for item in items]
    with suppress(ValueError, SyntaxError):
        if _PRINTED_LIST.fullmatch(cell):
            return [str(ast.literal_eval(item)) for item in _ITEM.findall(cell)]
    return None


def read_values(typed: Collection[str]) -> tuple[dict[str, str | None], list[str]]:
    """The distinct labels that stand for another or, as None, for none; and notes on them."""
    if not (present := _numbers_among(typed)):
        return {}, _on_letter_case(typed)
    pointed, notes = _with_decimal_points(present)
    merged, merging = equal_numbers(pointed.get(label, label) for label in present)
    values: dict[str, str | None] = dict.fromkeys(missing_among(typed))
    for label in present:
        number = pointed.get(label, label)
        if (value := merged.get(number, number)) != label:
            values[label] = value
    return values, notes + merging


def missing_among(typed: Collection[str]) -> list[str]:
    """Among numbers, NA and its like are no labels. Among words they are."""
    return [label for label in typed if label.lower() in MISSING] if _numbers_among(typed) else []


def _numbers_among(typed: Collection[str]) -> list[str]:
    """The labels that are not missing, if those are two or more numbers."""
    present = [label for label in typed if label.lower() not in MISSING]
    are_numbers = all(_NUMBER.fullmatch(each) or _WITH_COMMA.fullmatch(each) for each in present)
    are_codes = any(re.match(r"0\d", each) for each in present)
    return present if are_numbers and not are_codes and len(present) > 1 else []


def equal_numbers(labels: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """Where all labels are numbers, the shortest spelling for each of the others; and a note."""
    distinct = sorted(set(labels), key=lambda label: (len(label), label))
    if not all(map(_NUMBER.fullmatch, distinct)):
        return {}, []
    shortest: dict[Decimal, str] = {}
    spelt = {label: shortest.setdefault(Decimal(label), label) for label in distinct}
    merged = {label: value for label, value in spelt.items() if label != value}
    first = list(merged.items())[:1]
    return merged, [f"Equal numbers, such as {a} and {b}, are one label." for b, a in first]


def _with_decimal_points(numbers: list[str]) -> tuple[dict[str, str], list[str]]:
    commas = [number for number in numbers if "," in number]
    if not commas or not all(map(_WITH_COMMA.fullmatch, numbers)):
        return {}, []
    if all(map(_THOUSANDS.fullmatch, commas)):
        return {}, [
            f"The comma in labels such as {commas[0]} may mark decimals or thousands, so they "
            "stay as typed. To make them numbers, write them with a point or with no mark."
        ]
    return {number: re.sub(r"[.\s]", "", number).replace(",", ".") for number in numbers}, [
        f"Labels such as {commas[0]} were read as numbers with a decimal comma. To keep them as "
        "typed, give --label-type class."
    ]


def _on_letter_case(labels: Iterable[str]) -> list[str]:
    seen: dict[str, str] = {}
    for label in labels:
        if (other := seen.setdefault(label.lower(), label)) != label:
            return [f"The labels {other!r} and {label!r} count as two classes."]
    return []
