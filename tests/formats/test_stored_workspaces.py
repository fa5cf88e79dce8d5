"""A workspace of every released format opens, whole. The archives stay for ever."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import probes
from features import Workspace
from probes.running.tracking.database import open_client
from tests.planting import computed


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.zip")), ids=lambda path: path.stem)
def old(request, probe, tmp_path, monkeypatch):
    home = tmp_path / "old"
    shutil.unpack_archive(request.param, home)
    monkeypatch.setenv("PROBE_HOME", str(home))
    monkeypatch.chdir(home)
    return Workspace(home)


def test_every_view_has_the_rows_and_columns_that_it_had(old, probe):
    views = sorted(Path("expected").iterdir())
    for path in views:
        expected = pl.read_parquet(path)
        found = old.sql(f"from {path.stem}")[expected.columns]
        assert_frame_equal(found, expected, check_row_order=False, check_exact=True)

    assert len(views) >= 9 and probe("features", "verify").status == 0


def test_a_probe_runs_again_without_building_and_compares_with_the_old_run(old, probe):
    outcome = probe("run", "agreement", "--model", "model", "--corpus", "pairs", "--json")
    now = {row.get("attractors"): row for row in outcome.json()["metrics"] if is_lm(row)}
    then = pl.read_parquet("expected/results.parquet").filter(
        probe="agreement", metric="lm_accuracy"
    )

    assert "Building" not in outcome.err
    assert {key: row["value"] for key, row in now.items()} == dict(
        then["attractors", "value"].rows()
    )
    assert probe("compare", "agreement").status == 0


def is_lm(row):
    return row["metric"] == "lm_accuracy"


def test_later_probes_find_their_features_and_give_their_results_again(old):
    if not Path("runs.json").exists():
        pytest.skip("format 1 holds only the run of agreement")
    results = pl.read_parquet("expected/results.parquet")
    files = sorted(Path("store/features").rglob("*.parquet"))
    for run_id, (name, options) in json.loads(Path("runs.json").read_text()).items():
        then = results.filter(run_id=run_id)
        assert probes.Run.load(run_id).metrics["value"].equals(then["value"])
        # A fit may round otherwise on another processor, and an eraser's digest with it.
        if name == "classify":
            assert computed(old, name, **options).metrics["n"].equals(then["n"])
        elif name != "erase":
            now = computed(old, name, **options).metrics["value"]
            np.testing.assert_allclose(now, then["value"], atol=1e-3)

    assert sorted(Path("store/features").rglob("*.parquet")) == files


def test_a_set_is_extended_and_equals_a_new_one(old, tmp_path):
    wanted = {"model": "model", "corpus": "lines.txt", "unit": "word"}
    extended, new = old.vectors(**wanted), Workspace(tmp_path / "new").vectors(**wanted)

    assert extended.feature_set in pl.read_parquet("expected/feature_sets.parquet")["feature_set"]
    np.testing.assert_allclose(extended.matrix(2), new.matrix(2), atol=1e-5)


def test_mlflow_lists_the_old_run_with_its_artifacts(old):
    client = open_client(old.store)
    (run,) = client.search_runs([client.get_experiment_by_name("agreement").experiment_id])

    assert "accuracy_by_layer.png" in [each.path for each in client.list_artifacts(run.info.run_id)]
