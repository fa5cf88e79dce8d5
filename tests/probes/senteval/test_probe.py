import numpy as np
import polars as pl
import pytest

from features import UserError
from probes.senteval.probe import TASKS
from tests.planting import computed, mentions, metric, noise, planned, plant, signal_at
from tests.tiny_models import tiny_gpt2


def task_file(folder, task, sizes=(40, 10, 20), label=lambda split, n: "AB"[n % 2], more=()):
    rows = [
        f"{split}\t{label(split, n)}\tthe {task} of {split} is {n} ."
        for split, size in zip(("tr", "va", "te"), sizes, strict=True)
        for n in range(size)
    ]
    folder.mkdir(exist_ok=True)
    (folder / f"{task}.txt").write_text("\n".join([*rows, *more]) + "\n")
    return folder


def selected(workspace, **options):
    needs, notices = planned(workspace, "senteval", **options)
    return {name: need.rows for name, need in needs.items()}, notices


def tasks_of(run):
    return run.metrics["task"].unique(maintain_order=True).to_list()


def test_each_tasks_signal_is_found_at_its_layer_and_noise_gives_chance(workspace, bert, tmp_path):
    planted = {"tree_depth": 1, "past_present": 3}
    for task in planted:
        corpus = task_file(tmp_path / "tasks", task, sizes=(100, 40, 300))
    options = {"model": bert, "corpus": corpus, "untrained": True}

    def vectors_for(name, rows, layer):
        return signal_at(planted[name.split("/")[0]])(name, rows, layer)

    plant(workspace, "senteval", vectors_for, **options)
    run = computed(workspace, "senteval", **options)

    for task, layer in planted.items():
        assert metric(run, "best_layer", task=task)["value"] == layer
        assert metric(run, "best_accuracy", task=task)["value"] > 0.99
        assert metric(run, "gain", task=task, layer=layer)["low"] > 0.3
        assert 0.4 < metric(run, "untrained_accuracy", task=task, layer=layer)["value"] < 0.6
        assert 0.4 < metric(run, "accuracy", task=task, layer=2)["value"] < 0.6
        assert metric(run, "majority", task=task, layer=2)["value"] == 0.5
    table = run.tables["senteval"]
    assert table.cells.columns == ["layer", "TreeDepth", "Tense"]
    marked = [(table.cells["layer"][row], column) for row, column in table.marked]
    assert marked == [(1, "TreeDepth"), (3, "Tense")]


def test_the_mlp_finds_what_the_linear_classifier_cannot(workspace, bert, tmp_path):
    corpus = task_file(tmp_path / "tasks", "bigram_shift", sizes=(400, 100, 200))
    options = {"model": bert, "corpus": corpus, "layer": 1}

    def exclusive_or(name, rows, layer):
        one = np.sign(noise(0, rows, 1))
        other = one * np.where(rows["label"] == "A", 1, -1)[:, None]
        return np.hstack([one, other]).repeat(16, axis=1) + 0.1 * noise(1, rows)

    plant(workspace, "senteval", exclusive_or, **options)
    linear, mlp = (
        computed(workspace, "senteval", classifier=c, **options) for c in ("linear", "mlp")
    )

    assert metric(linear, "best_accuracy", task="bigram_shift")["value"] < 0.8
    assert metric(mlp, "best_accuracy", task="bigram_shift")["value"] > 0.95


@pytest.mark.slow
def test_all_ten_run_on_the_sample_and_follow_from_the_predictions(probe, workspace, bert, undrawn):
    outcome = probe(
        "run", "senteval", "--model", bert, "--limit", 60, "--layer", "0,2", "--verbose"
    )

    assert outcome.status == 0, outcome.err
    header = next(line for line in outcome.out.splitlines()[2:] if "SentLen" in line)
    assert header.split() == ["layer", *(heading.name for heading in TASKS.values())]
    assert len(header) <= 100
    assert "Surface: SentLen, WC. Syntactic: TreeDepth, TopConst, BShift." in outcome.out
    assert outcome.err.count("Layer 0 is skipped") == 1
    assert "under 100 sentences are tested" in outcome.err
    recounted = workspace.sql("""
        select value, avg((e.label = predicted)::int) as hits
        from predictions join examples e using (corpus, task, example_id)
        join results using (run_id, task, layer)
        where metric = 'accuracy' and e.split = 'test' group by task, value""")
    assert recounted.height == 10
    assert recounted["value"].to_list() == pytest.approx(recounted["hits"].to_list())


def test_tasks_go_by_either_name_in_the_papers_order(workspace, bert):
    names = ["somo,WC", "SentLen", "sentence_length"]
    examples, _ = selected(workspace, model=bert, task=names)

    assert list(examples) == ["sentence_length", "word_content", "odd_man_out"]
    with pytest.raises(UserError, match=r"--task takes sentence_length \(SentLen\).* got 'depth'"):
        selected(workspace, model=bert, task="depth")


