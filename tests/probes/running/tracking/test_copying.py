import shutil
import socket

import pytest

import probes
from features import UserError, Workspace
from probes.running.tracking.copying import copy_missing_runs
from probes.running.tracking.database import open_client
from probes.running.tracking.describing import metric_key
from tests.planting import metric

pytestmark = [pytest.mark.slow, pytest.mark.tracked, pytest.mark.usefixtures("undrawn")]


class Curve(probes.Probe):
    """The least that makes a run with a curve and artifacts."""

    def needs(self, study):
        return {"x": study.need(study.corpus.select_sentences(3), "cls")}

    def run(self, study, features):
        result = probes.Result()
        for layer in (1, 2):
            result.add_metric("accuracy", layer / 4, layer=layer)
        return result


def copies(workspace, name="test_copying"):
    client = open_client(workspace.store)
    experiment = client.get_experiment_by_name(name)
    return client, client.search_runs([experiment.experiment_id], order_by=["start_time"])


def test_mlflow_holds_a_tagged_copy_with_the_layer_as_the_step(workspace, bert):
    run = probes.run("agreement", model=bert, limit=200, layer="1,2")
    client, (copy,) = copies(workspace, "agreement")

    assert (copy.info.status, copy.data.tags["layerprobe.run_id"]) == ("FINISHED", run.run_id)
    history = client.get_metric_history(copy.info.run_id, "accuracy/attractors_2")
    expected = {
        layer: metric(run, "accuracy", layer=layer, attractors=2)["value"] for layer in (1, 2)
    }
    assert {point.step: point.value for point in history} == expected
    assert copy.data.metrics["best_layer"] == metric(run, "best_layer")["value"]
    assert copy.data.params["max_train_attractors"] == "1"
    assert copy.data.params["corpus_hash"] == workspace.corpus().hash
    assert {"revision", "version.torch", "seed"} <= set(copy.data.params)
    inputs = {each.dataset.digest for each in copy.inputs.dataset_inputs}
    assert inputs == set(workspace.sql("select feature_set from feature_sets")["feature_set"])
    first, *others = (each.path for each in client.list_artifacts(copy.info.run_id))
    assert first == f"0_{run.artifacts[0].name}" == "0_accuracy_by_layer.png"
    assert others == sorted(path.name for path in run.artifacts)


@pytest.mark.parametrize("name", ['it\'s a "home"', "[a]*?/layer=9", "100%20#é"])
def test_a_workspace_moved_to_an_odd_path_keeps_working(workspace, bert, tmp_path, name):
    probes.run(Curve, model=bert)
    counts = "select layer, count(*) from activations group by 1 order by 1"
    before = workspace.sql(counts)
    (tmp_path / "moved" / name).parent.mkdir(parents=True)
    moved = Workspace(workspace.path.rename(tmp_path / "moved" / name))

    run = probes.run(Curve, workspace=moved, model=bert)
    assert moved.sql(counts).equals(before)
    client, both = copies(moved)
    assert [len(client.list_artifacts(copy.info.run_id)) for copy in both] == [
        len(run.artifacts)
    ] * 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["moved"]
    assert len(list((tmp_path / "moved").iterdir())) == 1


