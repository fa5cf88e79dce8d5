"""Splits and the one fixed order. Both depend on the words alone, never on a seed."""

from collections.abc import Collection, Sequence

import polars as pl
import xxhash

from features.corpora.records import Split

SPLITS: tuple[Split, ...] = ("train", "dev", "test")
HELD_OUT = 0.15  # the share of a dev or test split that we make


def stable_hash(text: str, purpose: str) -> int:
    """A 63-bit hash, the same in every release, and independent between purposes."""
    return xxhash.xxh3_64_intdigest(f"{purpose}\0{text}".encode()) >> 1


def fraction(text: str, purpose: str) -> float:
    """Where a text falls in [0, 1)."""
    return stable_hash(text, purpose) / 2**63


def sort_key(forms: Sequence[str]) -> int:
    return stable_hash("\0".join(forms), "order")


def completed_split(key: str, split: Split | None, published: Collection[str]) -> Split:
    """The split of a row, once the splits that its publisher did not give are made.

    Rows with the same `key` (a text, or a group) that share a split stay together.
    """
    return split_at(split_place(key), split, published)


def split_place(key: str) -> float:
    return fraction(key, "split")


def split_at(place: float, split: Split | None, published: Collection[str]) -> Split:
    if split is None or len(published) < 2:
        return "test" if place < HELD_OUT else "dev" if place < 2 * HELD_OUT else "train"
    if "train" not in published and split == "dev":
        return "dev" if place < HELD_OUT else "train"
    if split == "train" and place < HELD_OUT:
        return next((missing for missing in SPLITS if missing not in published), split)
    return split


def made_splits(published: Collection[str]) -> tuple[Split, ...]:
    """Those among which `completed_split` shares rows out: train, and any that is carved out."""
    if len(published) < 2:
        return SPLITS
    if "train" not in published:
        return ("train", "dev")
    missing = [split for split in SPLITS if split not in published]
    return ("train", *missing) if missing else ()


def describe_completion(published: Collection[str]) -> str | None:
    """What `completed_split` did, in words; None if it did nothing."""
    if len(published) < 2:
        has = f"only a {next(iter(published))} split" if published else "no splits"
        return f"The data has {has}: it was split 70/15/15 by a fixed hash of the text."
    if "train" not in published:
        return "The data has no training split, so 85% of dev became train, chosen by a fixed hash."
    for missing in SPLITS:
        if missing not in published:
            return (
                f"The data has no {missing} split, so 15% of train became {missing}, chosen by a "
                "fixed hash."
            )
    return None


def take(rows: pl.DataFrame, limit: int | None) -> pl.DataFrame:
    """The first `limit` rows of the fixed order, in proportion by split.

    `rows` needs `split` and `sort_key`. They keep their order, and a larger limit only adds rows.
    """
    if limit is None or limit >= rows.height:
        return rows
    within_split = (pl.col("sort_key").rank("ordinal").over("split") - 0.5) / pl.len().over("split")
    chosen = rows.select(pl.arg_sort_by(within_split, "split").head(limit).sort()).to_series()
    return rows[chosen]
