"""Copying items from other sets' shards. What turns out to be damaged is left to the model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.building.gaps import NO_ITEMS, Copy, Gap
from features.errors import UserError
from features.extraction.requests import Layer, Remarks
from features.messages import tell
from features.store.item_keys import write_keys
from features.store.sets import SetManifest
from features.store.shard_format import (
    Integers,
    Rows,
    stored_remarks,
    stored_rows,
    stored_values,
    write_shard,
)
from features.store.shards import damage

_Part = tuple[Rows, NDArray[Any]]  # and the rows' numbers, end to end


def copy_into(gap: Gap) -> Gap:
    """Make the gap's copies, and return what remains of it."""
    if gap.keys is None:
        return gap
    placement, missing = gap.placement, dict(gap.missing)
    with placement.store.lock(placement.lock_name(gap.block)):
        write_keys(placement.feature_set, gap.block, gap.keys)
        for layer, copies in gap.copies.items():
            stored, parts = gap.stored(layer), []
            for copy in copies:
                new = ~np.isin(copy.ours, stored)  # another builder may have been here
                copy = replace(copy, theirs=copy.theirs[new], ours=copy.ours[new])
                try:
                    parts += [_read(copy, placement.manifest)] if new.any() else []
                except (UserError, OSError):
                    tell(
                        f"The shard {copy.shard.path} is damaged or gone, so nothing is copied "
                        "from it. `probe features verify --repair` rebuilds a damaged one.",
                        level="status",
                    )
                    missing[layer] = np.union1d(missing.get(layer, NO_ITEMS), copy.ours)
            if parts:
                _write(gap, layer, parts)
    return Gap(placement, gap.block, missing)


def _read(copy: Copy, manifest: SetManifest) -> _Part:
    """The copy's rows under our numbers."""
    content = copy.shard.read()
    rows = stored_rows(content)
    items, left_out = rows.columns["item"], _renumbered(rows.left_out, copy)
    starts = items.searchsorted(copy.theirs)
    counts = items.searchsorted(copy.theirs, "right") - starts
    if np.count_nonzero(counts) + len(left_out) < copy.ours.size:
        raise damage([copy.shard])
    chosen = _runs(starts, counts)
    columns = {name: column[chosen] for name, column in rows.columns.items()}
    remarks = {kind: _renumbered(each, copy) for kind, each in stored_remarks(copy.shard).items()}
    widths = _widths(items, manifest)
    values = stored_values(content, int(widths.sum()), copy.storage)
    ours = Rows(columns | {"item": copy.ours.repeat(counts)}, left_out, remarks)
    return ours, _gathered(values, items, chosen, manifest)


def _write(gap: Gap, layer: Layer, parts: Sequence[_Part]) -> None:
    """As one shard, in the order of the items."""
    feature_set, manifest = gap.placement.feature_set, gap.placement.manifest
    every, numbers = zip(*parts, strict=True)
    names = every[0].columns
    columns = {name: np.concatenate([each.columns[name] for each in every]) for name in names}
    remarks: Remarks = defaultdict(dict)
    for kind, items in (remark for each in every for remark in each.remarks.items() if remark[1]):
        remarks[kind] |= items
    left_out = {item: reason for each in every for item, reason in each.left_out.items()}
    order = np.argsort(columns["item"], kind="stable")
    values = _gathered(np.concatenate(numbers), columns["item"], order, manifest)
    rows = Rows({name: column[order] for name, column in columns.items()}, left_out, remarks)
    widths = None if manifest.dim else _widths(rows.columns["item"], manifest)
    vectors = values.reshape(-1, manifest.dim) if manifest.dim else values
    write_shard(feature_set.layer_folder(layer), gap.block, rows, vectors, widths, manifest.storage)


def _renumbered(by_item: dict[int, str], copy: Copy) -> dict[int, str]:
    pairs = zip(copy.theirs.tolist(), copy.ours.tolist(), strict=True) if by_item else ()
    return {ours: by_item[theirs] for theirs, ours in pairs if theirs in by_item}


def _widths(items: Integers, manifest: SetManifest) -> Integers:
    """Of each row. An attention map has a row for each head and word, as wide as it has words."""
    if manifest.dim:
        return np.full(items.size, manifest.dim, np.int32)
    _, which, rows = np.unique(items, return_inverse=True, return_counts=True)
    return (rows[which] // manifest.heads).astype(np.int32)


def _gathered(
    values: NDArray[Any], items: Integers, chosen: NDArray[Any], manifest: SetManifest
) -> NDArray[Any]:
    """The numbers of the chosen rows, end to end."""
    if manifest.dim:
        return values.reshape(-1, manifest.dim).take(chosen, axis=0).ravel()
    widths = _widths(items, manifest)
    return values.take(_runs((widths.cumsum() - widths)[chosen], widths[chosen]))


def _runs(starts: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
    """`range(start, start + count)` for each, end to end."""
    shifts = starts - (counts.cumsum() - counts)
    return np.asarray(np.arange(counts.sum()) + shifts.repeat(counts))
