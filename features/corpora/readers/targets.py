"""Finding the word, or words, that a row's label is about."""

import re
import unicodedata

from features.corpora.readers.rows import BadRow

_POSITION = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def locate(target: str, text: str) -> tuple[int, int]:
    """Where a target lies in a text whose words are parted by single spaces.

    A target is words as they stand in the text, a position from 1 (`3`), or a range (`3-4`).
    """
    if not target:
        raise BadRow("the target is empty")
    pattern = rf"(?<!\w){re.escape(' '.join(target.split()))}(?!\w)"
    found = [match.span() for match in re.finditer(pattern, text)]
    found = found or [match.span() for match in re.finditer(pattern, text, re.IGNORECASE)]
    if place := _at_position(target, text):
        if found and place not in found:
            raise BadRow("the target may be a word or a position; put # before a position")
        return place
    if len(found) > 1:
        raise BadRow("the target occurs more than once; give its position instead")
    if place := found[0] if found else _at_position(target.removeprefix("#"), text):
        return place
    raise BadRow("the target is neither a word of the text nor a position in it")


def counts_from_zero(target: str, text: str) -> bool:
    """Whether a target is the position 0, which shows that its neighbours are off by one."""
    is_word = re.search(rf"(?<!\w){re.escape(target)}(?!\w)", text)
    return bool(re.fullmatch(r"#?0(-[0-9]+)?", target)) and not is_word


def _at_position(target: str, text: str) -> tuple[int, int] | None:
    position = _POSITION.fullmatch(target)
    words = [match.span() for match in re.finditer(r"\S+", text)]
    if not position:
        return None
    first, last = int(position[1]), int(position[2] or position[1])
    if not 1 <= first <= last <= len(words):
        return None
    start, end = words[first - 1][0], words[last - 1][1]
    inner = [at for at in range(start, end) if unicodedata.category(text[at])[0] not in "PZ"]
    return (inner[0], inner[-1] + 1) if inner else (start, end)
