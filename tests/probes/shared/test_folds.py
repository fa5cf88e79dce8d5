import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from features import UserError
from probes.shared.folds import (
    divided_groups,
    groups_of,
    make_folds,
    split_by_group,
    without_leaks,
)


def grouped(sizes):
    names = [f"author {number}" for number, size in enumerate(sizes) for _ in range(size)]
    return pl.DataFrame({"group": names, "sort_key": range(len(names))})


@settings(max_examples=25, deadline=None)
@given(st.lists(st.integers(1, 9), min_size=5, max_size=30), st.integers(2, 5))
@example([1, 1, 1, 1, 4], 2)
def test_folds_test_every_row_once_and_keep_groups_whole(sizes, count):
    rows = grouped(sizes)
    folds, groups = make_folds(rows, count), groups_of(rows)

    assert (sum(fold.test.astype(int) for fold in folds) == 1).all()
    for fold in folds:
        parts = [set(groups[mask]) for mask in (fold.train, fold.dev, fold.test)]
        assert all(parts)
        assert sum(map(len, parts)) == len(set.union(*parts)) == len(sizes)


def test_folds_follow_the_text_and_not_the_order_of_the_rows():
    rows = pl.DataFrame({"sort_key": range(50)})
    for fold, mirrored in zip(make_folds(rows, 3), make_folds(rows.reverse(), 3), strict=True):
        assert (fold.test == mirrored.test[::-1]).all() and (fold.dev == mirrored.dev[::-1]).all()


def test_a_text_in_several_groups_is_never_both_fitted_and_scored():
    rows = grouped([6] * 20).with_columns(sort_key=pl.col("sort_key") % 100)
    texts = rows["sort_key"].to_numpy()
    for fold in make_folds(rows, 4):
        parts = [set(texts[mask]) for mask in (fold.train, fold.dev, fold.test)]
        assert sum(map(len, parts)) == len(set.union(*parts)) == 100


def test_rows_for_testing_only_never_train_or_tune():
    rows = pl.DataFrame({"sort_key": range(60)})
    for fold in make_folds(rows, 3, test_only=np.arange(60) % 3 == 0):
        assert not (fold.train | fold.dev)[::3].any()


def test_too_few_groups_for_the_folds_are_refused():
    with pytest.raises(UserError, match=r"--folds 5 needs at least 5 .* there are 4"):
        make_folds(grouped([9] * 4), 5)


def test_a_repeated_sentence_stays_in_its_earliest_split():
    rows = pl.DataFrame(
        [(1, 1, "test"), (1, 1, "train"), (1, 2, "test"), (2, 1, "dev"), (2, 1, "test")],
        schema=["sort_key", "word_id", "split"],
        orient="row",
    )
    kept, notices = without_leaks(rows)

    assert kept.rows() == [(1, 1, "train"), (2, 1, "dev")]
    assert "3 examples of the test split" in notices[0]
    assert without_leaks(rows, ["word_id"])[0].rows() == rows[1:4].rows()


@settings(max_examples=25, deadline=None)
@given(st.lists(st.integers(1, 200), min_size=3, max_size=12))
def test_even_a_few_unequal_groups_fill_three_splits(sizes):
    rows = split_by_group(grouped(sizes))
    assert rows["split"].n_unique() == 3 and divided_groups(rows).is_empty()


def test_the_held_out_splits_get_15_percent_to_within_a_group():
    rows = split_by_group(grouped([1, 5, 9, 25] * 50))
    assert all(abs(rows.filter(split=name).height - 300) <= 25 for name in ("dev", "test"))
