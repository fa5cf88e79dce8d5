import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import normalized_mutual_info_score

import probes
from probes.comparison.choosing import choose_runs
from probes.comparison.options import CompareOptions
from probes.comparison.pairing import holm, item_shares, paired_tests
from probes.shared.metrics import Metric, proportion
from probes.spans.clustering import nmi_terms
from tests.planting import mentions, metric, plant, signal_at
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


@pytest.mark.slow
def test_with_folds_the_paired_test_uses_no_layer_that_the_tested_rows_chose(
    workspace, bert, tmp_path
):
    options = {"corpus": write_pairs(tmp_path / "pairs.tsv"), "folds": 5}
    runs = [planted_run(workspace, bert, None, layer=each, **options) for each in ("0-3", "1")]
    tests, _ = paired_tests(choose_runs(workspace.store, ["agreement"], CompareOptions())[0])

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


@pytest.mark.slow
def test_a_glob_of_checkpoints_makes_a_run_each_and_a_step_by_layer_map(probe, tmp_path):
    for step in (1000, 20, 300):
        tiny_bert(tmp_path / f"checkpoint-{step}", seed=step)
    corpus = "--corpus", write_pairs(tmp_path / "pairs.tsv")
    runs = probe("run", "agreement", "--model", tmp_path / "checkpoint-*", *corpus, "--json")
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
    scores = pl.read_csv(tmp_path / "out" / "scores.csv").row(0)
    assert scores == ("all", *(metric(run, "best_r2")["value"] for run in runs))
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


def write_labels(path, first=0):
    lines = [
        f"the {'dog' if n % 2 else 'cat'} sees {n} keys,{n % 2},{n % 3}"
        for n in range(first, first + 90)
    ]
    path.write_text("\n".join(["text,label,third", *lines]))
    return path


@pytest.mark.slow
def test_runs_are_named_by_their_test_corpus_and_another_task_is_not_taken(probe, bert, tmp_path):
    home, away = write_labels(tmp_path / "home.csv"), write_labels(tmp_path / "away.csv", 100)
    other_task = probes.run("classify", model=bert, corpus=home, label="third", layer=1)
    own = probes.run("classify", model=bert, corpus=home)
    probes.run("classify", model=bert, corpus=home, label="label", test_corpus=away, layer="1,2")
    outcome = probe("compare", "--output", tmp_path / "out")

    assert table(tmp_path / "out", "parameters")["run"].to_list() == [
        "own test split",
        "tested on away.csv",
    ]
    assert "Not taken: 1 run" in outcome.err and "tested on different corpora" in outcome.err
    majority = f"{100 * metric(own, 'majority', layer=1)['value']:.1f}"
    assert any(line.split()[:2] == ["majority", majority] for line in outcome.out.splitlines())
    assert "different tasks" in probe("compare", other_task.run_id, own.run_id).err


@pytest.mark.slow
def test_transfer_runs_make_a_matrix_of_training_by_test_corpus(probe, bert, tmp_path):
    paths = [write_labels(tmp_path / f"{name}.csv", 100 * n) for n, name in enumerate("abc")]
    runs = [
        probes.run("classify", model=bert, corpus=path, test_corpus=others, layer="1,2")
        for path, others in ((paths[0], paths[1:]), (paths[1], paths[::2]), (paths[2], paths[:1]))
    ]
    assert probe("compare", "--output", tmp_path / "out").status == 0

    matrix = pl.read_csv(tmp_path / "out" / "transfer.csv")
    assert matrix.columns == ["trained", "a", "b", "c"] and matrix["trained"].to_list() == [*"abc"]
    for run, row in zip(runs, matrix.to_dicts(), strict=True):
        best = int(metric(run, "best_layer")["value"])
        scores = run.metrics.filter(metric="accuracy", layer=best)["test_corpus", "value"]
        assert {name: row[name] for name in "abc" if row[name] is not None} == dict(scores.rows())


@pytest.mark.slow
def test_labels_and_relative_depth_for_models_of_different_depth(probe, bert, tmp_path):
    corpus = write_pairs(tmp_path / "pairs.tsv")
    for model in (bert, tiny_bert(tmp_path / "deep", layers=6)):
        probes.run("agreement", model=model, corpus=corpus, layer="2,3")
    labels = ("--label", "small", "--label", "large")
    probe("compare", *labels, "--relative-depth", "--title", "T", "--output", tmp_path / "out")

    drawn = pl.read_csv(tmp_path / "out" / "layer_curves.csv").filter(layer=3)
    assert drawn["run", "relative_depth"].rows() == [("small", 1), ("large", 0.5)]
    assert "once for each of the 2 runs" in probe("compare", *labels[:2]).err


