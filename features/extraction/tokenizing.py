"""A prompt's tokens, exactly as the tokenizer gives them, each with its range of characters."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import groupby
from threading import Lock
from typing import Any, NamedTuple

from features.extraction.inputs import Range
from features.extraction.prompts import Prompt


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
        self._specials = {
            index: token.content
            for index, token in backend.added_tokens_decoder.items()
            if token.special or index in backend.all_special_ids
        }
        self.spelling = cache(lambda index: str(backend.decode([index])))
        # Decoding drops a first space, and in some tokenizers a part of a character too.
        self._is_blank = cache(
            lambda index: (
                self.spelling(index).isspace()
                or backend.convert_ids_to_tokens(index) in ("▁", "<0x20>")
            )
        )
        framing = backend("a", return_special_tokens_mask=True)
        first = framing["input_ids"][0] if framing["special_tokens_mask"][0] else None
        self.starts_with_cls = first is not None and first == backend.cls_token_id
        self.adds_bos = first is not None and first == backend.bos_token_id
        self.parts_pairs = len(backend("a", "a")["input_ids"]) > len(
            backend("a", "a", add_special_tokens=False)["input_ids"]
        ) + sum(framing["special_tokens_mask"])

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

    def is_blank(self, token: Token) -> bool:
        """Offsets do not tell: XLM-R gives a lone `▁` those of the next character."""
        return self._is_blank(token.id)

    def encode(self, prompt: Prompt, bos: bool) -> list[Token]:
        """With `bos`, they begin with the beginning token, once."""
        # Two texts with no token between them would be glued together; as one, they keep a space.
        pair_start = prompt.pair_start if self.parts_pairs else None
        texts = [(0, len(prompt.text))] if pair_start is None else prompt.texts
        with self._lock:
            tokens = self._encode(prompt, texts, add_special_tokens=prompt.framed)
            if any(self._is_quoted_special(token, prompt) for token in tokens):
                tokens = list(self._without_quoted_specials(tokens, prompt, texts))
        begin = self.backend.bos_token_id
        if bos and begin is not None:
            if [token.id for token in tokens[:2]] == [begin, begin] and tokens[0].added:
                return tokens[1:]  # a template brings its own
            if not tokens or tokens[0].id != begin:
                return [Token(begin, 0, 0, 0, added=True), *tokens]
        return tokens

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

        edges = {edge for each in (*prompt.words, *prompt.texts) for edge in each}
        ids, start = ids_up_to(text[1]), text[0]
        offsets: list[Range] = []
        for end in [*sorted(edge for edge in edges if text[0] < edge < text[1]), text[1]]:
            if (prefix := ids_up_to(end)) == ids[: len(prefix)]:
                offsets += [(start, end)] * (len(prefix) - len(offsets))
                start = end
        return offsets

    def _is_special(self, token: Token, prompt: Prompt) -> bool:
        """The unknown token also stands for other characters than its own."""
        spelt = self._specials.get(token.id)
        return spelt is not None and spelt in prompt.text[token.start : token.end]

    def _is_quoted_special(self, token: Token, prompt: Prompt) -> bool:
        if not self._is_special(token, prompt):
            return False
        first = prompt.text.index(self._specials[token.id], token.start)
        return any(start <= first < end for start, end in prompt.quoted)

    def _without_quoted_specials(
        self, tokens: list[Token], prompt: Prompt, texts: Sequence[Range]
    ) -> Iterator[Token]:
        """Tokenise again, as plain text, each stretch between the real special tokens."""

        def is_real(token: Token) -> bool:
            is_special = self._is_special(token, prompt)
            return token.added or (is_special and not self._is_quoted_special(token, prompt))

        real = [token for token in tokens if is_real(token) and not token.added]
        starts = [*(start for start, _ in texts), *(token.end for token in real)]
        ends = [*(end for _, end in texts), *(token.start for token in real)]
        for stays, group in groupby(tokens, is_real):
            run = list(group)
            if stays or not any(self._is_special(token, prompt) for token in run):
                yield from run
                continue
            start = max(each for each in starts if each <= run[0].start)
            end = min(each for each in ends if each >= run[-1].end)
            plain = {"add_special_tokens": False, "split_special_tokens": True}
            for token in self._encode(prompt, [(start, end)], **plain):
                yield from self._spelt_out(token._replace(type=run[0].type), prompt)

    def _spelt_out(self, token: Token, prompt: Prompt) -> list[Token]:
        """A unigram vocabulary holds its special tokens as pieces, and so finds them even then."""
        if not self._is_special(token, prompt):
            return [token]
        letters = self.backend.convert_tokens_to_ids(list(self._specials[token.id]))
        return [token._replace(id=letter) for letter in letters]


def framed(encoded: Any, offsets: Sequence[Range]) -> list[Token]:
    """The tokens of an encoding, given the offsets of those that are not added around the text."""
    ids, remaining = encoded["input_ids"], iter(offsets)
    types = encoded.get("token_type_ids", [0] * len(ids))
    tokens = [
        Token(index, kind, 0, 0, added=True) if added else Token(index, kind, *next(remaining))
        for index, kind, added in zip(ids, types, encoded["special_tokens_mask"], strict=True)
    ]
    if encoded.is_fast:
        words = list(zip(encoded.sequence_ids(), encoded.word_ids(), strict=True))
    else:  # there, all the pieces of a word have its range
        words = [(token.start, token.end) for token in tokens]
    return [
        token._replace(continues=True) if at and words[at] == words[at - 1] else token
        for at, token in enumerate(tokens)
    ]
