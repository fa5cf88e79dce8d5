"""Shard files as a folder's listing shows them. A name says what is inside, and vouches for it."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import xxhash

from features.errors import UserError
from features.store.files import atomically, last_change

REPAIR = "Run `probe features verify --repair`, which rebuilds it."
_NAME = re.compile(r"([0-9a-f]{16})-(\d+)-([0-9a-f]{16})\.parquet")


class Shard(NamedTuple):
    """One block's vectors at one layer, or its keys. It never changes."""

    folder: Path
    block: str
    rows: int
    checksum: str

    @property
    def name(self) -> str:
        return f"{self.block}-{self.rows}-{self.checksum}.parquet"

    @property
    def path(self) -> str:
        """As text: a store may have 100,000 shards, and a `Path` is slow to make."""
        return f"{self.folder}{os.sep}{self.name}"

    def read(self) -> bytes:
        try:
            content = Path(self.path).read_bytes()
        except FileNotFoundError as error:
            raise deleted_meanwhile() from error
        if _checksum(content) != self.checksum:
            raise UserError(f"{describe_damage(self)} {REPAIR}")
        return content

    def is_intact(self) -> bool:
        return _checksum(Path(self.path).read_bytes()) == self.checksum


def save_shard(folder: Path, block: str, rows: int, content: bytes | memoryview) -> None:
    """Under the block's lock. An earlier attempt's goes, since its rows may be other ones."""
    shard = Shard(folder, block, rows, _checksum(content))
    with atomically(Path(shard.path), draft_name=block) as draft:
        draft.write_bytes(content)
        for name in os.listdir(folder):  # noqa: PTH208
            if name.startswith(f"{block}-") and name != shard.name:
                (folder / name).unlink()


def _checksum(content: bytes | memoryview) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def list_shards(folder: Path, blocks: Collection[str] | None = None) -> dict[str, Shard]:
    """By block: all of them, or those of some blocks."""
    try:
        names = sorted(name for name in os.listdir(folder) if blocks is None or name[:16] in blocks)  # noqa: PTH208
    except FileNotFoundError:
        return {}
    matches = filter(None, map(_NAME.fullmatch, names))
    return {match[1]: Shard(folder, match[1], int(match[2]), match[3]) for match in matches}


def newly_damaged(folder: Path, shards: Collection[Shard]) -> list[Shard]:
    """Check those of a folder's shards that have changed since this was last asked.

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
    damaged = [shard for shard in shards if shard.name in changed and not shard.is_intact()]
    # A shard that arrived after the caller's listing has not been checked yet.
    complete = not damaged and {name[:16] for name in changed} <= {each.block for each in shards}
    with suppress(OSError):
        draft.replace(marker) if complete else draft.unlink()
    return damaged


def describe_damage(shard: Shard) -> str:
    return f"The shard {shard.path} is cut short or altered, so it is not used."


def deleted_meanwhile() -> UserError:
    return UserError(
        "Some of the vectors were deleted while this command needed them, as by `probe features "
        "rm`. Run the command again, which builds them anew."
    )
