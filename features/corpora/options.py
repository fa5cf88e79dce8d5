"""How to read a corpus, where detection is not enough."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from features.errors import UserError
from features.options import Options, flag, option

# The options that name two columns, and the roles of those.
SPAN_ROLES = {
    "span_columns": ("start", "end"),
    "second_span_columns": ("second_start", "second_end"),
}


@dataclass(frozen=True)
class ReadOptions(Options):
    """Each field is a flag of the same name; the `_column` ones are for tables of labels."""

    corpus_format: str | None = option(None, "The file format, if detection gets it wrong.")
    encoding: str | None = option(None, "Default: UTF-8, UTF-16 or Windows-1252, as detected.")
    strict: bool = option(False, "Refuse a corpus that has a malformed row.")
    text_column: str | None = option(
        None, "In a table, the text: a name, or a number from 1. Default: text."
    )
    label_column: str | None = option(None, "In a table, the label. Default: label.")
    split_column: str | None = option(None, "In a table, the split. Default: split, if there.")
    target_column: str | None = option(None, "In a table, the labelled word or its position.")
    span_columns: str | None = option(
        None, "In a table, START,END: columns of character offsets, from 0, with END exclusive."
    )
    second_target_column: str | None = option(None, "In a table, a second word or its position.")
    second_span_columns: str | None = option(None, "In a table, START,END of a second target.")
    pair_column: str | None = option(None, "In a table, a second text.")
    group_column: str | None = option(None, "In a table, the groups to keep in one split.")
    good_column: str | None = option(None, "In a table, the acceptable sentence. Default: good.")
    bad_column: str | None = option(None, "In a table, the unacceptable sentence. Default: bad.")
    turn: Literal["user", "assistant"] | None = option(
        None, "End each conversation with this role's last message, and read that."
    )
    alternating: Literal["good-first", "bad-first"] | None = option(
        None, "Read each two rows or lines as a minimal pair, in this order."
    )
    join_by: str | None = option(
        None, "In a table with a word in each row, the columns that say which text it is from."
    )
    sheet: str | None = option(None, "In a workbook, a sheet's name, or all.")
    header: bool | None = option(None, "Whether a table's first row names its columns.")
    quoting: bool | None = option(
        None, "Whether a table's quotation marks enclose cells. Default: detected."
    )

    def named_columns(self) -> dict[str, str]:
        """The column that was named for each role, such as `{"label": "stars"}`."""
        return columns_by_role(asdict(self))


def columns_by_role(options: Mapping[str, Any]) -> dict[str, str]:
    columns = {}
    for field, given in options.items():
        if field.endswith("_column") and given is not None:
            columns[field.removesuffix("_column")] = given
        elif field in SPAN_ROLES and given is not None:
            if len(names := given.split(",")) != 2:
                raise UserError(f"{flag(field)} takes two columns, as in start,end; got {given!r}.")
            columns |= zip(SPAN_ROLES[field], map(str.strip, names), strict=True)
    return columns


def option_for(role: str) -> str:
    return next((field for field, roles in SPAN_ROLES.items() if role in roles), f"{role}_column")


def options_naming(columns: Mapping[str, str]) -> dict[str, str]:
    """The reverse of `columns_by_role`."""
    return {
        option_for(role): ",".join(
            columns[each] for each in SPAN_ROLES.get(option_for(role), [role])
        )
        for role in columns
    }
