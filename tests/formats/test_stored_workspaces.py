"""A workspace of every released format opens, whole. The archives stay for ever.

formats-1-and-2.zip was begun by release 0.1 and continued by 0.2, with every kind of set and run.
Its vectors.json lists requests that 0.2 served from the store, and rebuilt.json some that it added.
"""

import json
import logging
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import probes
from features import Corpus, UserError, Workspace
from features.extraction.requests import TOO_LONG
from tests.stores import shards

ARCHIVES = sorted(path.stem for path in Path(__file__).parent.glob("*.zip"))
EDITING = {"erase", "patch", "steer.py"}  # their vectors need only stay readable
# A fit may round otherwise on another processor.
FITTING = {"agreement", "classify", "erase", "spans", "structural", "tpdn"}
PAIRED = {"agreement", "classify", "pairs", "structural", "tpdn"}  # spans had only one seed
REDEFINED = {"agreement": ["lm_accuracy", "lens_accuracy"]}  # now of the test split alone
# The changelog's way to the earlier vectors and splits.
AS_THEN = {"drop_outliers": False, "grouping": False}

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]


def zip_file(archive):
    return Path(__file__).with_name(f"{archive}.zip")


def archives_with(file):
    holding = [name for name in ARCHIVES if zipfile.Path(zip_file(name), file).exists()]
    return pytest.mark.parametrize("archive", holding)


def enter(home, monkeypatch):
    """The archives name their models and corpora by relative paths."""
    monkeypatch.setenv("PROBE_HOME", str(home))
    monkeypatch.chdir(home)
    return Workspace(home)


@pytest.fixture
def converted(archive, tmp_path_factory):
    if not (home := tmp_path_factory.getbasetemp() / archive).exists():
        shutil.unpack_archive(zip_file(archive), home)
    with chdir(home):
        return Workspace(home).path


@pytest.fixture
def shared(converted, probe, monkeypatch):
    """For tests that only read."""
    return enter(converted, monkeypatch)


@pytest.fixture
def old(converted, probe, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "layerprobe")
    return enter(shutil.copytree(converted, tmp_path / "old"), monkeypatch)


def read_json(name):
    return json.loads(Path(name).read_text())


def assert_gives_what_it_gave(workspace, request, atol):
    vectors, about = workspace.vectors(**AS_THEN | request["options"]), request["about"]
    said = f"{about}: {request['options']}"
    if "sentence_id" in request["rows"]:  # a table of 0.1 gains its rows without a label
        vectors = vectors.where(pl.col("sentence_id") <= max(request["rows"]["sentence_id"]))
    assert vectors.rows[list(request["rows"])].to_dict(as_series=False) == request["rows"], said
    assert list(vectors.layers) == request["layers"], said
    assert vectors.left_out == request["left_out"], said

    with np.load("vectors.npz") as arrays:
        for layer, expected in zip(vectors.layers, arrays[request["array"]], strict=True):
            if vectors.site == "attention":
                found = np.concatenate([each.ravel() for each in vectors.maps(layer)])
            else:
                found = vectors.matrix(layer)
            np.testing.assert_allclose(found, expected, rtol=0, atol=atol, err_msg=said)


@archives_with("expected/")
def test_every_view_has_the_rows_and_columns_that_it_had(shared):
    views = sorted(Path("expected").iterdir())
    assert len(views) >= 9
    for path in views:
        expected = pl.read_parquet(path)
        found = shared.sql(f"from {path.stem}")[expected.columns]
        found, expected = (without_what_is_mended(rows, expected) for rows in (found, expected))
        assert_frame_equal(found, expected, check_row_order=False, check_exact=True)


def without_what_is_mended(rows, earlier):
    """A second tokenizer has a name now, and corpora of 0.1 have what 0.2 gave them when used."""
    if "model" in rows:
        rows = rows.with_columns(pl.col("model").str.replace(r" \(tokenizer \w+\)", ""))
    for offset in {"char_start", "char_end", "pair_char_start"}.intersection(rows.columns):
        known = pl.col("corpus").is_in(earlier.drop_nulls(offset)["corpus"].unique().implode())
        rows = rows.with_columns(pl.when(known).then(offset).alias(offset))
    if rows.columns == ["corpus", "sentence_id", "name", "value"]:
        rows = rows.join(earlier, on="corpus", how="semi")
    if "long" in rows:  # such a set is extended to its long texts
        rows = rows.with_columns(pl.col("long").replace("leave-out", "auto"))
    if "text" in rows:  # its file is gone, so the model reads its words
        rows = rows.with_columns(
            pl.col("text").replace("Er geht zum Haus.", "Er geht zu dem Haus .")
        )
    return rows


@archives_with("expected/")
def test_nothing_is_damaged(shared, probe):
    outcome = probe("features", "verify")

    assert outcome.status == 0, outcome.err


