"""Polars frames to and from the store."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import polars as pl
import xxhash

from features.corpora.packed import ROW_GROUP, Packed
from features.errors import UserError
from features.store.files import atomically


def write_frame(frame: pl.DataFrame | Packed, path: Path) -> None:
    # Through memory, because Polars reports a full disk without the error number.
    encoded = io.BytesIO()
    if not isinstance(frame, Packed):
        frame.write_parquet(encoded, row_group_size=ROW_GROUP)
    with atomically(path) as draft:
        draft.write_bytes(frame.parquet if isinstance(frame, Packed) else encoded.getbuffer())


def read_frame(path: Path) -> pl.DataFrame:
    with _explaining_damage(path):
        return scan_frame(path).collect()


def scan_frame(path: Path) -> pl.LazyFrame:
    # Brackets or `layer=9` in the workspace's path must mean nothing.
    rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    with _explaining_damage(path):
        rows.collect_schema()
    return rows


def rows_with(rows: pl.LazyFrame, values: pl.Series) -> pl.DataFrame:
    """Those whose column of the same name holds one of `values`, in the order of `rows`."""
    wanted = pl.col(values.name).is_in(values.cast(pl.Int64).implode())
    # Inside a scan the test is set up anew for each row group, which many values make slow.
    return rows.collect().filter(wanted) if values.len() > 10**5 else rows.filter(wanted).collect()


@contextmanager
def _explaining_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        raise UserError(
            f"{path} is missing or damaged. Restore it from a copy, or delete its folder and run "
            "the command that made it again."
        ) from error


def digest_frames(*frames: pl.DataFrame | tuple[int, Iterator[pl.DataFrame]]) -> str:
    """A name for the frames' values. Polars' own hashes change between its versions.

    A frame may also be given as its height and its parts.
    """
    content = xxhash.xxh3_64()
    for frame in frames:
        height, parts = frame if isinstance(frame, tuple) else (frame.height, iter([frame]))
        first = next(parts)
        content.update(f"{height, first.width}".encode())
        for part in chain([first], parts):
            for rows in part.iter_slices(50_000):
                content.update(_as_csv(rows))
    return content.hexdigest()


def _as_csv(rows: pl.DataFrame) -> memoryview:
    """Empty columns at the end are written as part of the line's ending, which is quicker."""
    width, text = rows.width, io.BytesIO()
    while width > 1 and not rows.to_series(width - 1).count():
        width -= 1
    ending = ',""' * (rows.width - width) + "\n"
    rows[:, :width].write_csv(
        text, include_header=False, quote_style="always", line_terminator=ending
    )
    return text.getbuffer()
