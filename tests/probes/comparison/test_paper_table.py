import polars as pl
import pytest

import probes
from features import UserError
from tests.guesser import Guesser
from tests.planting import metric

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture
def run(workspace, bert):
    return lambda **options: probes.run(Guesser, model=bert, experiment="paper", **options)


def test_the_best_is_marked_only_where_it_beats_each_other_run(probe, run, tmp_path):
    # By the sign test, 12 more of 40 right is significant (p = 0.0005) and 3 more is not (0.25).
    rights = {"easy": (20, 23, 35), "hard": (10, 32, 35)}
    runs = {
        (seed, label): run(seed=seed, label=label, right=right)
        for label in rights
        for seed, right in enumerate(rights[label])
    }
    runs[0, "easy"] = run(seed=0, label="easy", right=20)  # a repeat counts once
    table = ("compare", "--experiment", "paper", "--rows", "seed", "--columns", "label")
    assert probe(*table, "--output", tmp_path).status == 0

    cells = pl.read_csv(tmp_path / "table.csv")
    assert cells.filter("best")["seed", "label"].rows() == [(2, "easy")] and cells.height == 6
    for cell in cells.to_dicts():
        own = runs[cell["seed"], cell["label"]]
        expected = metric(own, "best_accuracy")
        assert (cell["run_id"], cell["at_layer"]) == (own.run_id, 2)
        assert all(cell[name] == expected[name] for name in ("value", "low", "high"))
    markdown, latex = (probe(*table, "--format", form).out for form in ("markdown", "latex"))
    assert markdown.count("**") == 2 and latex.count(r"\textbf{87.5") == 1
    assert "Bold:" in markdown and "Bold:" in latex and "*" not in latex
    curves = pl.read_csv(tmp_path / "layer_curves.csv")
    assert curves.group_by("panel").agg(pl.col("run").n_unique())["run"].to_list() == [3, 3]


def test_two_runs_in_one_cell_are_named_and_where_chooses(run):
    first, second = run(right=[10, 30])
    with pytest.raises(UserError, match=f"{first.run_id} and {second.run_id}.*right \\(10 and 30"):
        probes.compare(experiment="paper", rows="model")
    chosen = probes.compare(experiment="paper", rows="model", where="right=30")
    assert chosen.tables["table"]["run_id"].to_list() == [second.run_id]
    with pytest.raises(UserError, match="no option or slice rihgt"):
        probes.compare(experiment="paper", rows="rihgt")


def test_a_unit_that_also_differs_is_said_first(run):
    runs = run(right=10), run(right=30, unit="mean")
    for options in ({}, {"rows": "right"}):
        assert "unit (cls and mean)" in probes.compare(*runs, **options).finding.split(".")[0]
    assert "unit" not in probes.compare(*runs, rows="right,unit").finding.split(":")[0]


@pytest.mark.slow
def test_a_slice_can_head_the_columns(workspace, bert):
    runs = probes.run("pairs", model=bert, limit=10, bos=[True, False])
    cells = probes.compare(*runs, rows="bos", columns="attractors").tables["table"]

    assert cells["attractors"].n_unique() > 1 and not cells["best"].any()
    for cell in cells.to_dicts():
        rows = probes.Run.load(cell["run_id"]).metrics
        own = rows.filter(metric="accuracy", attractors=int(cell["attractors"]))
        assert cell["value"] == own["value"].item()


def test_runs_that_share_only_some_examples_make_one_warning(run):
    runs = run(limit=[40, 38, 20], label=["easy", "hard"], right=10)
    for given, options in ((runs[::2], {}), (runs, {"rows": "limit", "columns": "label"})):
        (warning,) = probes.compare(*given, **options).warnings
        assert "20 of" in warning
