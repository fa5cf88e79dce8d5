"""A table's rows as strings: finding its header, and a column by its name or number."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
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


def column_key(name: str) -> str:
    """Headers match whatever their letter case and spacing."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def find_column(header: Sequence[str], name: str) -> str | None:
    """The column that has this name or, failing that, this number from 1."""
    if named := [each for each in header if each and column_key(each) == column_key(name)]:
        return named[0]
    return header[int(name) - 1] or None if _is_number(name, len(header)) else None


def listed(header: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in header[:50] if name) or "none"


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

    def read(
        self,
        parse: Callable[[CorpusFile, int, dict[str, str]], Sentence],
        task: str | None,
        check: Callable[[dict[str, str]], object] | None = None,
    ) -> Iterator[Record]:
        """`parse` gets each row's cells, as written, by `column_key`.

        A row that then fails `check` is left out of the task, and keeps its sentence.
        """
        keys = list(self.names)
        yield from map(Note, self.notes)
        for line, typed, cells in self.rows:
            try:
                if isinstance(cells, BadRow):
                    raise cells
                if not any(map(str.strip, cells)):
                    continue
                if len(cells) != len(keys) and not fills(cells, len(keys)):
                    raise BadRow(f"not the header's {len(keys)} fields")
                if all(map(eq, map(str.strip, cells), self.header)):
                    raise BadRow("repeats the header", malformed=False)
                row = dict(zip(keys, cells, strict=False))
                yield parse(self.file, line, row)
                if check:
                    check(row)
            except BadRow as problem:
                yield problem.left_out(self.file, line, typed, task)


def fills(cells: list[str], width: int) -> bool:
    return len(cells) >= width and not any(map(str.strip, cells[width:]))


def find_header(rows: list[list[str]], column: str) -> int | None:
    """Which of the first rows names `column`; a title of one cell yields to a wider header."""
    named = [at for at, row in enumerate(rows) if column_key(column) in map(column_key, row)]
    return min(named, key=lambda at: sum(map(bool, rows[at])) == 1, default=None)


@dataclass
class Header:
    names: list[str]
    rows: int  # that it and its title take up, of those that are not blank
    notes: list[str]


def header_of(file: CorpusFile, first: list[list[str]], column: str) -> Header:
    """The header among a table's first rows, which are bare of white space."""
    width = max(map(len, first))
    by_number = _is_number(column, width) and not _counts_from_zero(first[0])
    at = None if by_number else find_header(first, column)
    if at is None:  # the first row that is more than a title
        at = next((at for at, row in enumerate(first) if sum(map(bool, row)) > 1), 0)
    has_header, notes = file.options.header, []
    if has_header is None and by_number:
        has_header = _is_header(file, first[at], first[at + 1 :])
        if not has_header:
            notes.append(f"{file.name} was read as having no header. If it has one, give --header.")
    if has_header is False:
        usual = max(map(len, first), key=[len(row) for row in first].count)
        return Header([str(number + 1) for number in range(usual)], 0, notes)
    if above := sum(map(any, first[:at])):
        notes.append(f"{file.name}: {counted(above, 'line')} above the header passed over.")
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
