"""Words to tokens. Each word is tokenised alone, so a token cannot be filed under another."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from threading import Lock
from typing import Any

from features.extraction.requests import Input

Pieces = dict[str, list[int]]  # a word's token ids


@dataclass(frozen=True, slots=True)
class Tokens:
    """What the model reads."""

    ids: tuple[int, ...]
    types: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, slots=True)
class Aligned:
    tokens: Tokens
    words: list[range]  # each word's positions; empty if the tokenizer drops the word

    def word(self, index: int | None) -> Sequence[int]:
        if index is None:
            raise ValueError("the reading names no word")
        return self.words[index]


@dataclass(frozen=True)
class _Part:
    """A stretch of the tokenizer's template: special tokens, or the place of a text."""

    special: tuple[int, ...]
    type: int
    text: int | None = None


class Aligner:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._lock = Lock()  # a call changes the tokenizer's settings
        self.unknown: int | None = tokenizer.unk_token_id
        self.mask: int | None = tokenizer.mask_token_id
        self.pad: int | None = tokenizer.pad_token_id
        self._single, self._pair = self._template("a"), self._template("a", "a")
        self.starts_with_cls = self._single[0].special[:1] == (tokenizer.cls_token_id,)

        # Byte-level BPE keeps the space in the next token, so a word alone must bring its own.
        together, first, second = self._encode(["a b", "a", "b"])
        self._space = "" if together == first + second else " "
        # A unigram vocabulary holds its special tokens as pieces, and so finds them in text.
        specials = tokenizer.all_special_tokens
        ids = tokenizer.convert_tokens_to_ids(specials)
        self._found_in_text = {
            index: token
            for index, token, found in zip(ids, specials, self._encode(specials), strict=True)
            if index in found
        }

    def split(self, words: Iterable[str]) -> Pieces:
        """The token ids of each word, as it is tokenised inside a sentence."""
        distinct = list(set(words))
        texts = [self._space + word if word and word[0] != " " else word for word in distinct]
        with self._lock:
            pieces = zip(distinct, self._encode(texts), strict=True)
            return {word: self._as_text(word, ids) for word, ids in pieces}

    def align(self, given: Input, pieces: Pieces, masked: bool) -> Aligned:
        """Join the words' pieces. The target is `masked`, or else the input ends before it."""
        words = [pieces[word] for word in given.words]
        if given.target is not None and masked and self.mask is not None:
            words[given.target] = [self.mask]
        elif given.target is not None:
            del words[given.target :]
        if given.pair_start is None or given.pair_start >= len(words):
            return _fill(self._single, [words])
        return _fill(self._pair, [words[: given.pair_start], words[given.pair_start :]])

    def _encode(self, texts: list[str]) -> list[list[int]]:
        if not texts:
            return []
        encoded = self._tokenizer(
            texts, add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        return list(encoded["input_ids"])

    def _as_text(self, word: str, ids: list[int]) -> list[int]:
        """Spell out any special token that stood in the text."""
        spelt = []
        for index in ids:
            token = self._found_in_text.get(index)
            if token is None or (index == self.unknown and token not in word):
                spelt.append(index)
            else:
                spelt += self._tokenizer.convert_tokens_to_ids(list(token))
        return spelt

    def _template(self, *texts: str) -> list[_Part]:
        """Learn from an example where the special tokens and the token types go."""
        example = self._tokenizer(*texts, return_special_tokens_mask=True)
        ids = example["input_ids"]
        types = example.get("token_type_ids", [0] * len(ids))
        marks = zip(example["special_tokens_mask"], types, ids, strict=True)
        length = len(self._tokenizer(texts[0], add_special_tokens=False)["input_ids"])
        parts: list[_Part] = []
        seen = 0
        for (special, kind), group in groupby(marks, key=lambda mark: mark[:2]):
            run = tuple(mark[2] for mark in group)
            if special:
                parts.append(_Part(run, kind))
            else:  # two texts with nothing between them are one run
                count = len(run) // length
                parts += [_Part((), kind, text) for text in range(seen, seen + count)]
                seen += count
        return parts


def _fill(template: list[_Part], texts: Sequence[list[list[int]]]) -> Aligned:
    ids: list[int] = []
    types: list[int] = []
    words = []
    for part in template:
        ids += part.special
        for word in [] if part.text is None else texts[part.text]:
            words.append(range(len(ids), len(ids) + len(word)))
            ids += word
        types += [part.type] * (len(ids) - len(types))
    return Aligned(Tokens(tuple(ids), tuple(types)), words)
