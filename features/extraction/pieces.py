"""The tokens that continue a word, which a masked model's score hides with the token before.

The tokenizer's own words will not do where no spaces part them: it takes a whole Chinese sentence
or a whole protein for one word. There, each token stands alone.
"""

from collections.abc import Iterator, Sequence

import regex

from features.extraction.tokenizing import Token, Tokenizer

LONGEST_WORD = 40  # characters
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)


def later_pieces(tokens: Sequence[Token], text: str, tokenizer: Tokenizer) -> Iterator[int]:
    for word in _words(tokens, text) if tokenizer.has_words else ():
        if tokens[word[-1]].end - tokens[word[0]].start <= LONGEST_WORD:
            yield from word[1:]


def _words(tokens: Sequence[Token], text: str) -> list[list[int]]:
    words: list[list[int]] = []
    has_seams = _UNSPACED.search(text)
    for at, token in enumerate(tokens):
        continues = token.continues and not token.added
        if continues and not (has_seams and _is_seam(tokens[at - 1], token, text)):
            words[-1].append(at)
        else:
            words.append([at])
    return words


def _is_seam(before: Token, token: Token, text: str) -> bool:
    """The bytes of one character stay together."""
    is_one_character = token.end - before.start == 1
    around = text[max(token.start - 1, before.start) : token.start + 1]
    return not is_one_character and bool(_UNSPACED.search(around))
