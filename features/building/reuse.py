"""No vector twice: what another set holds for the same input and position is copied from it.

A vector is decided by its set's manifest and by what the extractor was given. So two sets can
serve each other if their manifests differ only in their places, and an item's key is a digest of
the very `Input` and `Reading` that it was computed from.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version

import numpy as np
import polars as pl
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from features.building.gaps import Copy, Gap
from features.errors import UserError
from features.extraction.requests import Input, Layer, Reading
from features.store.files import manifests
from features.store.item_keys import stored_keys
from features.store.layout import Store
from features.store.sets import FeatureSet, SetManifest, read_set
from features.store.shard_format import listed_items
from features.vectors.placement import Placement


def hashes_of(inputs: Sequence[Input]) -> list[int]:
    return [xxh3_64_intdigest(ascii(each).encode()) for each in inputs]


def keys_of(
    placement: Placement, items: pl.DataFrame, readings: Sequence[Reading], hashes: Sequence[int]
) -> pl.DataFrame:
    """`item` and `key` for rows of `items`, given their readings and the hashes of the inputs."""
    # Another release of these may draw other weights from a seed.
    is_untrained = placement.manifest.untrained_seed is not None
    drawn_by = [version(name) for name in ("torch", "transformers") if is_untrained]

    def key(reading: Reading, text_key: int | None) -> int:
        source = None if reading.source is None else hashes[reading.source]
        content = replace(reading, input=hashes[reading.input], source=source)
        # `text_key` keeps a minimal pair together: scores of two passes would never tie.
        return xxh3_64_intdigest(ascii((content, text_key, drawn_by)).encode())

    keys = list(map(key, readings, items["text_key"]))
    return items.select("item", key=pl.Series(keys, dtype=pl.UInt64))


class Donors:
    """The sets of a store, as sources for others."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def find_copies(self, gaps: list[Gap]) -> list[Gap]:
        """One set's gaps, with copies for the items that other sets hold. Nothing is written."""
        if not gaps:
            return []
        own = gaps[0].placement.feature_set
        donors = [each for each in self._sets if _serves(each.manifest, own.manifest)]
        if not (donors := [each for each in donors if each.id != own.id]):
            return gaps
        keys = {gap.block: _keys(gap) for gap in gaps}
        wanted = pl.concat(each.select("key", ours="item", to=to) for to, each in keys.items())
        layers = {layer for gap in gaps for layer in gap.missing}
        lacking = {layer: np.zeros(wanted["ours"].to_numpy().max() + 1, bool) for layer in layers}
        for gap in gaps:
            for layer, items in gap.missing.items():
                lacking[layer][items] = True

        copies: dict[int, dict[Layer, list[Copy]]] = defaultdict(lambda: defaultdict(list))
        for donor in donors:
            still = np.logical_or.reduce(list(lacking.values()))[wanted["ours"].to_numpy()]
            if (wanted := wanted.filter(still)).is_empty():
                break
            for block, layer, copy in _copies(donor, wanted, lacking):
                copies[block][layer].append(copy)
        return [
            replace(gap, copies=dict(copies[gap.block]), keys=keys[gap.block]).lacking(
                {layer: items[lacking[layer][items]] for layer, items in gap.missing.items()}
            )
            if gap.block in copies
            else gap
            for gap in gaps
        ]

    @cached_property
    def _sets(self) -> list[FeatureSet]:
        """The latest first, as it is likely to hold the most. A damaged one gives nothing."""
        found = []
        for path in manifests(self._store.features):
            with suppress(UserError, OSError, TypeError):
                found.append((path.stat().st_mtime_ns, read_set(path.parent)))
        return [each for _, each in sorted(found, key=lambda entry: -entry[0])]


def _serves(donor: SetManifest, own: SetManifest) -> bool:
    """Half precision is rounded from float32, so it can be made from it, but not the reverse."""
    alike = replace(donor, model=own.model, places=own.places, storage=own.storage) == own
    return alike and donor.storage in (own.storage, "float32") and not own.is_word_by_word


def _keys(gap: Gap) -> pl.DataFrame:
    placement, items = gap.placement, gap.rows
    inputs, indices = placement.inputs(placement.with_sources(items), placement.feed)
    readings = placement.request(items, indices, ()).readings
    return keys_of(placement, items, readings, hashes_of(inputs))


def _copies(
    donor: FeatureSet, wanted: pl.DataFrame, lacking: dict[Layer, NDArray[np.bool_]]
) -> Iterator[tuple[int, Layer, Copy]]:
    """Each with the block and layer that it is for. Its items are struck from `lacking`."""
    shards = {layer: donor.shards_by_block(layer) for layer in lacking}
    for (block,), found in _matches(donor, wanted).group_by("block"):
        theirs, ours, blocks = (found[name].to_numpy() for name in ("item", "ours", "to"))
        for layer, is_lacking in lacking.items():
            for shard in shards[layer][block] if is_lacking[ours].any() else ():
                held = np.flatnonzero(is_lacking[ours] & np.isin(theirs, listed_items(shard)))
                held = held[np.unique(ours[held], return_index=True)[1]]
                is_lacking[ours[held]] = False
                for to in np.unique(blocks[held]).tolist():
                    part = held[blocks[held] == to]
                    yield to, layer, Copy(shard, donor.manifest.storage, theirs[part], ours[part])


def _matches(donor: FeatureSet, wanted: pl.DataFrame) -> pl.DataFrame:
    """`wanted`, with the donor's `block` and `item` for each key. A donor may be huge."""
    keys, parts = wanted["key"].sort(), []
    for part in stored_keys(donor):
        nearest = keys.search_sorted(part["key"]).clip(upper_bound=keys.len() - 1)
        parts.append(part.filter(keys.gather(nearest) == part["key"]))
    none = pl.DataFrame(schema={"item": pl.Int32, "key": pl.UInt64, "block": pl.Int32})
    return pl.concat([none, *parts]).join(wanted, on="key").sort("item")
