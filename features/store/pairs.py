"""A stored corpus's minimal pairs."""

import polars as pl

from features.corpora.pairs import TASK, agreement_pairs
from features.errors import UserError
from features.store.corpus import Corpus


def select_pairs(
    corpus: Corpus, limit: int | None = None, spacing: str = "text", task_column: str | None = None
) -> pl.DataFrame:
    """The first `limit` minimal pairs of each task, with the columns `good` and `bad`."""
    pairs = _all_pairs(corpus, spacing)
    if pairs.is_empty():
        raise UserError(
            f"The corpus {corpus.name} has no minimal pairs. Give BLiMP (probe data fetch blimp), "
            "an agreement corpus, a UD treebank, or a table with the columns good and bad. If "
            "your columns have other names, give --good-column and --bad-column. If the pairs are "
            "in consecutive rows or lines, give --alternating good-first or bad-first."
        )
    pairs = corpus.by_whole_input(pairs)
    if task_column:
        tasks = _cells(corpus, corpus.column_named(task_column, "--task-column"), pairs)
        pairs = pairs.with_columns(task=tasks.fill_null(TASK))
    place = pl.int_range(pl.len()).over("task")
    ordered = pairs.sort("task", "sort_key", "pair_id")
    return ordered.filter(place < (limit or pairs.height)).sort("pair_id")


def both_sides(pairs: pl.DataFrame) -> pl.DataFrame:
    """The rows for the unit pair: each pair once for its good sentence, and once for its bad."""
    return pairs.join(pl.DataFrame({"side": ["good", "bad"]}), how="cross", maintain_order="left")


def _all_pairs(corpus: Corpus, spacing: str) -> pl.DataFrame:
    """Those that the files spell out, or else those of the examples with a wrong form."""
    if (own := corpus.own_pairs).is_empty():
        return agreement_pairs(corpus.sentences, corpus.words, corpus.examples, spacing == "text")
    if corpus.layout and (name := corpus.layout.roles.get("group")):
        own = own.with_columns(group=_cells(corpus, name, own))
    spaced = pl.col("good", "bad").str.replace_all(r"\s+", " ").str.strip_chars()
    return own if spacing == "text" else own.with_columns(spaced)


def _cells(corpus: Corpus, column: str, pairs: pl.DataFrame) -> pl.Series:
    cells = corpus.columns[column].str.strip_chars().replace("", None)
    return cells.gather(pairs["sentence_id"] - 1)
