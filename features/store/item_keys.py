"""The key of each item that a set has begun on, by which other sets find its vectors."""

import io
from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from features.errors import UserError
from features.store.files import atomically
from features.store.sets import FeatureSet
from features.store.shards import Shard, checksum, list_shards

_FOLDER = "keys"


def write_keys(feature_set: FeatureSet, block: int, keys: pl.DataFrame) -> None:
    """`item` and `key`, under the block's lock. As a shard's, the file's name vouches for it."""
    encoded = io.BytesIO()
    keys.write_parquet(encoded)
    content = encoded.getbuffer()
    file = Shard(feature_set.folder / _FOLDER, block, keys.height, keys.height, checksum(content))
    with atomically(file.path, draft_name=f"{block:06}") as draft:
        draft.write_bytes(content)


def stored_keys(feature_set: FeatureSet) -> Iterator[pl.DataFrame]:
    """`item`, `key` and `block`, a file at a time. A damaged one only leaves its items unfound."""
    for file in list_shards(feature_set.folder / _FOLDER):
        with suppress(UserError, OSError):
            yield pl.read_parquet(file.read()).with_columns(block=file.block)
