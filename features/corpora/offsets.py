"""Where words lie in their text, as ranges of characters: from 0, the end excluded."""

import re
from collections.abc import Sequence
from itertools import chain

import polars as pl

from features.corpora.records import Note, Sentence
from features.messages import counted

Range = tuple[int, int]

# What a treebank's tokeniser writes, and what may have stood in the text.
_REWRITTEN = {
    '"': "[\"“”„«»]|''|``",
    "'": "['‘’`\"]",
    "--": "-{2,}|[–—]",
    "...": r"\.(?: ?\.){2,}|…",
}
_REWRITTEN_MARK = re.compile(f"({'|'.join(map(re.escape, _REWRITTEN))})")


def find_words(text: str, forms: Sequence[str]) -> list[Range] | None:
    """Each form's range, if the text is the forms in order with only white space around them."""
    ranges, start = [], 0
    for form in forms:
        while not (is_here := text.startswith(form, start)) and text[start : start + 1].isspace():
            start += 1
        if is_here:
            found: Range | None = start, start + len(form)
        else:
            found = _find_rewritten(text, form, start)
        if found is None:
            return None
        ranges.append(found)
        start = found[1]
    return None if text[start:].strip() else ranges


def _find_rewritten(text: str, form: str, start: int) -> Range | None:
    parts = (_REWRITTEN.get(part, re.escape(part)) for part in _REWRITTEN_MARK.split(form))
    if found := re.compile("".join(f"(?:{part})" for part in parts)).match(text, start):
        return found.span()
    before = text[:start].rstrip()
    if form == "." and before.endswith("."):  # "in the U.S." ends with the words "U.S." and "."
        return len(before) - 1, len(before)
    return None


def place_words(sentence: Sentence) -> None:
    """Give it offsets, or else a text that needs none: its words, joined by spaces."""
    joined = " ".join(sentence.forms)
    if sentence.offsets or sentence.text == joined:
        return
    if ranges := find_words(sentence.text, sentence.forms):
        sentence.offsets = list(chain.from_iterable(ranges))
    else:
        sentence.text, sentence.is_text_replaced = joined, True


def as_if_joined(words: pl.DataFrame) -> pl.DataFrame:
    """With the offsets that whole sentences' words have when they are joined by spaces."""
    length = pl.col("form").str.len_chars().cast(pl.Int32)
    end = (length + 1).cum_sum().over("sentence_id") - 1
    return words.with_columns(char_start=end - length, char_end=end)


def note_on_replaced_texts(places: Sequence[tuple[str, int]]) -> list[Note]:
    if not places:
        return []
    source, line = places[0]
    text = (
        f"In {counted(len(places), 'sentence')} the words cannot be found in the text (the first: "
        f"{source}, line {line}). There the model reads a text that is rebuilt from the words."
    )
    return [Note(text)]
