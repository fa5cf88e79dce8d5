"""Checking, repairing and deleting feature sets."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

import polars as pl

from features.building.provide import provide
from features.errors import UserError
from features.messages import counted, progress
from features.store.checking import by_block, unsound
from features.store.corpus import Corpus
from features.store.files import explaining_disk_faults, manifests, remove
from features.store.layout import Store
from features.store.sets import FeatureSet, read_set
from features.store.shards import Shard
from features.vectors.models import Model, extractor_of, reopen_model
from features.vectors.needs import Need
from features.vectors.placement import Placement
from features.vectors.places import NoPlaces


def find_sets(store: Store, ids: Sequence[str]) -> list[FeatureSet]:
    """The sets with these ids or beginnings of ids; all of them for no id."""
    return list(map(read_set, _folders(store, ids)))


def _folders(store: Store, ids: Sequence[str]) -> list[Path]:
    folders, found = [path.parent for path in manifests(store.features)], []
    for given in ids:
        matches = [each for each in folders if given and each.name.startswith(given)]
        if len(matches) != 1:
            problem = "Several feature sets start" if matches else "No feature set starts"
            raise UserError(f"{problem} with {given!r}. `probe features list` shows their ids.")
        found += matches
    return list(dict.fromkeys(found)) if ids else folders


def remove_sets(store: Store, ids: Sequence[str], everything: bool) -> list[str]:
    """No manifest is read, so a damaged one is no obstacle."""
    if bool(ids) == everything:
        raise UserError("Give either the ids of feature sets (`probe features list`) or --all.")
    folders = _folders(store, ids)
    for folder in folders:
        with store.lock(f"{folder.name}/set"), explaining_disk_faults(folder):
            # Renamed first, so that no reader sees half a set.
            remove(doomed := store.features / ".removed")
            remove(folder.rename(doomed))
    return [folder.name for folder in folders]


def verify(
    store: Store, ids: Sequence[str], repair: bool, device: str, trust_remote_code: bool
) -> tuple[str, bool]:
    """A report, and whether the sets are sound now."""
    count, damaged = _damaged_shards(find_sets(store, ids))
    paths = [f"Damaged: {shard.path}" for shards in damaged.values() for shard in shards]
    if not damaged:
        return f"Checked {counted(count, 'shard')}: all intact.", True
    if not repair:
        return "\n".join([*paths, "Rebuild them with `probe features verify --repair`."]), False
    for feature_set in sorted(damaged, key=lambda each: bool(each.manifest.edit)):  # those last
        _repair(store, feature_set, damaged[feature_set], device, trust_remote_code)
    return "\n".join([*paths, f"Rebuilt {counted(len(paths), 'shard')}."]), True


def _damaged_shards(sets: Sequence[FeatureSet]) -> tuple[int, dict[FeatureSet, list[Shard]]]:
    """Hash every shard. Returns how many there are, and the damaged ones by set."""
    blocks = [
        (each, block)
        for each in sets
        for layer in each.layers()
        for block in by_block(each.shards(layer))
    ]
    count = sum(len(block) for _, block in blocks)
    damaged: dict[FeatureSet, list[Shard]] = {}
    with progress("Checking", count, "shards") as advance:
        for feature_set, block in blocks:
            if bad := unsound(block):
                damaged.setdefault(feature_set, []).extend(bad)
            advance(len(block))
    return count, damaged


def _repair(
    store: Store,
    feature_set: FeatureSet,
    damaged: list[Shard],
    device: str,
    trust_remote_code: bool,
) -> None:
    """Build the blocks of damaged shards again. None is deleted until the model is at hand."""
    if feature_set.manifest.edit:
        raise UserError(
            f"The damaged shards of {feature_set.id} cannot be rebuilt: its vectors are edited, "
            "and only the probe that asked for them knows how. Delete the set (probe features rm "
            f"{feature_set.id}), and run that probe again."
        )
    model = reopen_model(store, feature_set.manifest, device, trust_remote_code)
    placement, layers = _placement_of(store, feature_set, model), feature_set.layers()
    extractor_of(model, device)
    for shard in damaged:
        with explaining_disk_faults(shard.path):
            shard.path.unlink()
    needs = []
    for shard in damaged:
        layer = next(each for each in layers if feature_set.layer_folder(each) == shard.folder)
        lost = pl.col("item").is_in(_items_of(placement, shard))
        rows = placement.places.rows.filter(lost).collect()
        needs.append(replace(placement.need, rows=rows, layers=(layer,)))
    provide(store, needs, device)


def _placement_of(store: Store, feature_set: FeatureSet, model: Model) -> Placement:
    """That which leads to this very set, if anything still does."""
    manifest, (name, content) = feature_set.manifest, feature_set.corpora()[0]
    feed = manifest.as_feed()
    need = Need(
        Corpus(name, store.corpora / name / content),
        model,
        manifest.site,
        manifest.unit,
        pl.DataFrame(schema=["sentence_id", "word_id", "example_id", "pair_id", "side"]),
        tuple(feature_set.layers()),
        manifest.pooling or "first",
        manifest.variant,
        manifest.storage,
        drop_outliers=manifest.drop_outliers,
    )
    feeds = [feed, replace(feed, spacing="words")] if manifest.is_word_by_word else [feed]
    for corpus, each in product([need.corpus, *need.corpus.choices()], feeds):
        placement = Placement(store, replace(need, corpus=corpus, feed=each))
        with suppress(NoPlaces):
            if placement.feature_set.id == feature_set.id:
                return placement
    cause = "it is superseded" if manifest.is_word_by_word else f"{manifest.model} has changed"
    raise UserError(
        f"The damaged shards of {feature_set.id} cannot be rebuilt: {cause}. They were left as "
        f"they are. Restore them from a copy, or delete the set: probe features rm {feature_set.id}"
    )


def _items_of(placement: Placement, lost: Shard) -> list[int]:
    """What a lost shard held, as its twin at another layer tells; failing that, its whole block."""
    feature_set = placement.feature_set
    others = (feature_set.shards(layer, lost.block) for layer in feature_set.layers())
    twins = [shard for shards in others for shard in shards if shard.items == lost.items]
    if not twins:
        return list(placement.blocks[lost.block])
    return [int(item) for twin in twins for item in placement.stored_items(lost.block, [twin])]
