"""A prompt's tokens, exactly as the tokenizer gives them, each with its range of characters."""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from threading import Lock
from typing import Any, NamedTuple

from features.extraction.beginning import chat_tokens, special_tokens, token_added_first
from features.extraction.inputs import Range
from features.extraction.prompts import Prompt

_BROKEN = "\N{REPLACEMENT CHARACTER}"


class Token(NamedTuple):
    id: int
    type: int
    start: int
    end: int
    added: bool = False  # put around the text, so it covers no character
    continues: bool = False  # the tokenizer's own word, which the token before it began


class Tokenizer:
    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self._lock = Lock()  # a call changes the tokenizer's settings
        specials = special_tokens(backend).values()
        self._special = re.compile("|".join(map(re.escape, specials)) or "(?!)")
        self._chat_ids = {
            backend.convert_tokens_to_ids(t) for t in chat_tokens(backend) & {*specials}
        }
        self.spelling = cache(lambda index: str(backend.decode([index])))
        # Decoding drops a first space, and in some tokenizers a part of a character too.
        self._is_blank = cache(
            lambda index: (
                self.spelling(index).isspace()
                or backend.convert_ids_to_tokens(index) in ("▁", "<0x20>")
            )
        )
        first = token_added_first(backend)
        self.starts_with_cls = first is not None and first == backend.cls_token
        self.adds_bos = first is not None

        def added_to(*texts: str) -> int:
            return sum(backend(*texts, return_special_tokens_mask=True)["special_tokens_mask"])

        def bare(text: str) -> list[int]:
            return list(backend(text, add_special_tokens=False)["input_ids"])

        self.parts_pairs = added_to("a", "a") > added_to("a")
        self.has_words = bare("A C") != bare("AC")  # a protein model's tokenizer has none

    @cached_property
    def spaced(self) -> frozenset[int]:
        """The tokens that begin with a space, as byte-level BPE and SentencePiece write it."""
        with self._lock:
            vocabulary = self.backend.get_vocab()
        marks = ("Ġ", "▁", " ", "<0x20>")
        return frozenset(index for token, index in vocabulary.items() if token.startswith(marks))

    @cached_property
    def marks_beginnings(self) -> bool:
        """WordPiece marks a word's later pieces instead, and some BPEs its end."""
        with self._lock:
            ids = self.backend("a b", add_special_tokens=False)["input_ids"]
        return not self.spaced.isdisjoint(ids)

    def special_in(self, strings: Sequence[str]) -> str | None:
        """The first special token that they spell out."""
        found = self._special.search("\n".join(strings))
        return found[0] if found else None

    def is_blank(self, token: Token) -> bool:
        """Offsets do not tell: XLM-R gives a lone `▁` those of the next character."""
        return self._is_blank(token.id)

    def encode(self, prompt: Prompt, begin: str | None) -> list[Token]:
        """`begin` is put first, unless the text begins with it or is a chat that is written out."""
        # Two texts with no token between them would be glued together; as one, they keep a space.
        pair_start = prompt.pair_start if self.parts_pairs else None
        texts = [(0, len(prompt.text))] if pair_start is None else prompt.texts
        with self._lock:
            tokens = self._encode(prompt, texts, add_special_tokens=prompt.framed)
        if len(tokens) > 1 and tokens[0].added and tokens[0].id == tokens[1].id:
            return [tokens[0], *tokens[2:]]  # the text brings the one that the tokenizer adds
        if begin is None:
            return tokens
        first = self.backend.convert_tokens_to_ids(begin)
        if tokens and (tokens[0].id == first or tokens[0].id in self._chat_ids):
            first = tokens.pop(0).id  # written or not, it is no part of a word
        return [Token(first, 0, 0, 0, added=True), *tokens]

    def decode(self, ids: Sequence[int]) -> tuple[str, list[Token]]:
        """The text that these very tokens spell. The bytes of one character all have its range."""

        def spelt(start: int, end: int) -> str:
            return str(self.backend.decode(ids[start:end], clean_up_tokenization_spaces=False))

        text, start = "", 0
        tokens: list[Token] = []
        for end in range(1, len(ids) + 1):
            # After the token before it, since decoding drops a first space.
            done = len(tokens)
            piece = spelt(start, end)[len(spelt(start, done)) :]
            if piece.endswith(_BROKEN) and end < len(ids):
                continue
            # A reply may be cut off within a character, which the next token then does not mend.
            last = self.spelling(ids[end - 1])
            is_apart = end - done > 1 and _BROKEN not in last
            first, text, start = len(text), text + piece, done
            seam = len(text.removesuffix(last)) if is_apart else len(text)
            tokens += [Token(each, 0, first, seam) for each in ids[done : end - 1]]
            tokens.append(Token(ids[end - 1], 0, seam if is_apart else first, len(text)))
        return text, tokens

    def _encode(self, prompt: Prompt, texts: Sequence[Range], **options: bool) -> list[Token]:
        """The tokens of one range of the prompt, or of two as a pair."""
        strings = [prompt.text[start:end] for start, end in texts]
        has_offsets = self.backend.is_fast
        encoded = self.backend(
            *strings,
            return_special_tokens_mask=True,
            return_offsets_mapping=has_offsets,
            verbose=False,
            **options,
        )
        if not has_offsets:
            found = (self._offsets_by_prefixes(prompt, text, options) for text in texts)
            return framed(encoded, [offsets for each in found for offsets in each])
        owned = zip(encoded["offset_mapping"], encoded.sequence_ids(), strict=True)
        offsets = [
            (texts[text][0] + start, texts[text][0] + end)
            for (start, end), text in owned
            if text is not None
        ]
        return framed(encoded, offsets)

    def _offsets_by_prefixes(
        self, prompt: Prompt, text: Range, options: dict[str, bool]
    ) -> list[Range]:
        """Without offsets, cut wherever the tokens of a text's beginning begin its tokens."""

        def ids_up_to(end: int) -> list[int]:
            bare = options | {"add_special_tokens": False, "verbose": False}
            return list(self.backend(prompt.text[text[0] : end], **bare)["input_ids"])

        edges = {
            edge
            for each in (*prompt.words, *prompt.texts, *prompt.columns.values())
            for edge in each
        }
        ids, start = ids_up_to(text[1]), text[0]
        offsets: list[Range] = []
        for end in [*sorted(edge for edge in edges if text[0] < edge < text[1]), text[1]]:
            if (prefix := ids_up_to(end)) == ids[: len(prefix)]:
                offsets += [(start, end)] * (len(prefix) - len(offsets))
                start = end
        return offsets


def framed(encoded: Any, offsets: Sequence[Range]) -> list[Token]:
    """The tokens of an encoding, given the offsets of those that are not added around the text."""
    ids, remaining = encoded["input_ids"], iter(offsets)
    types = encoded.get("token_type_ids", [0] * len(ids))
    added = list(map(bool, encoded["special_tokens_mask"]))
    ranges = [(0, 0) if is_added else next(remaining) for is_added in added]
    if encoded.is_fast:
        words = list(zip(encoded.sequence_ids(), encoded.word_ids(), strict=True))
    else:  # there, all the pieces of a word have its range
        words = ranges
    return [
        Token(ids[at], types[at], start, end, added[at], at > 0 and words[at] == words[at - 1])
        for at, (start, end) in enumerate(ranges)
    ]