@pytest.mark.slow
@pytest.mark.usefixtures("brief_training")
@pytest.mark.parametrize(
    ("name", "options", "score"),
    [
        ("structural", {"limit": 40, "rank": 2}, "uuas"),
        ("tpdn", {"limit": 60, "fit": "ridge", "scheme": "bag-of-words"}, "r2"),
        ("spans", {"limit": 70, "seeds": 2, "tsne": "none"}, "nmi"),
    ],
)
def test_scores_that_are_no_means_are_paired_too(workspace, bert, name, options, score):
    runs = [probes.run(name, model=bert, layer=layer, **options) for layer in (1, 3)]
    (test,) = paired_tests(choose_runs(workspace.store, [name], CompareOptions())[0])[0].to_dicts()

    first, second = (run.metrics.filter(metric=score)["value"].item() for run in runs)
    assert test["difference"] == pytest.approx(second - first, abs=1e-6)
    assert test["low"] <= test["difference"] <= test["high"]


def test_the_parts_of_an_nmi_vary_as_it_does_under_the_bootstrap():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=600)
    clusters = np.where(random.random(600) < 0.6, labels, random.integers(4, size=600))
    information, entropy = nmi_terms(pl.Series(labels), clusters)
    rows = pl.DataFrame({"example_id": range(600), "score": information, "out_of": entropy})
    parts = item_shares(rows.with_columns(task=None, corpus=None, seed=0))["score"]

    draws = random.integers(600, size=(300, 600))
    spread = np.std([normalized_mutual_info_score(labels[each], clusters[each]) for each in draws])
    assert parts.std() / 600**0.5 == pytest.approx(spread, rel=0.15)


class Lengths(probes.Probe):
    """A user's own: it declares nothing, and its score is a sentence's length times the seed."""

    def needs(self, study):
        return {"x": study.need(study.corpus.select_sentences(20), "cls", layers=[1])}

    def run(self, study, features):
        result, sentences = probes.Result(), features["x"].rows
        scores = sentences["length"] * study.seed
        result.add_metric("scaled_length", scores.mean(), layer=1)
        result.add_item_scores("scaled_length", sentences[["sentence_id"]], scores, layer=1)
        return result


def test_a_users_probe_is_compared_from_plain_names_and_its_item_scores(workspace, bert):
    compared = probes.compare(*(probes.run(Lengths, model=bert, seed=seed) for seed in (1, 3)))

    lengths = workspace.corpus().select_sentences(20)["length"]
    low, high = stats.ttest_rel(3 * lengths, lengths).confidence_interval()
    facts = f"seed 3 {2 * lengths.mean():+.3f}", f"{low:+.3f} to {high:+.3f}"
    assert mentions([compared.finding], "scaled length", "seed 1", *facts)
    assert compared.tables["curves"].rows() == [(1, lengths.mean(), 3 * lengths.mean())]


class Declaring(Lengths):
    def run(self, study, features):
        result = probes.Result(
            {
                "hit_rate": proportion("rate of hits"),
                "guess": proportion("guessing", baseline_of="hit_rate"),
                "cost": Metric("cost", "nats", featured=True),
            }
        )
        for name, value in {"hit_rate": 0.5, "guess": 0.125, "cost": 3, "other": 1}.items():
            result.add_metric(name, value, layer=1)
        return result


def test_names_units_and_baselines_come_from_the_stored_declarations(probe, bert):
    for seed in (1, 2):
        probes.run(Declaring, model=bert, seed=seed)
    shown = probe("compare", "--format", "markdown").out

    assert "Rate of hits (%) by layer" in shown and "| 1 | 50.0 | 50.0 |" in shown
    assert "| guessing | 12.5 | 12.5 |" in shown
    assert "Cost (nats) by layer" in shown and "| 1 | 3.000 | 3.000 |" in shown
    assert "Other" not in shown


class WordPairs(Lengths):
    """Scores the first word with the second and with the third; with seed 2, the word alone."""

    def run(self, study, features):
        result = probes.Result()
        items = features["x"].rows.select("sentence_id", word_id=1)
        if study.seed < 2:
            items = items.join(pl.DataFrame({"second_word_id": [2, 3]}), how="cross")
        result.add_metric("hits", study.seed, layer=1)
        result.add_item_scores("hits", items, np.full(items.height, study.seed), layer=1)
        return result


def test_items_that_differ_only_in_their_second_word_are_paired_apart(workspace, bert):
    first, second, alone = (probes.run(WordPairs, model=bert, seed=seed) for seed in range(3))

    assert probes.compare(first, second).tables["paired_tests"]["n"].item() == 40
    assert "paired_tests" not in probes.compare(first, alone).tables
