"""The minimal pairs of an agreement corpus: each sentence, and its copy with the wrong form."""

import polars as pl

from features.corpora.tables import PAIRS


def agreement_pairs(
    sentences: pl.DataFrame, words: pl.DataFrame, examples: pl.DataFrame, as_written: bool
) -> pl.DataFrame:
    """A pair's id is its example's."""
    targets = examples.drop_nulls(["word_id", "wrong_form"])
    words = words.join(targets, on="sentence_id", how="semi", maintain_order="left")
    if not as_written:
        length = pl.col("form").str.len_chars().cast(pl.Int32)
        end = (length + 1).cum_sum().over("sentence_id") - 1
        words = words.with_columns(char_start=end - length, char_end=end)
        joined = words.group_by("sentence_id").agg(text=pl.col("form").str.join(" "))
        sentences = sentences.drop("text").join(joined, on="sentence_id")
    text, start, end = pl.col("text"), pl.col("char_start"), pl.col("char_end")
    # In a contraction such as Spanish "dímelo", the verb has no characters of its own to replace.
    stands_alone = text.str.slice(start, end - start) == pl.col("form")
    return (
        targets.join(
            words["sentence_id", "word_id", "form", "char_start", "char_end"],
            on=["sentence_id", "word_id"],
        )
        .join(sentences["sentence_id", "text", "sort_key"], on="sentence_id")
        .filter(stands_alone)
        .with_columns(
            pair_id="example_id",
            phenomenon=pl.lit(None, pl.String),
            good=text,
            bad=pl.concat_str(text.str.slice(0, start), "wrong_form", text.str.slice(end)),
        )
        .select(*PAIRS, "attractors")
        .sort("pair_id")
    )
