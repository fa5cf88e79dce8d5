"""What is asked of a model and what comes back. Importing this loads neither torch nor NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from features.extraction.changes import Change

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Raise this when a change alters any vector: it is part of every feature set's identity.
EXTRACTION_VERSION = 2
PUBLISHED_LENGTH = 512  # to which the script of Nikolaev and Padó pads
SENTENCE_POOLING = "1_Pooling/config.json"  # among a sentence-transformers model's files
TOO_LONG = "the input is longer than the model's window"

Site = Literal[
    "hidden",
    "ff",
    "neuron",
    "head",
    "pooler",
    "attention",
    "input",
    "logits",
    "lens",
    "scores",
    "head_attribution",
    "neuron_attribution",
    "reply",
]
Unit = Literal[
    "cls",
    "mean",
    "all",
    "last",
    "end",
    "word",
    "subword",
    "root",
    "span",
    "mask",
    "before",
    "pair",
    "target",
    "context",
]
Pooling = Literal["first", "last", "mean"]
Variant = Literal["standard", "as-published", "original-pll", "first-token"]
Precision = Literal["float32", "float16", "bfloat16"]
Layer = int | None  # None at the sites that belong to no layer: pooler, input and logits
# What is odd about some readings or items, each with the token at fault if there is one:
# they are `truncated`, read a token that is `shared` between words, average a `huge` vector,
# begin with a token that is `unscored`, score an `unknown` one, or spell a `special` one.
Remarks = dict[str, dict[int, str]]


class Skip(Exception):
    """A reading gives no rows. The message says why."""


@dataclass(frozen=True)
class ModelSpec:
    """Everything needed to load a model."""

    name: str  # on the hub, or a folder
    revision: str | None = None
    tokenizer: str | None = None  # where the tokenizer is, if not with the model
    tokenizer_revision: str | None = None
    trust_remote_code: bool = False
    untrained_seed: int | None = None
    precision: Precision = "float32"


@dataclass(frozen=True)
class ModelInfo:
    """What a model offers. Stored as JSON, so that using its vectors needs no transformers."""

    revision: str | None  # the hub's commit; None for a folder
    tokenizer_revision: str | None
    architecture: str
    depth: int
    heads: int
    dim: int
    input_dim: int  # of the token embeddings
    parameters: int  # outside the embeddings: a token costs about twice as many FLOPs
    window: int  # the most tokens that an input may have
    causal: bool
    has_cls: bool
    has_mask: bool
    missing_sites: dict[str, str]  # site: why this model cannot give it
    adds_bos: bool = False  # whether the tokenizer puts the beginning token first by itself
    begin_token: str | None = None  # that a causal model's documents began with
    bos_token: str | None = None  # that a causal model's tokenizer names
    sentence_pooling: str | None = None  # that a sentence-transformers model was trained with
    quantization: str | None = None  # the checkpoint's method
    long_rope: bool = False  # whether long inputs get other rotary frequencies than short ones
    side_path: bool = False  # whether tokens also reach later layers past the hidden state
    warnings: Sequence[str] = ()  # transformers', that results may be wrong
    head_dim: int = 0  # of one head's output; 0 without the site head
    neurons: int = 0  # in one layer; 0 without the site neuron
    weights: int = 0  # all that are loaded, with the embeddings and the output head

    @property
    def all_heads_dim(self) -> int:
        return self.heads * self.head_dim


@dataclass(frozen=True, slots=True)
class Reading:
    """One place to read, in the input with the index `input`."""

    input: int
    word: int | None = None  # the word, root or target; a span's first word
    end_word: int | None = None  # a span's last word
    candidates: tuple[str, ...] = ()  # site logits: the forms to score
    edited: tuple[int, ...] = ()  # the words to change, where the request's change names none
    source: int | None = None  # the input whose vectors the change puts in
    sample: int | None = None  # site reply: which one, from 1


@dataclass(frozen=True)
class Decoding:
    """How a reply is written."""

    max_new_tokens: int = 0
    temperature: float = 0  # 0 is greedy
    sampling_seed: int = 0


@dataclass(frozen=True)
class Request:
    """Readings of one kind.

    A reading gives one row, except:
    - `span`: two, the first word's first subword and the last word's last;
    - `subword`: one per token, special tokens included, with `word_id` (from 1; 0 for a token
      of no word), `token_id` and `position`. With `word` and `end_word`, only that part's;
    - `subword` at the site `scores`: likewise, but only for the tokens that are scored;
    - `subword` at the site `reply`: likewise, but for the tokens that the model writes;
    - `attention` (unit `word`; a reading is a whole input): one per `head` (from 1) and `word_id`,
      in that order, as wide as the input has words.
    """

    site: Site
    unit: Unit
    layers: tuple[Layer, ...]
    readings: Sequence[Reading]
    pooling: Pooling = "first"  # of a word's subwords
    variant: Variant = "standard"
    drop_outliers: bool = False  # from the unit mean
    change: Change | None = None  # made in each reading's input before it is read
    scored: str | None = None  # the one column of a template that the unit pair scores
    decoding: Decoding = Decoding()

    @property
    def is_padded(self) -> bool:
        return self.variant == "as-published" and self.unit == "root"


@dataclass(frozen=True)
class Extracted:
    """The rows of a request, in the order of its readings."""

    readings: NDArray[np.int32]  # (rows,) the index of each row's reading
    vectors: dict[Layer, NDArray[np.float32]]  # (rows, dim); for attention, the rows end to end
    columns: dict[str, NDArray[np.int32]] = field(default_factory=dict)  # each (rows,)
    widths: NDArray[np.int32] | None = None  # (rows,), for attention
    skipped: dict[int, str] = field(default_factory=dict)  # reading: why it has no rows
    remarks: dict[Layer, Remarks] = field(default_factory=dict)
