"""What a build still has to do, and how much room that takes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from features.building.gaps import SUBWORDS_A_WORD, Gap, size_of
from features.building.reuse import Donors
from features.extraction.changes import Change
from features.extraction.requests import PUBLISHED_LENGTH, Layer
from features.store.files import digest
from features.store.layout import Store
from features.store.shard_format import Integers
from features.vectors.edited_placement import EditedPlacement
from features.vectors.models import identity
from features.vectors.needs import Need
from features.vectors.placement import Placement

EVERY_LAYER_BELOW = 2e9  # bytes


@dataclass(frozen=True, eq=False)
class BlockPass:
    """One forward pass over one block, and the copies that spare it a part."""

    gaps: list[Gap]

    @property
    def block(self) -> int:
        return self.gaps[0].block

    @property
    def placement(self) -> Placement:
        """Any of them: all have the same model and inputs."""
        return self.gaps[0].placement

    def items(self) -> pl.DataFrame:
        return pl.concat((gap.rows for gap in self.gaps), how="diagonal")

    @property
    def words(self) -> int:
        return int(self.items().unique("input")["length"].sum())

    @property
    def masks_each_token(self) -> bool:
        return any(gap.placement.need.masks_each_token for gap in self.gaps)

    @property
    def edits(self) -> set[Change]:
        return {edit.change for gap in self.gaps if (edit := gap.placement.need.edit)}

    @property
    def passes(self) -> float:
        """The work, in whole passes: one, and for each edit the layers above it."""
        depth = self.placement.need.model.info.depth
        return 1 + sum(1 - change.start / depth for change in self.edits)

    @property
    def tokens(self) -> float:
        need, inputs = self.placement.need, self.items()["input"].n_unique()
        if need.is_padded:
            return inputs * min(PUBLISHED_LENGTH, need.model.info.window)
        whole = self.words * SUBWORDS_A_WORD + 2 * inputs
        if not (masked := [gap.rows for gap in self.gaps if gap.placement.need.masks_each_token]):
            return whole
        lengths = pl.concat(masked, how="diagonal").unique("input")["length"].to_numpy()
        lengths = lengths * SUBWORDS_A_WORD
        copies = float(lengths @ np.minimum(lengths + 2, need.model.info.window))
        return copies if len(masked) == len(self.gaps) else copies + whole


def place(store: Store, needs: Iterable[Need]) -> list[Placement]:
    """A placement for each need; needs that differ only in rows and layers share one."""
    shared: dict[tuple[object, ...], Placement] = {}
    placements = []
    for need in needs:
        key = (
            *(need.corpus.name, need.corpus.hash, need.model.label, digest(identity(need.model))),
            *(need.feed, need.drop_outliers, need.own_targets),
            *(need.site, need.unit, need.pooling, need.variant, need.storage),
        )
        placement = shared.setdefault(key, Placement(store, replace(need, edit=None)))
        if need.edit:
            edited = EditedPlacement(store, need, need.edit, placement)
            placement = shared.setdefault((*key, need.edit.change), edited)
        placements.append(placement)
    return placements


def plan(
    needs: Sequence[Need], placements: Sequence[Placement], every_layer: bool = False
) -> list[BlockPass]:
    """The passes that are missing. `every_layer` adds the other layers where they are cheap."""
    wanted: dict[str, dict[Layer, list[Integers]]] = defaultdict(lambda: defaultdict(list))
    sets: dict[str, Placement] = {}
    for need, placement in zip(needs, placements, strict=True):
        items = placement.locate(need.rows)["item"].drop_nulls().unique().sort().to_numpy()
        sets.setdefault(placement.feature_set.id, placement)
        for layer in need.layers:
            wanted[placement.feature_set.id][layer].append(items)

    passes: dict[tuple[object, ...], list[Gap]] = defaultdict(list)
    donors = {each.store: Donors(each.store) for each in placements}
    for set_id, placement in sets.items():
        by_layer = {layer: _union(parts) for layer, parts in wanted[set_id].items()}
        gaps = _gaps(placement, by_layer)
        # Scores take the head for every token, and an edit is made for what it was asked for.
        is_cheap = placement.need.site != "scores" and not placement.need.edit
        if gaps and every_layer and is_cheap:
            items = _union(list(by_layer.values()))
            layers = placement.need.model.layers(placement.need.site)
            if size_of(placement, items) * len(layers) < EVERY_LAYER_BELOW:
                gaps = _gaps(placement, dict.fromkeys(layers, items))
        if gaps:  # in one read, and not one for each block
            placement.need.corpus.excerpt(pl.concat(gap.rows["sentence_id"] for gap in gaps))
        for gap in donors[placement.store].find_copies(gaps):
            if (gap := _only_where_asked(gap, by_layer)).missing or gap.copies:
                passes[placement.pass_key, gap.block].append(gap)
    # Model by model, so that each is loaded once.
    return [BlockPass(gaps) for _, gaps in sorted(passes.items(), key=lambda entry: entry[0])]


def to_run(tasks: Iterable[BlockPass]) -> list[BlockPass]:
    """Without the gaps that copies fill."""
    return [BlockPass(gaps) for task in tasks if (gaps := [g for g in task.gaps if g.missing])]


def _only_where_asked(gap: Gap, asked: Collection[Layer]) -> Gap:
    """No item runs only for the sake of layers that nobody asked for."""
    if all(layer in asked for layer in gap.missing):
        return gap
    needed = gap.lacking({at: items for at, items in gap.missing.items() if at in asked}).items
    return gap.lacking({at: np.intersect1d(items, needed) for at, items in gap.missing.items()})


def _union(parts: list[Integers]) -> Integers:
    return parts[0] if len(parts) == 1 else np.unique(np.concatenate(parts))


def _gaps(placement: Placement, wanted: dict[Layer, Integers]) -> list[Gap]:
    missing: dict[int, dict[Layer, Integers]] = defaultdict(dict)
    for layer, items in wanted.items():
        shards = placement.feature_set.shards_by_block(layer)
        for block, positions in placement.places.by_block(items):
            inside = items[positions]
            if block in shards:
                stored = placement.stored_items(block, shards[block])
                is_whole = stored.size == len(placement.blocks[block])
                inside = inside[:0] if is_whole else np.setdiff1d(inside, stored)
            if inside.size:
                missing[block][layer] = inside
    return [Gap(placement, block, layers) for block, layers in missing.items()]
