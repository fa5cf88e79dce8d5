"""The rows of a query, on the terminal or in a file. One batch is in memory at a time."""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import polars as pl
from rich.cells import cell_len
from rich.console import Console

from features import UserError
from features.messages import printable, tell
from features.query.queries import Answer
from features.store.layout import Store
from probes.running.terminal import show_table
from probes.shared.display.tables import Table, as_csv

RowFormat = Literal["table", "csv", "json", "parquet"]
ROWS_ON_A_TERMINAL = 40
_ENDINGS: dict[str, RowFormat] = {
    **{".csv": "csv", ".json": "json", ".parquet": "parquet"},
    **{".txt": "table", "": "table"},
}
_LONGEST_WHOLE_LIST = 8


def format_for(form: RowFormat | None, output: Path | None) -> RowFormat:
    """Without a format, a file's ending decides, or else it is a table."""
    if output is None:
        if form == "parquet":
            raise UserError("Parquet goes to a file. Add --output FILE.parquet.")
        return form or "table"
    if form is None and output.suffix.lower() not in _ENDINGS:
        raise UserError(
            f"The extension of {output} names no format. "
            "Use .csv, .json, .parquet or .txt, or --format."
        )
    return form or _ENDINGS[output.suffix.lower()]


def check_output(store: Store, output: Path | None) -> None:
    """For a run's rows. Call it before the work, so that a mistake costs no forward pass."""
    from features.store.importing import is_corpus_file  # `probe sql` starts without the readers

    format_for(None, output)
    if output and is_corpus_file(store, output):
        raise UserError(
            f"--output would replace {output}, which a corpus is read from. Name another."
        )


def save_rows(store: Store, rows: pl.DataFrame, output: Path) -> None:
    check_output(store, output)  # again, since the run may have been the first to read that file
    write_rows(iter([rows]), format_for(None, output), output)


def show_rows(answer: Answer, form: RowFormat, output: Path | None) -> None:
    if form == "table" and output is None and Console().is_terminal:
        _show_first_rows(answer)
    else:
        write_rows(answer.batches(), form, output)


def write_rows(batches: Iterator[pl.DataFrame], form: RowFormat, output: Path | None) -> None:
    """There is at least one batch."""
    if form != "parquet":
        write_output(output, {"table": _table, "csv": _csv, "json": _json}[form](batches))
    elif output:
        from pyarrow.parquet import ParquetWriter

        first = next(batches).to_arrow()
        # No dictionary shortens a vector's numbers, and trying takes most of the time.
        options = {"use_dictionary": False}
        with _replacing(output) as draft, ParquetWriter(draft, first.schema, **options) as writer:
            writer.write_table(first)
            for batch in batches:
                writer.write_table(batch.to_arrow())


def write_output(path: Path | None, parts: Iterable[str]) -> None:
    if path is None:
        sys.stdout.writelines(parts)
        return
    with _replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(parts)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A query that fails late leaves no short file, and spares an earlier one."""
    target = path.resolve()
    in_place = path.exists() and not path.is_file()  # such as a named pipe
    draft = path if in_place else target.with_name(f".{target.name}.draft")
    try:
        yield draft
        if not in_place:
            draft.replace(target)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}. Choose another --output."
        ) from error
    finally:
        if not in_place and draft.exists():
            draft.unlink()
    tell(f"Wrote {path}.", level="status")


def _show_first_rows(answer: Answer) -> None:
    with closing(answer.batches()) as batches:
        rows, has_more = next(batches), next(batches, None) is not None
    shown = rows.head(ROWS_ON_A_TERMINAL)
    show_table(Table("", pl.DataFrame(list(map(_for_people, shown)))))
    if (total := answer.count() if has_more else rows.height) > shown.height:
        print(f"The first {shown.height} of {total:,} rows. A pipe or --output gets all.")


def _table(batches: Iterator[pl.DataFrame]) -> Iterator[str]:
    """A column is as wide as its longest cell in the batch, or in an earlier one."""
    widths: dict[str, int] = {}
    for number, batch in enumerate(batches):
        columns = []
        for column in batch:
            name = printable(column.name)
            cells = ["–" if cell is None else printable(cell) for cell in _for_people(column)]
            width = widths[name] = max(widths.get(name, 0), *map(cell_len, [name, *cells]))
            cells = cells if number else [name, "─" * width, *cells]
            pad = str.rjust if column.dtype.is_numeric() else str.ljust
            columns.append([pad(cell, width + len(cell) - cell_len(cell)) for cell in cells])
        yield from ("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))


def _csv(batches: Iterator[pl.DataFrame]) -> Iterator[str]:
    for number, batch in enumerate(batches):
        cells = pl.DataFrame(list(map(_for_csv, batch)))
        yield as_csv(cells)[len(as_csv(cells.clear())) if number else 0 :]


def _json(batches: Iterator[pl.DataFrame]) -> Iterator[str]:
    before = "["
    for batch in batches:
        keys = [json.dumps(name) for name in batch.columns]
        for row in zip(*map(_as_json, batch), strict=True):
            yield before + "{" + ", ".join(map("{}: {}".format, keys, row)) + "}"
            before = ", "
    yield "[]\n" if before == "[" else "]\n"


def _for_people(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.List):  # so that a vector's other values never reach Python
        starts, sizes = column.list.head(_LONGEST_WHOLE_LIST).to_list(), column.list.len()
        cells = list(map(_abridged, starts, sizes))
    else:
        cells = list(map(_abridged, column.to_list()))
    return pl.Series(column.name, cells, pl.String)


def _abridged(value: Any, size: int | None = None) -> str | None:
    if isinstance(value, list):
        size = size or len(value)
        rest = f", … {size:,} in all" if size > _LONGEST_WHOLE_LIST else ""
        parts = (str(_abridged(part)) for part in (value[:3] if rest else value))
        return f"[{', '.join(parts)}{rest}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    return None if value is None else str(value)


def _for_csv(column: pl.Series) -> pl.Series:
    kind = column.dtype
    if kind.is_numeric() or kind in (pl.String, pl.Boolean, pl.Date, pl.Datetime):
        return column
    cells = _as_json(column) if kind.is_nested() else list(map(str, column))
    return pl.Series(column.name, cells, pl.String).set(column.is_null(), None)


def _as_json(column: pl.Series) -> list[str]:
    if column.dtype not in (pl.List(pl.Float32), pl.List(pl.Float64)):
        return [json.dumps(_jsonable(value), default=str) for value in column.to_list()]
    # Polars writes a vector's numbers many times faster.
    number = pl.when(pl.element().is_finite()).then(pl.element().cast(pl.Float64).cast(pl.String))
    numbers = column.list.eval(number.otherwise(pl.lit("null"))).list.join(", ")
    return ("[" + numbers + "]").fill_null("null").to_list()


def _jsonable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _jsonable(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_jsonable(part) for part in value]
    if isinstance(value, Decimal):  # DuckDB's type for a sum of integers
        return int(value) if value == int(value) else float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
