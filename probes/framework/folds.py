"""Which labelled rows train, tune and test a fit."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from features.corpora.splits import HELD_OUT, fraction
from features.errors import UserError
from features.messages import counted

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Fold:
    train: Mask
    dev: Mask
    test: Mask


def groups_of(rows: pl.DataFrame) -> NDArray[np.int64]:
    """What stays within one split and is resampled whole: a row's group, or else its sentence."""
    key = _group_key(rows).rank("dense").cast(pl.Int64)
    return rows.select(key).to_series().to_numpy()


def make_folds(rows: pl.DataFrame, count: int | None) -> list[Fold]:
    """One fold from the `split` column, or `count` folds that test every row once.

    Rows whose `test_only` column is true never train or tune.
    """
    if count is None:
        return [Fold(*((rows["split"] == name).to_numpy() for name in ("train", "dev", "test")))]
    keys = rows.select(_group_key(rows)).to_series()
    order = sorted(keys.unique(), key=lambda key: fraction(key, "fold"))
    if len(order) < 2 * count:
        raise UserError(
            f"--folds {count} needs at least {2 * count} sentences or groups; there are "
            f"{len(order)}. Use fewer folds, or more data."
        )
    rank = keys.replace_strict(order, list(range(len(order)))).to_numpy()
    usable = ~rows["test_only"].to_numpy() if "test_only" in rows else np.ones(len(rank), bool)
    folds = []
    for number in range(count):
        test = rank % count == number
        # Each fold tunes on another stretch of the order.
        shifted = (rank - number * len(order) // count) % len(order)
        tuning = shifted < max(2, HELD_OUT * len(order))
        folds.append(Fold(usable & ~test & ~tuning, usable & ~test & tuning, test))
    return folds


def without_leaks(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Keep a sentence that stands in several splits in the first of train, dev and test only."""
    stage = pl.col("split").replace_strict({"train": 0, "dev": 1, "test": 2})
    leaked = stage > stage.min().over("sort_key")
    notices = [
        f"{counted(number, 'example')} of the {split} split kept out of its score: "
        "the same sentence stands in an earlier split."
        for split, number in rows.filter(leaked).group_by("split").len().sort("split").rows()
    ]
    return rows.filter(~leaked), notices


def _group_key(rows: pl.DataFrame) -> pl.Expr:
    sentence = pl.col("sort_key").cast(pl.String)
    return pl.coalesce("group", sentence) if "group" in rows else sentence
