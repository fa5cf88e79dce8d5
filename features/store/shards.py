"""Shard files as a folder's listing shows them. A name says what is inside, and vouches for it."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import xxhash

from features.errors import UserError

_NAME = re.compile(r"(\d+)-(\d+)-(\d+)-([0-9a-f]{16})\.parquet")


@dataclass(frozen=True, slots=True)
class Shard:
    """Some items of one block, at one layer. It never changes."""

    folder: Path
    block: int
    items: int  # those that were left out count too
    rows: int
    checksum: str

    @property
    def name(self) -> str:
        return f"{self.block:06}-{self.items}-{self.rows}-{self.checksum}.parquet"

    @property
    def path(self) -> Path:
        return self.folder / self.name

    def read(self) -> bytes:
        content = self.path.read_bytes()
        if checksum(content) != self.checksum:
            raise damage([self])
        return content

    def is_intact(self) -> bool:
        return checksum(self.path.read_bytes()) == self.checksum


def checksum(content: bytes | memoryview) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def damage(shards: list[Shard]) -> UserError:
    others = f" (and {len(shards) - 1} more)" if len(shards) > 1 else ""
    return UserError(
        f"The shard {shards[0].path}{others} was cut short or altered, so it is not used. "
        "Run `probe features verify --repair`, which rebuilds it."
    )


def list_shards(folder: Path, block: int | None = None) -> list[Shard]:
    prefix = "" if block is None else f"{block:06}-"
    try:
        names = sorted(entry.name for entry in os.scandir(folder) if entry.name.startswith(prefix))
    except FileNotFoundError:
        return []
    matches = filter(None, map(_NAME.fullmatch, names))
    return [Shard(folder, int(m[1]), int(m[2]), int(m[3]), m[4]) for m in matches]


def newly_damaged(folder: Path, shards: list[Shard]) -> list[Shard]:
    """Check the shards whose files have changed since this was last asked of their folder.

    DuckDB opens shards itself, and hashing a whole store before every query would be too slow.
    """
    marker, draft = folder / ".checked", folder / f".checking-{os.getpid()}"
    last_check = marker.stat().st_mtime_ns if marker.exists() else 0
    changed = [
        entry.name
        for entry in os.scandir(folder)
        if entry.name[0] != "." and entry.stat().st_ctime_ns >= last_check
    ]
    if not changed:
        return []
    with suppress(OSError):  # a read-only store is simply checked every time
        draft.touch()
    names = set(changed)
    damaged = [shard for shard in shards if shard.name in names and not shard.is_intact()]
    # A shard that arrived after the caller's listing has not been checked yet.
    complete = not damaged and names <= {shard.name for shard in shards}
    with suppress(OSError):
        draft.replace(marker) if complete else draft.unlink()
    return damaged
