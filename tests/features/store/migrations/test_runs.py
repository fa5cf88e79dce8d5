import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import probes
from features import Workspace

FORMATS = Path(__file__).parents[3] / "formats"

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]


@pytest.fixture
def home(tmp_path):
    """Begun by 0.1 and continued by 0.2; not yet converted. Its other sets would take seconds."""
    shutil.unpack_archive(FORMATS / "formats-1-and-2.zip", home := tmp_path / "old")
    kept = {
        name for run in records(home, "classify", model="model") for name in run["feature_sets"]
    }
    for folder in home.glob("store/features/*"):
        if folder.name not in kept:
            shutil.rmtree(folder)
    return home


@pytest.fixture
def twins(tmp_path):
    """The folders of a run of 0.1 and of its copy, in the small workspace at `tmp_path`."""
    shutil.unpack_archive(FORMATS / "format-1.zip", tmp_path)
    (record,) = records(tmp_path, "agreement")
    run = tmp_path / "store" / "runs" / record["run_id"]
    twin = shutil.copytree(run, run.with_name("twin"))
    (twin / "manifest.json").write_text(json.dumps(record | {"run_id": "twin"}))
    return run, twin


def records(home, probe, **options):
    """The oldest first."""
    paths = sorted(home.glob("store/runs/*/manifest.json"))
    found = (json.loads(path.read_text()) for path in paths)
    return [r for r in found if r["probe"] == probe and options.items() <= r["options"].items()]


def test_the_items_of_old_runs_add_up_to_their_scores(home):
    workspace = Workspace(home)
    runs = [probes.Run.load(run_id, workspace) for run_id in probes.runs(workspace)["run_id"]]
    scored = [run for run in runs if run.item_scores.height]

    paired = {"agreement", "classify", "pairs", "spans", "structural", "tpdn"}
    assert scored == [run for run in runs if run.probe in paired]
    for run in scored:
        for items in run.item_scores.partition_by("task"):
            name = items["metric"][0]
            reported = run.metrics.filter(pl.col("metric").is_in([name, f"best_{name}"]))["value"]
            ratio = pl.col("score").sum() / pl.col("out_of").fill_null(1).sum()
            value = items.group_by("seed").agg(ratio)["score"].mean()
            assert (reported - value).abs().min() < 1e-6, run.probe


def test_a_run_of_the_first_release_knows_what_its_open_options_came_to(home):
    first, *later = records(home, "classify", model="model", label_column=None)
    same = next(each for each in later if each["corpus_hash"] == first["corpus_hash"])
    compared = probes.compare(first["run_id"], same["run_id"], workspace=Workspace(home))

    assert (first["format_version"], same["format_version"]) == (1, 2)
    assert compared.tables["parameters"].columns == ["run", "run_id"]
    assert compared.tables["paired_tests"].height and not compared.warnings


def test_an_old_range_over_seeds_does_not_pass_for_a_confidence_interval(home, tmp_path):
    run_id = records(home, "spans")[-1]["run_id"]
    path = home / "store" / "runs" / run_id / "views" / "results.parquet"
    pl.read_parquet(path).with_columns(low=0.1, high=0.9).write_parquet(path)  # it had one seed
    probes.compare(run_id, rows="model", metric="nmi", output=tmp_path, workspace=Workspace(home))
    table = (tmp_path / "table.md").read_text()

    assert "seeds" in table and "95%" not in table


def test_invented_example_ids_do_not_keep_runs_from_being_paired(twins, tmp_path):
    for shift, run in enumerate(twins, 1):
        path = run / "views" / "predictions.parquet"
        rows = pl.read_parquet(path).with_columns(pl.col("example_id") + 1000 * shift)
        rows.write_parquet(path)
    compared = probes.compare(*(run.name for run in twins), workspace=Workspace(tmp_path))

    assert compared.tables["paired_tests"]["n"].item() == rows["example_id"].n_unique()


def test_a_run_on_superseded_vectors_is_marked(twins, tmp_path):
    for path in tmp_path.glob("store/models/*.json"):  # as if it had been a RoBERTa
        path.write_text(path.read_text().replace('"bert"', '"roberta"'))

    warnings = probes.compare(*(run.name for run in twins), workspace=Workspace(tmp_path)).warnings
    assert ["superseded" in each for each in warnings] == [True, True]


def test_a_run_with_damaged_predictions_keeps_its_metrics(twins, tmp_path):
    (twins[0] / "views" / "predictions.parquet").write_bytes(b"cut")
    run = probes.Run.load(twins[0].name, Workspace(tmp_path))

    assert run.metrics.height and run.item_scores.is_empty()
