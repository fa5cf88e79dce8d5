"""Targets that are only part of the corpus's words, such as "bank" in "bank's".

The model is given the same text, with its words cut at the target's ends.
"""

import re

import polars as pl

from features.corpora.splits import stable_hash
from features.corpora.tables import WORD
from features.extraction.requests import Range
from features.store.corpus import Corpus

_IS_CUT = pl.col("target_start").is_not_null()


def keyed_by_cut(places: pl.DataFrame) -> pl.DataFrame:
    """With each cut in its input's `text_key`. Without one, the key and the set's id stay."""
    if not places["target_start"].count():
        return places
    keys = [
        key if start is None else stable_hash(f"{key} {start}-{end}", "cut")
        for key, start, end in places["text_key", "target_start", "target_end"].iter_rows()
    ]
    return places.with_columns(text_key=pl.Series(keys, dtype=pl.Int64))


def with_cut_ids(examples: pl.DataFrame, corpus: Corpus) -> pl.DataFrame:
    """With the target's `first` and `last` word among the cut words; null without a cut."""
    if not examples["target_start"].count():
        return examples.with_columns(first="target_start", last="target_end")
    text = pl.lit(corpus.sentences["text"]).gather(pl.col("sentence_id") - 1)
    before = text.str.slice(0, pl.col("target_start")).str.count_matches(WORD).cast(pl.Int32)
    own = text.str.slice(pl.col("target_start"), pl.col("target_end") - pl.col("target_start"))
    return examples.with_columns(
        first=pl.when(_IS_CUT).then(before + 1),
        last=before + own.str.count_matches(WORD).cast(pl.Int32),
    )


def as_read(items: pl.DataFrame) -> pl.DataFrame:
    """With the words' ids as the model's input has them."""
    if "target_start" not in items:
        return items
    ids = {"word_id": "first", "end_word_id": "last", "target": "first"}
    return items.with_columns(
        pl.when(_IS_CUT, pl.col(name).is_not_null()).then(cut).otherwise(name).alias(name)
        for name, cut in ids.items()
    )


def cut_words(text: str, start: int, end: int) -> list[Range]:
    parts = ((0, start), (start, end), (end, len(text)))
    return [word.span() for part in parts for word in re.compile(WORD).finditer(text, *part)]
