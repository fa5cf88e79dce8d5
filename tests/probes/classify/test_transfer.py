import numpy as np
import polars as pl
import pytest
from sklearn.metrics import r2_score, roc_auc_score

import probes
from features import UserError
from tests.planting import computed, metric, noise, planned, plant


def claims(path, start, size=120, **columns):
    number = np.arange(start, start + size)
    table = {"text": [f"the book {n} is here" for n in number], "label": number % 2}
    pl.DataFrame(table | columns).write_csv(path)
    return str(path)


def truth_inverted_and_shifted(name, rows, layer):
    """At layer 2 the first neuron holds the label; in `negated`, the other way and far off."""
    vectors, label = noise([layer, len(name)], rows), rows["label"].cast(float).to_numpy()
    if layer == 2:
        vectors[:, 0] += 30 - 6 * label if "negated" in name else 6 * label
    return vectors


@pytest.fixture
def options(bert, tmp_path):
    home, same, negated = (
        claims(tmp_path / f"{name}.csv", 1000 * index, size)
        for index, (name, size) in enumerate([("home", 200), ("same", 50), ("negated", 70)])
    )
    return {"model": bert, "layer": "1,2", "corpus": home, "test_corpus": [home, same, negated]}


@pytest.mark.slow
@pytest.mark.parametrize("classifier", ["linear", "mass-mean"])
def test_one_fit_is_scored_on_each_corpus_and_an_inversion_is_told(
    workspace, options, undrawn, classifier
):
    plant(workspace, "classify", truth_inverted_and_shifted, **options)
    run = probes.run("classify", classifier=classifier, **options)

    assert metric(run, "best_layer")["value"] == 2
    assert metric(run, "best_accuracy", test_corpus="same")["value"] > 0.95
    assert metric(run, "accuracy", layer=2, test_corpus="negated")["value"] == 0.5
    assert metric(run, "auroc", layer=2, test_corpus="negated")["high"] < 0.2
    told = [notice for notice in run.notices if "on negated" in notice and "at layer 2" in notice]
    assert "every prediction at layer 2 is '1'" in told[0] and "reverse order" in told[1]

    rows = workspace.sql("""
        select corpus, test_corpus, layer, label, score, text,
            (select list_dot_product(vector, weights) + bias from probe_weights as w
             where w.layer = predictions.layer and w.label = '1') as projection
        from predictions join sentences using (corpus, sentence_id)
        join activations using (corpus, sentence_id, layer)""")
    assert rows["corpus"].equals(rows["test_corpus"])
    assert rows["score"].to_list() == pytest.approx(rows["projection"].to_list(), abs=1e-3)
    for (name, layer), part in rows.group_by("corpus", "layer"):
        found = metric(run, "auroc", layer=layer, test_corpus=name)
        assert found["value"] == pytest.approx(roc_auc_score(part["label"], part["score"]))
    held_out = workspace.corpus("home").examples.filter(split="test").height
    sizes = dict(rows.filter(layer=2)["corpus"].value_counts().rows())
    assert sizes == {"home": held_out, "same": 50, "negated": 70}


@pytest.mark.slow
def test_a_corpus_scores_the_same_alone_as_among_others(workspace, options):
    plant(workspace, "classify", truth_inverted_and_shifted, **options)
    among = computed(workspace, "classify", **options)
    alone = computed(workspace, "classify", **options | {"test_corpus": options["test_corpus"][1]})

    rows = [run.metrics.filter(test_corpus="same") for run in (among, alone)]
    assert rows[0].equals(rows[1])


def test_each_corpus_has_an_r2_of_its_own(workspace, bert, tmp_path):
    files = [
        claims(tmp_path / f"c{k}.csv", 1000 * k, label=np.linspace(0, 10**k, 120)) for k in range(3)
    ]
    options = {"model": bert, "layer": 1, "corpus": files[1], "test_corpus": files[::2]}
    run = computed(workspace, "classify", **options)

    for (name,), rows in run.views["predictions"].group_by("test_corpus"):
        own, lead = (
            metric(run, each, layer=1, test_corpus=name) for each in ("r2", "gain_over_bow")
        )
        assert own["value"] == pytest.approx(
            r2_score(rows["label"].cast(float), rows["score"]), 1e-4
        )
        baseline = metric(run, "bow_r2", test_corpus=name)["value"]
        assert lead["value"] == pytest.approx(own["value"] - baseline)


def test_a_test_corpus_needs_no_groups(workspace, bert, tmp_path):
    home = claims(tmp_path / "home.csv", 0, author=np.arange(120) // 6)
    away = claims(tmp_path / "far, away.csv", 1000, 40)
    run = computed(
        workspace, "classify", model=bert, layer=1, corpus=home, test_corpus=away, group="author"
    )
    assert run.metrics.filter(metric="accuracy")["n"].to_list() == [40]
    assert any("tested without --group" in notice for notice in run.notices)


def test_a_corpus_that_was_all_trained_on_is_refused(workspace, options, tmp_path):
    trained = workspace.corpus(options["corpus"]).select_examples("labels").filter(split="train")
    trained["text", "label"].write_csv(known := tmp_path / "known.csv")
    with pytest.raises(UserError, match="Every text of known is also trained on"):
        planned(workspace, "classify", **options | {"test_corpus": [options["corpus"], known]})


@pytest.mark.slow
@pytest.mark.tracked
def test_one_test_corpus_is_recorded_and_its_metrics_need_no_slice_in_mlflow(
    workspace, options, undrawn
):
    from probes.running.tracking.database import open_client

    same = options["test_corpus"][1]
    probes.run("classify", **options | {"test_corpus": same})
    assert workspace.sql("select options->>'$.test_corpus[0]' from runs").item() == same
    client = open_client(workspace.store)
    (copy,) = client.search_runs([client.get_experiment_by_name("classify").experiment_id])
    assert {"accuracy", "best_accuracy"} <= set(copy.data.metrics)


def test_a_test_corpus_that_spells_all_its_labels_otherwise_is_refused(
    workspace, options, tmp_path
):
    other = claims(tmp_path / "other.csv", 5000, 20, label=["yes", "no"] * 10)
    with pytest.raises(UserError, match=r"no tested label .* among those of training"):
        planned(workspace, "classify", **options | {"test_corpus": other})
