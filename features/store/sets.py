"""A feature set on disk: its manifest, its shards, and the corpora that it serves."""

from collections import defaultdict
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Final, Literal

from features.extraction.feed import Feed, Long, Spacing
from features.extraction.requests import Pooling, Precision, Site, Unit, Variant
from features.store.files import digest, manifests, read_manifest, write_manifest
from features.store.layout import Store
from features.store.shards import Shard, list_shards

Storage = Literal["float32", "float16"]
_NO_LAYER = "output"
# Architectures whose usual tokenizer gives a word the same tokens, whatever stands around it.
WORD_PIECE_FAMILY = ("bert", "distilbert", "electra", "mobilebert", "mpnet")
WORD_BY_WORD = "word by word"  # the feed of a set of layerprobe 0.1, in SQL
LEFT_OUT: Final = "left out"  # how a manifest spells --long leave-out


@dataclass(frozen=True)
class SetManifest:
    """All that decides a set's vectors. A new field needs a default, at which it changes no id."""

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
    long_sentences: Long | Literal["left out"]
    extraction_version: int
    places: str  # a digest of the words fed and the positions read
    dim: int | None  # None for attention, where a row is as wide as its sentence is long
    depth: int
    heads: int
    feed: Spacing = "text"
    template: str | None = None
    chat: bool = False
    system: str | None = None
    bos: bool = True
    drop_outliers: bool = False
    edit: str | None = None  # its site, layer and digest, if the model's vectors were changed

    @property
    def id(self) -> str:
        values = asdict(self) | {"model": None}  # the same weights under another name are the same
        at_default = {each.name for each in fields(self) if values[each.name] == each.default}
        return digest({name: value for name, value in values.items() if name not in at_default})

    @property
    def model_name(self) -> str:
        return self.model.removesuffix(untrained_suffix(self.untrained_seed))

    @property
    def is_word_by_word(self) -> bool:
        """As layerprobe 0.1 built it, and not yet found to be right."""
        return self.extraction_version == 1

    def as_feed(self) -> Feed:
        long: Long = "leave-out" if self.long_sentences == LEFT_OUT else self.long_sentences
        return Feed(self.feed, self.template, self.chat, self.system, self.bos, long)


def untrained_suffix(seed: int | None) -> str:
    """What follows a model's name, so that random weights never pass for the trained ones."""
    return "" if seed is None else f" (untrained, seed {seed})"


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


def read_set(folder: Path) -> FeatureSet:
    return FeatureSet(folder, SetManifest(**read_manifest(folder / "manifest.json")))


def stored_sets(store: Store) -> list[FeatureSet]:
    return [read_set(path.parent) for path in manifests(store.features)]
