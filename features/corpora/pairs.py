"""Minimal pairs: those that a table spells out, and those of an agreement corpus."""

import polars as pl

from features.corpora.offsets import as_if_joined
from features.corpora.records import Layout
from features.corpora.splits import sort_key
from features.corpora.tables import PAIRS, Tables
from features.errors import UserError
from features.messages import counted

TASK = "pairs"  # of a table that names none
_BLANKS = r"[\s\u200b\u2060\ufeff]+"  # with the spaces that have no width


def table_pairs(tables: Tables, layout: Layout, alternating: str | None) -> pl.DataFrame:
    def cells(role: str) -> pl.Expr:
        name = layout.roles.get(role)
        return pl.lit(tables.columns[name]) if name else pl.lit(None, pl.String)

    rows = tables.sentences.with_columns(
        good="text",
        bad=cells("bad"),
        task=cells("task").str.strip_chars().replace("", None).fill_null(TASK),
        phenomenon=cells("phenomenon").str.strip_chars().replace("", None),
        group=pl.lit(None, pl.String),
        # Not the sentence's, whose words BLiMP cuts at a verb.
        sort_key=pl.Series([sort_key(text.split()) for text in tables.sentences["text"]]),
    )
    if alternating:
        _refuse_gaps(tables)
        firsts, seconds = rows.gather_every(2), rows.gather_every(2, offset=1)
        good, bad = (firsts, seconds) if alternating == "good-first" else (seconds, firsts)
        rows = good.with_columns(bad=bad["text"])
    return rows.with_columns(pair_id=pl.int_range(1, pl.len() + 1)).select(PAIRS.names())


def _refuse_gaps(tables: Tables) -> None:
    """After a missing row, every pair would be wrong."""
    for source, line, reason in tables.left_out.filter("malformed")[
        "source", "line", "reason"
    ].rows():
        raise UserError(f"{source}, line {line}: {reason}. Fix it: --alternating needs every row.")
    for source, rows in tables.sentences["source"].rle().struct.unnest()["value", "len"].rows():
        if rows % 2:
            raise UserError(
                f"{source} has {counted(rows, 'row')}, and --alternating needs two for each pair. "
                "Add the missing one, or remove a title."
            )


def without_lone_spaces(rows: pl.DataFrame, *sides: str) -> tuple[pl.DataFrame, list[str]]:
    """Without white space at an edge that only one side has; and a notice if any had such.

    Nobody sees it, and it changes a score by more than most contrasts do.
    """
    mended = rows
    for edge in (f"^{_BLANKS}", f"{_BLANKS}$"):
        is_meant = pl.all_horizontal(pl.col(sides).str.contains(edge))
        mended = mended.with_columns(
            pl.when(is_meant).then(side).otherwise(pl.col(side).str.replace(edge, "")).alias(side)
            for side in sides
        )
    changed = (mended[sides] != rows[sides]).select(pl.any_horizontal(sides).sum()).item()
    notice = (
        f"In {counted(changed, 'row')}, only one of {' and '.join(sides)} began or ended with "
        "white space. That white space was dropped."
    )
    return mended, [notice] if changed else []


def agreement_pairs(
    sentences: pl.DataFrame, words: pl.DataFrame, examples: pl.DataFrame, as_written: bool
) -> pl.DataFrame:
    """Each example's sentence, and its copy with the wrong form. A pair's id is its example's."""
    targets = examples.drop_nulls(["word_id", "wrong_form"])
    words = words.join(targets, on="sentence_id", how="semi", maintain_order="left")
    if not as_written:
        words = as_if_joined(words)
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
