"""A feature set on disk: its manifest, its shards, and the corpora that it serves."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from features.extraction.requests import Pooling, Precision, Site, Unit, Variant
from features.store.files import manifests, read_manifest, write_manifest
from features.store.layout import Store
from features.store.shards import Shard, list_shards

Storage = Literal["float32", "float16"]
_NO_LAYER = "output"


@dataclass(frozen=True)
class SetManifest:
    model: str
    revision: str
    tokenizer_revision: str | None
    untrained_seed: int | None
    precision: Precision
    site: Site
    unit: Unit
    pooling: Pooling | None
    variant: Variant
    storage: Storage
    long_sentences: str
    extraction_version: int
    places: str  # a digest of the words fed and the positions read
    dim: int | None  # None for attention, where a row is as wide as its sentence is long
    depth: int
    heads: int


@dataclass(frozen=True)
class FeatureSet:
    folder: Path
    manifest: SetManifest

    @property
    def id(self) -> str:
        return self.folder.name

    def save(self) -> None:
        write_manifest(self.folder / "manifest.json", asdict(self.manifest))

    def layer_folder(self, layer: int | None) -> Path:
        return self.folder / (_NO_LAYER if layer is None else f"layer-{layer:02}")

    def layers(self) -> list[int | None]:
        """The layers that building has begun on."""
        if self.layer_folder(None).exists():
            return [None]
        numbers = (int(path.name.removeprefix("layer-")) for path in self.folder.glob("layer-*"))
        return [*sorted(numbers)]

    def shards(self, layer: int | None, block: int | None = None) -> list[Shard]:
        return list_shards(self.layer_folder(layer), block)

    def shards_by_block(self, layer: int | None) -> dict[int, list[Shard]]:
        blocks = defaultdict(list)
        for shard in self.shards(layer):
            blocks[shard.block].append(shard)
        return blocks

    def index_path(self, corpus: str, content: str) -> Path:
        """The table that ties the set's items to the ids of one version of a corpus."""
        return self.folder / "corpora" / f"{corpus}@{content}.parquet"

    def corpora(self) -> list[tuple[str, str]]:
        """The name and hash of each corpus version that has an index."""
        stems = sorted(path.stem for path in self.folder.glob("corpora/*.parquet"))
        return [(name, content) for name, _, content in (stem.rpartition("@") for stem in stems)]


def stored_sets(store: Store) -> list[FeatureSet]:
    return [
        FeatureSet(path.parent, SetManifest(**read_manifest(path)))
        for path in manifests(store.features)
    ]
