"""`--label A,B`."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import r2_score

import probes
from features import UserError
from tests.planting import metric, noise, planned, plant

pytestmark = pytest.mark.usefixtures("undrawn")
PLACES = np.random.default_rng(0).normal(size=(300, 3)) * [1, 100, 1]


@pytest.fixture
def options(workspace, bert):
    table = pl.DataFrame(PLACES, schema=["north", "east", "a,b"]).with_columns(
        text=pl.Series([f"the book {n}" for n in range(300)]),
        kind=pl.lit("town"),
        east=pl.when(pl.int_range(300) > 0).then("east"),
    )
    return {"model": bert, "corpus": workspace.add_corpus("places", table), "layer": "1,2,3"}


@pytest.mark.slow
@pytest.mark.parametrize("folds", [None, 3])
def test_the_mean_chooses_one_layer_for_all(workspace, options, folds):
    def vectors_for(name, rows, layer):
        """Alone, north would choose layer 1. Layer 3 is noise."""
        x, strengths = noise(layer, rows), {1: [30, 0], 2: [3, 0.03], 3: [0, 0]}[layer]
        x[:, :2] += PLACES[rows["sentence_id"] - 1, :2] * strengths
        return x

    options |= {"label": "north,east", "folds": folds}
    plant(workspace, "classify", vectors_for, **options)
    run = probes.run("classify", **options)

    tested = run.predictions.filter("at_best_layer").sort("sentence_id").partition_by("task")
    assert tested[0]["sentence_id", "fold"].equals(tested[1]["sentence_id", "fold"])
    assert {each["layer"].unique().item() for each in tested} == {2}
    by_hand = {}
    for rows in tested:
        true = PLACES[rows["sentence_id"] - 1, ["north", "east"].index(task := rows["task"][0])]
        by_hand[task] = r2_score(true, rows["score"])
        assert metric(run, "best_r2", task=task)["value"] == pytest.approx(by_hand[task], 1e-4)
    mean = metric(run, "best_r2")
    assert 0.5 < mean["low"] < mean["value"] == pytest.approx(np.mean([*by_hand.values()]), 1e-4)
    assert metric(run, "r2", layer=3)["low"] < 0
    assert "299 examples" in str(run.warnings)
    points = pl.read_csv(run.artifacts[0].with_name("predicted_against_true.csv"))
    drawn = points.filter(panel="east")["true", "predicted"]
    assert r2_score(*drawn) == pytest.approx(by_hand["east"], 1e-4)
    assert run.fitted(task="east").reads["layer"] == 2


def test_classes_are_refused_and_a_columns_name_may_have_a_comma(workspace, options):
    with pytest.raises(UserError, match="kind has none"):
        planned(workspace, "classify", label="north,kind", **options)
    assert list(planned(workspace, "classify", label="a,b", **options)[0]) == ["a,b"]
