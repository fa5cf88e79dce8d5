"""Finding the word, or words, that a row's label is about."""

import re
import unicodedata
from collections.abc import Mapping

import regex

from features.corpora import unspaced
from features.corpora.offsets import Range
from features.corpora.readers.rows import BadRow, whole_number
from features.corpora.tables import WORD

# The roles of the columns that say where a table's targets lie.
FIRST, SECOND = ("target", "start", "end"), ("second_target", "second_start", "second_end")
ROLES = (*FIRST, *SECOND)

OUTSIDE = "an offset lies outside the text; they count characters from 0, not bytes or words"
_POSITION = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_NTH = re.compile(r"(\S.*)#([1-9][0-9]{0,8})", re.DOTALL)
# Korean has no space between a word and its particle.
_SPACED = rf"(?!{unspaced.LETTER}|[\p{{Hangul}}〆ｰﾞﾟ])[\p{{L}}\p{{N}}\p{{M}}_]"
# An accent or vowel sign belongs to the letter before it.
_INSIDE_WORD = regex.compile(rf"(?<=\S)(?=\p{{M}})|(?<={_SPACED})(?={_SPACED})")


def locate_in_row(
    cells: Mapping[str, str], text: str, pair_start: int | None
) -> tuple[Range | None, Range | None]:
    """The first target and the second, by role. Of a pair of texts, each lies in its own."""
    first = _in_cells([cells.get(role) for role in FIRST], text[: pair_start and pair_start - 1])
    shift = pair_start or 0
    try:
        second = _in_cells([cells.get(role) for role in SECOND], text[shift:])
    except BadRow as bad:
        whose = "second target, in the second text" if shift else "second target"
        raise BadRow(f"{whose}: {bad.reason}") from bad
    return first, second and (second[0] + shift, second[1] + shift)


def is_cut_loose(roles: Mapping[str, str]) -> bool:
    """Whether a row's words are cut at its target, as a lone --target-column's have always been.

    Otherwise a sentence has the same words, and so the same split, whatever its targets.
    """
    return "target" in roles and not any(role in roles for role in SECOND)


def _in_cells(cells: list[str | None], text: str) -> Range | None:
    target, start, end = cells
    if target is not None:
        return locate(target, text)
    return None if start is None or end is None else _between(start, end, text)


def _between(start_cell: str, end_cell: str, text: str) -> Range:
    """Without the white space at its ends."""
    if start_cell.startswith("-") or end_cell.startswith("-"):
        raise BadRow(OUTSIDE)
    start, end = (whole_number(cell, "an offset") for cell in (start_cell, end_cell))
    if max(start, end) > len(text):
        raise BadRow(OUTSIDE)
    if not (span := text[start:end]).strip():
        raise BadRow("the offsets enclose no word; the end is the first character after it")
    characters = {0} | {each.end() for each in regex.finditer(r"\X", text)}
    if not {start, end} <= characters:
        raise BadRow("an offset splits a character, such as a letter and its accent")
    return start + len(span) - len(span.lstrip()), start + len(span.rstrip())


def splits_a_word(text: str, start: int, end: int) -> bool:
    return any(_INSIDE_WORD.match(text, at) for at in (start, end))


def locate(target: str, text: str) -> Range:
    """Where a target lies in a text.

    A target is words as they stand in the text, a position from 1 (`3`), or a range (`3-4`).
    Of words that stand there twice, `bank#2` is the second.
    """
    if not target:
        raise BadRow("the target is empty")
    found = _occurrences(target, text) or _occurrences(target, text, re.IGNORECASE)
    if not found and (nth := _NTH.fullmatch(target)):
        found = _occurrences(nth[1], text) or _occurrences(nth[1], text, re.IGNORECASE)
        found = found[int(nth[2]) - 1 :][:1]
    if place := _at_position(target, text):
        if found and place not in found:
            raise BadRow("the target may be a word or a position; put # before a position")
        return place
    if len(found) > 1:
        raise BadRow("the target occurs more than once; write it as word#2, or as a position")
    if place := found[0] if found else _at_position(target.removeprefix("#"), text):
        return place
    raise BadRow("the target is neither a word of the text nor a position in it")


def counts_from_zero(target: str, text: str) -> bool:
    """Whether a target is the position 0, which shows that its neighbours are off by one."""
    return bool(re.fullmatch(r"#?0(-[0-9]+)?", target)) and not _occurrences(target, text)


def _occurrences(target: str, text: str, flags: int = 0) -> list[Range]:
    pattern = r"\s+".join(map(re.escape, target.split()))
    found = [match.span(1) for match in re.finditer(f"(?=({pattern}))", text, flags)]
    found = [(start, end) for start, end in found if not splits_a_word(text, start, end)]
    neighbours = {
        (start, end): text[start - 1 : start] + text[end : end + 1] for start, end in found
    }
    # Where spaces set the target apart once, the text is segmented: a longer word does not count.
    if any(not around.strip() for around in neighbours.values()):
        return [place for place, around in neighbours.items() if not re.search(r"\w", around)]
    return found


def _at_position(target: str, text: str) -> Range | None:
    position = _POSITION.fullmatch(target)
    words = [match.span() for match in re.finditer(WORD, text)]
    if not position:
        return None
    first, last = int(position[1]), int(position[2] or position[1])
    if not 1 <= first <= last <= len(words):
        return None
    start, end = words[first - 1][0], words[last - 1][1]
    inner = [at for at in range(start, end) if unicodedata.category(text[at])[0] not in "PZ"]
    return (inner[0], inner[-1] + 1) if inner else (start, end)
