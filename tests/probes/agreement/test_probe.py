import numpy as np
import polars as pl
import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

import probes
from features import UserError, Workspace
from tests.planting import computed, metric, planned, plant, signal_at
from tests.stores import write_pairs
from tests.tiny_models import tiny_bert, tiny_gpt2


def test_a_planted_signal_is_found_at_its_layer_and_noise_gives_chance(workspace, bert):
    options = {"model": bert, "limit": 900, "control": True, "mdl": True, "untrained": True}
    plant(workspace, "agreement", signal_at(2), **options)
    run = computed(workspace, "agreement", **options)

    assert metric(run, "best_layer")["value"] == 2
    assert metric(run, "accuracy", layer=2)["value"] > 0.99
    assert metric(run, "accuracy", layer=2, attractors=3)["value"] > 0.99
    for control in ("selectivity", "gain"):
        assert metric(run, control, layer=2)["low"] > 0.3
        assert abs(metric(run, control, layer=1)["value"]) < 0.15
    assert metric(run, "compression", layer=2)["value"] > 5
    for layer in (0, 1, 3):
        assert 0.4 < metric(run, "balanced_accuracy", layer=layer)["value"] < 0.6
        assert 0.9 < metric(run, "compression", layer=layer)["value"] < 1.1


def test_the_mlp_finds_the_signal_with_every_seed(workspace, bert):
    options = {"model": bert, "limit": 300, "layer": 2, "classifier": "mlp", "seeds": 2}
    plant(workspace, "agreement", signal_at(2), **options)
    run = computed(workspace, "agreement", **options)

    assert metric(run, "accuracy", layer=2)["value"] > 0.99
    assert set(run.views["predictions"]["seed"]) == {0, 1}


@pytest.mark.parametrize("most", [0, 1])
def test_every_sentence_with_more_attractors_is_tested(workspace, bert, tmp_path, most):
    corpus = write_pairs(tmp_path / "pairs.tsv")
    run = computed(
        workspace, "agreement", model=bert, corpus=corpus, layer=1, max_train_attractors=most
    )

    for attractors in range(3):
        tested = metric(run, "accuracy", layer=1, attractors=attractors)["n"]
        assert (tested == 40) == (attractors > most)


@pytest.mark.slow
def test_the_metrics_follow_from_the_predictions_in_sql(workspace, bert, undrawn):
    run = probes.run("agreement", model=bert, limit=600, layer=3)
    assert any("synthetic" in each and "data fetch gulordava" in each for each in run.notices)
    assert any("Moved to the test split" in each for each in run.notices)
    recounted = workspace.sql("""
        select e.attractors, avg((p.label = predicted)::int) as accuracy, count(*) as n,
            avg((p.label = 'Sing')::int) as singular, avg(distance) as distance
        from predictions p join examples e using (corpus, example_id)
        where intervening = e.attractors group by 1""")

    assert recounted.height == 5
    for attractors, accuracy, n, singular, distance in recounted.rows():
        row = metric(run, "accuracy", layer=3, attractors=attractors)
        assert (row["value"], row["n"]) == (pytest.approx(accuracy), n)
        majority = metric(run, "majority", layer=3, attractors=attractors)["value"]
        assert majority == pytest.approx(max(singular, 1 - singular))
        assert metric(run, "distance", attractors=attractors)["value"] == pytest.approx(distance)
    assert metric(run, "accuracy", layer=3)["n"] > recounted["n"].sum()  # mixed ones have no bucket


def test_lm_accuracy_equals_a_plain_pass(workspace, bert, tmp_path):
    corpus = write_pairs(tmp_path / "pairs.tsv", attractors=lambda number: int(number % 4 == 0))
    run = computed(workspace, "agreement", model=bert, corpus=corpus, layer=1)

    tokenizer, model = (
        AutoTokenizer.from_pretrained(bert),
        AutoModelForMaskedLM.from_pretrained(bert),
    )
    wins, lines = [], corpus.read_text().splitlines()
    for line in (lines[number - 1] for number in run.views["predictions"]["sentence_id"]):
        attractors, _, masked, right, wrong = line.split("\t")
        ids = tokenizer(masked.replace("***mask***", "[MASK]"), return_tensors="pt").input_ids
        with torch.no_grad():
            scores = model(ids).logits[ids == tokenizer.mask_token_id][0]
        wins.append(
            (int(attractors), bool(scores[tokenizer.vocab[right]] > scores[tokenizer.vocab[wrong]]))
        )
    for attractors in (0, 1):
        expected = np.mean([win for count, win in wins if count == attractors])
        assert metric(run, "lm_accuracy", attractors=attractors)["value"] == pytest.approx(expected)
    assert metric(run, "lm_accuracy")["n"] == metric(run, "accuracy", layer=1)["n"] == len(wins)


def test_the_probe_is_also_scored_on_just_the_verbs_that_the_head_can_score(
    workspace, bert, tmp_path
):
    corpus = write_pairs(tmp_path / "pairs.tsv", attractors=lambda number: 0)
    lines = corpus.read_text().splitlines()
    lines[::3] = [line.replace("is", "glimpses").replace("are", "glimpse") for line in lines[::3]]
    corpus.write_text("\n".join(lines))
    run = computed(workspace, "agreement", model=bert, corpus=corpus, layer=1)

    same = run.views["predictions"].filter(pl.col("sentence_id") % 3 != 1)
    beside = metric(run, "accuracy_beside_head", layer=1)
    assert beside["value"] == pytest.approx((same["label"] == same["predicted"]).mean())
    assert beside["n"] == metric(run, "lm_accuracy")["n"] < metric(run, "accuracy", layer=1)["n"]