def test_a_failing_task_is_named_and_the_others_run(workspace, bert, tmp_path):
    corpus = task_file(tmp_path / "tasks", "past_present", label=lambda split, n: "PAST")
    task_file(corpus, "mood", more=["te\tC\ta label that was never trained ."])
    task_file(corpus, "tree_depth")
    run = computed(workspace, "senteval", model=bert, corpus=corpus, layer=1)

    assert tasks_of(run) == ["tree_depth", "mood"]
    assert mentions(run.notices, "past_present", "two classes", "PAST: 70")
    assert mentions(run.notices, "mood", "1 label", "never seen", "(C;")
    assert mentions(run.notices, "Not in", "sentence_length, word_content, top_constituents")


def test_a_task_that_fails_after_the_build_is_named_too(workspace, bert, tmp_path):
    for task in ("tree_depth", "past_present"):
        corpus = task_file(tmp_path / "tasks", task)
    options = {"model": bert, "corpus": corpus, "layer": 1}

    def flat(name, rows, layer):
        return np.ones((rows.height, 32), np.float32) if name == "tree_depth" else None

    plant(workspace, "senteval", flat, **options)
    run = computed(workspace, "senteval", **options)

    assert tasks_of(run) == ["past_present"]
    assert any(notice.startswith("tree_depth cannot run") for notice in run.notices)


def test_a_treebank_says_why_it_cannot_supply_a_task(workspace, bert, tmp_path):
    tree = "(S (NP (DT the) (NN cat)) (VP (VBZ sees) (NP (CD {}) (NNS dogs))) (. .))\n"
    (corpus := tmp_path / "trees.ptb").write_text("".join(map(tree.format, range(200))))
    examples, notices = selected(workspace, model=bert, corpus=corpus)

    assert "bigram_shift" in examples
    assert "coordination_inversion cannot run: Not derived" in notices


def test_no_task_at_all_is_refused_before_anything_is_built(workspace, bert, tmp_path):
    corpus = task_file(tmp_path / "tasks", "tree_depth", label=lambda split, n: "5")
    with pytest.raises(UserError, match=r"(?s)tree_depth cannot run.*two classes.*odd_man_out"):
        computed(workspace, "senteval", model=bert, corpus=corpus, task=["TreeDepth", "SOMO"])

    (text := tmp_path / "notes.txt").write_text("Just a line of text.\n")
    with pytest.raises(UserError, match=r"notes has no sentence tasks.*--corpus"):
        computed(workspace, "senteval", model=bert, corpus=text)
    assert workspace.sql("select * from feature_sets").is_empty()


@pytest.mark.parametrize("limit", [None, 35])
def test_leaks_are_counted_on_the_whole_task_and_never_tested(workspace, bert, tmp_path, limit):
    leaks = [f"te\t{'AB'[n % 2]}\tthe tree_depth of tr is {n} ." for n in range(15)]
    corpus = task_file(tmp_path / "tasks", "tree_depth", more=leaks)
    examples, notices = selected(workspace, model=bert, corpus=corpus, limit=limit)

    tested = examples["tree_depth"].filter(split="test")
    assert tested.height == (10 if limit else 20)
    assert tested["text"].str.contains(" of te ").all()
    assert "tree_depth: 15 examples of the test split kept out" in notices


def test_a_limit_keeps_fewer_whole_classes_of_word_content(workspace, bert, tmp_path):
    corpus = task_file(
        tmp_path / "tasks", "word_content", (400, 100, 100), lambda split, n: f"w{n % 50}"
    )
    kept = pl.Series([], dtype=pl.Int64)
    for limit, classes in ((20, 2), (65, 5), (120, 10)):
        examples, notices = selected(workspace, model=bert, corpus=corpus, limit=limit)
        rows = examples["word_content"]

        assert (rows["label"].n_unique(), rows.height) == (classes, min(limit, 12 * classes))
        assert f"keeps {classes} of its 50 words" in notices
        assert set(kept) < set(kept := rows["example_id"])


def test_folds_keep_a_target_word_together_or_say_that_they_cannot(workspace, bert, tmp_path):
    run = computed(workspace, "senteval", model=bert, task="Tense", layer=1, limit=80, folds=3)
    tested = run.views["predictions"]
    assert tested["example_id"].n_unique() == 80 and tested["group"].null_count() == 0

    corpus = task_file(tmp_path / "tasks", "past_present")
    _, notices = selected(workspace, model=bert, corpus=corpus, folds=3)
    assert "--folds is not used" in notices


@pytest.mark.slow
def test_the_mean_has_a_layer_zero_and_other_units_work(workspace, bert, tmp_path):
    options = {"task": "SentLen", "limit": 60, "layer": "0,1"}
    run = computed(
        workspace, "senteval", model=bert, unit="mean", control=True, mdl=True, **options
    )
    computed(workspace, "senteval", model=tiny_gpt2(tmp_path / "gpt2"), **options)
    at_end = computed(workspace, "senteval", model=bert, unit="end", **options)

    assert run.metrics.filter(metric="accuracy")["layer"].to_list() == [0, 1]
    assert {"selectivity", "compression"} <= set(run.tables)
    assert set(workspace.sql("select unit from feature_sets")["unit"]) == {"mean", "last", "end"}
    assert "end-of-input" in at_end.tables["senteval"].title
