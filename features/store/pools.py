"""A pool: all stored vectors of one recipe, whichever corpus they were built for.

Items that were run together are a block. It has a shard at each of its layers, a table of its
keys, and the items themselves, from which any worker can build it again.
"""

import gzip
import io
import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
from filelock import BaseFileLock

from features.errors import UserError
from features.extraction.changes import Change
from features.extraction.components import Component
from features.extraction.inputs import Input, Item
from features.extraction.requests import Layer
from features.store.files import atomically, explaining_disk_faults, remove
from features.store.layout import Store
from features.store.shards import Shard, list_shards, save_shard

KEYS = pl.Schema(
    {
        "key": pl.Int64,
        "block": pl.String,
        "item": pl.Int32,  # its number in the block's shards
        "start": pl.Int32,  # its first row there
        "rows": pl.Int32,
        "left_out": pl.String,  # why it has no rows
    }
)
_NO_LAYER = "output"


@dataclass(frozen=True, eq=False)
class Found:
    """Where some items are stored."""

    keys: pl.DataFrame  # as KEYS. An item is in several blocks if its layers were built apart.
    shards: dict[Layer, dict[str, Shard]]

    def at(self, layer: Layer) -> pl.DataFrame:
        """One row for each item that this layer has."""
        blocks = frozenset(self.shards[layer])
        if blocks not in self._by_blocks:
            here = self.keys.filter(pl.col("block").is_in(list(blocks)))
            self._by_blocks[blocks] = here.unique("key", keep="first", maintain_order=True)
        return self._by_blocks[blocks]

    def has_all(self, count: int) -> bool:
        return all(self.at(layer).height == count for layer in self.shards)

    @cached_property
    def _by_blocks(self) -> dict[frozenset[str], pl.DataFrame]:
        """Most layers have the same blocks."""
        return {}


@dataclass(frozen=True)
class Pool:
    store: Store
    id: str  # its recipe's

    def __reduce__(self) -> tuple[object, ...]:
        """A worker reads the keys for itself."""
        return Pool, (self.store, self.id)

    @property
    def folder(self) -> Path:
        return self.store.vectors / self.id

    def lock(self, name: str = "pool") -> BaseFileLock:
        """Of a block; or, for pointing at blocks and deleting them, of the whole pool."""
        return self.store.lock(f"{self.id}/{name}")

    def layer_folder(self, layer: Layer) -> Path:
        return self.folder / (_NO_LAYER if layer is None else f"layer-{layer:02}")

    def layers(self) -> list[Layer]:
        if self.layer_folder(None).exists():
            return [None]
        numbers = (int(path.name.removeprefix("layer-")) for path in self.folder.glob("layer-*"))
        return [*sorted(numbers)]

    def shards(self, layer: Layer, blocks: Collection[str] | None = None) -> dict[str, Shard]:
        return list_shards(self.layer_folder(layer), blocks)

    def find(self, keys: pl.Series, layers: Iterable[Layer], likely: Collection[str]) -> Found:
        """For distinct keys. Other blocks than the `likely` ones are read only if they must be."""
        tables, layers = list_shards(self.folder / "keys"), list(layers)
        first = [table for block, table in tables.items() if block in likely]
        others = [table for block, table in tables.items() if block not in likely]
        held = KEYS.to_frame()
        for some in (first, others):
            held = pl.concat(
                [held, self._keys_in(some).filter(pl.col("key").is_in(keys.implode()))]
            )
            blocks = set(held["block"].unique())
            found = Found(held, {layer: self.shards(layer, blocks) for layer in layers})
            if not others or found.has_all(keys.len()):
                break
        return found

    def keys_of(self, block: str) -> pl.DataFrame:
        return self._keys_in(list(list_shards(self.folder / "keys", [block]).values()))

    def _keys_in(self, tables: Sequence[Shard]) -> pl.DataFrame:
        """A builder asks again before each block, so what was read is kept."""
        if unread := [table for table in tables if table not in self._read]:
            contents = []
            for table in unread:
                with suppress(UserError):  # without its keys, a block's items are built again
                    contents.append(table.read())
                    self._read.add(table)
            self._keys.append(pl.read_parquet(contents) if contents else KEYS.to_frame())
        return pl.concat(self._keys).filter(pl.col("block").is_in([each.block for each in tables]))

    @cached_property
    def _read(self) -> set[Shard]:
        return set()

    @cached_property
    def _keys(self) -> list[pl.DataFrame]:
        return [KEYS.to_frame()]

    def save_keys(self, block: str, keys: pl.DataFrame, items: Sequence[Item]) -> None:
        """Under the block's lock, and after its shards: this is what makes them found."""
        if items:
            self._save_items(block, items)
        content = io.BytesIO()
        keys.select(KEYS.names()).cast(KEYS).write_parquet(content)
        save_shard(self.folder / "keys", block, keys.height, content.getbuffer())

    def _save_items(self, block: str, items: Sequence[Item]) -> None:
        import numpy as np  # `probe features list` starts without it

        inputs = {each.key: each for item in items for each in item.inputs}
        changes = {item.change for item in items if item.change}
        for change in changes:
            if change.arrays and not (path := self._arrays_path(change.digest)).exists():
                with atomically(path, draft_name=block) as draft, draft.open("wb") as file:
                    np.savez(file, allow_pickle=False, **change.arrays)
        described = {
            "inputs": [each.as_json() for each in inputs.values()],
            "changes": [vars(change) | {"arrays": list(change.arrays)} for change in changes],
            "items": [item.as_json() for item in items],
        }
        with atomically(self._items_path(block)) as draft:
            draft.write_bytes(gzip.compress(json.dumps(described).encode(), compresslevel=1))

    def items_of(self, block: str) -> list[Item]:
        """Empty if they are not stored, or are damaged."""
        try:
            described = json.loads(gzip.decompress(self._items_path(block).read_bytes()))
            changes = {each["digest"]: self._change(**each) for each in described["changes"]}
        except Exception:  # a damaged archive can raise nearly anything
            return []
        inputs = {each.key: each for each in map(Input.from_json, described["inputs"])}
        return [Item.from_json(fields, inputs, changes) for fields in described["items"]]

    def _change(self, digest: str, arrays: list[str], components: list[Any], **rest: Any) -> Change:
        named = tuple(Component(*each) for each in components)
        return Change(
            digest, arrays=self._arrays(digest) if arrays else {}, components=named, **rest
        )

    def _arrays(self, digest: str) -> dict[str, Any]:
        import numpy as np

        with np.load(self._arrays_path(digest)) as arrays:
            return dict(arrays)

    def _items_path(self, block: str) -> Path:
        return self.folder / "items" / f"{block}.json.gz"

    def _arrays_path(self, digest: str) -> Path:
        return self.folder / "edits" / f"{digest}.npz"

    def keep_only(self, blocks: Collection[str]) -> None:
        """Delete the other blocks. Under the pool's lock."""
        with explaining_disk_faults(self.folder):
            if not blocks:
                remove(self.folder)
            for folder in ("keys", "items", *(self.layer_folder(at).name for at in self.layers())):
                for path in self.folder.glob(f"{folder}/[!.]*"):
                    if path.name[:16] not in blocks:
                        path.unlink()
