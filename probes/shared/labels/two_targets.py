"""Examples that name two words or phrases, whose vectors stand side by side (edge probing).

Each target is read as a single one would be, so the vectors of words that are stored serve.
"""

from dataclasses import replace

import polars as pl

from features.corpora.tables import PLACE
from features.errors import UserError
from features.messages import counted
from features.study import Study
from probes.shared.labels.finding import Labels


def has_two(rows: pl.DataFrame) -> bool:
    return "second_word_id" in rows and rows["second_word_id"].count() > 0


def with_heads(study: Study, labels: Labels) -> Labels:
    """Each labelled word with its head as the second target."""
    heads = labels.corpus.words.select("sentence_id", "word_id", second_word_id="head")
    if not heads["second_word_id"].count() or labels.rows["word_id"].null_count() or labels.spans:
        raise UserError(
            "--unit arc reads a word and its head, so it needs a treebank and a label of single "
            "words, such as --label deprel. In a table, name the two with --target-column and "
            "--second-target-column."
        )
    if has_two(labels.rows):
        raise UserError("The examples name a second word already. Leave out --unit arc.")
    rows = labels.rows.drop("second_word_id", strict=False)
    rows = rows.join(heads, on=["sentence_id", "word_id"], maintain_order="left")
    arcs = rows.filter(pl.col("second_word_id") > 0)
    study.tell(
        f"{counted(rows.height - arcs.height, 'word')} of {labels.corpus.name} left out: a root "
        "has no head.",
        detail=True,
    )
    return replace(labels, rows=arcs)


def at_second_target(rows: pl.DataFrame) -> pl.DataFrame:
    """The same examples, as if the second target were their only one."""
    known = [name for name in PLACE if name in rows and f"second_{name}" in rows]
    return rows.with_columns(**{name: f"second_{name}" for name in known})


def with_both_forms(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """The examples, from their rows at each target. The control's type is the pair of forms.

    The baseline sees each form in its place, and the pair.
    """
    rows = first.with_columns(second_word_id=second["word_id"], second_form=second["word_type"])
    both = pl.concat_str("word_type", "second_form", separator="\t")
    seen = (pl.col("word_type"), pl.col("second_form"), both)
    tokens = pl.format("a{} b{} c{}", *(each.hash() for each in seen))
    return rows.with_columns(word_type=both, bag_of_words=tokens).drop("second_form")


def one_row_a_target(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Each example twice, marked by `is_second`; by what ends the name of the need for those rows.

    Targets that are only part of a word have a feature set of their own, so they go apart.
    """
    first, second = rows.with_columns(is_second=False), at_second_target(rows)
    both = pl.concat([first, second.with_columns(is_second=True)], how="vertical_relaxed")
    if "target_start" not in both:
        return {"": both}
    is_cut = pl.col("target_start").is_not_null()
    parts = {"": both.filter(~is_cut).drop("target_start"), "/cut": both.filter(is_cut)}
    return {ending: part for ending, part in parts.items() if part.height}
