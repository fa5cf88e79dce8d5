"""The tables that every format is read into. Nothing after the reader knows the format."""

import io
from dataclasses import dataclass, field

import polars as pl

from features.corpora.records import Layout, Note

WORD = r"[^\s\x1c-\x1f]+"  # what `str.split` gives, in Python's patterns and in Polars'
PLACE = ("word_id", "end_word_id", "target_start", "target_end")  # of an example's target

SENTENCES = pl.Schema(
    {
        "sentence_id": pl.Int64,  # from 1, in reading order; perturbed sentences come last
        "split": pl.String,  # the publisher's, or by hash where there is none
        "text": pl.String,
        "length": pl.Int32,  # in words
        "tree": pl.String,
        "document": pl.String,
        "genre": pl.String,
        "pair_start": pl.Int32,
        "origin_id": pl.Int64,
        "sort_key": pl.Int64,  # splits.sort_key of the forms
        "source": pl.String,
        "line": pl.Int64,
        "pair_char_start": pl.Int32,  # the two texts are text[: i - 1] and text[i:]
    }
)
WORDS = pl.Schema(
    {
        "sentence_id": pl.Int64,
        "word_id": pl.Int32,
        "form": pl.String,
        "lemma": pl.String,
        "upos": pl.String,
        "xpos": pl.String,
        "feats": pl.String,
        "head": pl.Int32,
        "deprel": pl.String,
        "chunk": pl.String,
        "misc": pl.String,
        "char_start": pl.Int32,  # the word is text[char_start:char_end]
        "char_end": pl.Int32,
    }
)
EXAMPLES = pl.Schema(
    {
        "task": pl.String,
        "example_id": pl.Int64,  # from 1, unique in the corpus
        "sentence_id": pl.Int64,
        "word_id": pl.Int32,
        "end_word_id": pl.Int32,
        "label": pl.String,
        "split": pl.String,  # decides for the task; the missing splits are made
        "group": pl.String,
        "attractors": pl.Int32,
        "intervening": pl.Int32,
        "distance": pl.Int32,
        "right_form": pl.String,
        "wrong_form": pl.String,
        "target_start": pl.Int32,  # the target is text[target_start:target_end];
        "target_end": pl.Int32,  # null where it is just its words
        **{f"second_{name}": pl.Int32 for name in PLACE},  # of an example with two targets
    }
)
LEFT_OUT = pl.Schema(
    {
        "task": pl.String,
        "malformed": pl.Boolean,
        "reason": pl.String,
        "source": pl.String,
        "line": pl.Int64,
        "text": pl.String,
    }
)
PAIRS = pl.Schema(
    {
        "pair_id": pl.Int64,  # from 1, in reading order
        "task": pl.String,
        "phenomenon": pl.String,
        "good": pl.String,
        "bad": pl.String,
        "sentence_id": pl.Int64,  # of the good sentence
        "group": pl.String,  # filled in by the choice of a table's columns
        "sort_key": pl.Int64,  # of the good sentence
    }
)
SCHEMAS = {"sentences": SENTENCES, "words": WORDS, "examples": EXAMPLES, "left_out": LEFT_OUT}


@dataclass(frozen=True)
class Tables:
    """A parsed corpus. The words are sorted by sentence and word."""

    format: str
    sentences: pl.DataFrame
    packed_words: list[bytes]  # in parts; as a frame they would take over ten times the room
    examples: pl.DataFrame
    left_out: pl.DataFrame
    columns: pl.DataFrame  # `sentence_id`, and a table's own columns as strings
    notes: tuple[Note, ...]
    published_splits: tuple[str, ...]  # those that the files themselves name
    layout: Layout | None  # of a table
    pairs: pl.DataFrame = field(default_factory=PAIRS.to_frame)  # those that the files spell out
    unlabelled: pl.DataFrame = field(default_factory=EXAMPLES.to_frame)  # targets without a label

    def scan_words(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.packed_words, schema=WORDS, missing_columns="insert")

    @property
    def words(self) -> pl.DataFrame:
        return self.scan_words().collect()


def pack(rows: pl.DataFrame) -> bytes:
    rows.write_parquet(file := io.BytesIO())
    return file.getvalue()


def in_schema(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """With just its columns. Those that the rows lack are null."""
    absent = [pl.lit(None, kind).alias(name) for name, kind in schema.items() if name not in rows]
    return rows.with_columns(absent).select(schema.names())
