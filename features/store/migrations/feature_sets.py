"""A set keeps its id. Its shards move to its recipe's pool, and its items get their keys.

In formats 1 and 2, a set held its own shards, and numbered its items by their order in the whole
corpus. `corpora/NAME@HASH.parquet` gave each number its row.
"""

import json
import re
import shutil
from collections import defaultdict
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from features.extraction.inputs import Item, key_of
from features.extraction.requests import EXTRACTION_VERSION, TOO_LONG
from features.messages import progress, tell
from features.store.corpus import Corpus
from features.store.files import digest, remove, write_manifest
from features.store.frames import read_frame
from features.store.layout import Store
from features.store.migrations.manifests import old_manifests
from features.store.migrations.misfed import has_rounded_logits, misfed
from features.store.migrations.old_items import items_by_number
from features.store.migrations.old_models import OldModel, OldModels
from features.store.migrations.word_by_word import WORD_BY_WORD, is_superseded, items_still_right
from features.store.pools import KEYS, Pool
from features.store.recipe import Recipe, random_source, untrained_suffix, unusual_begin
from features.store.sets import IDS, FeatureSet, SetManifest
from features.store.shards import Shard

_OLD_NAME = re.compile(r"\d{6,}-\d+-(\d+)-([0-9a-f]{16})\.parquet")
_NOT_BUILT_ON = 1  # as an extraction version: no need leads to such a set


@dataclass
class _Block:
    """The old shards, of any layers, that have the same items."""

    columns: dict[str, Any]
    left_out: dict[int, str]
    paths: list[Path]

    @property
    def items(self) -> list[int]:
        return sorted({*self.columns["item"].tolist(), *self.left_out})


def migrate(store: Store) -> None:
    for path, record in old_manifests(store.models, "[!.]*.json"):
        write_manifest(path, record)
    old = list(old_manifests(store.features, "[!.]*/manifest.json"))
    models = OldModels(store)
    with progress("Converting", len(old), "sets") as advance:
        for path, content in old:
            _migrate_set(store, path.parent, content, models)
            advance(1)


def _migrate_set(store: Store, folder: Path, old: dict[str, Any], models: OldModels) -> None:
    recipe, manifest, model = _described(old, models)
    was_misfed = folder / "misfed"  # a file, since a migration may be killed halfway
    pool, blocks = Pool(store, manifest.pool), _blocks(folder)
    built = [item for block in blocks for item in block.items]
    indexes, items = {}, defaultdict[int, dict[int, Item]](dict)
    for path in sorted(folder.glob("corpora/*.parquet")):
        name, _, content = path.stem.rpartition("@")
        index = read_frame(path).filter(pl.col("item").is_in(built))
        indexes[FeatureSet(store, folder.name, manifest, name, content)] = index
        corpus = Corpus(name, store.corpora / name / content)
        if recipe.edited or has_rounded_logits(recipe):  # of an edit, only a digest was kept
            found = []
        elif manifest.spacing == WORD_BY_WORD:
            found = items_still_right(model, recipe, corpus, index)
        else:
            found = items_by_number(corpus, recipe, manifest.spacing, index)
            if wrong := misfed({item.input for _, item in found}, manifest.recipe, model):
                was_misfed.touch()
                found = [(number, item) for number, item in found if item.input not in wrong]
        for number, item in found:
            items[number][item.key] = item
    if recipe.long == "auto":  # those texts are read now
        for number in (
            n for block in blocks for n, why in block.left_out.items() if why == TOO_LONG
        ):
            items[number].clear()

    absent = pl.DataFrame(schema=IDS)
    for feature_set in indexes:
        feature_set.links_folder.mkdir(exist_ok=True)
    for block in blocks:
        name = digest(folder.name, block.items)
        keys = _keys(block, name, items)
        with pool.lock(name):
            pool.save_keys(name, keys, [item for n in block.items for item in items[n].values()])
        whole = keys.group_by("item", "block").agg(pl.col("key").min(), _all_rows())
        for feature_set, index in indexes.items():
            links = pl.concat([absent, index.join(whole, on="item")], how="diagonal_relaxed")
            feature_set.link(links.with_columns(edit=pl.lit(old.get("edit"))))
        for path in block.paths:
            rows, checksum = _OLD_NAME.findall(path.name)[0]
            (target := pool.folder / path.parent.name).mkdir(exist_ok=True)
            shutil.move(path, Shard(target, name, int(rows), checksum).path)

    for path in (*folder.glob("corpora/*.parquet"), *_layer_folders(folder), folder / "keys"):
        remove(path)
    if was_misfed.exists() or has_rounded_logits(recipe):
        earlier = replace(manifest.recipe, extraction_version=_NOT_BUILT_ON)
        manifest = replace(manifest, recipe=earlier, superseded=True)
    write_manifest(folder / "manifest.json", asdict(manifest))
    remove(was_misfed)


