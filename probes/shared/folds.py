"""Which labelled rows train, tune and test a fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from features import Corpus, UserError
from features.corpora.splits import HELD_OUT, describe_completion, fraction
from features.messages import counted
from features.study import Study

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Fold:
    train: Mask
    dev: Mask
    test: Mask

    def within(self, among: Mask) -> "Fold":
        """A fold of the rows that `among` marks, as one of all the rows."""
        masks = np.zeros((3, len(among)), bool)
        masks[:, among] = self.train, self.dev, self.test
        return Fold(*masks)


def groups_of(rows: pl.DataFrame) -> NDArray[np.int64]:
    """What stays within one split and is resampled whole: a row's group, or else its sentence."""
    return _numbered(rows, _group_key(rows))


def make_folds(
    rows: pl.DataFrame,
    count: int | None,
    position: Sequence[str] = (),
    test_only: Mask | None = None,
) -> list[Fold]:
    """One fold from the `split` column, or `count` folds that test every row once.

    The columns `position` tell the vectors of one sentence apart. The rows that `test_only` marks
    never train or tune.
    """
    if count is None:
        return [Fold(*((rows["split"] == name).to_numpy() for name in ("train", "dev", "test")))]
    keys = rows.select(_group_key(rows)).to_series()
    order = sorted(keys.unique(), key=lambda key: fraction(key, "fold"))
    if len(order) < (fewest := 4 if count == 2 else count):
        raise UserError(
            f"--folds {count} needs at least {fewest} sentences or groups; there are "
            f"{len(order)}. Use fewer folds, or more data."
        )
    rank = keys.replace_strict(order, list(range(len(order)))).to_numpy()
    usable = np.ones(len(rank), bool) if test_only is None else ~test_only
    places, folds = _numbered(rows, pl.struct("sort_key", *position)), []
    for number in range(count):
        test = rank % count == number
        # Two groups can hold the same text, and what a fold tests or tunes on must be new to it.
        free = usable & ~np.isin(places, places[test])
        # Each fold tunes on another stretch of the order.
        others = np.unique(rank[free])
        tuning = np.roll(others, -number * len(others) // count)
        dev = free & np.isin(rank, tuning[: max(1, round(HELD_OUT * len(others)))])
        folds.append(Fold(free & ~np.isin(places, places[dev]), dev, test))
    return folds


def without_leaks(
    rows: pl.DataFrame, position: Sequence[str] = ()
) -> tuple[pl.DataFrame, list[str]]:
    """Keep a sentence that occurs in several splits in the first of train, dev and test only.

    Rows that differ in the columns `position`, such as its words, may stay in different splits.
    """
    stage = pl.col("split").replace_strict({"train": 0, "dev": 1, "test": 2})
    leaked = stage > stage.min().over("sort_key", *position)
    notices = [
        f"{counted(number, 'example')} of the {split} split kept out of its score: "
        "the same sentence stands in an earlier split."
        for split, number in rows.filter(leaked).group_by("split").len().sort("split").rows()
    ]
    return rows.filter(~leaked), notices


def has_own_test_split(corpus: Corpus) -> bool:
    """Whether the split `test` is the publisher's. A lone published split is divided anew."""
    return "test" in corpus.published_splits and len(corpus.published_splits) > 1


def tell_made_splits(study: Study, corpus: Corpus) -> None:
    """Say how the splits were made that the corpus's files do not give."""
    if how := describe_completion(corpus.published_splits):
        study.tell(how, detail=True)


def divided_groups(rows: pl.DataFrame) -> pl.Series:
    """The groups that stand in more than one split."""
    splits = rows.drop_nulls("group").group_by("group").agg(pl.col("split").n_unique())
    return splits.filter(pl.col("split") > 1)["group"].sort()


def split_by_group(rows: pl.DataFrame) -> pl.DataFrame:
    """Share out three or more whole groups, as near to 70/15/15 as their sizes allow."""
    keys = rows.select(_group_key(rows)).to_series()
    left = sorted(keys.value_counts().rows(), key=lambda group: fraction(group[0], "split"))
    splits: dict[str, str] = {}
    for split, reserved in (("test", 2), ("dev", 1)):
        room = HELD_OUT * rows.height
        taken: list[str] = []
        for key, size in left:
            if size < 2 * room and len(left) - len(taken) > reserved:
                taken.append(key)
                room -= size
        splits |= dict.fromkeys(taken or [min(left, key=lambda group: group[1])[0]], split)
        left = [group for group in left if group[0] not in splits]
    return rows.with_columns(split=keys.replace_strict(splits, default="train"))


def _group_key(rows: pl.DataFrame) -> pl.Expr:
    sentence = pl.col("sort_key").cast(pl.String)
    return pl.coalesce("group", sentence) if "group" in rows else sentence


def _numbered(rows: pl.DataFrame, key: pl.Expr) -> NDArray[np.int64]:
    return rows.select(key.rank("dense").cast(pl.Int64)).to_series().to_numpy()
