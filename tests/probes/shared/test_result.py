import numpy as np
import polars as pl
import pytest

from features import UserError
from probes import Result
from probes.shared.metrics import Metric, gain, mean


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
        (lambda result: result.add_item_scores("a", pl.DataFrame({"x": [1]}), [1]), "sentence_id"),
        (lambda result: result.add_fact("finding", 1), "key finding"),
        (lambda result: result.add_rows("cells", pl.DataFrame()), "cells is the store's own"),
    ],
)
def test_what_would_be_lost_or_misplaced_is_refused(add, named):
    with pytest.raises(UserError, match=named):
        add(Result())


def test_a_metric_gets_the_interval_and_the_words_that_it_declares():
    result = Result({"lead": gain("lead"), "loss": mean("loss", "nats")})
    result.declared["nmi"] = Metric("NMI", interval="seeds")
    for name in ("accuracy", "lead", "loss"):
        result.add_mean(name, [0.0] * 10, None)
    for name in ("best_nmi", "undeclared"):
        result.add_metric(name, 0.5, low=0.25, high=0.75)

    assert [result.in_words(row) for row in result.metrics().to_dicts()] == [
        "0.0% (95% interval 0.0 to 27.8)",  # Wilson's for 0 of 10
        "0.0 points (95% interval -32.0 to 32.0)",  # t(9) times the root of 2/100
        "0.000 nats (95% interval 0.000 to 0.000)",
        "0.500 (0.250 to 0.750 over the seeds)",
        "0.500 (95% interval 0.250 to 0.750)",
    ]


def test_an_interval_leaves_out_what_the_range_or_the_data_rule_out():
    result = Result({"loss": mean("loss", range=(0, None)), "size": Metric("size", range=(0, 1))})
    result.add_mean("loss", [0.1, 0.1, 9.0], None)
    result.add_metric("size", 0.1, low=-0.2, high=0.4)
    result.add_mean("accuracy", [0] + [1] * 999, None)

    assert result.row("loss")["low"] > 0 == result.row("size")["low"]
    assert result.with_interval(result.row("accuracy")).endswith(">99.9]")


def test_a_pick_among_layers_is_less_sure_and_says_so_with_its_groups():
    result, groups = Result(), [index // 5 for index in range(200)]
    for layer, right in enumerate([100, 130, 110]):
        result.add_mean("accuracy", [1] * right + [0] * (200 - right), groups, layer=layer)
    picked, plain = result.pick(result.metrics("accuracy")), result.row("accuracy", 1)

    assert (picked["layer"], picked["value"]) == (1, 0.65)
    assert picked["low"] < plain["low"] < plain["high"] < picked["high"]
    assert "40 independent groups" in result.in_words(picked)
    assert "one of 3" in result.in_words(picked) and "one of" not in result.in_words(plain)
    assert result.pick(result.metrics("accuracy"), lowest=True)["layer"] == 0


def test_a_finding_names_the_row_that_it_rests_on():
    result = Result()
    result.add_metric("accuracy", 0.9, layer=2, task="a")
    result.add_metric("accuracy", 0.7, layer=2, task="b")
    result.set_finding("Layer 2 knows b.", "accuracy", layer=2, task="b")

    assert (result.finding, result.score["value"]) == ("Layer 2 knows b.", 0.7)
    with pytest.raises(UserError, match="Add that row first"):
        result.set_finding("Layer 3 knows b.", "accuracy", layer=3, task="b")
