"""Any kind of table as rows of strings: delimited text, JSON, Parquet, Arrow or a workbook."""

import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any

from features.corpora.decoding import CorpusFile
from features.corpora.readers.cells import (
    TITLE_ROWS,
    Row,
    TableFile,
    Wanted,
    as_cell,
    column_key,
    find_header,
    header_of,
    listed,
)
from features.corpora.readers.delimited import delimited
from features.corpora.readers.rows import BadRow, json_object, mostly
from features.corpora.unpacking import check_size
from features.errors import UserError

Sheet = list[tuple[int, list[str]]]  # the rows that are not empty, with their numbers


def tables_in(file: CorpusFile, wanted: Wanted) -> list[TableFile]:
    """One, but for a workbook. Where rows are not lines of text, they count as lines, from 1."""
    match file.container:
        case "workbook":
            return _workbook(file, wanted)
        case "Parquet" | "Arrow" | "Arrow stream":
            return [_arrow(file)]
        case "JSON array":
            with _explaining_damage(file, "one JSON array"):
                objects = list(map(json.dumps, json.loads(file.text(), strict=False)))
            return [_objects(file, lambda: enumerate(objects, 1))]
    if not is_json_lines(file):
        return [delimited(file, wanted)]
    _refuse_whole_frame(file)
    return [_objects(file, file.rows)]


def is_json_lines(file: CorpusFile) -> bool:
    return mostly(file.head, lambda line: re.fullmatch(r'\s*\{\s*".*\}\s*', line))


def _objects(file: CorpusFile, lines: Callable[[], Iterable[tuple[int, str]]]) -> TableFile:
    """The columns are all the keys; a row that lacks one has an empty cell."""
    names: dict[str, str] = {}
    for _, text in lines():
        with suppress(BadRow):
            for name in json_object(text):
                names.setdefault(column_key(name), name)

    def rows() -> Iterator[Row]:
        for line, text in lines():
            try:
                row = {column_key(name): value for name, value in json_object(text).items()}
                yield line, text, [as_cell(row.get(key)) for key in names]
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
                'Save its rows as a list: to_json(path, orient="records").'
            )


def _arrow(file: CorpusFile) -> TableFile:
    with _batches(file) as (schema, _):
        about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        features = about.get("info", {}).get("features", {})
        classes = [_class_names(features.get(name)) for name in schema.names]

    def rows() -> Iterator[list[str]]:
        size = 0
        with _batches(file) as (_, batches):
            for batch in batches:
                size += batch.nbytes  # a dictionary can hide far more than the metadata shows
                check_size(file.member.path, size)
                for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    yield list(map(as_cell, map(_named, values, classes)))

    return TableFile(file, schema.names, map(_row, count(1), rows()))


@contextmanager
def _batches(file: CorpusFile) -> Iterator[tuple[Any, Iterable[Any]]]:
    """With their schema."""
    from pyarrow import ipc, parquet

    with file.member.open() as stream, _explaining_damage(file, str(file.container)):
        if file.container == "Parquet":
            source = parquet.ParquetFile(stream)
            groups = map(source.metadata.row_group, range(source.num_row_groups))
            check_size(file.member.path, sum(group.total_byte_size for group in groups))
            yield source.schema_arrow, source.iter_batches(batch_size=256)
        elif file.container == "Arrow":
            source = ipc.open_file(stream)
            yield source.schema, map(source.get_batch, range(source.num_record_batches))
        else:
            source = ipc.open_stream(stream)
            yield source.schema, source


def _class_names(feature: Any) -> dict[int, str | None]:
    """Of a `ClassLabel` of Hugging Face's `datasets`, or a list of them. -1 is no label."""
    if isinstance(feature, list):
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return {}
    if feature.get("_type") == "ClassLabel":
        return {-1: None, **dict(enumerate(feature.get("names", ())))}
    return _class_names(feature.get("feature"))


def _named(value: Any, classes: dict[int, str | None]) -> Any:
    if classes and isinstance(value, list):
        return [_named(each, classes) for each in value]
    return classes.get(value, value) if classes else value


def _workbook(file: CorpusFile, wanted: Wanted) -> list[TableFile]:
    sheets = _sheets(file)
    if not sheets:
        raise UserError(f"{file} is an empty workbook. Give one with a column {wanted[0][0]!r}.")
    heads = {
        name: [[cell.strip() for cell in cells] for _, cells in rows[:TITLE_ROWS]]
        for name, rows in sheets.items()
    }
    fitting = [name for name in sheets if find_header(heads[name], wanted) is not None]
    chosen, tables = _chosen_sheets(file, list(sheets), fitting or list(sheets)), []
    for name in chosen:
        part = file.part(name) if len(chosen) > 1 else file
        header = header_of(part, heads[name], wanted)
        if len(chosen) < len(sheets):
            header.notes.append(f"Of the sheets of {file.name}, only {listed(chosen)} was read.")
        blanks = [""] * len(header.names)
        rows = [_row(line, cells + blanks) for line, cells in sheets[name][header.rows :]]
        tables.append(TableFile(part, header.names, rows, header.notes))
    return tables


def _chosen_sheets(file: CorpusFile, names: list[str], fitting: list[str]) -> list[str]:
    given = file.options.sheet
    if named := [name for name in names if column_key(name) == column_key(given or "")]:
        return [given] if given in names else named[:1]
    if given == "all" or (given is None and len(fitting) == 1):
        return fitting
    problem = f"no sheet {given!r} with rows" if given else "several sheets that may be meant"
    raise UserError(
        f"{file} has {problem}. Give --sheet all, or name one of "
        f"{listed(names if given else fitting)} with --sheet."
    )


def _sheets(file: CorpusFile) -> dict[str, Sheet]:
    import openpyxl

    found: dict[str, Sheet] = {}
    size = 0
    with (
        file.member.open() as stream,
        _explaining_damage(file, "a workbook"),
        # They are about styles and extensions, which we do not read.
        warnings.catch_warnings(action="ignore"),
    ):
        for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True):
            sheet.reset_dimensions()  # some programs record a wrong size
            for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
                cells = [re.sub("(\r|_x000D_)\n", "\n", as_cell(value)) for value in row]
                size += 8 * (len(cells) + 1) + sum(map(len, cells))  # empty cells cost memory too
                check_size(file.member.path, size)
                if any(map(str.strip, cells)):
                    found.setdefault(sheet.title, []).append((line, cells))
    return found


def _row(line: int, cells: list[str]) -> Row:
    return line, "\t".join(map(str.strip, cells)).rstrip(), cells


@contextmanager
def _explaining_damage(file: CorpusFile, kind: str) -> Iterator[None]:
    # No library has one error for a damaged file.
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"{file} cannot be read as {kind}: {error}. Save it again, or as CSV."
        ) from error
