"""A frame or a list of texts as a corpus's file, which the store keeps since nobody else does."""

import io
from collections.abc import Iterable
from os import PathLike
from os.path import isfile
from pathlib import Path
from typing import Any

import polars as pl
import xxhash

from features.errors import UserError
from features.store.files import write_durably
from features.store.layout import Store


def as_file(store: Store, data: Any) -> Path:
    """A path as it is; a Polars or pandas frame, or some strings, saved as Parquet."""
    if isinstance(data, str | PathLike):
        return Path(data).expanduser()
    content = _parquet(data)
    path = store.root / "frames" / xxhash.xxh3_64_hexdigest(content) / "frame.parquet"
    if not path.exists():
        with store.lock("frames"):
            write_durably(path, content)
    return path


def _parquet(data: Any) -> bytes:
    file = io.BytesIO()
    try:
        _frame(data).write_parquet(file)
    except (pl.exceptions.PolarsError, ValueError, TypeError) as error:
        raise UserError(
            f"The frame cannot be stored: {error}. Give each column one type."
        ) from error
    return file.getvalue()


def _frame(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy().collect()
    if hasattr(data, "to_parquet") and hasattr(data, "index"):  # pandas, without importing it
        return pl.DataFrame(pl.from_pandas(data, include_index=any(data.index.names)))
    texts = list(data) if isinstance(data, Iterable) and not hasattr(data, "items") else None
    texts = data.tolist() if hasattr(data, "tolist") else texts
    if not isinstance(texts, list) or not texts or not all(isinstance(t, str) for t in texts):
        raise UserError(
            "A corpus is made from paths, a Polars or pandas frame, or a list of strings; "
            f"got {str(data)[:60]!r}."
        )
    if blank := [index for index, text in enumerate(texts) if not text.strip()]:
        raise UserError(f"The text at index {blank[0]} is empty. Leave it out.")
    if all(map(isfile, texts)):
        raise UserError(
            "A list is read as texts, but these are file names. Pass each as an argument of its "
            "own: add_corpus(name, *paths)."
        )
    return pl.DataFrame({"text": texts})
