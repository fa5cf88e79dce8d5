"""The options that building and every probe share."""

import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, TypeGuard

from features.corpora.options import ReadOptions
from features.errors import UserError
from features.extraction.feed import Feed, Long, Spacing
from features.options import Options, names_of, option

DEFAULT_MODEL = "google-bert/bert-base-uncased"
_DEEPER_THAN_ANY_MODEL = 10_000


@dataclass(frozen=True, kw_only=True)
class Settings(ReadOptions):
    corpus: str = option("sample", "A stored corpus's name, or the path of a file or folder.")
    model: str | None = option(
        None,
        "A hub name, name@revision, or a folder. Repeat it, or quote a glob of folders, for one "
        f"run each. Default: {DEFAULT_MODEL}; for generated replies, their model.",
    )
    layer: str | None = option(
        None,
        "A layer (8), list (3,6,11) or range (1-12). 0 is the embeddings, -1 the last. "
        "Default: all.",
    )
    limit: int | None = option(None, "Use this many sentences, or examples per task.", minimum=1)
    seed: int = option(0, "The seed of fits and random weights. It changes no split.", minimum=0)
    grouping: bool = option(
        True, "Keep related examples, such as duplicates or one document's, in the same split."
    )
    device: str = option("auto", "auto, cpu, cuda, cuda:N or mps.")
    tokenizer: str | None = option(None, "For a checkpoint that was saved without its tokenizer.")
    trust_remote_code: bool = option(False, "Let the model's repository run its own code.")
    precision: Literal["float32", "float16", "bfloat16"] = option(
        "float32", "What the model computes in."
    )
    storage: Literal["float32", "float16"] = option("float32", "What vectors are stored in.")
    feed: Spacing = option(
        "text", "Give the model the text as written, or its words joined by spaces."
    )
    template: str | None = option(
        None, "A prompt around the text, such as 'Q: {text}\\nA:'. It may name any column."
    )
    chat: bool = option(False, "Use the model's chat template. Conversations always use it.")
    system: str | None = option(None, "With --chat: the system message.")
    chat_template_kwargs: str | None = option(
        None, """With --chat: the template's keywords, as in '{"enable_thinking": false}'."""
    )
    bos: bool = option(True, "Give a causal model its beginning token if its tokenizer adds none.")
    long: Long = option(
        "auto",
        "How to read a text that is longer than the context window. auto is window, or truncate "
        "for [CLS].",
    )
    drop_outliers: bool = option(
        True, "Leave vectors of huge norm out of means, token probes, pca, similarity and spans."
    )

    def __post_init__(self) -> None:
        if _is_several(self.corpus):
            raise UserError(
                "corpus takes one name or path. Store a frame, a list of texts or several "
                "files first, with Workspace().add_corpus(name, ...)."
            )
        object.__setattr__(self, "corpus", str(self.corpus))  # a Corpus stands for its name
        if _is_several(self.layer):
            object.__setattr__(self, "layer", ",".join(map(str, self.layer)))
        object.__setattr__(self, "chat_template_kwargs", _keywords(self.chat_template_kwargs))
        super().__post_init__()
        if self.layer is not None:
            parse_layers(self.layer)
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise UserError(f"--device takes auto, cpu, cuda, cuda:N or mps; got {self.device!r}.")

    def as_feed(self) -> Feed:
        template, system = map(_unescaped, (self.template, self.system))
        keywords = self.chat_template_kwargs
        return Feed(template, self.chat, system, keywords, self.bos, self.long)

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in names_of(ReadOptions)})


@dataclass(frozen=True, kw_only=True)
class BuildOptions(Options):
    """The options of `probe features build` alone."""

    site: tuple[str, ...] = option(
        (), "hidden (default), ff, neuron, head, pooler, attention, input, logits, lens or scores."
    )
    unit: tuple[str, ...] = option(
        (),
        "cls (default), mean, all, last, end, word, target, subword, root, span, mask, before, "
        "context or pair.",
    )
    pooling: Literal["first", "last", "mean"] | None = option(
        None, "Which subword stands for a word. Default: first; last for causal models."
    )
    untrained: bool = option(False, "Also build for the same architecture with random weights.")
    as_published: bool = option(False, "Feed and read the model as the papers' scripts do.")
    dry_run: bool = option(
        False, "Only show one input as the model sees it, and what the build needs."
    )
    shard: str | None = option(None, "I/N: build the I-th of N parts, as in a SLURM array.")
    ray: str | None = option(
        None, "Build on Ray. Give a cluster's address, auto, or no value for a local one."
    )


def _is_several(value: object) -> TypeGuard[Iterable[object]]:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _keywords(given: Any) -> str | None:
    """From JSON or a dict to one spelling, so that the same keywords give the same set."""
    try:
        keywords = json.loads(given) if isinstance(given, str) else given
        return None if keywords in (None, {}) else json.dumps(dict(sorted(keywords.items())))
    except (ValueError, TypeError, AttributeError):
        raise UserError(
            f"""--chat-template-kwargs takes JSON, as in '{{"enable_thinking": false}}'; """
            f"got {given!r}."
        ) from None


def _unescaped(text: str | None) -> str | None:
    """A shell passes a backslash and n, where a line break is meant."""
    meanings = {"n": "\n", "t": "\t", "\\": "\\"}
    return text and re.sub(r"\\([nt\\])", lambda escape: meanings[escape[1]], text)


def parse_strengths(given: Iterable[str]) -> list[float]:
    """Each once, in order."""
    with suppress(ValueError):
        if all(map(math.isfinite, strengths := sorted({float(each) + 0.0 for each in given}))):
            return strengths
    raise UserError(f"--strength takes numbers, as in -2,0,0.5; got {','.join(given)!r}.")


def parse_layers(text: str, flag: str = "--layer") -> tuple[int, ...] | None:
    """The layers that `8`, `3,6,11` or `1-12` names, in order; None for `all`. `-1` stays so."""
    if text.strip() == "all":
        return None
    layers: set[int] = set()
    for part in text.split(","):
        if re.fullmatch(r"\s*-[1-9]\d*\s*", part):
            layers.add(int(part))
            continue
        match = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) < _DEEPER_THAN_ANY_MODEL:
            raise UserError(f"{flag} takes numbers from 0, as in 8, 3,6,11 or 1-12; got {text!r}.")
        layers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(sorted(layers))
