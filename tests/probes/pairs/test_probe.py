import json
import zipfile

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import probes
from features.errors import UserError
from features.store.pairs import select_pairs
from tests.features.corpora.test_published import FILES
from tests.features.extraction import by_hand
from tests.planting import computed, metric, planned, plant
from tests.stores import shards
from tests.tiny_models import tiny_gpt2

TABLE = """good,bad,task,phenomenon
The dogs run.,The dogs runs.,verbs,agreement
She sleeps.,She sleep.,verbs,agreement
"Well,  he knows","Well,  him knows",case,pronouns
"""
BLIMP = [
    ("That cat is old.", "That cat are old.", "verbs", "subject_verb_agreement"),
    ("Al saw these cats.", "Al saw these cat.", "nouns", "determiner_noun_agreement"),
    ("Al saw it.", "", "nouns", "determiner_noun_agreement"),
]


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return str(tiny_gpt2(tmp_path_factory.mktemp("gpt2")))


def saved(folder, text, name="own.csv"):
    (folder / name).write_text(text)
    return folder / name


def blimp(rows):
    keys = ("sentence_good", "sentence_bad", "UID", "linguistics_term")
    return "".join(json.dumps(dict(zip(keys, row, strict=True))) + "\n" for row in rows)


def log_probability(model, text):
    return sum(by_hand.causal_scores(model, by_hand.causal_ids(model, text)))


def test_a_table_is_scored_as_written_and_as_by_hand(workspace, gpt2, bert, tmp_path):
    run = computed(workspace, "pairs", model=gpt2, corpus=saved(tmp_path, TABLE), lens=True)
    own, last = (run.views["pair_scores"].filter(pl.col("layer").eq_missing(n)) for n in (None, 3))
    good, bad = (
        np.array([log_probability(gpt2, t) for t in own[side]]) for side in ("good", "bad")
    )

    assert own["good"].to_list() == ["The dogs run.", "She sleeps.", "Well,  he knows"]
    np.testing.assert_allclose(own["good_score", "bad_score"], np.c_[good, bad], atol=1e-3)
    assert own.drop("layer").equals(last.drop("layer"))
    assert metric(run, "accuracy")["value"] == pytest.approx((good > bad).mean())
    assert metric(run, "accuracy", task="verbs")["value"] == (good > bad)[:2].mean()
    assert metric(run, "lens_accuracy", layer=0, phenomenon="pronouns")["n"] == 1

    masked = computed(workspace, "pairs", model=bert, corpus="own", score="original")
    expected = sum(by_hand.masked_scores(bert, "The dogs runs.", whole_word=False))
    assert masked.views["pair_scores"]["bad_score"][0] == pytest.approx(expected, abs=1e-3)
    assert workspace.sql("from activations").is_empty()


@pytest.mark.parametrize("lead", [0, 8])
def test_a_planted_preference_is_found_and_noise_is_at_chance(workspace, bert, lead):
    def scores(name, rows, layer):
        noise = np.random.default_rng(0).normal(size=rows.height)
        return np.c_[noise + lead * (rows["side"] == "good").to_numpy(), np.ones(rows.height)]

    plant(workspace, "pairs", scores, model=bert, limit=600)
    run = computed(workspace, "pairs", model=bert, limit=600)
    accuracy = metric(run, "accuracy", task="agreement")

    assert accuracy["n"] == 600
    assert accuracy["value"] == 1 if lead else accuracy["low"] < 0.5 < accuracy["high"]


def test_an_agreement_example_is_a_pair_that_differs_in_its_verb(workspace):
    corpus = workspace.corpus("sample")
    pairs = select_pairs(corpus).join(corpus.examples, left_on="pair_id", right_on="example_id")

    assert pairs.height == corpus.examples["wrong_form"].count()
    for good, bad, right, wrong in pairs["good", "bad", "right_form", "wrong_form"].rows():
        places = [at for at in range(len(good)) if good.startswith(right, at)]
        assert bad in [good[:at] + wrong + good[at + len(right) :] for at in places]


def test_all_of_blimp_is_read_and_its_agreement_corpus_stays(workspace, gpt2, tmp_path):
    with zipfile.ZipFile(tmp_path / "BLiMP.zip", "w") as archive:
        archive.writestr("data/verbs.jsonl", blimp(BLIMP[:1]))
        archive.writestr("data/nouns.jsonl", blimp(BLIMP[1:]))
    corpus = workspace.corpus(tmp_path / "BLiMP.zip")
    run = computed(workspace, "pairs", model=gpt2, corpus=tmp_path / "BLiMP.zip")

    assert (corpus.sentences.height, corpus.tasks) == (2, {"agreement": 1})
    assert sorted(run.views["pair_scores"]["good", "bad", "task", "phenomenon"].rows()) == sorted(
        BLIMP[:2]
    )
    assert any("left out: the bad sentence is empty" in notice for notice in run.notices)
    alone = workspace.corpus(saved(tmp_path, blimp(BLIMP[1:2]), "nouns.jsonl"))
    assert alone.sentences["text"].to_list() == ["Al saw these cats."]


def test_a_changed_bad_sentence_is_another_version(workspace, tmp_path):
    row = {"sentence_good": "The owls fly.", "two_prefix_prefix_good": "The owls"}
    first, second = (
        workspace.corpus(saved(tmp_path, json.dumps(row | {"sentence_bad": bad}), "owls.jsonl"))
        for bad in ("The owl fly.", "An owl fly.")
    )
    assert [select_pairs(c)["bad"][0] for c in (first, second)] == ["The owl fly.", "An owl fly."]


