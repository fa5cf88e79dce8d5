from pathlib import Path

import numpy as np
import polars as pl

from probes.shared.leakage.near_duplicates import near_duplicates

CASES = Path(__file__).parents[3] / "cases/findings"


def texts_of(count, length, seed=0):
    words = np.random.default_rng(seed).integers(0, 5000, (count, length))
    return [" ".join(f"w{word}" for word in text) for text in words]


def test_the_cases_groups_are_found_exactly():
    rows = pl.read_csv(CASES / "near_twins.csv")
    rows = rows.with_columns(found=near_duplicates(rows["text"]))
    assert rows["found"].n_unique() == rows["found", "group"].n_unique() == 150


def test_one_changed_word_in_thirty_is_found_among_many_texts():
    texts = texts_of(1000, 30)
    found = near_duplicates(pl.Series(texts + [f"new {text.split(' ', 1)[1]}" for text in texts]))
    assert (found[:1000] == found[1000:]).all() and len(set(found)) == 1000


def test_long_frames_join_nothing_and_hide_no_duplicate():
    frames, own = texts_of(4, 300, seed=1), texts_of(200, 12)
    texts = [f"{frames[at % 4]} {text}" for at, text in enumerate(own)]
    found = near_duplicates(pl.Series([*texts, f"{texts[0]} again"]))
    assert len(set(found)) == 200 and found[0] == found[-1]