@archives_with("expected/")
def test_every_run_loads_and_names_its_feature_sets(shared):
    results = pl.read_parquet("expected/results.parquet")
    sets_by_run = dict(shared.sql("select run_id, feature_sets from runs").rows())
    stored = set(shared.sql("from feature_sets")["feature_set"])

    assert set(sets_by_run) == set(results["run_id"])
    for run_id, named in sets_by_run.items():
        run = probes.Run.load(run_id)
        assert run.metrics["value"].equals(results.filter(run_id=run_id)["value"])
        assert run.artifacts and all(path.exists() for path in run.artifacts)
        assert named and set(named) <= stored


def has_other_rows_now(request):
    """Long texts are read, and --limit chooses by a template's columns too."""
    return TOO_LONG in request["left_out"] or "{topic}" in request["options"].get("template", "")


@archives_with("vectors.json")
def test_vectors_that_were_in_use_stay_in_use(old, caplog, monkeypatch):
    # The rows that a limit chose then, by their text and not by a template's columns too.
    monkeypatch.setattr(Corpus, "by_whole_input", lambda corpus, rows: rows)
    requests, before = read_json("vectors.json"), shards(old.path)
    assert requests
    for request in (each for each in requests if not has_other_rows_now(each)):
        if "span_columns" in request["options"]:  # refused now, as the changelog says
            with pytest.raises(UserError, match="offset inside a word"):
                old.vectors(**request["options"])
            continue
        assert_gives_what_it_gave(old, request, atol=0)
        assert "Building" not in caplog.text, request["options"]
    assert shards(old.path) == before

    # The earlier rows keep their vectors, to the last bit, and only the others are built.
    for request in filter(has_other_rows_now, requests):
        vectors = old.vectors(**AS_THEN | request["options"] | {"limit": None})
        earlier = request["rows"]["sentence_id"]
        if long := request["left_out"].get(TOO_LONG):
            assert vectors.rows.height == len(earlier) + long
        kept = vectors.where(pl.col("sentence_id").is_in(earlier))
        with np.load("vectors.npz") as arrays:
            assert np.array_equal(list(map(kept.matrix, kept.layers)), arrays[request["array"]])


@archives_with("rebuilt.json")
def test_what_an_old_set_cannot_serve_is_computed_anew(old, caplog):
    for request in read_json("rebuilt.json"):
        assert_gives_what_it_gave(old, request, atol=1e-4)

    assert "Building" in caplog.text


@archives_with("expected/")
def test_a_set_is_extended_and_equals_a_new_one(old, tmp_path):
    wanted = {"model": "model", "corpus": "lines.txt", "unit": "word"}
    before = shards(old.path)
    extended, new = old.vectors(**wanted), Workspace(tmp_path / "new").vectors(**wanted)

    assert set(shards(old.path)) > set(before)
    for layer in new.layers:
        np.testing.assert_allclose(extended.matrix(layer), new.matrix(layer), atol=1e-5)


@archives_with("expected/")
@pytest.mark.tracked
def test_the_first_run_is_repeated_without_building_and_stays_in_mlflow(old, probe):
    from mlflow import MlflowClient

    first = old.sql("select arg_min(run_id, time) from runs").item()
    as_then = "--no-lens", "--no-grouping"
    outcome = probe("run", "agreement", "--model", "model", "--corpus", "pairs", *as_then, "--json")
    again = outcome.json()["run_id"]
    then, now = (
        probes.Run.load(run_id).metrics.filter(metric="majority")["attractors", "value", "n"]
        for run_id in (first, again)
    )

    assert "Building" not in outcome.err
    assert then.height and now.equals(then)
    compared = probes.compare(first, again, relative_depth=True)
    assert compared.tables["paired_tests"].height and not compared.warnings

    client = MlflowClient(f"sqlite:///{old.path}/mlruns/mlflow.db")
    experiment = client.get_experiment_by_name("agreement").experiment_id
    (copy,) = client.search_runs([experiment], f"tags.`layerprobe.run_id` = '{first}'")
    artifacts = client.list_artifacts(copy.info.run_id)
    assert "accuracy_by_layer.png" in [each.path for each in artifacts]


@archives_with("runs.json")
def test_each_probe_gives_its_results_again_and_compares_with_its_old_run(old, caplog):
    runs = read_json("runs.json")
    # Of runs that differ only in their model, one is enough.
    distinct = {
        str([name, options | {"model": None}]): (run_id, name, options)
        for run_id, (name, options) in runs.items()
    }
    for run_id, name, options in distinct.values():
        caplog.clear()
        then, now = probes.Run.load(run_id), probes.run(name, **AS_THEN | options)

        assert name in EDITING or "Building" not in caplog.text, name
        place = [each for each in then.metrics.columns if each not in ("value", "low", "high", "n")]
        kept = then.metrics.filter(~pl.col("metric").is_in(REDEFINED.get(name, [])))
        both = kept.join(now.metrics, place, "left", nulls_equal=True, suffix="_now")
        assert both["n_now"].equals(both["n"]), name
        if name not in FITTING:
            np.testing.assert_allclose(both["value_now"], both["value"], atol=1e-3)
        if name in PAIRED:
            compared = probes.compare(then, now)
            assert compared.tables["paired_tests"].height and not compared.warnings, name
