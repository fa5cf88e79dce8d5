"""What can be said about a vector's sentence and word without a model.

`rows` have a `sentence_id` and, where a word was read, a `word_id`. `words` is the corpus's table.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from probes.shared.statistics.arrays import Array

FEWEST_WITH_FEATURE = 5
SURFACE_FEATURES = (
    "log length, the shares of hapaxes, capitalised words and numbers, quotation marks, "
    "a final question mark, any final stop, the place of the word read and whether it is the first"
)

_FORM = pl.col("form")
_QUOTES = _FORM.str.count_matches("[\"“”„«»]|``|''").sum()
_LAST_MARK = _FORM.str.join("").str.strip_chars_end("\"'”“’»«)]").str.slice(-1)
_PLACE = pl.when(pl.col("word_id") == 1).then(pl.lit("first word"))
_FEATS = pl.col("feats").str.split("|")

_OF_ANY_WORD = {
    "word": _FORM.str.to_lowercase(),
    "tag": pl.concat_list("upos", "xpos"),
    "relation": pl.col("deprel"),
    "mood": pl.col("feats").str.extract(r"(?:^|\|)Mood=([^|]+)"),
    "first word": pl.when(pl.col("word_id") == 1).then(_FORM.str.to_lowercase()),
    "last word": pl.when(pl.col("word_id") == pl.col("length")).then(_FORM.str.to_lowercase()),
    "root lemma": pl.when(pl.col("head") == 0).then("lemma"),
    "root tag": pl.when(pl.col("head") == 0).then(pl.concat_list("upos", "xpos")),
    "root feature": pl.when(pl.col("head") == 0).then(_FEATS),
    "root place": pl.when(pl.col("head") == 0).then(_PLACE),
    "root's dependent": pl.when(pl.col("head") == pl.col("root_id")).then("deprel"),
}
_OF_THE_WORD_READ = {
    "own form": _FORM.str.to_lowercase(),
    "own lemma": pl.col("lemma"),
    "own tag": pl.concat_list("upos", "xpos"),
    "own feature": _FEATS,
    "own relation": pl.col("deprel"),
    "own place": _PLACE,
}
_OF_THE_SENTENCE = {
    "genre": pl.col("genre"),
    "quotation marks": pl.concat_list(
        pl.when(pl.col("quotes") > 0).then(pl.lit("any")),
        pl.when(pl.col("quotes") % 2 == 1).then(pl.lit("unpaired")),
    ),
    "length": pl.when(pl.col("length") <= 5)
    .then(pl.lit("up to 5 words"))
    .when(pl.col("length") >= 30)
    .then(pl.lit("30 words or more")),
}


@dataclass(frozen=True)
class Traits:
    names: pl.DataFrame  # kind and value, a row for each column of `has`
    has: Any  # sparse (rows, features)


def sentence_facts(sentences: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    """A row for each sentence. A hapax is a case-sensitive form that occurs once in them all."""
    facts = (
        words.join(sentences[["sentence_id"]], on="sentence_id", maintain_order="left")
        .with_columns(hapax=_FORM.is_unique())
        .group_by("sentence_id")
        .agg(
            hapaxes=pl.col("hapax").sum(),
            capitalised=_FORM.str.contains(r"^\p{Lu}").mean(),
            numbers=_FORM.str.contains(r"\d").mean(),
            quotes=_QUOTES,
            last_mark=_LAST_MARK.first(),
            root_id=pl.col("word_id").filter(pl.col("head") == 0).first(),
        )
    )
    known = sentences["sentence_id", "sort_key", "length", "genre"]
    return known.join(facts, on="sentence_id", maintain_order="left")


def surface_features(rows: pl.DataFrame) -> Array:
    """(rows, features) as `SURFACE_FEATURES` names them, for rows with `sentence_facts`."""
    return rows.select(
        pl.col("length").log(),
        pl.col("hapaxes") / pl.col("length"),
        "capitalised",
        "numbers",
        (pl.col("quotes") > 0).cast(pl.Float64),
        question=pl.col("last_mark").is_in(list("?？؟")).cast(pl.Float64),
        stop=pl.col("last_mark").is_in(list(".!?…。！？؟।")).cast(pl.Float64),
        place=pl.col("word_id").fill_null(0) / pl.col("length"),
        first=pl.col("word_id").eq_missing(1).cast(pl.Float64),
    ).to_numpy()


def traits_of(rows: pl.DataFrame, words: pl.DataFrame, own_word: bool) -> Traits:
    """The yes-or-no features of rows with `sentence_facts`, without the rare and the universal."""
    rows = rows.with_row_index("row")
    context = rows.select("row", "sentence_id", "length", "root_id", read="word_id")
    their_words = context.join(words, on="sentence_id")
    found = [*_found(rows, _OF_THE_SENTENCE), *_found(their_words, _OF_ANY_WORD)]
    if own_word:
        found += _found(their_words.filter(word_id=pl.col("read")), _OF_THE_WORD_READ)
    pairs = (
        pl.concat(found)
        .unique()
        .filter(pl.len().over("kind", "value").is_between(FEWEST_WITH_FEATURE, rows.height - 1))
    )
    names = pairs["kind", "value"].unique().sort("kind", "value")
    pairs = pairs.join(names.with_row_index("column"), on=["kind", "value"])
    places = (pairs["row"].to_numpy(), pairs["column"].to_numpy())
    return Traits(
        names, sparse.csr_array((np.ones(pairs.height), places), (rows.height, names.height))
    )


def _found(table: pl.DataFrame, kinds: dict[str, pl.Expr]) -> list[pl.DataFrame]:
    """For each kind: row, kind and value. An expression gives a value, a list of them, or null."""
    return [
        table.select("row", kind=pl.lit(kind), value=pl.concat_list(value))
        .explode("value")
        .drop_nulls()
        for kind, value in kinds.items()
    ]