@pytest.mark.parametrize("read_before", [False, True])
def test_a_table_groups_its_pairs(workspace, tmp_path, read_before):
    table = saved(tmp_path, TABLE)
    if read_before:
        assert select_pairs(workspace.corpus(table))["group"].count() == 0
    grouped = select_pairs(workspace.corpus(table, group_column="task"))
    assert grouped["group"].to_list() == ["verbs", "verbs", "case"]


@pytest.mark.parametrize("name", ["pairs_trailing_space.csv", "pairs_space_after_comma.csv"])
def test_a_space_that_one_side_has_is_not_scored(workspace, gpt2, name):
    needs, told = planned(workspace, "pairs", model=gpt2, corpus=FILES / name)
    scored = needs["pairs"].rows.filter(side="good")["good", "bad"]
    assert scored.equals(pl.read_csv(FILES / "pairs_clean.csv")) and "In 8 rows" in told


def test_any_column_names_the_tasks_and_the_limit_follows_it(workspace, gpt2):
    options = {"corpus": FILES / "pairs_by_condition.csv", "task_column": "condition"}
    for limit, each in ((None, 3), (2, 2)):
        rows = planned(workspace, "pairs", model=gpt2, limit=limit, **options)[0]["pairs"].rows
        assert sorted(rows.filter(side="good")["task"]) == ["plural"] * each + ["singular"] * each


def test_of_many_tasks_the_weakest_are_drawn(workspace, gpt2, monkeypatch):
    monkeypatch.setattr("probes.pairs.report.MOST_DRAWN", 2)
    monkeypatch.setattr("probes.pairs.report.MOST_LISTED", 2)
    run = computed(workspace, "pairs", model=gpt2, corpus=FILES / "pairs_clean.csv", task_column=1)
    accuracies = run.metrics.filter(metric="accuracy").drop_nulls("task")["value"].sort()

    assert run.result.figures["accuracy"][1]["value"][1:].equals(accuracies[:2])
    assert run.tables["all_pairs"].cells.height == 1 + 8


def test_ties_are_counted_and_named(workspace, bert, tmp_path):
    table = saved(tmp_path, "yes,no\nHe runs,He runs\nHe runs,he RUNS\nHe runs,\nI go,Me go\n")
    run = computed(workspace, "pairs", model=bert, corpus=table, good_column="yes", bad_column="no")
    told = " ".join(run.notices)

    assert (metric(run, "ties")["value"], metric(run, "accuracy")["n"]) == (2, 3)
    assert metric(run, "accuracy")["value"] < 0.4
    assert "pair_id 1) the two sentences are identical" in told
    assert "pair_id 2) the two sentences score the same" in told
    assert "the bad sentence is empty" in told


def test_what_cannot_be_done_is_refused(workspace, gpt2, tmp_path):
    with pytest.raises(UserError, match="has no minimal pairs"):
        computed(workspace, "pairs", model=gpt2, corpus=saved(tmp_path, "Dogs run\n", "a.txt"))
    with pytest.raises(UserError, match=r"--score original.*masked model"):
        computed(workspace, "pairs", model=gpt2, score="original")
    with pytest.raises(UserError, match="--task-column"):
        computed(workspace, "pairs", model=gpt2, label_column="condition")


@pytest.mark.usefixtures("undrawn")
def test_two_models_are_compared_on_the_same_pairs(probe, workspace, gpt2, bert, tmp_path):
    corpus = saved(tmp_path, blimp(BLIMP[:2]), "two.jsonl")
    models = [gpt2, "--lens"], [bert]  # that only one has curves is no obstacle
    runs = [probe("run", "pairs", "--corpus", corpus, "--json", "--model", *m) for m in models]
    first, second = (run.json()["metrics"][0]["value"] for run in runs)

    assert "once for each" in runs[1].err
    assert probe("compare", "pairs").status == 0
    tests = pl.read_csv(next(workspace.path.glob("store/comparisons/*/paired_tests.csv")))
    assert tests["n"].to_list() == [2, 1, 1]
    assert float(tests["difference"][0]) == pytest.approx(second - first)


@pytest.mark.usefixtures("undrawn")
def test_pairs_that_are_not_about_agreement_are_among_the_predictions_and_errors(
    workspace, gpt2, tmp_path
):
    good, bad = BLIMP[1][:2]
    both_ways = [BLIMP[1], (bad, good, *BLIMP[1][2:])]  # so that the model gets one of them wrong
    corpus = saved(tmp_path, blimp([BLIMP[0], *both_ways]), "three.jsonl")
    run = probes.run("pairs", model=gpt2, corpus=corpus)

    assert set(run.predictions["text"]) == {"That cat is old.", good, bad}
    errors = workspace.sql("from errors")
    assert errors.filter(task="nouns").height == 1
    assert errors.height == round(3 * (1 - metric(run, "accuracy")["value"]))


def test_a_lost_shard_is_rebuilt(probe, workspace, gpt2, tmp_path):
    options = {"model": gpt2, "corpus": saved(tmp_path, TABLE), "template": "{task}: {text}"}
    before = computed(workspace, "pairs", **options).views["pair_scores"]
    shards(workspace.path)[-1].write_bytes(b"lost")

    assert probe("features", "verify", "--repair").status == 0
    assert_frame_equal(computed(workspace, "pairs", **options).views["pair_scores"], before)
