"""An input as tokens, with the tokens that belong to each of its words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile, zip_longest
from operator import eq

from features.extraction.requests import Skip

CUT_OFF = "the word is in the part of the text that --long truncate cuts off"


@dataclass(frozen=True, slots=True)
class Tokens:
    """What the model reads."""

    ids: tuple[int, ...]
    types: tuple[int, ...]
    marks: tuple[int, ...] = ()  # in an edited pass: equal where tokens are edited alike, 0 if not

    def __len__(self) -> int:
        return len(self.ids)

    def steps(self) -> list[tuple[int, int]]:
        """As far as these are equal, so are a causal model's states."""
        return list(zip_longest(self.ids, self.marks, fillvalue=0))

    def at(self, positions: Sequence[int]) -> "Tokens":
        ids, types = ([each[at] for at in positions] for each in (self.ids, self.types))
        return Tokens(tuple(ids), tuple(types))


def shared_length(one: Tokens, other: Tokens) -> int:
    """Of the prefix that they have in common."""
    return sum(takewhile(bool, map(eq, one.steps(), other.steps())))


@dataclass(frozen=True, eq=False)
class Aligned:
    tokens: Tokens
    words: Sequence[Sequence[int]]  # each word's positions; none if the tokenizer drops the word
    texts: Sequence[range]  # the positions of the user's one or two texts
    shared: frozenset[int] = frozenset()  # the positions that belong to several words
    target: int | None = None  # the position of the mask, or of the last token before the target
    cut: frozenset[int] = frozenset()  # the words that were truncated, in whole or in part
    continuing: frozenset[int] = frozenset()  # the later pieces of the tokenizer's own words
    columns: Mapping[str, Sequence[int]] = field(default_factory=dict)  # that a template names

    @cached_property
    def word_ids(self) -> Sequence[int]:
        """For each token, the first word that it belongs to, from 1; or else 0."""
        ids = [0] * len(self.tokens)
        for word_id, word in enumerate(self.words, 1):
            for at in word:
                ids[at] = ids[at] or word_id
        return ids

    def word(self, index: int | None) -> Sequence[int]:
        if index is None:
            raise ValueError("the reading names no word")
        if index in self.cut:
            raise Skip(CUT_OFF)
        return self.words[index]

    def truncated(self, kept: Sequence[int]) -> "Aligned":
        """With only the tokens at these positions."""
        new = {old: position for position, old in enumerate(kept)}
        if self.target is not None and self.target not in new:
            raise Skip(CUT_OFF)
        words = [[new[at] for at in word if at in new] for word in self.words]
        texts = ([new[at] for at in text if at in new] for text in self.texts)
        return Aligned(
            self.tokens.at(kept),
            words,
            texts=[range(text[0], text[-1] + 1) for text in texts if text],
            shared=frozenset(new[at] for at in self.shared if at in new),
            target=None if self.target is None else new[self.target],
            cut=frozenset(i for i, word in enumerate(words) if len(word) < len(self.words[i])),
            continuing=frozenset(new[at] for at in self.continuing if at in new),
            columns={
                name: [new[at] for at in own if at in new] for name, own in self.columns.items()
            },
        )
