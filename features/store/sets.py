"""A feature set: the rows of one corpus that were read by one recipe.

It holds no vectors. For each block of its recipe's pool that it uses, it has a table of links,
which tells SQL what row of the corpus each item is. So corpora with the same inputs share vectors.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from features.errors import UserError
from features.extraction.requests import Layer
from features.store.files import digest, from_fields, manifests, read_manifest, write_manifest
from features.store.frames import read_frame, write_frame
from features.store.layout import Store
from features.store.pools import KEYS, Pool
from features.store.recipe import Recipe
from features.store.shards import Shard

IDS = pl.Schema(
    {
        "sentence_id": pl.Int64,
        "example_id": pl.Int64,
        "word_id": pl.Int32,
        "end_word_id": pl.Int32,
        "pair_id": pl.Int64,
        "side": pl.String,
        "edit": pl.String,  # its name in SQL
    }
)
LINKS = pl.Schema(
    [*IDS.items(), *((name, KEYS[name]) for name in ("key", "block", "item", "rows"))]
)
MANY_BLOCKS = 64


@dataclass(frozen=True, kw_only=True)
class SetManifest:
    model: str  # the name under which these weights were first given
    recipe: Recipe
    pool: str  # that its links point into
    spacing: str  # how the corpus's words were put together: see --feed
    dim: int | None  # None for attention, where a row is as wide as its sentence is long
    superseded: bool = False  # whether the model was fed wrongly, so that no probe is given it


@dataclass(frozen=True)
class FeatureSet:
    store: Store
    id: str
    manifest: SetManifest
    corpus: str
    corpus_hash: str

    @property
    def recipe(self) -> Recipe:
        return self.manifest.recipe

    @property
    def folder(self) -> Path:
        return self.store.features / self.id

    @cached_property
    def links_folder(self) -> Path:
        return self.folder / "corpora" / f"{self.corpus}@{self.corpus_hash}"

    @cached_property
    def pool(self) -> Pool:
        return Pool(self.store, self.manifest.pool)

    def blocks(self) -> set[str]:
        names = os.listdir(self.links_folder) if self.links_folder.exists() else ()  # noqa: PTH208
        return {name.removesuffix(".parquet") for name in names if name[0] != "."}

    def shards(self) -> dict[Layer, dict[str, Shard]]:
        """Those that it points at, by layer and block."""
        blocks = self.blocks()
        by_layer = {layer: self.pool.shards(layer, blocks) for layer in self.pool.layers()}
        return {layer: shards for layer, shards in by_layer.items() if shards}

    def links(self, blocks: set[str] | None = None) -> pl.DataFrame:
        """All of them, or those to some blocks."""
        own = self.blocks()
        paths = self.link_files(own if blocks is None else own & blocks)
        return read_frame(*map(Path, paths)) if paths else LINKS.to_frame()

    def link_files(self, blocks: Collection[str]) -> list[str]:
        """Of some of its blocks: one for each, or their merged copy."""
        files = list(map(self._links_path, sorted(blocks)))
        with suppress(FileNotFoundError):  # whoever reads them says so
            if len(files) >= MANY_BLOCKS and (merged := self._merged_path(files)).exists():
                return [str(merged)]
        return files

    def merge_links(self) -> None:
        """Opening a file takes as long as reading thousands of links, so many get a copy in one.

        Earlier copies stay, since an open SQL connection may read them.
        """
        if len(self.link_files(self.blocks())) >= MANY_BLOCKS:
            # A read-only store does without, and so does a set that was deleted meanwhile.
            with suppress(UserError, FileNotFoundError), self.pool.lock():
                files = list(map(self._links_path, sorted(self.blocks())))
                write_frame(self.links(), self._merged_path(files))

    def _links_path(self, block: str) -> str:
        return f"{self.links_folder}{os.sep}{block}.parquet"

    def _merged_path(self, files: list[str]) -> Path:
        """Named after the files as they are now, so that no copy is ever read out of date."""
        states = [(each.st_size, each.st_mtime_ns) for each in map(os.stat, files)]
        return self.links_folder / f".merged-{digest(files, states)}.parquet"

    def link(self, links: pl.DataFrame) -> None:
        """Point at stored items, also for the first time. Nothing is written if it does already."""
        links = links.select(LINKS.names()).cast(LINKS).unique(maintain_order=True)
        path = self.folder / "manifest.json"
        if self._unlinked(links).is_empty() and self.links_folder.exists() and path.exists():
            return
        with self.pool.lock():
            if not path.exists():
                write_manifest(path, asdict(self.manifest))
            self.links_folder.mkdir(parents=True, exist_ok=True)
            for (block,), new in self._unlinked(links).group_by("block"):
                own = Path(self._links_path(block))
                write_frame(pl.concat([read_frame(own), new]) if own.exists() else new, own)

    def _unlinked(self, links: pl.DataFrame) -> pl.DataFrame:
        known = self.links(set(links["block"].unique()))
        same = [*IDS, "block", "item"]
        return links.join(known, on=same, how="anti", nulls_equal=True, maintain_order="left")


def new_set(store: Store, manifest: SetManifest, corpus: str, corpus_hash: str) -> FeatureSet:
    name = digest(manifest.recipe.id, manifest.spacing, corpus, corpus_hash)
    return FeatureSet(store, name, manifest, corpus, corpus_hash)


def read_sets(store: Store, set_id: str) -> list[FeatureSet]:
    """One for each corpus that the folder has links for."""
    folder = store.features / set_id
    fields = read_manifest(path := folder / "manifest.json")
    recipe = from_fields(Recipe, fields.get("recipe", {}), path)
    manifest = from_fields(SetManifest, fields | {"recipe": recipe}, path)
    corpora = (each.name.rpartition("@") for each in sorted(folder.glob("corpora/[!.]*")))
    return [FeatureSet(store, set_id, manifest, name, content) for name, _, content in corpora]


def stored_sets(store: Store) -> list[FeatureSet]:
    return [
        each for path in manifests(store.features) for each in read_sets(store, path.parent.name)
    ]


def sets_of_corpus(store: Store, corpus: str, corpus_hash: str) -> list[FeatureSet]:
    """Without reading the other sets' manifests."""
    found = sorted(store.features.glob(f"[!.]*/corpora/{corpus}@{corpus_hash}"))
    ids = [each.parents[1].name for each in found if (each.parents[1] / "manifest.json").exists()]
    sets = (each for set_id in ids for each in read_sets(store, set_id))
    return [each for each in sets if (each.corpus, each.corpus_hash) == (corpus, corpus_hash)]
