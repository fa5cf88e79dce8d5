"""A table's rows as strings: finding its header, and a column by its name or number."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import count
from operator import eq

from features.corpora.decoding import CorpusFile
from features.corpora.readers.rows import BadRow
from features.corpora.records import Note, Record, Sentence
from features.errors import UserError
from features.messages import counted

TABLE_TASK = "labels"
EMPTY_LABEL, EMPTY_GROUP = "the label is empty", "the group is empty"
TITLE_ROWS = 20  # a header is looked for this far down

Cells = list[str] | BadRow
Row = tuple[int, str, Cells]  # its line, the row as typed, and its cells as written
Wanted = Sequence[tuple[str, ...]]  # a header has all the names of one of these


class Nested(str):
    """A cell that holds a list or an object, as JSON."""

    words: str | None = None  # of a list that holds no others


def as_cell(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case bytes():
            return value.decode(errors="backslashreplace")
        case list() | dict():
            cell = Nested(json.dumps(value, ensure_ascii=False, default=str))
            if isinstance(value, list) and not any(isinstance(v, list | dict) for v in value):
                cell.words = " ".join(map(str, value)).strip()
            return cell
    return str(value)


def flat(cell: str) -> str:
    """As a text or label: a tokenised text is its words."""
    return cell.words if isinstance(cell, Nested) and cell.words is not None else cell


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Headers match whatever their letter case and spacing."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def find_column(header: Sequence[str], name: str) -> str | None:
    """The column that has this name or, failing that, this number from 1."""
    if named := [each for each in header if each and column_key(each) == column_key(name)]:
        return named[0]
    return header[int(name) - 1] or None if _is_number(name, len(header)) else None


def listed(header: Sequence[str]) -> str:
    names = [repr(name[:40]) for name in header if name]
    return ", ".join([*names[:50], "…"] if names[50:] else names) or "none"


@dataclass
class TableFile:
    file: CorpusFile
    header: list[str]
    rows: Iterable[Row]
    notes: list[str] = field(default_factory=list)

    @cached_property
    def names(self) -> dict[str, str]:
        """Each column's name by its key, in order. A name that is taken gets a number."""
        names: dict[str, str] = {}
        for name in self.header:
            free = name
            if column_key(name) in names:
                numbered = (f"{name}_{number}" for number in count(2))
                free = next(n for n in numbered if column_key(n) not in names and not self.has(n))
            names[column_key(free)] = free if name else ""
        return names

    def has(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.header)

    def first(self, names: Iterable[str]) -> str | None:
        return next(filter(self.has, names), None)

    def require(self, name: str, way_out: str) -> str:
        """The key of the column with this name or number."""
        if list(map(column_key, self.header)).count(column_key(name)) > 1:
            problem, way_out = "more than one", "Rename one, or give its number"
        elif found := find_column(list(self.names.values()), name):
            return column_key(found)
        else:
            problem = "no"
        raise UserError(
            f"{self.file} has {problem} column {name!r}. Its columns: {listed(self.header)}. "
            f"{way_out}."
        )

    def by_key(self) -> Iterator[tuple[int, str, dict[str, str] | BadRow]]:
        """The rows that are not empty, with their cells, as written, by `column_key`."""
        keys = list(self.names)
        for line, typed, cells in self.rows:
            if isinstance(cells, BadRow):
                yield line, typed, cells
            elif not any(map(str.strip, cells)):
                continue
            elif len(cells) != len(keys) and not fills(cells, len(keys)):
                yield line, typed, BadRow(f"not the header's {len(keys)} fields")
            elif all(map(eq, map(str.strip, cells), self.header)):
                yield line, typed, BadRow("repeats the header", malformed=False)
            else:
                yield line, typed, dict(zip(keys, cells, strict=False))

    def read(
        self,
        parse: Callable[[CorpusFile, int, dict[str, str]], Sentence],
        task: str | None,
        annotate: Callable[[Sentence, dict[str, str]], None] | None = None,
    ) -> Iterator[Record]:
        """A row for which `annotate` fails is left out of the task, and keeps its sentence."""
        yield from map(Note, self.notes)
        for line, typed, row in self.by_key():
            sentence = None
            try:
                if isinstance(row, BadRow):
                    raise row
                sentence = parse(self.file, line, row)
                if annotate:
                    annotate(sentence, row)
            except BadRow as problem:
                yield problem.left_out(self.file, line, typed, task)
            if sentence:
                yield sentence


def fills(cells: list[str], width: int) -> bool:
    return len(cells) >= width and not any(map(str.strip, cells[width:]))


def find_header(rows: list[list[str]], wanted: Wanted) -> int | None:
    """Which of the first rows is the header; a title of one cell yields to a wider one."""
    # A number is no name to look for: a row of data may have it too.
    keys = [set(map(column_key, names)) for names in wanted if not names[0].isdigit()]
    found = [set(map(column_key, row)) for row in rows]
    named = [at for at, row in enumerate(found) if any(names <= row for names in keys)]
    return min(named, key=lambda at: sum(map(bool, rows[at])) == 1, default=None)


@dataclass
class Header:
    names: list[str]
    rows: int  # that it and its title take up, of those that are not blank
    notes: list[str]


def header_of(file: CorpusFile, first: list[list[str]], wanted: Wanted) -> Header:
    """The header among a table's first rows, which are bare of white space."""
    at = find_header(first, wanted)
    if at is None:  # the first row that is more than a title
        at = next((at for at, row in enumerate(first) if sum(map(bool, row)) > 1), 0)
    by_number = _is_number(wanted[0][0], max(map(len, first))) and not _counts_from_zero(first[at])
    has_header, notes = file.options.header, []
    if has_header is None and by_number:
        has_header = _is_header(file, first[at], first[at + 1 :])
        if not has_header:
            notes.append(f"{file.name} was read as having no header. If it has one, give --header.")
    if has_header is False:
        usual = max(map(len, first), key=[len(row) for row in first].count)
        return Header([str(number + 1) for number in range(usual)], 0, notes)
    if above := sum(map(any, first[:at])):
        notes.append(f"{file.name}: skipped {counted(above, 'line')} above the header.")
    names = list(first[at])
    while names and not names[-1]:
        names.pop()
    return Header(names, at + 1, notes)


def _is_number(name: str, width: int) -> bool:
    return bool(re.fullmatch("[1-9][0-9]{0,5}", name)) and int(name) <= width


def _counts_from_zero(row: list[str]) -> bool:
    """As pandas names the columns that have no names."""
    named = list(filter(None, row))
    return named == [str(number) for number in range(len(named))]


def _is_header(file: CorpusFile, row: list[str], below: list[list[str]]) -> bool:
    """For a table whose text is chosen by number, which says nothing about its first row."""
    names = {"text", "label", *map(column_key, file.options.named_columns().values())}
    if any(column_key(cell) in names and not cell.isdigit() for cell in row):
        return True
    recurs = (a and a == b for other in below for a, b in zip(row, other, strict=False))
    if any(recurs) or any(re.fullmatch(r"-?[\d.]*\d", cell) for cell in row):
        return False
    raise UserError(
        f"The first row of {file} ({listed(row)}) may be a header or data. "
        "Give --header or --no-header."
    )
