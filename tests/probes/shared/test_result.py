import numpy as np
import polars as pl
import pytest

from features import UserError
from probes import Result


def test_slices_keep_their_values():
    result = Result()
    for strength in (0.5, 1.5, np.float32(0.1), 2):
        result.add_metric("effect", 0, strength=strength, head=np.int64(3), pc=1.0, task="1.0")

    rows = result.metrics()
    assert rows["strength"].to_list() == [0.5, 1.5, 0.1, 2]
    assert rows["head", "pc", "task"].dtypes == [pl.Int64, pl.Int64, pl.String]


@pytest.mark.parametrize(
    ("add", "named"),
    [
        (lambda result: result.add_metric("a", 1, layer=0.5), "layer is a whole number"),
        (lambda result: result.add_metric("a", 1, strength=np.nan), "slice strength"),
        (lambda result: [result.add_metric("a", 1, k=k) for k in (1, 1.0)], "added twice"),
        (lambda result: result.add_rows("words", pl.DataFrame()), "words is the store's own"),
        (lambda result: result.add_rows("mine", pl.DataFrame({"model": [1]})), "column model"),
        (lambda result: result.add_file("../a", ""), "artifact's name"),
        (lambda result: result.add_fact("metrics", 1), "key metrics"),
        (lambda result: result.add_fact("finding", 1), "key finding"),
        (lambda result: result.add_rows("cells", pl.DataFrame()), "cells is the store's own"),
    ],
)
def test_what_would_be_lost_or_misplaced_is_refused(add, named):
    with pytest.raises(UserError, match=named):
        add(Result())


def test_a_finding_names_the_row_that_it_rests_on():
    result = Result()
    result.add_metric("accuracy", 0.9, layer=2, task="a")
    result.add_metric("accuracy", 0.7, layer=2, task="b")
    result.set_finding("Layer 2 knows b.", "accuracy", layer=2, task="b")

    assert (result.finding, result.score["value"]) == ("Layer 2 knows b.", 0.7)
    with pytest.raises(UserError, match="Add that row first"):
        result.set_finding("Layer 3 knows b.", "accuracy", layer=3, task="b")
