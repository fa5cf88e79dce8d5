"""Where in a corpus some rows are read. A row gives only its ids; the corpus says the rest."""

from collections.abc import Callable

import polars as pl

from features.corpora.tables import PLACE
from features.errors import UserError
from features.extraction.sites import SITES
from features.store.corpus import Corpus
from features.store.frames import rows_with
from features.store.recipe import Recipe

# A longer text is read in parts, so that its tokens' vectors need not be in memory together.
PART_WORDS = 2048

POSITIONS = pl.Schema(
    {
        "row": pl.UInt32,  # of those that were asked for
        "sentence_id": pl.Int64,
        "example_id": pl.Int64,
        "pair_id": pl.Int64,
        "side": pl.String,
        "word_id": pl.Int32,
        "end_word_id": pl.Int32,
        "target": pl.Int32,  # the word that is hidden
        "target_start": pl.Int32,  # the characters of a target that is only part of a word
        "target_end": pl.Int32,
        "at_end": pl.Boolean,  # whether such a target's last word is read, and not its first
        "right_form": pl.String,
        "wrong_form": pl.String,
        "part": pl.Int32,  # of a long text, from 0
        # A text that is no sentence of the corpus. Without spans, words are split at white space.
        "text": pl.String,
        "spans": pl.Binary,
        "rival": pl.String,
        "sample": pl.Int32,  # of a reply
    }
)


def positions_of(
    corpus: Corpus, recipe: Recipe, rows: pl.DataFrame, texts: pl.DataFrame | None = None
) -> pl.DataFrame:
    """As POSITIONS, in the order of `rows`. A row that names no position has none.

    `texts` stands in for the corpus's examples: `example_id`, `text`, `spans`, `target`, the two
    forms, and the `sentence_id` whose columns a template reads.
    """
    kind = recipe.kind
    asked = rows.select(kind.keys).cast({key: POSITIONS[key] for key in kind.keys})
    asked = asked.with_row_index("row")
    if recipe.site == "reply":
        asked = asked.with_columns(rows["sample"])
    if kind.places == "pairs":
        is_good = pl.col("side") == "good"
        found = asked.with_columns(
            rows.select(
                "sentence_id",
                text=pl.when(is_good).then("good").otherwise("bad"),
                rival=pl.when(is_good).then("bad").otherwise("good"),
            )
        )
    elif texts is not None:
        found = asked.join(texts, on="example_id", maintain_order="left")
        found = found if "word_id" in found else found.with_columns(word_id="target")
    else:
        found = _in_corpus(corpus, recipe, asked)
    if kind.of_tokens and recipe.long in ("auto", "window") and not recipe.edited:
        length = pl.col("length")
        parts = pl.when(length > PART_WORDS).then(pl.int_ranges((length - 1) // PART_WORDS + 1))
        found = found.with_columns(part=parts).explode("part")
    absent = (pl.lit(None).alias(name) for name in POSITIONS if name not in found)
    return found.with_columns(absent).select(POSITIONS.names()).cast(POSITIONS)


def rows_of_inputs(corpus: Corpus, recipe: Recipe, ids: pl.Series) -> pl.DataFrame:
    """One row that names a position in each of the sentences or examples with these ids."""
    rows = _KINDS[recipe.kind.places][0](corpus).select(recipe.kind.keys)
    return rows_with(rows, ids).unique(ids.name, keep="first", maintain_order=True)


def _in_corpus(corpus: Corpus, recipe: Recipe, asked: pl.DataFrame) -> pl.DataFrame:
    (find, what), keys = _KINDS[recipe.kind.places], recipe.kind.keys
    every = find(corpus)
    if SITES[recipe.site].scores_forms:
        every = every.drop_nulls(["right_form", "wrong_form"])
    found = asked.join(
        rows_with(every, asked[keys[0]].unique()),
        on=keys,
        nulls_equal=recipe.unit == "target",  # a whole word has no offsets
        maintain_order="left",
    )
    if found.is_empty() and every.head(1).collect().is_empty():
        raise UserError(
            f"The unit {recipe.unit} needs {what}, and the corpus {corpus.name} has none. "
            "Choose another --unit or --corpus."
        )
    return found


def _sentences(corpus: Corpus) -> pl.LazyFrame:
    return corpus.scan("sentences").select("sentence_id")


def _originals(corpus: Corpus) -> pl.LazyFrame:
    sentences = corpus.scan("sentences").filter(pl.col("origin_id").is_null())
    return sentences.select("sentence_id", "length")


def _words(corpus: Corpus) -> pl.LazyFrame:
    words = corpus.scan("words").select("sentence_id", "word_id", "head")
    return words.join(_originals(corpus), on="sentence_id", how="semi")


def _roots(corpus: Corpus) -> pl.LazyFrame:
    return _words(corpus).filter(head=0).filter(pl.len().over("sentence_id") == 1)


def _examples(corpus: Corpus) -> pl.LazyFrame:
    ids = ("example_id", "sentence_id", *PLACE, *(f"second_{name}" for name in PLACE))
    return corpus.scan("targets").select(*ids, "right_form", "wrong_form").drop_nulls("word_id")


def _spans(corpus: Corpus) -> pl.LazyFrame:
    return _examples(corpus).drop_nulls("end_word_id")


def _targets(corpus: Corpus) -> pl.LazyFrame:
    return _examples(corpus).filter(pl.col("end_word_id").is_null()).with_columns(target="word_id")


def _contexts(corpus: Corpus) -> pl.LazyFrame:
    """Every word of each input that hides a whole word."""
    targets = _targets(corpus).filter(pl.col("target_start").is_null()).drop("word_id")
    lengths = corpus.scan("sentences").select("sentence_id", "length")
    words = pl.int_ranges(1, pl.col("length") + 1, dtype=pl.Int32)
    return targets.join(lengths, on="sentence_id").with_columns(word_id=words).explode("word_id")


def _target_words(corpus: Corpus) -> pl.LazyFrame:
    """Each target's first word and, of a phrase, its last."""
    targets = _examples(corpus)
    seconds = targets.drop_nulls("second_word_id").with_columns(
        **{name: f"second_{name}" for name in PLACE}
    )
    firsts = pl.concat([targets, seconds]).with_columns(at_end=False)
    lasts = firsts.filter(pl.col("end_word_id") > pl.col("word_id"))
    words = pl.concat([firsts, lasts.with_columns(word_id="end_word_id", at_end=True)])
    place = ["example_id", "word_id", "target_start", "target_end"]
    return words.drop("end_word_id").unique(place, keep="first", maintain_order=True)


# How to find each kind of position, and what a corpus needs to have any.
_KINDS: dict[str, tuple[Callable[[Corpus], pl.LazyFrame], str]] = {
    "sentences": (_sentences, "sentences"),
    "originals": (_originals, "sentences"),
    "words": (_words, "words"),
    "roots": (_roots, "dependency trees"),
    "spans": (_spans, "labelled spans"),
    "targets": (_targets, "examples with a target word"),
    "contexts": (_contexts, "examples with a target word"),
    "target words": (_target_words, "examples with a target word"),
}
