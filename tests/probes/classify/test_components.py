"""`classify --site head`, and sparse probes. The tiny models have 4 heads of 8 dimensions."""

import numpy as np
import polars as pl
import pytest

import probes
from features import UserError
from probes.shared.classifiers.fitted import Fitted
from tests.planting import computed, metric, noise, planned, plant


@pytest.fixture
def options(bert, tmp_path):
    number = np.arange(300)
    good = np.random.default_rng(0).random(300) < 0.5
    table = {"text": [f"the book {n}" for n in number], "label": np.where(good, "good", "bad")}
    pl.DataFrame(table | {"price": good + number / 3000}).write_csv(tmp_path / "books.csv")
    return {"model": bert, "corpus": tmp_path / "books.csv", "layer": "1,2"}


def planted(dim, column):
    """At layer 2, one column tells the label. Column 0 is loud, and tells next to nothing."""

    def vectors_for(name, rows, layer):
        vectors = noise(layer, rows, dim)
        vectors[:, 0] *= 1000
        is_good = rows["label"].str.contains(r"good|^1\.").to_numpy()
        vectors[:, column] += 8 * is_good * (layer == 2)
        return vectors

    return vectors_for


@pytest.mark.parametrize("more", [{"control": True}, {"folds": 3, "classifier": "mass-mean"}])
def test_the_planted_head_is_chosen_and_the_others_are_at_chance(workspace, options, more):
    options |= {"site": "head", **more}
    plant(workspace, "classify", planted(32, 17), **options)
    run = computed(workspace, "classify", **options)

    assert "L1H2" in run.result.finding
    assert metric(run, "accuracy", layer=2, head=3)["value"] > 0.95
    assert metric(run, "best_accuracy")["value"] > 0.95
    others = run.metrics.filter(pl.col("head") != 3, metric="accuracy")
    assert others.height == 6
    assert others["value"].mean() == pytest.approx(0.5, abs=0.12)
    assert metric(run, "accuracy", layer=1)["low"] < 0.6
    if "control" in more:
        assert metric(run, "control_accuracy", layer=2)["low"] < 0.6
    run.result.figures["accuracy_by_head"][0]()


@pytest.mark.parametrize(("label", "score"), [("label", "accuracy"), ("price", "r2")])
def test_the_planted_neuron_ranks_before_a_loud_one(workspace, options, tmp_path, label, score):
    options |= {"site": "neuron", "top": "4,1", "label": label}
    (need,) = planned(workspace, "classify", **options)[0].values()
    plant(workspace, "classify", planted(need.model.info.neurons, 40), **options)
    run = computed(workspace, "classify", **options)

    first = run.views["neurons"].filter(layer=2, rank=1)
    assert first["neuron", "name"].unique().rows() == [(41, "L1N40")]
    if label == "label":
        means = dict(first["label", "mean"].rows())
        assert means == pytest.approx({"bad": 0, "good": 8}, abs=0.3)
    assert metric(run, score, layer=2, top=1)["value"] > 0.85
    assert metric(run, f"random_{score}", layer=2, top=1)["value"] < 0.7
    assert metric(run, score, layer=1, top=4)["low"] < 0.6
    (tmp_path / "kept").write_bytes(run.result.files["probe.safetensors"]())
    read = np.flatnonzero(Fitted.load(tmp_path / "kept").direction) + 1
    assert set(read) == set(run.views["neurons"].filter(layer=2)["neuron"])


def test_the_view_and_the_page_hold_the_models_own_neurons(probe, workspace, options, undrawn):
    run = probes.run("classify", **options, site="neuron", top=2, unit="last", limit=100)
    found = workspace.sql("select * from neurons where rank = 1 and label = 'good'")
    for layer, neuron, mean in found["layer", "neuron", "mean"].rows():
        expected = workspace.sql(f"""
            select avg(vector[{neuron}]) from activations join examples using (corpus, sentence_id)
            where unit = 'last' and layer = {layer} and label = 'good'""")
        assert mean == pytest.approx(expected.item(), abs=1e-5)
    (page,) = workspace.store.root.glob(f"runs/{run.run_id}/artifacts/neurons.html")
    assert found.height == 2
    assert any(name in page.read_text() for name in found["name"])
    assert probe("sql", "--file", "best_layer", "--format", "csv").out.count("accuracy") == 1


@pytest.mark.parametrize(
    ("site", "top", "message"),
    [("head", 3, "Add --site neuron"), ("neuron", "0", "from 1"), ("neuron", "1,9999", "9999")],
)
def test_what_cannot_be_meant_is_refused(workspace, options, site, top, message):
    with pytest.raises(UserError, match=message):
        planned(workspace, "classify", **options, site=site, top=top)
