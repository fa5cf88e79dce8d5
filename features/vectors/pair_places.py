"""The places and inputs of minimal pairs. Each sentence of a pair is an input of its own."""

import json
import re
from collections.abc import Iterator

import polars as pl

from features.corpora.splits import stable_hash
from features.corpora.tables import WORD
from features.extraction.feed import Feed
from features.extraction.requests import Input
from features.store.corpus import Corpus
from features.store.pairs import select_pairs
from features.vectors import places
from features.vectors.texts import columns_read, context_of


def pair_places(corpus: Corpus, feed: Feed) -> pl.DataFrame:
    """As `places`. A pair's two items are neighbours, so that one pass has what they share."""
    pairs, names = select_pairs(corpus, spacing=feed.spacing), columns_read(corpus, feed)
    contents = (
        [good, bad, *(corpus.columns[name][sentence_id - 1] for name in names)]
        for good, bad, sentence_id in pairs["good", "bad", "sentence_id"].rows()
    )
    keys = [stable_hash(json.dumps(content), "pair") for content in contents]
    pairs = pairs.with_columns(text_key=pl.Series(keys, dtype=pl.Int64))

    key, words = ["sort_key", "text_key"], pl.col("good", "bad").str.count_matches(WORD)
    before = (pl.col("words").cum_sum() - pl.col("words")).over("task")
    distinct = (
        pairs.group_by(key)
        .agg(pl.col("task").min(), words=pl.sum_horizontal(words).first().cast(pl.Int64))
        .sort("task", *key)
        .select(*key, block=pl.struct("task", before // places.BLOCK_WORDS).rle_id().cast(pl.Int32))
        .with_row_index("number")
    )
    sides = (
        pairs.join(distinct, on=key).select(
            *("pair_id", "sentence_id", "block", *key),
            side=pl.lit(side),
            text=side,
            length=pl.col(side).str.count_matches(WORD).cast(pl.Int32),
            input=2 * pl.col("number") + offset,
        )
        for offset, side in enumerate(("good", "bad"))
    )
    unused = ["example_id", "word_id", "end_word_id", "pair_start", "target"]
    return (
        pl.concat(sides)
        .sort("input", "pair_id")
        .with_columns(
            *(pl.lit(None, pl.Int32).alias(name) for name in unused),
            candidates=pl.lit(None, pl.String),
            item=pl.col("input").cast(pl.Int32),
        )
    )


def pair_inputs(corpus: Corpus, feed: Feed, wanted: pl.DataFrame) -> Iterator[Input]:
    """For rows of `pair_places`."""
    for sentence_id, text in wanted["sentence_id", "text"].rows():
        words = tuple(word.span() for word in re.finditer(WORD, text))
        yield Input(text, words, None, None, *context_of(corpus, feed, sentence_id))
