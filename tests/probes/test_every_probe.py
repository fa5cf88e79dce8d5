"""What holds for every probe. Results stay in memory, since saving figures is the slow part."""

import shutil

import polars as pl
import pytest
from matplotlib.figure import Figure
from polars.testing import assert_frame_equal

from features import Workspace
from features.building.provide import provide
from probes.running.execute import configure
from probes.running.finding import built_in_probes
from tests.tiny_models import tiny_bert, tiny_t5

QUICK = {
    "agreement": {"limit": 200, "control": True, "untrained": True},
    "attention": {"limit": 30},
    "classify": {"limit": 400, "label": "Number", "untrained": True},
    "pca": {"limit": 40, "points": 10, "components": 2},
    "senteval": {"limit": 100, "task": "BShift"},
    "similarity": {"limit": 30, "other_layer": "1"},
    "spans": {"limit": 70, "seeds": 2, "tsne": "none"},
    "structural": {"limit": 40, "rank": 2},
    "tpdn": {"limit": 60, "fit": "ridge"},
}
every_probe = pytest.mark.parametrize("name", built_in_probes())


@pytest.fixture(autouse=True)
def _undrawn(monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    monkeypatch.setattr("probes.structural.projection.MAX_CHECKS", 2)


def built(workspace, name, model, **options):
    options = {"model": str(model), "layer": "2", "device": "cpu", **QUICK[name], **options}
    experiment, study = configure(name, workspace.store, options)
    needs = experiment.needs(study)
    vectors = provide(workspace.store, list(needs.values()), "cpu")
    return experiment, study, dict(zip(needs, vectors, strict=True))


def measured(workspace, name, model):
    experiment, study, features = built(workspace, name, model)
    return experiment.run(study, features).metrics(), features


@every_probe
def test_what_else_is_stored_changes_no_number(workspace, tmp_path, name):
    # A short window, so that rows are left out between those that are kept.
    model = tiny_bert(tmp_path / "short", max_position_embeddings=64)
    crowded = Workspace(shutil.copytree(workspace.path, tmp_path / "crowded"))
    built(crowded, name, model, limit=2 * QUICK[name]["limit"], layer="1-3")
    (alone, features), (among_others, _) = (measured(w, name, model) for w in (workspace, crowded))

    assert any(vectors.left_out for vectors in features.values())
    assert_frame_equal(alone, among_others, abs_tol=1e-3, rel_tol=1e-3)


@every_probe
def test_t5_gives_values_within_their_intervals(workspace, tmp_path, name):
    metrics, _ = measured(workspace, name, tiny_t5(tmp_path / "t5"))

    assert metrics.filter(layer=2)["value"].count() > 0
    assert metrics.filter(~pl.col("value").is_between("low", "high")).is_empty()
