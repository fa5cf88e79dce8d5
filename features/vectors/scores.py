"""Stored scores as tables: of tokens, of words, and of the two forms of a target."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from features.extraction.requests import Layer
from features.vectors.models import Model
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


def form_margins(forms: Vectors, layer: Layer = None) -> NDArray[np.float32]:
    """At the sites logits and lens: the right form's log-probability minus the wrong one's."""
    first, second = forms.matrix(layer).T  # the two forms are stored in alphabetical order
    right_is_first = (forms.rows["right_form"] < forms.rows["wrong_form"]).to_numpy()
    return np.asarray(np.where(right_is_first, first - second, second - first))


def spellings(model: Model, ids: list[int]) -> list[str]:
    """Tokens as text. This loads the tokenizer, but not the model."""
    from features.extraction.loading import load_tokenizer

    tokenizer = load_tokenizer(model.spec)
    return [str(tokenizer.decode([index])) for index in ids]
