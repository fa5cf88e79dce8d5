"""Checking, repairing and deleting feature sets."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from features.building.planning import plan
from features.building.provide import build
from features.building.wanted import Wanted
from features.errors import UserError
from features.extraction.requests import Layer
from features.messages import counted, progress
from features.query.labels import corpus_labels
from features.store.files import explaining_disk_faults, manifests, remove
from features.store.layout import Store
from features.store.pools import Pool
from features.store.sets import IDS, FeatureSet, read_sets, stored_sets
from features.store.shards import Shard
from features.vectors.models import extractor_of, keeping_loaded, reopen_model

Damage = dict[Shard, Layer]


def find_sets(store: Store, ids: Sequence[str]) -> list[FeatureSet]:
    """The sets with these ids or beginnings of ids; all of them for no id."""
    return [each for name in _full_ids(store, ids) for each in read_sets(store, name)]


def _full_ids(store: Store, ids: Sequence[str]) -> list[str]:
    names, found = [path.parent.name for path in manifests(store.features)], []
    for given in ids:
        matches = [name for name in names if given and name.startswith(given)]
        if len(matches) != 1:
            problem = "Several feature sets start" if matches else "No feature set starts"
            raise UserError(f"{problem} with {given!r}. `probe features list` shows their ids.")
        found += matches
    return list(dict.fromkeys(found)) if ids else names


def remove_sets(
    store: Store,
    ids: Sequence[str],
    everything: bool,
    *,
    edited: bool = False,
    model: str | None = None,
    corpus: str | None = None,
) -> list[str]:
    """Delete the sets that meet every condition, and the vectors that no other set points at."""
    has_condition = edited or model is not None or corpus is not None
    if everything == bool(ids or has_condition):
        raise UserError(
            "Say which feature sets to delete. Give their ids (see `probe features list`), or "
            "choose them with --edited, --model or --corpus. To delete every set, give only --all."
        )
    if has_condition:
        chosen = _meeting(store, find_sets(store, ids), edited, model, corpus)
        # A set's folder may hold the links of another corpus too.
        folders = [
            each.folder if set(read_sets(store, each.id)) <= set(chosen) else each.links_folder
            for each in chosen
        ]
        names = list(dict.fromkeys(each.id for each in chosen))
    else:  # no manifest is read, so a damaged one is no obstacle
        names = _full_ids(store, ids)
        folders = [store.features / name for name in names]
    with store.lock("removing"):
        for folder in dict.fromkeys(folders):
            with explaining_disk_faults(folder):
                # Renamed first, so that no reader sees half a set.
                remove(doomed := store.features / ".removed")
                remove(folder.rename(doomed))
        _remove_unused_vectors(store)
    return names


def _meeting(
    store: Store, sets: list[FeatureSet], edited: bool, model: str | None, corpus: str | None
) -> list[FeatureSet]:
    """A corpus's plain name stands for all its versions, and NAME@HASH for one."""
    label = corpus_labels(store)
    models = {each.manifest.model for each in sets}
    corpora = {name for s in sets for name in (s.corpus, label(s.corpus, s.corpus_hash))}
    for flag, given, known in (("--model", model, models), ("--corpus", corpus, corpora)):
        if given is not None and given not in known:
            listed = ", ".join(sorted(known)) or "none"
            raise UserError(f"No feature set matches {flag} {given}. Choose from: {listed}.")
    return [
        each
        for each in sets
        if (each.recipe.edited or not edited)
        and model in (None, each.manifest.model)
        and corpus in (None, each.corpus, label(each.corpus, each.corpus_hash))
    ]


def _remove_unused_vectors(store: Store) -> None:
    for folder in sorted(store.vectors.glob("[!.]*")):
        pool = Pool(store, folder.name)
        with pool.lock(), suppress(UserError):  # a set that cannot be read may point anywhere
            users = [each for each in stored_sets(store) if each.pool == pool]
            pool.keep_only({block for each in users for block in each.blocks()})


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
    refusals = []
    with keeping_loaded():
        for pool, shards in damaged.items():
            try:
                _repair(pool, shards, device, trust_remote_code)
            except UserError as error:  # the other pools can still be mended
                refusals.append(str(error))
    if refusals:
        raise UserError("\n".join(refusals))
    return "\n".join([*paths, f"Rebuilt {counted(len(paths), 'shard')}."]), True


def _damaged_shards(sets: Sequence[FeatureSet]) -> tuple[int, dict[Pool, Damage]]:
    """Hash every shard. Returns how many there are, and the damaged ones."""
    shards = {
        shard: (each.pool, layer)
        for each in sets
        for layer, by_block in each.shards().items()
        for shard in by_block.values()
    }
    damaged: dict[Pool, Damage] = defaultdict(dict)
    with progress("Checking", len(shards), "shards") as advance:
        for shard, (pool, layer) in shards.items():
            if not shard.is_intact():
                damaged[pool][shard] = layer
            advance(1)
    return len(shards), damaged


def _repair(pool: Pool, damaged: Damage, device: str, trust_remote_code: bool) -> None:
    """Build the items of damaged shards again. None is deleted until the model is at hand."""
    users = [each for each in stored_sets(pool.store) if each.pool == pool]
    lost = set()
    for block in sorted({shard.block for shard in damaged}):
        shards = {shard: layer for shard, layer in damaged.items() if shard.block == block}
        sets = [each for each in users if block in each.blocks()]
        current = [each for each in sets if each.recipe.is_current]
        items = {item.key: item for item in pool.items_of(block)}
        if not (items and current):
            lost |= {each.id for each in sets}
            continue
        model = reopen_model(pool.store, current[0].manifest, device, trust_remote_code)
        extractor_of(model, device)
        for shard in shards:
            with explaining_disk_faults(Path(shard.path)):
                Path(shard.path).unlink()
        keys = pool.keys_of(block).filter(pl.col("key").is_in(list(items)))["item", "key"]
        for each in current:
            rows = each.links({block}).drop("key").join(keys, on="item", maintain_order="left")
            own = {key: items[key] for key in rows["key"]}
            wanted = Wanted(each, model, tuple(shards.values()), own, rows.select(*IDS, "key"))
            build(pool.store, plan([wanted]), device)
            wanted.link_all()
    if lost:
        raise UserError(
            "Some damaged shards cannot be rebuilt, since the store does not know how they were "
            "made. They were left as they are. Restore them from a copy, or run: probe features rm "
            + " ".join(sorted(lost))
        )
