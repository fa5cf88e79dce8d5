"""CSV, TSV and their like. The rows are parsed as `csv` does, in a dialect chosen once a file."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

from features.corpora.decoding import MAX_LINE, CorpusFile, Line
from features.corpora.readers.cells import (
    TITLE_ROWS,
    Row,
    TableFile,
    Wanted,
    fills,
    find_header,
    header_of,
)
from features.corpora.readers.rows import BadRow
from features.errors import UserError

DELIMITERS = "\t,;|"
MAX_ROW = MAX_LINE  # characters, over all of a row's lines
_NAME = re.compile(r"[\w.+-]*", re.ASCII)
_THOUSANDS = re.compile(r"\d,\d{3}\b")

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW))


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    quoting: bool = True
    escape: str | None = None  # R's write.table puts a backslash before a quote
    # Blanks beside the delimiters are layout if the header has them too, and otherwise text.
    padded_before: bool = False
    padded_after: bool = False


def has_columns(file: CorpusFile, wanted: Wanted) -> bool:
    """Whether a file whose name does not tell is a table, and not prose with commas."""
    delimiter = _delimiter_of(file.head[:TITLE_ROWS], wanted)
    rows = [split_cells(line, delimiter) for line in file.head]
    at = find_header(rows[:TITLE_ROWS], wanted)
    if at is not None and len(rows[at]) > 1:
        return 2 * sum(len(row) == len(rows[at]) for row in rows[at + 1 :]) >= len(rows) - at - 1
    if len(rows) < 3 or len(rows[0]) == 1 or any(len(row) != len(rows[0]) for row in rows):
        return rows[0] == ["text"]
    if delimiter == "\t":
        return True
    unquoted = re.sub('"[^"]*"', "", file.head[0])
    if f"{delimiter} " in unquoted or all(map(_THOUSANDS.search, file.head)):
        return False
    # A table has a header of names, or a column of ids or labels.
    return any(all(map(_NAME.fullmatch, cells)) for cells in (rows[0], *zip(*rows, strict=True)))


def delimited(file: CorpusFile, wanted: Wanted) -> TableFile:
    delimiter = _delimiter_of(file.head[:TITLE_ROWS], wanted)
    first = [split_cells(line, delimiter) for line in file.head[:TITLE_ROWS]]
    header = header_of(file, first, wanted)
    start, typed = next(islice(file.rows(), header.rows - 1, None)) if header.rows else (0, "")
    names = typed.split(delimiter)
    dialect = _Dialect(
        delimiter,
        padded_before=any(name.startswith(" ") for name in names),
        padded_after=any(name.endswith(" ") for name in names),
    )
    width, is_quoted = len(first[header.rows - 1] if header.rows else header.names), '"' in typed
    if _has_row_names(first[header.rows :], width, is_quoted):
        header.names.insert(0, "")
        header.notes.append(f"{file.name}: the first column has no header, so it holds row names.")
        width += 1
    if file.options.quoting is not None:
        dialect = replace(dialect, quoting=file.options.quoting)
    elif delimiter == "\t" and not is_quoted:
        quoting, notes = _knows_quoting(file, start, dialect, width)
        dialect, header.notes = replace(dialect, quoting=quoting), header.notes + notes
    if is_quoted and dialect.quoting and _escapes_quotes(file, start, dialect):
        dialect = replace(dialect, escape="\\")
    return TableFile(file, header.names, _sound_rows(file, start, dialect), header.notes)


def _delimiter_of(lines: list[str], wanted: Wanted) -> str:
    """The one that sets the wanted names apart in the header, or else the most regular one."""

    def fit(delimiter: str) -> tuple[bool, int, int]:
        rows = [split_cells(line, delimiter) for line in lines]
        at = find_header(rows, wanted)
        width, times = Counter(map(len, rows)).most_common(1)[0]
        return at is not None, 0 if at is None else len(rows[at]), times if width > 1 else 0

    best = max(DELIMITERS, key=fit)
    # With one column, commas and their like belong to the text.
    return "\t" if fit(best)[:2] == (True, 1) else best


def split_cells(line: str, delimiter: str) -> list[str]:
    """One line by itself and bare of white space, to tell what kind of file it is from."""
    try:
        cells = next(
            csv.reader([line.rstrip(" ")], delimiter=delimiter, skipinitialspace=True, strict=True)
        )
    except csv.Error:
        cells = line.split(delimiter)
    return [cell.strip() for cell in cells]


def _has_row_names(rows: list[list[str]], width: int, header_is_quoted: bool) -> bool:
    """R writes them before each row, and gives them no place in the header."""
    longer = [row for row in rows if len(row) == width + 1]
    names = {row[0] for row in longer}
    if not (2 * len(longer) > len(rows) and len(names) == len(longer)):
        return False
    return any(row[-1] for row in longer) and (header_is_quoted or all(map(str.isdigit, names)))


def _knows_quoting(
    file: CorpusFile, start: int, dialect: _Dialect, width: int
) -> tuple[bool, list[str]]:
    """Whether a tab-separated file quotes its cells, and a note unless its rows prove that."""
    if not any(re.search(r'(^|\t) *"', text) for _, text in file.lines() if '"' in text):
        return False, []
    pro = contra = 0
    for _, typed, cells in _rows(file, start, dialect):
        if '"' not in typed:
            continue
        tabs = [line.count("\t") for line in typed.split("\n")]
        swallows_rows = len(tabs) > 1 and width > 1 and set(tabs) == {width - 1}
        if isinstance(cells, BadRow) or not fills(cells, width) or swallows_rows:
            contra += 1
        elif any('"' in cell and cell.replace('"', '""') not in typed for cell in cells):
            contra += 1  # a writer that quotes would have doubled it
        else:
            pro += any(re.search('["\t\n]', cell) for cell in cells)
    if pro and not contra:
        return True, []
    if pro > contra or not contra:
        return True, [
            f"{file.name}: quotation marks around a cell were removed. If they are part of the "
            "text, give --no-quoting."
        ]
    return False, [
        f"{file.name} does not follow CSV's rules for quotation marks, so they were all kept as "
        "text. --quoting overrules that."
    ]


def _escapes_quotes(file: CorpusFile, start: int, dialect: _Dialect) -> bool:
    def broken(each: _Dialect) -> int:
        return sum(isinstance(cells, BadRow) for _, _, cells in _rows(file, start, each))

    has_escapes = any('\\"' in text for _, text in file.lines())
    return has_escapes and broken(replace(dialect, escape="\\")) < broken(dialect)


def _sound_rows(file: CorpusFile, start: int, dialect: _Dialect) -> Iterator[Row]:
    """After a quote that runs over lines and is not closed, nobody can tell where rows begin."""
    for line, typed, cells in _rows(file, start, dialect):
        if len(typed) > MAX_ROW:
            raise UserError(
                f"{file}, line {line}: the row is longer than the limit of {MAX_ROW:,} characters. "
                "Shorten it, or close its quotation mark."
            )
        if isinstance(cells, BadRow) and "\n" in typed:
            raise UserError(
                f"{file}, line {line}: a quotation mark opens a cell and is not properly closed: "
                f"{typed[:60]!r}. Fix it or, if such marks are just text, give --no-quoting."
            )
        yield line, typed, cells


def _rows(file: CorpusFile, start: int, dialect: _Dialect) -> Iterator[Row]:
    """Those below line `start`."""
    lines = islice(file.lines(), start, None)
    # A blank before an opening quote is always layout.
    padded_quote = re.compile(f'(?:^|{re.escape(dialect.delimiter)}) +"(?!")')
    is_padded = dialect.padded_before or dialect.padded_after
    for line, text in lines:
        if text and '"' not in text and not is_padded:  # most rows, and they need no parser
            yield line, text, text.split(dialect.delimiter)
            continue
        typed: list[str] = []
        reader = csv.reader(
            _taken(chain([(line, text)], lines), typed, dialect),
            delimiter=dialect.delimiter,
            quoting=csv.QUOTE_MINIMAL if dialect.quoting else csv.QUOTE_NONE,
            skipinitialspace=dialect.padded_before
            or (dialect.quoting and ' "' in text and bool(padded_quote.search(text))),
            strict=True,
        )
        try:
            cells = next(reader)
        except csv.Error:
            yield line, "\n".join(typed), BadRow("a misplaced quotation mark")
            continue
        trimmed = [cell.rstrip(" ") for cell in cells] if dialect.padded_after else cells
        yield line, "\n".join(typed), trimmed


def _taken(lines: Iterator[Line], typed: list[str], dialect: _Dialect) -> Iterator[str]:
    """Lines for the parser, which takes those of one row. They are kept in `typed`."""
    quotes = 0
    for _, text in lines:
        typed.append(text)
        # Not `escapechar`, which would swallow every other backslash too.
        text = text.replace(f'{dialect.escape}"', '""') if dialect.escape else text
        quotes += text.count('"')
        is_closed = dialect.quoting and quotes % 2 == 0 and text.rstrip(" ").endswith('"')
        yield (text.rstrip(" ") if is_closed else text) + "\n"
