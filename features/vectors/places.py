"""Where a feature set reads: the corpus's distinct inputs, cut into blocks, and places in them.

All of this follows from the corpus and the feed, so every builder and reader agrees on it.
"""

import polars as pl

from features.corpora.tables import PLACE
from features.errors import UserError
from features.extraction.requests import Site, Unit
from features.extraction.sites import SITES, kind_of
from features.store.corpus import Corpus
from features.vectors.cuts import keyed_by_cut, with_cut_ids

# About a quarter of a minute of BERT on a laptop: the most that a killed build can lose.
BLOCK_WORDS = 4096

INPUT = ["sort_key", "pair_start", "target", "text_key"]
POSITION = ["word_id", "end_word_id", "candidates"]
_COLUMNS = pl.Schema(
    {
        "sentence_id": pl.Int64,
        "example_id": pl.Int64,
        "word_id": pl.Int32,
        "end_word_id": pl.Int32,
        "target": pl.Int32,
        "candidates": pl.String,  # joined by tabs
        **dict.fromkeys(("target_start", "target_end", "first", "last"), pl.Int32),  # see `cuts`
    }
)


class NoPlaces(UserError):
    """The corpus has nothing for the unit to read."""


def places(corpus: Corpus, site: Site, unit: Unit, text_keys: pl.DataFrame) -> pl.DataFrame:
    """One row per place in the corpus, sorted by `item`.

    Places with the same input and position are one item, which is computed and stored once.
    The items of a block are consecutive.
    """
    facts = corpus.read("sentences", "sentence_id", "sort_key", "pair_start", "length", "origin_id")
    facts = facts.with_columns(text_keys["text_key"])
    found = _with_inputs(_wanted(corpus, site, unit), facts)
    # The targets of every site share one cut, and so do sentences, so one pass serves them all.
    shared = _targets(corpus) if kind_of(site, unit).hides_target else _sentences(corpus)
    is_cut = found["target_start"].count() and not kind_of(site, unit).hides_target
    inputs = _cut_into_blocks(corpus, found if is_cut else _with_inputs(shared, facts))
    return (
        found.join(inputs, on=INPUT, nulls_equal=True)
        .sort("input", *POSITION, "sentence_id", "example_id")
        .with_columns(item=pl.struct("input", *POSITION).rle_id().cast(pl.Int32))
    )


def _sentences(corpus: Corpus) -> pl.DataFrame:
    return corpus.read("sentences", "sentence_id")


def _originals(corpus: Corpus) -> pl.DataFrame:
    return corpus.originals("sentence_id")


def _words(corpus: Corpus) -> pl.DataFrame:
    words = corpus.read("words", "sentence_id", "word_id", "head")
    return words.join(_originals(corpus), on="sentence_id")


def _roots(corpus: Corpus) -> pl.DataFrame:
    return _words(corpus).filter(head=0).filter(pl.col("sentence_id").is_unique())


def _spans(corpus: Corpus) -> pl.DataFrame:
    return with_cut_ids(corpus.targets.drop_nulls("end_word_id"), corpus)


def _targets(corpus: Corpus) -> pl.DataFrame:
    one_word = pl.col("word_id").is_not_null() & pl.col("end_word_id").is_null()
    targets = with_cut_ids(corpus.targets.filter(one_word), corpus)
    return targets.with_columns(target="word_id")


def _contexts(corpus: Corpus) -> pl.DataFrame:
    """Every word of each input that hides a whole word."""
    targets = _targets(corpus).filter(pl.col("target_start").is_null()).drop("word_id")
    return targets.join(corpus.read("words", "sentence_id", "word_id"), on="sentence_id")


def _target_words(corpus: Corpus) -> pl.DataFrame:
    """Each target's first word and, of a phrase, its last."""
    targets = corpus.targets.drop_nulls("word_id")
    seconds = targets.drop_nulls("second_word_id").with_columns(
        **{name: f"second_{name}" for name in PLACE}
    )
    firsts = with_cut_ids(pl.concat([targets, seconds]), corpus)
    lasts = firsts.filter(pl.col("end_word_id") > pl.col("word_id"))
    lasts = lasts.with_columns(word_id="end_word_id", first="last")
    words = pl.concat([firsts, lasts]).drop("end_word_id")
    return words.unique(["example_id", "word_id", "target_start", "target_end"])


# How to find each kind of place, and what a corpus needs to have any.
_PLACES = {
    "sentences": (_sentences, "sentences"),
    "originals": (_originals, "sentences"),
    "words": (_words, "words"),
    "roots": (_roots, "dependency trees"),
    "spans": (_spans, "labelled spans"),
    "targets": (_targets, "examples with a target word"),
    "contexts": (_contexts, "examples with a target word"),
    "target words": (_target_words, "examples with a target word"),
}


def _wanted(corpus: Corpus, site: Site, unit: Unit) -> pl.DataFrame:
    find, what = _PLACES[kind_of(site, unit).places]
    rows = find(corpus)
    if SITES[site].scores_forms:
        # In alphabetical order, so that the set does not depend on which form is right.
        forms = pl.concat_list("right_form", "wrong_form").list.sort().list.join("\t")
        rows = rows.drop_nulls(["right_form", "wrong_form"]).with_columns(candidates=forms)
    if rows.is_empty():
        raise NoPlaces(
            f"The unit {unit} needs {what}, and the corpus {corpus.name} has none. "
            "Choose another --unit or --corpus."
        )
    return rows


def _with_inputs(rows: pl.DataFrame, facts: pl.DataFrame) -> pl.DataFrame:
    absent = (pl.lit(None, kind).alias(name) for name, kind in _COLUMNS.items() if name not in rows)
    rows = rows.with_columns(absent).select(_COLUMNS.names())
    return keyed_by_cut(rows.join(facts, on="sentence_id"))


def _cut_into_blocks(corpus: Corpus, rows: pl.DataFrame) -> pl.DataFrame:
    """Number the distinct inputs in the order of --limit, so that a selection fills whole blocks.

    Inputs that are used apart lie apart: perturbed sentences, and the tasks of a corpus that is
    a collection of separate tasks.
    """
    examples = corpus.read("examples", "sentence_id", "task")
    if examples.height == examples["sentence_id"].n_unique() == corpus.size:
        rows = rows.join(examples.select("sentence_id", part="task"), on="sentence_id")
    else:
        rows = rows.with_columns(part=pl.col("origin_id").is_not_null())
    words_before = (pl.col("length").cast(pl.Int64).cum_sum() - pl.col("length")).over("part")
    return (
        rows.group_by(INPUT)
        .agg(pl.col("part", "length").min())
        .sort("part", *INPUT)
        .with_columns(block=pl.struct("part", words_before // BLOCK_WORDS).rle_id().cast(pl.Int32))
        .with_row_index("input")
        .drop("part", "length")
    )
