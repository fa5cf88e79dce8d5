"""A table's rows as strings, found under their header. Delimited text is parsed here."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, islice

from features.corpora.decoding import CorpusFile, Line
from features.corpora.readers.rows import BadRow
from features.corpora.records import Note, Record, Sentence
from features.errors import UserError

DELIMITERS = "\t,;|"
TITLE_ROWS = 20  # a header is looked for this far down
MAX_CELL_LINES = 1000  # a quote that stays open for longer was never meant to open a cell

Cells = list[str] | BadRow
Row = tuple[int, str, Cells]  # its line, the row as typed, and its cells as written


def column_key(name: str) -> str:
    """Headers match whatever their letter case and spacing."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


@dataclass
class TableFile:
    file: CorpusFile
    header: list[str]
    rows: Iterable[Row]
    note: str | None = None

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

    def columns(self) -> str:
        return ", ".join(repr(name[:40]) for name in self.header[:50] if name) or "none"

    def require(self, name: str, way_out: str) -> None:
        found = list(map(column_key, self.header)).count(column_key(name))
        if found != 1:
            problem, mend = ("no", way_out) if not found else ("more than one", "Rename one")
            raise UserError(
                f"{self.file} has {problem} column {name!r}. Its columns: {self.columns()}. {mend}."
            )

    def read(
        self, parse: Callable[[CorpusFile, int, dict[str, str]], Sentence], task: str | None
    ) -> Iterator[Record]:
        """`parse` gets each row's cells, as written, by `column_key`."""
        keys = list(self.names)
        if self.note:
            yield Note(self.note)
        for line, typed, cells in self.rows:
            try:
                if isinstance(cells, BadRow):
                    raise cells
                bare = [cell.strip() for cell in cells]
                if not any(bare):
                    continue
                if not _fills(bare, len(keys)):
                    raise BadRow(f"not the header's {len(keys)} fields")
                if bare[: len(keys)] == self.header:
                    raise BadRow("repeats the header", malformed=False)
                yield parse(self.file, line, dict(zip(keys, cells, strict=False)))
            except BadRow as problem:
                yield problem.left_out(self.file, line, typed, task)


def find_header(rows: list[list[str]], column: str) -> int | None:
    """Which of the first rows names `column`; a title of one cell yields to a wider header."""
    named = [at for at, row in enumerate(rows) if column_key(column) in map(column_key, row)]
    return min(named, key=lambda at: sum(map(bool, rows[at])) == 1, default=None)


def likely_header(rows: list[list[str]]) -> int:
    """For the message about a missing column: the first of the fullest rows."""
    return max(range(len(rows)), key=lambda at: sum(map(bool, rows[at])))


def below_header(file: CorpusFile, above: int, header: list[str], rows: Iterable[Row]) -> TableFile:
    """The table of a header with `above` rows over it."""
    while header and not header[-1]:
        header.pop()
    note = f"{file.name}: what stands above the header was taken for a title." if above else None
    return TableFile(file, header, rows, note)


def delimiter_of(lines: list[str], column: str) -> str:
    """The one that sets `column` apart in the header, or else the most regular one."""

    def fit(delimiter: str) -> tuple[bool, int, int]:
        rows = [split_cells(line, delimiter) for line in lines]
        at = find_header(rows, column)
        width, times = Counter(map(len, rows)).most_common(1)[0]
        return at is not None, 0 if at is None else len(rows[at]), times if width > 1 else 0

    best = max(DELIMITERS, key=fit)
    # With one column, commas and their like belong to the text.
    return "\t" if fit(best)[:2] == (True, 1) else best


def split_cells(line: str, delimiter: str) -> list[str]:
    """One line by itself, forgiving of its quotes."""
    return _quoted(iter([line]), delimiter) or _unquoted(line, delimiter)


def delimited(file: CorpusFile, column: str) -> TableFile:
    """CSV, TSV and their like. The header is the row that names `column`."""
    delimiter = delimiter_of(file.head[:TITLE_ROWS], column)
    first = [split_cells(line, delimiter) for line in file.head[:TITLE_ROWS]]
    at = find_header(first, column)
    at = likely_header(first) if at is None else at
    header_line, header = next(islice(file.rows(), at, None))
    lines = islice(file.lines(), header_line, None)
    above = sum(map(any, first[:at]))
    return below_header(file, above, first[at], _rows(lines, delimiter, len(first[at]), header))


def _rows(lines: Iterator[Line], delimiter: str, width: int, header: str) -> Iterator[Row]:
    padding = _Padding.of(header, delimiter)
    ahead: deque[Line] = deque()  # read in search of a closing quote, and not yet used
    while line := (ahead.popleft() if ahead else next(lines, None)):
        number, text = line
        if '"' not in text:
            yield number, text, padding.unquoted(text)
            continue
        used: list[Line] = []
        cells = _quoted(chain([text], _following(ahead, lines, used)), delimiter)
        typed = [text, *(more for _, more in used)]
        # Many tab-separated files know no quoting: a `"` in them is part of the text.
        plain = delimiter == "\t" and bool(used) and all(t.count("\t") == width - 1 for t in typed)
        if cells and not (plain and width > 1) and (not used or _fills(cells, width)):
            yield number, "\n".join(typed), padding.quoted(typed, cells)
            continue
        ahead.extendleft(reversed(used))
        as_typed = padding.unquoted(text)
        yield number, text, as_typed if delimiter == "\t" else BadRow("a misplaced quotation mark")


@dataclass(frozen=True)
class _Padding:
    """Blanks beside the delimiters are layout if the header has them too, and otherwise text."""

    delimiter: str
    before: bool
    after: bool

    @classmethod
    def of(cls, header: str, delimiter: str) -> "_Padding":
        names = header.split(delimiter)
        return cls(delimiter, any(n[:1] == " " for n in names), any(n[-1:] == " " for n in names))

    def unquoted(self, line: str) -> list[str]:
        cells = line.split(self.delimiter)
        return self._trimmed([cell.lstrip(" ") for cell in cells] if self.before else cells)

    def quoted(self, lines: list[str], bare: list[str]) -> list[str]:
        """The cells of a row with quotes, given what they are without surrounding white space."""
        row = "\n".join(lines)
        if row.rstrip(" ").endswith('"'):
            row = row.rstrip(" ")
        for skips in (self.before, True):  # a blank before an opening quote is always layout
            with suppress(csv.Error):
                cells = next(csv.reader([row], delimiter=self.delimiter, skipinitialspace=skips))
                if [cell.split() for cell in cells] == [cell.split() for cell in bare]:
                    return self._trimmed(cells)
        return bare

    def _trimmed(self, cells: list[str]) -> list[str]:
        return [cell.rstrip(" ") for cell in cells] if self.after else cells


def _following(ahead: deque[Line], lines: Iterator[Line], used: list[Line]) -> Iterator[str]:
    while len(used) < MAX_CELL_LINES and (line := ahead.popleft() if ahead else next(lines, None)):
        used.append(line)
        yield line[1]


def _quoted(lines: Iterator[str], delimiter: str) -> list[str] | None:
    """The first row by the rules of CSV, which takes only the lines that it needs."""
    ended = (line.rstrip(" ") + "\n" for line in lines)
    try:
        cells = next(csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return None
    return [cell.strip() for cell in cells]


def _unquoted(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in line.split(delimiter)]


def _fills(cells: list[str], width: int) -> bool:
    return len(cells) >= width and not any(cells[width:])
