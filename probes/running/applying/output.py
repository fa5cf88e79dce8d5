"""What `probe apply --output` writes: the user's own rows, with the predictions beside them."""

import polars as pl

from features import Corpus

_PLACES = ["sentence_id", "word_id", "second_word_id", "text", "form", "second_form", "label"]
_ANSWERS = ["predicted", "score", "flagged"]


def output_rows(corpus: Corpus, predictions: pl.DataFrame, with_unscored: bool) -> pl.DataFrame:
    """A row for each prediction, in the order of the corpus's files."""
    ours = pl.DataFrame([each for each in predictions[_PLACES + _ANSWERS] if each.count()])
    if not corpus.is_table:
        return ours
    # A corpus numbers the rows without a label last.
    file = pl.col("sentence_id").min().over("source")
    theirs = corpus.columns[corpus.sentences.select(pl.arg_sort_by(file, "line")).to_series()]
    names = corpus.column_names()
    ours = ours.drop(name for name in _PLACES if name in names)
    if not with_unscored:
        theirs = theirs.join(ours, "sentence_id", "semi", maintain_order="left")
    rows = theirs.join(ours, "sentence_id", "left", suffix="_2", maintain_order="left_right")
    return rows.select(*names, pl.exclude(names))
