"""A column of lists: one label a word, with spans where they are IOB tags; or several a row."""

import polars as pl

from features.corpora.derive.annotation import AnnotatedSentence
from features.corpora.derive.spans import add_column
from features.corpora.iob import OUTSIDE, is_tag
from features.corpora.label_values import as_list
from features.corpora.records import LeftOut, Sentence
from features.corpora.tables import WORD

SPANS = "spans"  # the task
UNEVEN = "not as many labels as words"


def as_lists(cells: pl.Series) -> pl.Series | None:
    """None, unless most of the filled cells are lists."""
    filled = cells.filter(cells != "")
    if 2 * filled.str.starts_with("[").sum() <= filled.len():
        return None
    lists = pl.Series(cells.name, [as_list(cell or "") for cell in cells], pl.List(pl.String))
    return lists if 2 * lists.count() > filled.len() else None


def are_word_labels(tags: pl.Series, tokens: pl.Series) -> bool:
    fits = (tags.list.len() == tokens.list.len()).filter(tags.list.len() > 0)
    return 2 * fits.sum() > fits.len() and bool((tags.list.len() > 1).any())


def by_word(rows: pl.DataFrame) -> pl.DataFrame:
    """From rows with the lists `tags` and `tokens`, one for each token that is not blank.

    A row whose lists do not fit stays one row, with its `problem`.
    """
    uneven = pl.col("tags").list.len().ne_missing(pl.col("tokens").list.len())
    is_empty = pl.col("label").is_in(["", "[]"]) | pl.col("label").is_null()
    sizes = pl.col("tokens").str.count_matches(WORD).cast(pl.Int32)
    words = (
        rows.filter(~uneven)
        .explode("tags", "tokens")
        .filter(sizes > 0)
        .with_columns(
            label=pl.col("tags").str.strip_chars(),
            word_id=(sizes.cum_sum() - sizes + 1).over("sentence_id"),
        )
    )
    others = rows.filter(uneven).with_columns(
        problem=pl.coalesce("problem", pl.when(~is_empty).then(pl.lit(UNEVEN))),
        label=pl.when(pl.col("label").is_not_null()).then(pl.lit("")),
    )
    return pl.concat([words.drop("tags"), others.drop("tags", "tokens")], how="diagonal")


def spans_of(words: pl.DataFrame) -> tuple[pl.DataFrame, list[LeftOut]]:
    """The spans that IOB labels mark: `task`, `sentence_id`, first and last word, and `label`."""
    tags = words["label"].unique()
    schema = {"task": str, "sentence_id": int, "word_id": pl.Int32, "end_word_id": pl.Int32}
    empty = pl.DataFrame(schema=pl.Schema(schema | {"label": str}))
    if 2 * sum(map(is_tag, tags)) <= tags.len() or set(tags) == {OUTSIDE}:
        return empty, []
    rows = words.group_by("sentence_id", "source", "line", maintain_order=True).agg(
        "tokens", "label", "word_id"
    )
    column = {
        AnnotatedSentence(Sentence(tokens, "", source, line), "train"): labels
        for _, source, line, tokens, labels, _ in rows.iter_rows()
    }
    left_out = list(add_column(SPANS, column))
    found = []
    for sentence, id_, firsts in zip(column, rows["sentence_id"], rows["word_id"], strict=True):
        for span in sentence.sentence.examples:
            first, last = (span.word_id or 1) - 1, (span.end_word_id or 1) - 1
            end = firsts[last] + len(sentence.forms[last].split()) - 1
            found.append((span.task, id_, firsts[first], end, span.label))
    return pl.DataFrame(found, empty.schema, orient="row"), left_out
