"""Grids of runs, and `probe runs`."""

import json
import re
import shlex
import shutil

import pytest

import probes
from features import UserError
from features.extraction.extractor import Extractor
from features.settings import Settings
from probes.running.grid import combinations
from probes.running.plans import named_runs
from probes.shared.classifiers import cross_fitting
from tests import guesser
from tests.guesser import Guesser
from tests.tiny_models import tiny_bert

pytestmark = pytest.mark.usefixtures("undrawn")
FILE = guesser.__file__


def counting(monkeypatch, method):
    calls, original = [], getattr(Extractor, method)
    monkeypatch.setattr(Extractor, method, lambda *all: calls.append(1) or original(*all))
    return calls


@pytest.mark.slow
def test_a_grid_loads_each_model_once_and_shares_its_pass(
    probe, bert, loads, tmp_path, monkeypatch
):
    models = ("--model", bert, "--model", tiny_bert(tmp_path / "other", seed=1))
    command = ("run", FILE, "--unit", "cls", "--unit", "mean", *models, "--seed", 0, "--seed", 1)
    plan = probe(*command, "--dry-run")
    assert "8 runs" in plan.out and "other" in plan.out and probes.runs().is_empty()

    loads.clear()
    passes = counting(monkeypatch, "run")
    outcome = probe(*command, "--json")
    made = [probes.Run.load(json.loads(line)["run_id"]) for line in outcome.out.splitlines()]

    assert len({(r.model, r.record.options["unit"], r.record.options["seed"]) for r in made}) == 8
    assert (len(loads), len(passes)) == (2, 2)
    assert outcome.err.index("8 runs") < outcome.err.index("Building")


def test_the_plans_disk_space_is_what_the_vectors_take(probe, workspace, bert):
    plan = probe("run", FILE, "--model", bert, "--layer", 1, "--dry-run").out
    probes.run(Guesser, model=bert, layer=1)
    numbers = workspace.sql("select sum(len(vector))::int from activations").item()
    assert f"{4 * numbers / 1000:.1f} kB" in plan


def test_the_plans_fits_are_those_that_are_made(probe, bert, monkeypatch):
    command = ("run", "classify", "--model", bert, "--limit", 120, "--layer", "1,2", "--control")
    (row,) = re.findall(r"tiny-bert .*", probe(*command, "--folds", 3, "--dry-run").out)
    fits, fit = [], cross_fitting.fit_linear
    monkeypatch.setattr(cross_fitting, "fit_linear", lambda *a, **k: fits.append(1) or fit(*a, **k))
    assert probe(*command, "--folds", 3).status == 0
    assert row.split()[4] == str(len(fits))


def test_a_run_that_fails_does_not_stop_the_others(probe, bert):
    labels = [word for each in ("absent", "broken", "easy") for word in ("--label", each)]
    outcome = probe("run", FILE, "--model", bert, *labels)

    assert outcome.status == 2 and probes.runs().height == 1
    assert "no such label" in outcome.err.split("Error:")[1] and "fit failed" in outcome.err


def test_a_wrong_value_stops_a_grid_before_any_work(probe, workspace, bert):
    outcome = probe("run", FILE, "--model", bert, "--feed", "text", "--feed", "wrods")
    assert outcome.status == 2 and "wrods" in outcome.err and not workspace.store.models.exists()


def test_a_list_is_a_grid_in_python_but_layers_are_one_runs(workspace, bert):
    made = probes.run(Guesser, right=[5, 30], layer=[1, 2], model=bert, seed=range(2), name="try")

    assert [run.record.name for run in made] == [
        f"right {right} seed {seed}, try" for right in (5, 30) for seed in (0, 1)
    ]
    assert {run.record.options["layer"] for run in made} == {"1,2"}
    with pytest.raises(UserError, match="add_corpus"):
        probes.run(Guesser, model=bert, corpus=["the cat sat", "the dog ran"])
    with pytest.raises(UserError, match="empty"):
        probes.run(Guesser, model=[])


@pytest.mark.parametrize(
    "models",
    [
        ("distilbert/distilbert-base-uncased", "distilbert/distilgpt2", "EleutherAI/pythia-70m"),
        ("EleutherAI/pythia-70m@step2000", "EleutherAI/pythia-70m@step10000"),
        ("out/checkpoint-500", "out/checkpoint-1000"),
        ("experiments/a/checkpoint-500", "experiments/b/checkpoint-500"),
    ],
)
def test_the_first_twenty_letters_of_a_name_tell_a_grids_runs_apart(models):
    grid = {"model": models, "label": ["upos", "deprel"], "unit": ["cls", "mean"]}
    runs = named_runs([(Guesser, each) for each in combinations(grid, Guesser, Settings)])
    assert len({" ".join(run.varied)[:20] for run in runs}) == len(runs)


def test_runs_are_listed_by_experiment_and_option(probe, bert):
    low, high = probes.run(Guesser, model=bert, right=[10, 30], experiment="paper")
    trial = probes.run(Guesser, model=bert, right=30, label="hard")

    def listed(*filters):
        out = probe("runs", *filters).out
        return [run for run in (low, high, trial) if run.run_id[-6:] in out]

    assert listed() == listed("list", "--probe", "guesser") == [low, high, trial]
    assert listed("--experiment", "paper") == [low, high]
    assert listed("--where", "right=30", "--where", "model=tiny-bert") == [high, trial]
    assert "right 10" in probe("runs").out and "accuracy 25.0 [" in probe("runs").out
    assert "paper" in probe("runs", "--experiment", "papre").err


def test_the_command_that_is_shown_repeats_the_run(probe, bert, tmp_path):
    model = shutil.copytree(bert, tmp_path / "my model")
    options = {"bos": False, "template": "Q: '{text}'\nA:", "right": 0, "tag": ["a=1", "b=2"]}
    first = probes.run(FILE, model=model, **options)
    shown = probe("runs", "show", first.run_id[-6:]).out
    again = probe(*shlex.split(shown[shown.index("probe run ") :])[1:], "--json").json()
    second = probes.Run.load(again["run_id"]).record

    assert first.finding in shown and first.record.revision in shown
    assert json.dumps(second.options) == json.dumps(first.record.options)
    assert second.tags == first.record.tags