def test_a_checkpoint_without_a_head_gives_no_lm_accuracy(workspace, tmp_path):
    run = computed(
        workspace, "agreement", model=tiny_bert(tmp_path / "bare", head=False), limit=200, layer=1
    )

    assert "lm_accuracy" not in run.metrics["metric"]
    assert any("No lm_accuracy" in notice for notice in run.notices)


def test_a_causal_model_is_read_before_the_verb_and_the_run_says_so(workspace, tmp_path):
    run = computed(workspace, "agreement", model=tiny_gpt2(tmp_path / "gpt2"), limit=200, layer=1)

    assert set(workspace.sql("select unit from feature_sets")["unit"]) == {"before"}
    assert any("cannot fill a mask" in notice for notice in run.notices)


def test_as_published_keeps_its_vectors_apart(workspace, bert):
    for as_published in (False, True):
        computed(workspace, "agreement", model=bert, limit=200, layer=1, as_published=as_published)

    variants = workspace.sql("select variant from feature_sets where site = 'hidden' order by 1")
    assert variants["variant"].to_list() == ["as-published", "standard"]


def test_folds_test_every_example_once(workspace, bert, tmp_path):
    corpus = write_pairs(tmp_path / "pairs.tsv")
    run = computed(workspace, "agreement", model=bert, corpus=corpus, layer=1, folds=4)

    assert sorted(run.views["predictions"]["example_id"]) == list(range(1, 121))


@pytest.mark.parametrize("limit", [None, 60])
def test_leaks_go_before_the_limit(workspace, bert, tmp_path, limit):
    lines = write_pairs(tmp_path / "all.tsv", attractors=lambda _: 0).read_text().splitlines(True)
    (corpus := tmp_path / "pairs").mkdir()
    splits = {"train": lines[:60], "dev": lines[60:90], "test": lines[:20] + lines[90:]}
    for split, own in splits.items():
        (corpus / f"{split}.tsv").write_text("".join(own))
    needs, notices = planned(workspace, "agreement", model=bert, corpus=corpus, limit=limit)

    rows = needs["Number"].rows
    assert rows.height == rows["text"].n_unique() == (limit or 120)
    assert rows.filter(split="test").height == rows.height / 4
    assert "20 examples of the test split kept out" in notices


def test_the_papers_splits_test_nine_in_ten(workspace, bert):
    rows = planned(workspace, "agreement", model=bert, paper_splits=True)[0]["Number"].rows

    assert 0.87 < rows.filter(split="test").height / workspace.corpus().tasks["agreement"] < 0.93
    assert 0.07 < (rows["split"] == "train").mean() < 0.11


@pytest.mark.parametrize("option", [{"folds": 3}, {"max_train_attractors": 0}])
def test_the_papers_splits_refuse_what_they_would_ignore(workspace, bert, option):
    with pytest.raises(UserError, match=r"--paper-splits and .* both decide the splits"):
        computed(
            workspace, "agreement", model=bert, limit=300, layer=1, paper_splits=True, **option
        )


def test_small_buckets_are_named(workspace, bert):
    run = computed(workspace, "agreement", model=bert, limit=200, layer=1)

    assert "† Under 30 examples" in run.tables["agreement"].note
    assert any("Few test sentences" in notice for notice in run.notices)


def test_too_little_data_is_refused_and_leaves_no_run(workspace, bert, tmp_path):
    with pytest.raises(UserError, match=r"too few examples to split \(.*Plur.*--limit"):
        probes.run("agreement", model=bert, corpus=write_pairs(tmp_path / "few.tsv", sentences=4))
    assert workspace.sql("select * from runs").is_empty()
    assert workspace.sql("select * from feature_sets").is_empty()


def test_a_corpus_without_agreement_is_refused(workspace, bert, tmp_path):
    (path := tmp_path / "notes.txt").write_text("Just a line of text.\n")
    with pytest.raises(UserError, match=r"notes has no agreement examples.*--corpus"):
        computed(workspace, "agreement", model=bert, corpus=path)


@pytest.mark.slow
@pytest.mark.real_model
def test_bert_knows_the_number_at_its_last_layer_and_not_at_its_first(tmp_path):
    workspace = Workspace(tmp_path)  # with the whole sample
    run = computed(workspace, "agreement", limit=250, layer="0,12", max_train_attractors=0)

    accuracy = run.metrics.filter(pl.col("attractors").is_null(), metric="accuracy")["value"]
    assert accuracy[0] < 0.7 < 0.85 < accuracy[1]
    assert metric(run, "lm_accuracy")["value"] > 0.9


@pytest.mark.slow
def test_the_lens_ends_at_the_model_and_is_given_whatever_was_stored(
    probe, workspace, bert, undrawn
):
    without = probe("run", "agreement", "--model", bert, "--limit", 200, "--no-lens", "--json")
    metrics = {row["metric"] for row in without.json()["metrics"]}
    assert "lm_accuracy" in metrics and "lens_accuracy" not in metrics
    rows = workspace.sql("select count(*) from activations").item()

    run = computed(workspace, "agreement", model=bert, limit=200)
    assert run.metrics.filter(metric="lens_accuracy")["layer"].unique().to_list() == [0, 1, 2, 3]
    assert metric(run, "lens_accuracy", layer=3)["value"] == metric(run, "lm_accuracy")["value"]
    assert run.result.figures["probe_and_lens"][1]["n"].n_unique() == 1
    assert workspace.sql("select count(*) from activations").item() == rows
