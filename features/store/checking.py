"""Finding the shards that must not be served: altered ones, and those that repeat another."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from features.store.files import last_change
from features.store.shards import Shard


def by_block(shards: list[Shard]) -> Iterator[list[Shard]]:
    return (list(group) for _, group in groupby(shards, lambda shard: shard.block))


def unsound(block: list[Shard]) -> list[Shard]:
    """Of one block's shards at one layer. They overlap when one store is copied into another."""
    intact = [shard for shard in block if shard.is_intact()]
    bad = [shard for shard in block if shard not in intact]
    if len(intact) > 1:
        from features.store.shard_format import stored_rows  # most queries need no pyarrow

        held: set[int] = set()
        for shard in sorted(intact, key=lambda shard: -shard.items):
            rows = stored_rows(shard.read())
            items = {*rows.columns["item"].tolist(), *rows.left_out}
            if held & items:
                bad.append(shard)
            else:
                held |= items
    return bad


def newly_damaged(folder: Path, shards: list[Shard]) -> list[Shard]:
    """Check the blocks whose files have changed since this was last asked of their folder.

    DuckDB opens shards itself, and hashing a whole store before every query would be too slow.
    """
    marker, draft = folder / ".checked", folder / f".checking-{os.getpid()}"
    last_check = marker.stat().st_mtime_ns if marker.exists() else 0
    changed = {
        entry.name
        for entry in os.scandir(folder)
        if entry.name[0] != "." and last_change(entry.stat()) >= last_check
    }
    if not changed:
        return []
    with suppress(OSError):  # a read-only store is simply checked every time
        draft.touch()
    blocks = (block for block in by_block(shards) if any(each.name in changed for each in block))
    damaged = [shard for block in blocks for shard in unsound(block)]
    # A shard that arrived after the caller's listing has not been checked yet.
    complete = not damaged and changed <= {shard.name for shard in shards}
    with suppress(OSError):
        draft.replace(marker) if complete else draft.unlink()
    return damaged
