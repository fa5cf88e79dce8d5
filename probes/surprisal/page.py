"""The page of `probe run surprisal`: the texts, with each word shaded."""

import polars as pl

from features import Vectors
from probes.shared.display.shaded import shaded_page


def surprisal_page(scores: Vectors, words: pl.DataFrame) -> str:
    corpus, place = scores.corpus, ["sentence_id", "word_id"]
    sentences, located = corpus.excerpt(words["sentence_id"].unique())
    end = pl.col("char_end")
    start = end.shift(fill_value=0).over("sentence_id")  # a word takes the space before it
    tokens = (
        located.join(words[*place, "surprisal"], on=place, maintain_order="left")
        .join(sentences["sentence_id", "text"], on="sentence_id", maintain_order="left")
        .select(
            text="sentence_id",
            caption=pl.format("sentence {}", "sentence_id"),
            text_score=pl.col("surprisal").mean().over("sentence_id"),
            token=pl.col("text").str.slice(start, (end - start).clip(0)),
            score="surprisal",
        )
    )
    about = f"{scores.model.name} on {corpus.name}. A text is ranked by the mean over its words."
    return shaded_page("Each word's surprisal", about, "Surprisal (nats)", {"": tokens})
