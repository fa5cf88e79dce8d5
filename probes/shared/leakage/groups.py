"""Which examples belong together. A group stays in one split, and is one unit in intervals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from features.corpora.readers.cells import find_column
from features.corpora.splits import HELD_OUT
from features.store.corpus import Corpus
from features.store.frames import rows_with
from probes.shared.leakage.inputs import WHOLE_INPUT
from probes.shared.leakage.near_duplicates import components, near_duplicates
from probes.shared.statistics.arrays import Array

FEWEST_GROUPS = 5
MANY_VALUES = 10  # that recur in a column, for it to be taken for an item or author
CONSTANT_SHARE = 0.95  # of those values have one label; a few wrong labels must not hide it
_CONFINED_SHARE = 0.1  # of the rows may have a class that lies in one group


@dataclass(frozen=True)
class Grouping:
    # With `group`; `named_group`, the one that the user gave; and `twin`, for (near-)duplicates.
    rows: pl.DataFrame
    by: list[str]  # what joined different inputs, in words
    too_few: list[str]  # what would have left too few groups to split


def find_groups(
    corpus: Corpus, rows: pl.DataFrame, strata: Array, are_enough: Callable[[Array], bool]
) -> Grouping:
    """`rows` are those of `with_inputs`. Any `group` that they have stays whole."""
    in_a_role = corpus.layout.roles.values() if corpus.layout else ()
    cells = cells_of(corpus, rows).drop(*set(in_a_role), strict=False)
    named = find_column(cells.columns, "group")
    rows = rows.with_columns(named_group=pl.coalesce("group", cells[named] if named else None))
    kinds = twins_of(rows, near=corpus.is_table)
    twins = rows.select(pl.col("sort_key").min().over(kinds)).to_series()
    if not are_enough(_numbers(twins)):
        twins = rows["sort_key"]

    groups = _numbers(rows["group"] if rows["group"].count() else rows["sentence_id"])
    names, by, too_few = rows["group"], [], []
    for what, values in [
        *_links(corpus, rows, cells, strata),
        ("duplicate or similar text", twins),
    ]:
        joined = _joined(groups, values)
        largest = max(HELD_OUT * rows.height, _largest(groups), _largest(_numbers(values)))
        # "Thanks" would chain documents into one. Such repeats are kept out of the scores instead.
        if joined.max() == groups.max() or _largest(joined) > largest:
            continue
        if not are_enough(joined):
            too_few += [] if values is twins else [what]
            continue
        if not _is_one_input(rows, values):
            by.append(what)
        groups = joined
        names = names if names.count() or values is twins else values

    own = pl.format("sentence {}", pl.col("sentence_id").min())
    name = pl.coalesce(pl.col("group").min(), pl.when(pl.col("sort_key").n_unique() > 1).then(own))
    rows = rows.with_columns(group=names, twin=twins)
    return Grouping(rows.with_columns(group=name.over(pl.Series(groups))), by, too_few)


def _links(
    corpus: Corpus, rows: pl.DataFrame, cells: pl.DataFrame, strata: Array
) -> Iterator[tuple[str, pl.Series]]:
    """Rows with the same value belong together; a null joins nothing."""
    known = [find_column(cells.columns, name) for name in ("group", "document")]
    yield from ((f"the column {name}", cells[name]) for name in known if name)
    yield "document", documents_of(corpus, rows)
    yield "question", rows["question"]
    for column in cells:
        if column.name not in known and "label" in rows and _decides_label(rows, column, strata):
            yield f"the column {column.name}, within which the label is constant", column


def documents_of(corpus: Corpus, rows: pl.DataFrame) -> pl.Series:
    name = pl.format("{}: {}", "source", "document")  # some formats count anew in each file
    return _for_rows(rows, corpus.scan("sentences").select("sentence_id", name)).to_series()


def cells_of(corpus: Corpus, rows: pl.DataFrame) -> pl.DataFrame:
    if not corpus.is_table:
        return pl.DataFrame()
    cells = _for_rows(rows, corpus.scan("columns"))
    return pl.DataFrame([column.str.strip_chars().replace("", None) for column in cells])


def _for_rows(rows: pl.DataFrame, table: pl.LazyFrame) -> pl.DataFrame:
    ids, own = rows.select("sentence_id"), rows_with(table, rows["sentence_id"].unique())
    return ids.join(own, on="sentence_id", maintain_order="left").drop("sentence_id")


def _decides_label(rows: pl.DataFrame, column: pl.Series, strata: Array) -> bool:
    values = rows.select("sort_key", "label", value=column).drop_nulls("value")
    counts = values.group_by("value").agg(pl.col("sort_key", "label").n_unique())
    is_constant = (counts.filter(pl.col("sort_key") > 1)["label"] == 1).to_numpy()
    # Such as the classes' names beside their ids.
    is_label_again = counts.height < 2 * len(np.unique(strata))
    has_many = len(is_constant) >= MANY_VALUES
    return bool(has_many and is_constant.mean() >= CONSTANT_SHARE and not is_label_again)


def twins_of(rows: pl.DataFrame, near: bool) -> pl.Series:
    """For each row, a value that its duplicates share, and if `near` its near-duplicates."""
    if not near:
        return rows["normalised"]
    texts = rows.select("normalised", text=WHOLE_INPUT).sort("normalised", "text")
    texts = texts.unique("normalised", keep="first", maintain_order=True)
    return rows["normalised"].replace_strict(texts["normalised"], near_duplicates(texts["text"]))


def _numbers(values: pl.Series) -> Array:
    """From 0. Each null gets a number of its own."""
    ranks = values.rank("dense").cast(pl.Int64).fill_null(0).to_numpy()
    own = np.where(ranks, ranks, -np.arange(len(ranks)))
    return np.asarray(np.unique(own, return_inverse=True)[1])


def _joined(groups: Array, values: pl.Series) -> Array:
    size = len(groups)
    connected = components(2 * size, groups, size + _numbers(values))[groups]
    return np.asarray(np.unique(connected, return_inverse=True)[1])


def _largest(groups: Array) -> int:
    return int(np.bincount(groups).max())


def _is_one_input(rows: pl.DataFrame, values: pl.Series) -> bool:
    """Whether only rows with the same input share a value."""
    pairs = rows.select("sort_key", value=values).drop_nulls()
    return pairs.n_unique() == pairs["value"].n_unique()


def can_split(groups: Array, strata: Array, folds: int | None) -> bool:
    """A class that lies within one group could not be both learned and tested."""
    rows = pl.DataFrame({"group": groups, "stratum": strata})
    confined = rows.filter(((pl.col("group").n_unique() == 1) & (pl.len() > 1)).over("stratum"))
    if confined.height > _CONFINED_SHARE * rows.height:
        return False
    fewest = max(FEWEST_GROUPS, folds or 0)
    return bool(groups.max() + 1 >= fewest and 2 * _largest(groups) <= rows.height)
