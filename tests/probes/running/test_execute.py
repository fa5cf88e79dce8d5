"""Computing a result, and publishing it."""

from dataclasses import dataclass

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import probes
from probes import Probe, Result
from probes.running.tracking.database import open_client
from tests.planting import computed, metric
from tests.tiny_models import tiny_bert


@dataclass(frozen=True, kw_only=True)
class AsksAgain(Probe):
    """Finds the layer with the longest vectors, and then reads the feed-forward output there."""

    def needs(self, study):
        return {"first": study.need(study.corpus.select_sentences(5), "cls")}

    def run(self, study, features):
        first, result = features["first"], Result()
        best = max(first.layers[1:], key=lambda layer: np.abs(first.matrix(layer)).max())
        need = study.need(study.corpus.select_sentences(study.limit), "mean", "ff", layers=[best])
        x = study.vectors(need).matrix(best)
        result.add_metric("norm", np.linalg.norm(x), layer=best, n=len(x))
        return result


def drawing_probe(font_sizes):
    def noting(made):
        font_sizes.append(matplotlib.rcParams["font.size"])
        return made

    class Draws(AsksAgain):
        def run(self, study, features):
            result, numbers = Result(), pl.DataFrame({"x": [1]})
            result.add_figure("at_once", Figure(figsize=(1, 1)), numbers)
            result.add_figure("later", lambda: noting(Figure(figsize=(1, 1))), numbers)
            result.add_file("page.html", lambda: noting("<p>é"))
            result.add_table("table", "A table", numbers)
            result.add_rows("mine", numbers)
            result.add_rows("mine", numbers + 1)
            return result

    return Draws


def test_a_probe_can_ask_again_and_the_run_records_it(workspace, tmp_path):
    model = tiny_bert(tmp_path / "short", max_position_embeddings=32)
    run = probes.run(AsksAgain, model=model, limit=20, long="leave-out", workspace=workspace)
    (layer,) = run.metrics["layer"]
    by_hand = workspace.vectors(
        model=model, site="ff", unit="mean", layer=layer, limit=20, long="leave-out"
    )
    (recorded,) = workspace.sql("select feature_sets from runs")["feature_sets"]

    norm = metric(run, "norm", layer=layer)
    assert 0 < norm["n"] < 20 and norm["value"] == np.linalg.norm(by_hand.matrix(layer))
    assert len(recorded) == 2 and recorded[1] == by_hand.feature_set
    assert any(f"{20 - norm['n']} rows left out at ff/mean" in line for line in run.notices)


def test_computing_neither_draws_nor_stores_a_run(workspace, bert):
    font_sizes = []
    run = computed(workspace, drawing_probe(font_sizes), model=bert)

    assert run.views["mine"]["x"].to_list() == [1, 2] and run.tables["table"].title == "A table"
    assert font_sizes == [] and workspace.sql("from runs").is_empty()


def test_publishing_draws_in_the_one_style(workspace, bert):
    font_sizes = []
    run = probes.run(drawing_probe(font_sizes), model=bert, workspace=workspace)
    files = {path.name: path for path in run.artifacts}

    assert font_sizes == [8, 8] and matplotlib.rcParams["font.size"] == 10
    assert {"at_once.png", "at_once.pdf", "later.png", "later.pdf", "later.csv"} <= set(files)
    assert files["page.html"].read_text(encoding="utf-8") == "<p>é"


@pytest.mark.slow
@pytest.mark.tracked
def test_a_slice_keeps_its_fraction_in_json_sql_and_mlflow(probe, workspace, bert, tmp_path):
    (file := tmp_path / "steering.py").write_text("""
from probes import Probe, Result

class Steering(Probe):
    def needs(self, study):
        return {"x": study.need(study.corpus.select_sentences(3), "cls")}

    def run(self, study, features):
        result = Result()
        for strength in [0.5, 1.0, 1.5] if study.seed else [1]:
            result.add_metric("effect", 2 * strength, layer=1, strength=strength)
        return result
""")
    probe("run", file, "--model", bert)
    run = probe("run", file, "--model", bert, "--seed", 1, "--json").json()
    client = open_client(workspace.store)
    copies = client.search_runs([client.get_experiment_by_name("steering").experiment_id])

    assert [row["strength"] for row in run["metrics"]] == [0.5, 1, 1.5]
    stored = workspace.sql("select strength, value from results order by 1").rows()
    assert stored == [(0.5, 1), (1, 2), (1, 2), (1.5, 3)]
    assert [copy.data.metrics for copy in copies] == [
        {"effect/strength_0.5": 1, "effect/strength_1": 2, "effect/strength_1.5": 3},
        {"effect/strength_1": 2},
    ]
    assert "2.000" in probe("compare", "--where", "strength=1").out
