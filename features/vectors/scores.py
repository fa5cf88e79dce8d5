"""Stored scores as tables: of tokens, of words, and of the two forms of a target."""

import numpy as np
import polars as pl

from features.vectors.reading import Vectors


def score_rows(scores: Vectors, layer: int | None = None) -> pl.DataFrame:
    """The rows of the site scores with their numbers, by default the model's own."""
    values = scores.matrix(scores.model.info.depth if layer is None else layer)
    fields = list(scores.need.kind.fields)
    return scores.rows.hstack(pl.DataFrame(values.astype(np.float64), fields, orient="row"))


def word_surprisals(tokens: pl.DataFrame) -> pl.DataFrame:
    """From the `score_rows` of the unit subword. The prediction is that at a word's first token."""
    return (
        tokens.drop_nulls("word_id")
        .group_by("sentence_id", "word_id", maintain_order=True)
        .agg(
            surprisal=-(pl.col("log_probability") + pl.col("boundary")).sum(),
            plain_surprisal=-pl.col("log_probability").sum(),
            tokens=pl.len().cast(pl.Int32),
            top_token_id=pl.col("top_token_id").first().cast(pl.Int32),
            top_probability=pl.col("top_log_probability").first().exp(),
        )
    )
