import polars as pl
import pytest
from scipy import stats

import probes
from probes.comparison.comparing import choose_runs
from probes.comparison.pairing import holm, paired_tests
from tests.planting import metric, plant, signal_at
from tests.stores import write_pairs
from tests.tiny_models import tiny_bert

pytestmark = pytest.mark.usefixtures("undrawn")


def planted_run(workspace, model, planted_layer, **options):
    options = {"model": model, "limit": 300, **options}
    plant(workspace, "agreement", signal_at(planted_layer), **options)
    return probes.run("agreement", **options)


def table(folder, name):
    return pl.read_csv(folder / f"{name}.csv", infer_schema=False)


def test_a_real_gap_is_found_by_the_paired_test_and_a_repeat_shows_none(
    probe, workspace, bert, tmp_path
):
    blind = planted_run(workspace, bert, None)
    knowing = planted_run(workspace, tiny_bert(tmp_path / "other_100%", seed=1), 2)
    repeat = probes.run("agreement", model=bert, limit=300)
    outcome = probe(
        "compare", blind.run_id, knowing.run_id[-6:], repeat.run_id, "--output", tmp_path / "out"
    )

    assert outcome.status == 0 and (tmp_path / "out" / "layer_curves.png").exists()
    assert table(tmp_path / "out", "parameters").columns == ["run", "run_id", "model"]
    gap, none = table(tmp_path / "out", "paired_tests").to_dicts()
    expected = metric(knowing, "best_accuracy")["value"] - metric(blind, "best_accuracy")["value"]
    assert float(gap["difference"]) == pytest.approx(expected, abs=1e-3)
    assert gap["layers"].startswith("2 ") and float(gap["p (Holm)"]) == 2 * float(gap["p"]) < 0.001
    assert (float(none["difference"]), float(none["p"])) == (0, 1)
    assert r"other\_100\%" in (tmp_path / "out" / "curves.tex").read_text()


def test_with_folds_the_paired_test_uses_no_layer_that_the_tested_rows_chose(
    workspace, bert, tmp_path
):
    options = {"corpus": write_pairs(tmp_path / "pairs.tsv"), "folds": 5}
    runs = [planted_run(workspace, bert, None, layer=each, **options) for each in ("0-3", "1")]
    tests, _ = paired_tests(choose_runs(workspace.store, ["agreement"]))

    first, second = (metric(run, "best_accuracy")["value"] for run in runs)
    jointly = int(metric(runs[0], "best_layer")["value"])
    assert first != metric(runs[0], "accuracy", layer=jointly)["value"]
    assert tests["difference", "n"].row(0) == (pytest.approx(second - first), 120)


def test_the_p_value_is_mcnemars_where_each_sentence_has_one_example(
    probe, workspace, bert, tmp_path
):
    corpus = write_pairs(tmp_path / "pairs.tsv")
    for layer in (1, 2):
        planted_run(workspace, bert, None, corpus=corpus, layer=layer)
    probe("compare", "--output", tmp_path / "out")

    wins, losses = workspace.sql("""
        select count(*) filter (a.predicted = a.label), count(*) filter (b.predicted = b.label)
        from predictions a join predictions b using (example_id)
        where a.layer = 1 and b.layer = 2 and a.predicted <> b.predicted""").row(0)
    exact = stats.binomtest(wins, wins + losses).pvalue
    assert float(table(tmp_path / "out", "paired_tests")["p"][0]) == pytest.approx(exact, abs=0.02)


def test_a_glob_of_checkpoints_makes_a_run_each_and_a_step_by_layer_map(probe, tmp_path):
    for step in (1000, 20, 300):
        tiny_bert(tmp_path / f"checkpoint-{step}", seed=step)
    runs = probe("run", "agreement", "--model", tmp_path / "checkpoint-*", "--limit", 200, "--json")
    outcome = probe(
        "compare", "--where", "attractors=2", "--format", "markdown", "--output", tmp_path / "out"
    )

    assert [line.split("checkpoint-")[1].split('"')[0] for line in runs.out.splitlines()] == [
        "20",
        "300",
        "1000",
    ]
    assert "| layer | checkpoint-20 | checkpoint-300 | checkpoint-1000 |" in outcome.out
    steps = table(tmp_path / "out", "steps")
    assert set(steps["step"]) == {"20", "300", "1000"} and set(steps["panel"]) == {
        "accuracy, attractors 2"
    }


def test_runs_on_different_examples_are_paired_only_on_those_they_share(probe, bert, tmp_path):
    corpus = write_pairs(tmp_path / "pairs.tsv")
    for limit in (80, 120):
        probes.run("agreement", model=bert, corpus=corpus, limit=limit, layer=1)

    assert "those are paired" in probe("compare", "agreement").err


def test_runs_without_layers_still_get_their_paired_test(probe, bert, tmp_path):
    runs = [
        probes.run("classify", model=model, label="length", site="pooler", limit=100)
        for model in (bert, tiny_bert(tmp_path / "other", seed=1))
    ]
    assert probe("compare", "--output", tmp_path / "out").status == 0

    first, second = (metric(run, "mae")["value"] for run in runs)
    (test,) = table(tmp_path / "out", "paired_tests").to_dicts()
    assert float(test["difference"]) == pytest.approx(second - first, abs=1e-3)


def test_holms_correction():
    corrected = holm(pl.Series([0.04, 0.01, 0.6, 0.03, 0.7, 0.01]))
    assert corrected.to_list() == pytest.approx([0.12, 0.06, 1, 0.12, 1, 0.06])


def test_what_cannot_be_compared_is_named(probe, bert, tmp_path):
    corpus = write_pairs(tmp_path / "pairs.tsv")
    assert "no runs yet" in probe("compare").err
    probes.run("agreement", model=bert, corpus=corpus, layer=1)
    assert "needs two" in probe("compare").err
    probes.run("agreement", model=bert, corpus=corpus, layer=2)
    assert "names no run" in probe("compare", "nothing").err
    assert "balanced_accuracy" in probe("compare", "--metric", "nmi").err
    assert "attractors" in probe("compare", "--where", "head=1").err
