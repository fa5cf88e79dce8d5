"""Polars frames to and from the store."""

import io
from pathlib import Path

import polars as pl
import xxhash

from features.errors import UserError
from features.store.files import atomically


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    # Through memory, because Polars reports a full disk without the error number.
    encoded = io.BytesIO()
    frame.write_parquet(encoded)
    with atomically(path) as draft:
        draft.write_bytes(encoded.getbuffer())


def read_frame(path: Path) -> pl.DataFrame:
    try:
        # Brackets or `layer=9` in the workspace's path must mean nothing.
        return pl.read_parquet(path, glob=False, hive_partitioning=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise UserError(
            f"{path} is missing or damaged. Restore it from a copy, or delete its folder and run "
            "the command that made it again."
        ) from error


def digest_frames(*frames: pl.DataFrame) -> str:
    """A name for the frames' values. Polars' own hashes change between its versions."""
    content = xxhash.xxh3_64()
    for frame in frames:
        content.update(f"{frame.shape}".encode())
        for part in frame.iter_slices(200_000):
            content.update(part.write_csv(include_header=False, quote_style="always").encode())
    return content.hexdigest()