def test_a_tracking_server_that_is_down_loses_nothing(probe, workspace, bert, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    outcome = probe("run", "agreement", "--model", bert, "--limit", 200, "--layer", 1, "--json")

    assert f"Cannot log to MLflow at {address}" in outcome.err
    assert workspace.sql("select distinct run_id from results").item() == outcome.json()["run_id"]


def test_a_result_that_missed_mlflow_is_copied_by_the_next_run(workspace, bert):
    database = workspace.path / "mlruns" / "mlflow.db"
    open_client(workspace.store)
    sound = database.read_bytes()
    database.write_bytes(b"not a database" * 100)
    missed = probes.run(Curve, model=bert)
    database.write_bytes(sound)
    later = probes.run(Curve, model=bert)

    tags = [
        (copy.data.tags["layerprobe.run_id"], copy.info.status) for copy in copies(workspace)[1]
    ]
    assert tags == [(missed.run_id, "FINISHED"), (later.run_id, "FINISHED")]


def test_any_label_makes_a_valid_and_distinct_metric_key():
    from mlflow.utils.validation import _validate_metric_name

    labels = ["PRP$", "PRP,", ",", ".", "..", "a/b", "nmod:poss", "é", "x" * 400, "x" * 401]
    keys = [metric_key({"metric": "accuracy", "layer": 1, "relation": label}) for label in labels]

    assert len(set(keys)) == len(labels)
    for key in keys:
        _validate_metric_name(key)


def test_a_run_that_mlflow_keeps_refusing_does_not_hold_up_later_ones(workspace, bert, monkeypatch):
    from mlflow import MlflowClient

    upload, refused = MlflowClient.log_artifacts, []

    def refuse_the_first(client, copy, folder):
        refused.append(copy)
        if copy == refused[0]:
            raise OSError("too large")
        upload(client, copy, folder)

    monkeypatch.setattr(MlflowClient, "log_artifacts", refuse_the_first)
    for _ in range(2):
        probes.run(Curve, model=bert)
    client, (first, second) = copies(workspace)

    assert second.info.status == "FINISHED"
    # Another try adds no second point to a curve.
    curve = client.get_metric_history(first.info.run_id, "accuracy")
    assert [point.step for point in curve] == [1, 2]


def test_a_name_follows_from_the_run_and_not_from_those_before_it(workspace, bert, tmp_path):
    model = shutil.copytree(bert, tmp_path / "a-model-with-a-long-name")
    for options in ({}, {"layer": 2}, {"layer": 2, "seed": [1, 2]}, {}):
        probes.run(Curve, model=model, **options)
    runs, plain = copies(workspace)[1], "a-model-with-a-long-name on sample"

    names = [copy.info.run_name for copy in runs]
    assert names == [plain, f"{plain}, layer 2", "seed 1", "seed 2", plain]
    assert len({copy.data.tags["mlflow.runColor"] for copy in runs}) == 5
    assert runs[0].data.params["layer"] == "0-3" and "None" not in runs[0].data.params.values()
    (features,) = runs[1].inputs.dataset_inputs
    assert features.dataset.name == "a-model-with-a-long-name hidden/cls, layer 2, 3 rows"


def test_name_tags_and_experiment_are_the_users_and_no_parameters(workspace, bert, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Users/me/study")
    probes.run(Curve, model=bert, name="first", tag=["draft=yes"])
    probes.run(Curve, model=bert, experiment="other")
    (first,), (second,) = (copies(workspace, name)[1] for name in ("/Users/me/study", "other"))

    assert (first.info.run_name, first.data.tags["draft"]) == ("first", "yes")
    assert first.data.params == second.data.params
    with pytest.raises(UserError, match="KEY=VALUE"):
        probes.run(Curve, model=bert, tag="draft")


def test_rm_deletes_a_run_and_its_copy_for_good(probe, workspace, bert):
    gone, kept = probes.run(Curve, model=bert, seed=[0, 1])
    assert probe("runs", "rm").status == probe("runs", "rm", "test_copying").status == 2
    assert probe("runs", "rm", gone.run_id[-6:]).status == 0
    client, (copy,) = copies(workspace)

    assert copy.data.tags["layerprobe.run_id"] == kept.run_id
    assert workspace.sql("select distinct run_id from results").item() == kept.run_id
    assert len(list(workspace.path.glob("mlruns/**/metrics.csv"))) == 1
    client.delete_experiment(copy.info.experiment_id)
    later = probes.run(Curve, model=bert)
    assert [each.data.tags["layerprobe.run_id"] for each in copies(workspace)[1]] == [later.run_id]


def test_what_mlflow_lacks_is_copied_again_but_not_what_the_user_deleted_there(workspace, bert):
    runs = [probes.run(Curve, model=bert, seed=seed) for seed in range(2)]
    moved = Workspace(workspace.path.rename(workspace.path.with_name("moved")))
    shutil.rmtree(moved.path / "mlruns")
    copy_missing_runs(open_client(moved.store), moved.store)
    client, found = copies(moved)

    assert {copy.data.tags["layerprobe.run_id"] for copy in found} == {run.run_id for run in runs}
    assert all(copy.data.metrics["accuracy"] == 0.5 for copy in found)
    client.delete_run(found[0].info.run_id)
    (shown,) = copy_missing_runs(client, moved.store).values()
    assert len(shown) == len(copies(moved)[1]) == 1
