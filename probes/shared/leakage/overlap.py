"""Which new examples a fitted probe has as good as seen."""

from collections.abc import Sequence

import polars as pl

from features.store.corpus import Corpus
from probes.shared.folds import Mask
from probes.shared.leakage.groups import cells_of, documents_of, twins_of
from probes.shared.leakage.inputs import occurs_in

_INPUT = ["before", "text", "after", "normalised"]


def is_related(
    corpus: Corpus,
    rows: pl.DataFrame,
    trained_corpus: Corpus,
    trained: pl.DataFrame,
    position: Sequence[str],
) -> Mask:
    """Which rows would have been in a group with a trained one. Both are of `with_inputs`."""
    inputs = pl.concat([rows[_INPUT], trained[_INPUT]])
    twins = twins_of(inputs, near=corpus.is_table or trained_corpus.is_table)
    found = occurs_in(
        rows.with_columns(twin=twins[: rows.height]),
        trained.with_columns(twin=twins[rows.height :]),
        ["twin", *position],
    )
    if "group" not in trained:  # its run did not keep its splits
        return found
    new = _links(corpus, rows)
    for name, values in _links(trained_corpus, trained).items():
        if name in new and _was_grouped_by(trained, values):
            is_known = new[name].is_in(values.drop_nulls().implode())
            found = found | is_known.fill_null(False).to_numpy()
    return found


def _links(corpus: Corpus, rows: pl.DataFrame) -> dict[str, pl.Series]:
    columns = {f"the column {column.name}": column for column in cells_of(corpus, rows)}
    return columns | {"document": documents_of(corpus, rows), "question": rows["question"]}


def _was_grouped_by(trained: pl.DataFrame, values: pl.Series) -> bool:
    """Whether different inputs share values, and the run kept all such inputs together."""
    is_one_group = (pl.col("group").n_unique() == 1) & ~pl.col("group").has_nulls()
    shared = (
        trained.select("normalised", "group", value=values)
        .drop_nulls("value")
        .group_by("value")
        .agg(is_one_group, inputs=pl.col("normalised").n_unique())
        .filter(pl.col("inputs") > 1)
    )
    return shared.height > 1 and shared["group"].all()
