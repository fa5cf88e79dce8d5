"""Where words lie in their text, as ranges of characters: from 0, the end excluded."""

import re
from collections.abc import Sequence

import polars as pl

from features.corpora.records import Note
from features.messages import counted

Range = tuple[int, int]
Place = tuple[str, int]  # a file's name, and a line in it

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


def add_offsets(
    sentences: pl.DataFrame, words: pl.DataFrame, joined: pl.Series
) -> tuple[pl.DataFrame, pl.DataFrame, list[Place]]:
    """Fill in the offsets that are null. `joined` is each sentence's words, joined by spaces.

    A text that does not hold its words is replaced by that. The third result says where those
    sentences stood.
    """
    if not words["char_start"].null_count():
        return sentences, words, []
    length = words["form"].str.len_chars().cast(pl.Int64)
    start = (length + 1).cum_sum() - length - 1
    start -= start.gather(pl.int_range(words.height, eager=True) - words["word_id"] + 1)
    placed = words.with_columns(
        words["char_start"].fill_null(start.cast(pl.Int32)),
        words["char_end"].fill_null((start + length).cast(pl.Int32)),
    )
    # Most corpora are only words, and searching them one by one would double the time to read.
    spaced = sentences.filter(sentences["text"] != joined)["sentence_id", "text"]
    if spaced.is_empty():
        return sentences, placed, []
    forms = words.group_by("sentence_id").agg("form", unknown=pl.col("char_start").has_nulls())
    searched = spaced.join(forms.filter("unknown"), on="sentence_id", maintain_order="left")
    ranges = {id_: find_words(text, forms) for id_, text, forms, _ in searched.iter_rows()}
    found = [place for places in ranges.values() for place in places or ()]
    is_found = pl.col("sentence_id").is_in([id_ for id_, places in ranges.items() if places])
    is_lost = pl.col("sentence_id").is_in([id_ for id_, places in ranges.items() if not places])

    at = words.select(pl.arg_where(is_found)).to_series()
    placed = placed.with_columns(
        placed["char_start"].scatter(at, [start for start, _ in found]),
        placed["char_end"].scatter(at, [end for _, end in found]),
    )
    text = pl.when(is_lost).then(joined).otherwise("text")
    lost = sentences.filter(is_lost)["source", "line"].rows()
    return sentences.with_columns(text=text), placed, lost


def note_on_replaced_texts(places: Sequence[Place]) -> list[Note]:
    if not places:
        return []
    source, line = places[0]
    text = (
        f"In {counted(len(places), 'sentence')} the words cannot be found in the text (the first: "
        f"{source}, line {line}), so the model reads a text that is made from the words."
    )
    return [Note(text)]
