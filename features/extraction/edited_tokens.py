"""Which tokens of which sequence an edit changes."""

from collections.abc import Sequence
from dataclasses import dataclass

from features.extraction.aligned import Aligned
from features.extraction.changes import Change, Where
from features.extraction.requests import Skip

NOTHING_TO_EDIT = "a word that is to be edited has no token in the model's input"
NOT_ALIGNED = "the words of the edit's source do not line up with the text's"


@dataclass(frozen=True, slots=True)
class Edited:
    """One sequence of a job, run with a change at some of its positions."""

    sequence: int
    change: Change
    positions: tuple[int, ...]
    source: int | None = None  # the sequence whose vectors are put in
    source_positions: tuple[int, ...] = ()  # one for each of `positions`


def edited_tokens(text: Aligned, at: Where | None, words: Sequence[int]) -> list[Sequence[int]]:
    """The positions to change, word by word."""
    parts: list[Sequence[int]]
    if at == "all":
        parts = [range(len(text.tokens))]
    elif at == "target":
        parts = [] if text.target is None else [[text.target]]
    elif at == "words":
        return list(text.words)
    else:
        parts = [text.word(word) if word < len(text.words) else () for word in words]
    if not parts or not all(parts):
        raise Skip(NOTHING_TO_EDIT)
    return parts


def paired(own: list[Sequence[int]], source: list[Sequence[int]]) -> dict[int, int]:
    """For each position, the source's. A word's subwords are paired from its end, where a causal
    model has seen all of it; those left over take the source's first."""
    if list(map(bool, own)) != list(map(bool, source)):
        raise Skip(NOT_ALIGNED)
    return {
        position: theirs[max(0, len(theirs) - len(ours) + index)]
        for ours, theirs in zip(own, source, strict=True)
        for index, position in enumerate(ours)
    }
