"""The scripts that are written without spaces between words."""

from collections.abc import Iterable

import regex

LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
_MARK = r"[\u3001-\u303f\uff01-\uff20]"  # their punctuation
_SPACE = regex.compile(rf"(?<={LETTER}|{_MARK}) | (?={LETTER}|{_MARK})")
# With its accents and vowel signs, and the punctuation that touches it.
_CHARACTER = regex.compile(rf"(?=\S)\p{{P}}*(?:(?={LETTER})\X\p{{P}}*|(?:(?!{LETTER})\S)+)")
_LONGEST_MEAN_WORD = 4  # letters. Segmented Chinese has under 2, and Thai about 3


def as_written(words: list[str]) -> str:
    """The words as one text, with spaces where their script has them."""
    return str(_SPACE.sub("", " ".join(words)))


def lacks_spaces(words: Iterable[str]) -> bool:
    """Whether most of a text is in those scripts, in stretches that are too long for words."""
    sizes = [len(regex.findall(rf"(?={LETTER})\X", word)) for word in words]
    return sum(sizes) > max(len(sizes), _LONGEST_MEAN_WORD * sum(map(bool, sizes)))


def characters(text: str) -> list[str]:
    """Each character of those scripts, and each word of others."""
    return list(_CHARACTER.findall(text))