def _described(
    old: dict[str, Any], models: OldModels
) -> tuple[Recipe, SetManifest, OldModel | None]:
    """Today's recipe for such vectors, the set's own manifest, and its model."""
    kept = {each.name: old[each.name] for each in fields(Recipe) if each.name in old}
    seed, long = old["untrained_seed"], old["long_sentences"]
    own = Recipe(
        **kept,
        drawn_by=None if seed is None else random_source(),
        long="auto" if long == "left out" else long,
        edited=old.get("edit") is not None,
    )
    name = old["model"].removesuffix(untrained_suffix(seed))
    if model := models.of(name, own):
        own = replace(own, begin_token=unusual_begin(model.info, own.feed))
    today = replace(own, extraction_version=EXTRACTION_VERSION, bos=own.bos or own.chat)
    manifest = SetManifest(
        model=name,
        recipe=replace(own, extraction_version=_NOT_BUILT_ON) if own.edited else own,
        pool=today.id,
        spacing=old.get("feed", "text"),
        dim=old["dim"],
    )
    if old["extraction_version"] == 1:
        manifest = replace(
            manifest,
            recipe=replace(own, bos=False, begin_token=None),
            spacing=WORD_BY_WORD,
            superseded=is_superseded(model),
        )
    return today, manifest, model


def _layer_folders(folder: Path) -> list[Path]:
    return sorted([*folder.glob("layer-*"), *folder.glob("output")])


def _blocks(folder: Path) -> list[_Block]:
    blocks: dict[str, _Block] = {}
    for path in (path for layer in _layer_folders(folder) for path in sorted(layer.iterdir())):
        if not _OLD_NAME.fullmatch(path.name):
            continue
        try:
            with path.open("rb") as content:
                file = pq.ParquetFile(content)
                table = file.read(
                    [name for name in ("item", "word_id") if name in file.schema.names]
                )
                reasons = json.loads(file.schema_arrow.metadata[b"left_out"])
        except (OSError, ValueError, KeyError, TypeError, pa.ArrowException):
            _set_aside(path)
            continue
        columns = {name: np.array(table[name].to_pylist(), int) for name in table.column_names}
        block = _Block(columns, {int(item): reason for item, reason in reasons.items()}, [])
        blocks.setdefault(digest(block.items), block).paths.append(path)
    return list(blocks.values())


def _set_aside(path: Path) -> None:
    target = path.parents[1] / f"damaged-{path.parent.name}-{path.name}"
    path.replace(target)
    tell(f"A shard is damaged, and was kept as {target}. A run builds its vectors again.")


def _keys(block: _Block, name: str, items: dict[int, dict[int, Item]]) -> pl.DataFrame:
    """An item of which nothing is known gets a key that no need has."""
    numbers, table = block.columns["item"], []
    for number in block.items:
        start, end = (int(numbers.searchsorted(number, side)) for side in ("left", "right"))
        unknown = {key_of({"block": name, "item": number}): None}
        for key, item in (items[number] or unknown).items():
            own = _rows_of_part(block, item, start, end) if item else range(start, end)
            table.append((key, name, number, own.start, len(own), block.left_out.get(number)))
    return pl.DataFrame(table, KEYS, orient="row")


def _rows_of_part(block: _Block, item: Item, start: int, end: int) -> range:
    """A long text's tokens were one item, and are now one for each part."""
    if "word_id" not in block.columns or item.word is None or item.end_word is None:
        return range(start, end)
    words_seen = np.maximum.accumulate(block.columns["word_id"][start:end])
    first, after = start + words_seen.searchsorted([item.word + 1, item.end_word + 2])
    return range(first if item.word else start, after)


def _all_rows() -> pl.Expr:
    return ((pl.col("start") + pl.col("rows")).max() - pl.col("start").min()).alias("rows")
