"""All that decides a vector, apart from its item. No other list of these things is kept."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from importlib.metadata import version
from typing import Literal

from features.extraction.changes import Change
from features.extraction.feed import Feed, Long
from features.extraction.requests import (
    EXTRACTION_VERSION,
    Decoding,
    Layer,
    ModelInfo,
    Pooling,
    Precision,
    Reading,
    Request,
    Site,
    Unit,
    Variant,
)
from features.extraction.sites import kind_of
from features.extraction.units import UnitKind
from features.store.files import digest

Storage = Literal["float32", "float16"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A new field needs a default, at which it changes no id."""

    extraction_version: int
    revision: str  # of the weights: the same weights under another name give the same vectors
    tokenizer_revision: str | None = None  # only where --tokenizer names another
    untrained_seed: int | None = None
    drawn_by: str | None = None  # for random weights: see `random_source`
    precision: Precision = "float32"  # of the arithmetic
    quantization: str | None = None  # of the checkpoint
    long_rope: bool = False  # whether short inputs were kept out of long ones' batches
    site: Site
    unit: Unit
    pooling: Pooling | None = None  # None where the unit has no subwords to choose among
    variant: Variant = "standard"
    drop_outliers: bool = False
    template: str | None = None
    chat: bool = False
    system: str | None = None
    chat_template_kwargs: str | None = None
    bos: bool = True
    begin_token: str | None = None  # only where it is not the tokenizer's own: see `unusual_begin`
    long: Long = "auto"
    scored: str | None = None  # see `Request`
    max_new_tokens: int = 0  # with the next two, a `Decoding`
    temperature: float = 0
    sampling_seed: int = 0
    edited: bool = False  # whether its items have edits
    storage: Storage = "float32"

    @property
    def id(self) -> str:
        values = ((each, getattr(self, each.name)) for each in fields(self))
        return digest({each.name: value for each, value in values if value != each.default})

    @property
    def kind(self) -> UnitKind:
        return kind_of(self.site, self.unit)

    @property
    def feed(self) -> Feed:
        return Feed(**{each.name: getattr(self, each.name) for each in fields(Feed)})

    def request(
        self,
        layers: Sequence[Layer],
        readings: Sequence[Reading] = (),
        change: Change | None = None,
    ) -> Request:
        how = self.pooling or "first", self.variant, self.drop_outliers, change, self.scored
        decoding = Decoding(self.max_new_tokens, self.temperature, self.sampling_seed)
        return Request(self.site, self.unit, tuple(layers), readings, *how, decoding)

    @property
    def is_current(self) -> bool:
        return self.extraction_version == EXTRACTION_VERSION


def unusual_begin(info: ModelInfo, feed: Feed) -> str | None:
    """None where it is the tokenizer's `bos_token`, or where the feed takes none anyway."""
    is_usual = info.begin_token == info.bos_token or feed.chat or not feed.bos
    return None if is_usual else info.begin_token or ""


@cache
def random_source() -> str:
    """Another release of these libraries may draw other weights from the same seed."""
    return ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers"))


def untrained_suffix(seed: int | None) -> str:
    """What follows a model's name, so that random weights never pass for the trained ones."""
    return "" if seed is None else f" (untrained, seed {seed})"
