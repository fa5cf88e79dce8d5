"""Where the targets of a table's rows lie: their characters, and the words that hold those."""

from collections.abc import Iterator

import polars as pl

from features.corpora.options import option_for
from features.corpora.readers import targets
from features.corpora.readers.rows import BadRow, words_around
from features.corpora.records import Layout, Note
from features.corpora.splits import sort_key, split_place
from features.corpora.tables import PLACE, WORD
from features.errors import UserError
from features.messages import counted
from features.options import flag

_MANY_SPLIT_WORDS = 0.02


def cut_rows(rows: pl.DataFrame, is_loose: bool) -> Iterator[tuple[object, ...]]:
    """As the row would be, had it been read with this target: results must not depend on which
    columns a corpus was first read with."""
    roles, nowhere = rows.columns[2:], (None, None)
    for text, pair_start, *cells in rows.iter_rows():
        first = second = problem = None
        if cells:
            try:
                by_role = dict(zip(roles, cells, strict=True))
                first, second = targets.locate_in_row(by_role, text, pair_start)
            except BadRow as bad:
                problem = bad.reason
        forms = words_around(text, *first)[0] if first and is_loose else text.split()
        key, place = sort_key(forms), split_place(" ".join(forms))
        yield key, len(forms), place, *(first or nowhere), *(second or nowhere), problem


def check_target_roles(layout: Layout) -> None:
    first, second = (
        [r for r in side[:2] if r in layout.roles] for side in (targets.FIRST, targets.SECOND)
    )
    for given in (first, second):
        if len(given) > 1:
            flags = " and ".join(flag(option_for(role)) for role in given)
            raise UserError(f"{flags} are two ways to name the same target. Give one of them.")
    if second and not first:
        raise UserError("A second target needs a first. Add --target-column or --span-columns.")


def refuse_bad_targets(rows: pl.DataFrame) -> None:
    lost = rows.drop_nulls("target_problem")
    aimed = lost.height + rows["start"].count()
    named = lost.drop_nulls("target")
    for source, line, text, target in named["source", "line", "text", "target"].iter_rows():
        if targets.counts_from_zero(target, text):
            raise UserError(
                f"{source}, line {line}: the target is {target}, but positions count from 1. "
                "If the file counts from 0, every target would be the wrong word: add 1 to each."
            )
    if 2 * lost.height > aimed:
        source, line, problem = lost["source", "line", "target_problem"].row(0)
        raise UserError(
            f"{lost.height:,} of {counted(aimed, 'target')} cannot be used. The first: "
            f"{source}, line {line}: {problem}. Fix them, or choose other columns."
        )


def _on_words(rows: pl.DataFrame, words: pl.LazyFrame) -> pl.DataFrame:
    """With the words that a target lies in, and its own characters unless they are the words'."""
    start, end = pl.col("start"), pl.col("end")
    is_phrase = pl.col("text").str.slice(start, end - start).str.count_matches(WORD) > 1
    aimed = rows.drop_nulls("start").select("sentence_id", start, end, is_phrase=is_phrase)
    spaces = (pl.col("char_start") != pl.col("char_end").shift()).fill_null(True)
    is_exact = (pl.col("char_start").min() == start.first()) & spaces.all()
    is_exact &= pl.col("char_end").max() == end.first()
    places = (
        (words if aimed.height else words.clear())
        .select("sentence_id", "word_id", "char_start", "char_end")
        .join(aimed.lazy(), on="sentence_id", maintain_order="left")
        .filter(pl.col("char_start") < end, pl.col("char_end") > start)
        .group_by("sentence_id")
        .agg(
            pl.col("word_id").min(),
            end_word_id=pl.when(pl.col("is_phrase").first()).then(pl.col("word_id").max()),
            target_start=pl.when(~is_exact).then(start.first()),
            target_end=pl.when(~is_exact).then(end.first()),
        )
        .collect()
    )
    return rows.join(places, on="sentence_id", how="left", maintain_order="left")


def with_target_words(rows: pl.DataFrame, words: pl.LazyFrame) -> pl.DataFrame:
    found = _on_words(rows, words)
    if not rows["second_start"].count():
        return found
    second = _on_words(rows.with_columns(start="second_start", end="second_end"), words)
    return found.with_columns(second[name].alias(f"second_{name}") for name in PLACE)


def notes_on_split_words(rows: pl.DataFrame, layout: Layout, task: str) -> list[Note]:
    """Offsets that count in another way still land in the text, and this shows it."""
    notes = []
    for side in (side for side in ("", "second_") if f"{side}start" in layout.roles):
        aimed = rows.drop_nulls("start")["source", "line", "text", f"{side}start", f"{side}end"]
        split = [
            f"{text[start:end]!r} at {source}:{line}"
            for source, line, text, start, end in aimed.iter_rows()
            if targets.splits_a_word(text, start, end)
        ]
        if not split:
            continue
        text = (
            f"{counted(len(split), 'target')} with an offset inside a word (the first: "
            f"{split[0]}). Offsets count characters from 0, and the end is the first character "
            "after the target."
        )
        if 2 * len(split) > aimed.height:
            raise UserError(f"{text} Check whether your offsets count bytes, or include the end.")
        notes.append(Note(text, task, is_warning=len(split) > _MANY_SPLIT_WORDS * rows.height))
    return notes
