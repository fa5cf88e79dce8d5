"""Which labelled rows train, tune and test a fit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from features import Corpus, UserError
from features.corpora.splits import HELD_OUT, SPLITS, describe_completion, fraction
from features.messages import counted
from features.study import Study
from probes.shared.statistics.arrays import Array

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Fold:
    train: Mask
    dev: Mask
    test: Mask


def groups_of(rows: pl.DataFrame) -> NDArray[np.int64]:
    """What stays within one split and is resampled whole: a row's group, or else its input."""
    return _numbered(rows, _group_key(rows))


def make_folds(
    rows: pl.DataFrame,
    count: int | None,
    position: Sequence[str] = (),
    test_only: Mask | None = None,
    strata: Array | None = None,
) -> list[Fold]:
    """One fold from the `split` column, or `count` folds that test every row once.

    The columns `position` tell the vectors of one input apart. The rows that `test_only` marks
    never train or tune. Each fold gets its share of each of the `strata`.
    """
    if count is None:
        return [Fold(*((rows["split"] == name).to_numpy() for name in SPLITS))]
    groups = _groups(rows, strata)
    fewest = 2 if count == 2 else 1  # groups in a fold: the others must both train and tune
    if (found := groups["group"].n_unique()) < fewest * count:
        raise UserError(
            f"--folds {count} needs at least {fewest * count} sentences or groups; there are "
            f"{found}. Use fewer folds, or more data."
        )
    tested_by = _dealt(groups, [1] * count, "fold", fewest)
    usable = np.ones(rows.height, bool) if test_only is None else ~test_only
    twin = pl.coalesce("twin", "sort_key") if "twin" in rows else "sort_key"
    places, folds = _numbered(rows, pl.struct(twin, *position)), []
    for number in range(count):
        test, dev = tested_by == number, np.zeros(rows.height, bool)
        # Two groups can hold the same text, and what a fold tests or tunes on must be new to it.
        free = usable & ~np.isin(places, places[test])
        dev[free] = _dealt(groups.filter(free), [1 - HELD_OUT, HELD_OUT], f"dev {number}") == 1
        folds.append(Fold(free & ~np.isin(places, places[dev]), dev, test))
    return folds


def without_leaks(
    rows: pl.DataFrame, position: Sequence[str] = (), same: str = "sort_key"
) -> tuple[pl.DataFrame, list[str]]:
    """Keep an input that occurs in several splits in the first of train, dev and test only.

    Rows that differ in the columns `position`, such as its words, may stay in different splits.
    """
    stage = pl.col("split").replace_strict({"train": 0, "dev": 1, "test": 2})
    leaked = stage > stage.min().over(same, *position)
    notices = [
        f"{counted(number, 'example')} of the {split} split kept out of its score: "
        "the same text also occurs in an earlier split (leakage)."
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


def split_by_group(
    rows: pl.DataFrame, strata: Array | None = None, splits: Sequence[str] = SPLITS
) -> pl.DataFrame:
    """Share out whole groups: about 15% of each stratum to each of the `splits` after train."""
    held_out = [HELD_OUT] * (len(splits) - 1)
    dealt = _dealt(_groups(rows, strata), [1 - sum(held_out), *held_out], "split")
    return rows.with_columns(split=pl.Series(splits).gather(dealt))


def _groups(rows: pl.DataFrame, strata: Array | None) -> pl.DataFrame:
    stratum = pl.lit(0 if strata is None else pl.Series(strata))
    return rows.select("sort_key", group=_group_key(rows), stratum=stratum)


def _dealt(rows: pl.DataFrame, shares: Sequence[float], purpose: str, fewest: int = 1) -> Array:
    """Each row's part. Each group in turn goes to the part that most lacks its stratum."""
    parts, overall = {}, [0.0] * len(shares)
    filled: Counter[tuple[int | None, int]] = Counter()  # the rows of each stratum in each part
    taken = filled.copy()  # and their groups
    for name, stratum, size, mean_size in _in_order(rows, purpose).iter_rows():
        ranks = [
            (
                min(taken[stratum, at], fewest),  # every part gets that many groups first
                (filled[stratum, at] + mean_size / 2) / share,  # half a group rounds to the nearest
                overall[at] / share,
            )
            for at, share in enumerate(shares)
        ]
        parts[name] = part = ranks.index(min(ranks))
        taken[stratum, part] += 1
        filled[stratum, part] += size
        overall[part] += size
    sizes = np.bincount(list(parts.values()), minlength=len(shares))
    if sizes.min() < fewest and rows["stratum"].n_unique() > 1:  # the strata have too few groups
        return _dealt(rows.with_columns(stratum=0), shares, purpose, fewest)
    return rows["group"].replace_strict(parts, return_dtype=pl.Int64).to_numpy()


def _in_order(rows: pl.DataFrame, purpose: str) -> pl.DataFrame:
    """The groups, by a fixed hash. One that would overfill a held-out split comes first."""
    stratum, size = pl.col("stratum"), pl.col("len")
    usual = stratum.mode().min()
    groups = rows.group_by("group").agg(
        pl.when((stratum == usual).mean() > 0.5).then(usual).alias("stratum"),  # null if mixed
        pl.col("sort_key").min(),
        pl.len(),
    )
    places = pl.Series(np.array([fraction(str(key), purpose) for key in groups["sort_key"]]))
    excess = pl.when(size > HELD_OUT * size.sum().over(stratum)).then(size).otherwise(0)
    ordered = groups.sort(excess, places, "group", descending=True)
    return ordered.select("group", stratum, size, mean_size=size.mean().over(stratum))


def _group_key(rows: pl.DataFrame) -> pl.Expr:
    sentence = pl.col("sort_key").cast(pl.String)
    return pl.coalesce("group", sentence) if "group" in rows else sentence


def _numbered(rows: pl.DataFrame, key: pl.Expr) -> NDArray[np.int64]:
    return rows.select(key.rank("dense").cast(pl.Int64)).to_series().to_numpy()
