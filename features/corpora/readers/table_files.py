"""Tables that are not delimited text (JSON Lines, Parquet, xlsx), as rows of strings."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from features.corpora.decoding import CorpusFile
from features.corpora.readers.cells import (
    TITLE_ROWS,
    Row,
    TableFile,
    column_key,
    find_header,
    header_of,
)
from features.corpora.readers.rows import BadRow, json_object
from features.corpora.unpacking import check_size
from features.errors import UserError


class Nested(str):
    """A cell that holds a list or an object, as JSON. As a text or label it is `flat`."""

    flat: str


def json_lines(file: CorpusFile) -> TableFile:
    """The columns are all the keys; a row that lacks one has an empty cell."""
    _refuse_whole_frame(file)
    names: dict[str, str] = {}
    for _, text in file.rows():
        with suppress(BadRow):
            for name in json_object(text):
                names.setdefault(column_key(name), name)

    def rows() -> Iterator[Row]:
        for line, text in file.rows():
            try:
                row = _json_cells(text)
                yield line, text, [row.get(key, "") for key in names]
            except BadRow as problem:
                yield line, text, problem

    return TableFile(file, list(names.values()), rows())


def _refuse_whole_frame(file: CorpusFile) -> None:
    with suppress(BadRow):
        row = json_object(file.head[0]) if len(file.head) == 1 else {}
        is_frame = all(isinstance(value, dict) for value in row.values()) or "data" in row
        if row and is_frame:
            raise UserError(
                f"{file} is one JSON object that holds a whole table, as pandas writes by default. "
                'Save it as JSON Lines: to_json(path, orient="records", lines=True).'
            )


def _json_cells(text: str) -> dict[str, str]:
    row = json_object(text)  # its numbers are strings, which they must not be inside a list
    is_nested = any(isinstance(value, list | dict) for value in row.values())
    typed = json.loads(text, strict=False) if is_nested else row
    return {column_key(name): _cell(value, typed[name]) for name, value in row.items()}


def parquet(file: CorpusFile) -> TableFile:
    """Its rows count as lines, from 1."""
    from pyarrow.parquet import ParquetFile

    def rows() -> Iterator[list[str]]:
        with file.member.open() as stream, _explaining_damage(file, "Parquet"):
            source, size = ParquetFile(stream), 0
            groups = map(source.metadata.row_group, range(source.num_row_groups))
            check_size(file.member.path, sum(group.total_byte_size for group in groups))
            for batch in source.iter_batches(batch_size=256):
                size += batch.nbytes  # a dictionary can hide far more than the metadata shows
                check_size(file.member.path, size)
                columns = [[_cell(v, v) for v in column.to_pylist()] for column in batch.columns]
                yield from map(list, zip(*columns, strict=True))

    with file.member.open() as stream, _explaining_damage(file, "Parquet"):
        names = ParquetFile(stream).schema_arrow.names
    return TableFile(file, names, map(_row, enumerate(rows(), 1)))


def workbook(file: CorpusFile, column: str) -> TableFile:
    """The first worksheet that has `column`."""
    worksheets = _worksheets(file)
    if not worksheets:
        raise UserError(f"{file} is an empty workbook. Give one with a column {column!r}.")
    heads = {name: [cells for _, cells in rows[:TITLE_ROWS]] for name, rows in worksheets.items()}
    name = max(heads, key=lambda name: find_header(heads[name], column) is not None)
    header = header_of(file, [[cell.strip() for cell in row] for row in heads[name]], column)
    blanks = [""] * len(header.names)
    padded = [(line, cells + blanks) for line, cells in worksheets[name][header.rows :]]
    if len(worksheets) > 1:
        header.notes.append(f"Of the worksheets in {file.name}, only {name!r} was read.")
    return TableFile(file, header.names, map(_row, padded), header.notes)


def _worksheets(file: CorpusFile) -> dict[str, list[tuple[int, list[str]]]]:
    """The rows that are not empty, of each worksheet that has any."""
    import openpyxl

    found: dict[str, list[tuple[int, list[str]]]] = {}
    size = 0
    with (
        file.member.open() as stream,
        _explaining_damage(file, "a workbook"),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # about styles and extensions, which we do not read
        for worksheet in openpyxl.load_workbook(stream, read_only=True, data_only=True):
            worksheet.reset_dimensions()  # some programs record a wrong size
            for line, row in enumerate(worksheet.iter_rows(values_only=True), 1):
                cells = [re.sub("(\r|_x000D_)\n", "\n", _as_text(value)) for value in row]
                size += 8 * (len(cells) + 1) + sum(map(len, cells))  # empty cells cost memory too
                check_size(file.member.path, size)
                if any(map(str.strip, cells)):
                    found.setdefault(worksheet.title, []).append((line, cells))
    return found


def _row(numbered: tuple[int, list[str]]) -> Row:
    line, cells = numbered
    return line, "\t".join(flat(cell).strip() for cell in cells).rstrip(), cells


def flat(cell: str) -> str:
    return cell.flat if isinstance(cell, Nested) else cell


def _cell(value: object, typed: object) -> str:
    if not isinstance(value, list | dict):
        return _as_text(value)
    cell = Nested(json.dumps(typed, ensure_ascii=False, default=str))
    cell.flat = _as_text(value)
    return cell


def _as_text(value: object) -> str:
    match value:
        case None:
            return ""
        case bytes():
            return value.decode(errors="backslashreplace")
        case list() if all(isinstance(item, str) for item in value):  # a tokenised text
            return " ".join(value).strip()
        case bool() | list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


@contextmanager
def _explaining_damage(file: CorpusFile, kind: str) -> Iterator[None]:
    # Neither library has one error for a damaged file.
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"{file} cannot be read as {kind}: {error}. Save it again, or as CSV."
        ) from error
