"""Shard files as a folder's listing shows them. A name says what is inside, and vouches for it."""

import os
import re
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
        f"The shard {shards[0].path}{others} is cut short, altered, or repeats another's rows, so "
        "it is not used. Run `probe features verify --repair`, which rebuilds it."
    )


def list_shards(folder: Path, block: int | None = None) -> list[Shard]:
    prefix = "" if block is None else f"{block:06}-"
    try:
        names = sorted(entry.name for entry in os.scandir(folder) if entry.name.startswith(prefix))
    except FileNotFoundError:
        return []
    matches = filter(None, map(_NAME.fullmatch, names))
    return [Shard(folder, int(m[1]), int(m[2]), int(m[3]), m[4]) for m in matches]
