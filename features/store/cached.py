"""Tables that follow from a whole corpus. A large one keeps them, so that a small run is cheap."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import polars as pl

from features.errors import UserError
from features.store.corpus import Corpus
from features.store.files import digest, digest_files, lock, read_manifest, write_manifest
from features.store.frames import scan_frame, write_frame

# Raise this when the same corpus and name give another table.
CACHE_VERSION = 1


def cached_table(
    corpus: Corpus, name: object, compute: Callable[[Corpus], pl.DataFrame]
) -> pl.LazyFrame:
    """What `compute` makes of the corpus. `name` holds all else that this depends on."""
    if not corpus.is_large:
        return compute(corpus).lazy()
    path = corpus.cache_folder / f"{digest(CACHE_VERSION, corpus.content, name)}.parquet"
    about = path.with_suffix(".json")
    with suppress(UserError, OSError):  # one that is missing or damaged is made again
        if read_manifest(about)["checksum"] == digest_files([path]):
            return scan_frame(path)
    rows = compute(replace(corpus))  # a copy, so that the tables which it reads are let go
    with suppress(UserError), lock(path.with_name(".lock")):  # a read-only store computes each time
        write_frame(rows, path)
        write_manifest(about, {"checksum": digest_files([path])})
        return scan_frame(path)
    return rows.lazy()
