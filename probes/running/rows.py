"""The rows of a query, on the terminal or in a file."""

import json
import math
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import polars as pl
from rich.console import Console

from features.errors import UserError
from features.messages import notice
from probes.running.terminal import show_table
from probes.shared.display.tables import Table, as_csv

QueryFormat = Literal["table", "csv", "json"]
ROWS_ON_A_TERMINAL = 200
_ENDINGS: dict[str, QueryFormat] = {".csv": "csv", ".json": "json", ".txt": "table", "": "table"}


def show_rows(rows: pl.DataFrame, form: QueryFormat | None, output: Path | None = None) -> None:
    """A query's result. Without a format, a file's ending decides, or else it is a table."""
    if form is None and output:
        if output.suffix.lower() not in _ENDINGS:
            raise UserError(
                f"The ending of {output} names no format. Use .csv, .json or .txt, or --format."
            )
        form = _ENDINGS[output.suffix.lower()]
    write_output(output, _formatted(rows, form, Console(force_terminal=False if output else None)))


def write_output(path: Path | None, text: str) -> None:
    if path is None:
        sys.stdout.write(text)
        return
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. Choose another --output."
        ) from error
    notice(f"Wrote {path}.")


def _formatted(rows: pl.DataFrame, form: QueryFormat | None, console: Console) -> str:
    if form == "json":
        return (
            json.dumps([_jsonable(row) for row in rows.iter_rows(named=True)], default=str) + "\n"
        )
    if form == "csv":
        return as_csv(_flat(rows, _as_text))
    shown = rows.head(ROWS_ON_A_TERMINAL) if console.is_terminal else rows
    cut = f"The first {shown.height} of {rows.height:,} rows; --format csv gives all."
    table = Table("", _flat(shown, _abridged, floats=True), cut if len(shown) < len(rows) else "")
    with console.capture() as captured:
        show_table(table, console=console)
    return captured.get()


def _flat(rows: pl.DataFrame, show: Any, floats: bool = False) -> pl.DataFrame:
    """With lists, structs and other values that are no plain cell turned into text."""

    def is_cell(kind: pl.DataType) -> bool:
        simple = kind.is_numeric() or kind in (pl.String, pl.Boolean, pl.Date, pl.Datetime)
        return simple and not (floats and kind.is_float())

    return pl.DataFrame(
        [
            column
            if is_cell(column.dtype)
            else pl.Series(
                column.name, [None if v is None else show(v) for v in column.to_list()], pl.String
            )
            for column in rows
        ]
    )


def _as_text(value: Any) -> str:
    return (
        json.dumps(_jsonable(value), default=str) if isinstance(value, list | dict) else str(value)
    )


def _abridged(value: Any) -> str:
    if isinstance(value, list):
        rest = f", … {len(value):,} in all" if len(value) > 8 else ""
        return f"[{', '.join(map(_abridged, value[:3] if rest else value))}{rest}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _jsonable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _jsonable(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_jsonable(part) for part in value]
    if isinstance(value, Decimal):  # DuckDB's type for a sum of integers
        return int(value) if value == int(value) else float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
