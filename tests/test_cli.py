"""What every command and every probe promises."""

import json
import re
from pathlib import Path

import pytest

import features
import probes
from probes.running.finding import built_in_probes
from tests.tiny_models import tiny_gpt2

SLICES = ("metric", "layer", "value", "low", "high", "n")
PROPORTIONS = re.compile(r".*accuracy|majority|uu?as|nmi|cka|explained_variance|macro_f1")
QUICK = {"tpdn": ["--fit", "ridge"], "senteval": ["--task", "Tense"]}


@pytest.fixture(scope="session")
def gpt2(tmp_path_factory):
    return str(tiny_gpt2(tmp_path_factory.mktemp("models") / "tiny-gpt2"))


@pytest.mark.parametrize("name", built_in_probes())
def test_every_probe_runs_on_the_sample_and_reports_alike(probe, workspace, gpt2, name):
    """With a model that has neither [CLS] nor a mask. The manual's examples run them with BERT."""
    model = gpt2
    outcome = probe(
        "run", name, "--model", model, "--limit", 140, "--layer", 2, "--json", *QUICK.get(name, [])
    )
    run = outcome.json()

    assert (run["probe"], run["model"]) == (name, model)
    assert "synthetic" in outcome.err
    assert all(Path(path).is_file() for path in run["artifacts"])
    assert {".png", ".pdf", ".csv"} <= {Path(path).suffix for path in run["artifacts"]}
    places = [{k: v for k, v in row.items() if k not in SLICES[2:]} for row in run["metrics"]]
    assert len({json.dumps(place, sort_keys=True) for place in places}) == len(places) > 0
    for row in run["metrics"]:
        assert set(SLICES) <= set(row)
        if row["value"] is not None and PROPORTIONS.fullmatch(row["metric"]):
            assert -1e-9 <= row["value"] <= 1 + 1e-9
        if row["low"] is not None and row["value"] is not None:
            assert row["low"] - 1e-9 <= row["value"] <= row["high"] + 1e-9
    stored = workspace.sql(f"select value from results where run_id = '{run['run_id']}'")
    assert stored["value"].to_list() == [row["value"] for row in run["metrics"]]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run", "agreement", "--layer", "9"], "layers 0 to 3"),
        (["run", "agreement", "--layer", "3-1"], "--layer"),
        (["run", "agreement", "--layer", "top"], "--layer"),
        (["run", "agreement", "--limit", "0"], "--limit"),
        (["run", "agreement", "--limit", "3"], "--limit"),
        (["run", "agreement", "--corpus", "nowhere"], "nowhere"),
        (["run", "agreement", "--classifier", "forest"], "linear, mlp"),
        (["run", "agreement", "--feature", "Gender"], "agreement_gender"),
        (["run", "agreement", "--device", "tpu"], "--device"),
        (["run", "agreemnt"], "agreement"),
        (["run", "missing.py"], "missing.py"),
        (["features", "build", "--site", "nowhere"], "attention"),
        (["features", "build", "--site", "pooler", "--unit", "word"], "cls"),
        (["features", "build", "--shard", "3/2"], "--shard"),
        (["features", "build", "--for", "nothing"], "agreement"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(probe, workspace, bert, arguments, named):
    outcome = probe(*arguments, "--model", bert)

    assert (outcome.status, outcome.out) == (2, "")
    assert named in outcome.err.split("Error: ")[1]
    assert workspace.sql("from runs").is_empty()


def test_a_folder_that_is_no_model_is_named(probe, tmp_path):
    outcome = probe("run", "agreement", "--model", tmp_path)
    assert outcome.status == 2 and str(tmp_path) in outcome.err


def test_what_is_built_for_a_probe_is_all_that_it_needs(probe, bert):
    shared = ("--model", bert, "--limit", 200)
    assert "Built" in probe("features", "build", *shared).out
    outcome = probe("run", "agreement", *shared, "--layer", 2)

    assert outcome.status == 0 and "Building" not in outcome.err


@pytest.mark.parametrize("package", [features, probes])
def test_every_public_name_exists_and_is_documented(package):
    manual = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
    for name in package.__all__:
        assert getattr(package, name) and name in manual


def test_the_version_is_printed(probe):
    assert re.fullmatch(r"layerprobe \d+\.\d+\.\d+\n", probe("--version").out)
