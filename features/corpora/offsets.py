"""Where words lie in their text, as ranges of characters: from 0, the end excluded."""

import re
from array import array
from collections.abc import Sequence

import polars as pl

from features.corpora.records import Note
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
        while text[start : start + 1].isspace() and not text.startswith(form, start):
            start += 1
        if text.startswith(form, start):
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


def place_words(text: str, forms: Sequence[str]) -> tuple[str, list[Range]]:
    """The text with each form's range. A text that lacks the forms yields to them, joined."""
    joined = " ".join(forms)
    if text != joined and (found := find_words(text, forms)):
        return text, found
    ranges, start = [], 0
    for form in forms:
        ranges.append((start, start + len(form)))
        start += len(form) + 1
    return joined, ranges


def replaced_texts_note(count: int, source: str, line: int) -> Note:
    return Note(
        f"In {counted(count, 'sentence')} the words cannot be found in the text (the first: "
        f"{source}, line {line}), so the model reads a text that is made from the words."
    )


def add_offsets(
    sentences: pl.DataFrame, words: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame, list[Note]]:
    """For tables that were stored without offsets: the same with them, and what had to change."""
    forms = words.group_by("sentence_id", maintain_order=True).agg("form")
    texts, pair_starts, starts, ends = [], [], array("i"), array("i")
    for stored, pair_start, its_forms in (
        sentences["text", "pair_start"].hstack(forms[["form"]]).iter_rows()
    ):
        text, ranges = place_words(stored, its_forms)
        texts.append(text)
        pair_starts.append(ranges[pair_start - 1][0] if pair_start else None)
        starts.extend(start for start, _ in ranges)
        ends.extend(end for _, end in ranges)
    replaced = sentences.filter(pl.col("text") != pl.Series(texts))["source", "line"]
    return (
        sentences.with_columns(
            text=pl.Series(texts), pair_char_start=pl.Series(pair_starts, dtype=pl.Int32)
        ),
        words.with_columns(
            char_start=pl.Series(starts, dtype=pl.Int32), char_end=pl.Series(ends, dtype=pl.Int32)
        ),
        [replaced_texts_note(replaced.height, *replaced.row(0))] if replaced.height else [],
    )
