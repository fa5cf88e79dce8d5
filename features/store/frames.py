"""Polars frames to and from the store."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import xxhash

from features.errors import UserError
from features.store.files import write_durably

ROW_GROUP = 16_384  # small, so that some sentences' rows can be read without most others


def write_frame(frame: pl.DataFrame | pl.LazyFrame, path: Path) -> None:
    # Through memory, because Polars reports a full disk without the error number.
    encoded = io.BytesIO()
    frame.lazy().sink_parquet(encoded, row_group_size=ROW_GROUP)
    write_durably(path, encoded.getbuffer())


def read_frame(path: Path, *more: Path, columns: Sequence[str] = ("*",)) -> pl.DataFrame:
    """Several files must have the same columns."""
    with _explaining_damage(f"A file in {path.parent}" if more else path):
        rows = pl.scan_parquet([path, *more], glob=False, hive_partitioning=False)
        return rows.select(columns).collect()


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
def _explaining_damage(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        raise UserError(
            f"{path} is missing or damaged. Restore it from a copy, or delete its folder and run "
            "the command that made it again."
        ) from error


def digest_frames(*frames: pl.DataFrame) -> str:
    """A name for the frames' values. Polars' own hashes change between its versions."""
    content = xxhash.xxh3_64()
    for frame in frames:
        text = io.BytesIO()
        frame.write_csv(text, include_header=False, quote_style="always")
        content.update(f"{frame.shape}".encode())
        content.update(text.getbuffer())
    return content.hexdigest()
