import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.metrics import roc_auc_score
from transformers import AutoModel, AutoTokenizer

import probes
from features import UserError
from tests.planting import metric
from tests.tiny_models import tiny_bert, tiny_gpt2

pytestmark = pytest.mark.usefixtures("undrawn")


def claims(start, size=80):
    number = np.arange(start, start + size)
    nouns = np.array(["dog", "cat"])[number % 2]
    texts = [f"the book {n} is on the {noun}." for n, noun in zip(number, nouns, strict=True)]
    return pl.DataFrame({"statement": texts, "truth": number % 2, "noun": nouns, "thing": "book"})


@pytest.fixture
def train(workspace, bert):
    def run(**options):
        corpus = workspace.add_corpus("home", claims(0), text_column="statement")
        usual = {"model": bert, "label": "truth", "layer": "1,2", "unit": "mean"}
        return probes.run("classify", corpus=corpus, **usual | options)

    return run


def test_new_text_is_read_as_in_training(probe, train, tmp_path):
    model = tiny_gpt2(tmp_path / "gpt2")
    run = train(model=model, template=r"so\\n {statement}\n", bos=False, unit="end")
    texts = ["the cat is here", "a dog is on the table"]
    (tmp_path / "new.txt").write_text("\n".join(texts))
    arguments = ["--corpus", tmp_path / "new.txt", "--layer", 1, "--output", tmp_path / "out.csv"]
    outcome = probe("apply", run.run_id[-6:], *arguments)
    assert outcome.status == 0, outcome.err

    tokenizer, network = AutoTokenizer.from_pretrained(model), AutoModel.from_pretrained(model)
    fitted, written = run.fitted(1), pl.read_csv(tmp_path / "out.csv")
    assert written.columns == ["sentence_id", "text", "predicted", "score"]
    assert written["text"].to_list() == texts and texts[0] in outcome.out
    for text, score in written["text", "score"].rows():
        with torch.no_grad():
            tokens = tokenizer(f"so\\n {text}\n", return_tensors="pt")
            vector = network(**tokens, output_hidden_states=True).hidden_states[1][0, -1].numpy()
        assert score == pytest.approx(vector @ fitted.direction + fitted.bias, abs=2e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"classifier": "mass-mean"},
        {"unit": "word", "target_column": "noun", "pooling": "last", "site": "ff"},
        {"unit": "word", "target_column": "thing", "second_target_column": "noun"},
        {"unit": "mask", "target_column": "noun", "label_type": "number"},
    ],
)
@pytest.mark.slow
def test_the_tested_texts_get_their_scores_again_with_or_without_labels(train, options):
    run = train(**options)
    tested = run.predictions.filter("at_best_layer")
    again = claims(0).filter(pl.col("statement").is_in(tested["text"].implode()))
    labelled, bare = run.apply(again), run.apply(again.drop("truth"))

    for applied in (labelled, bare):
        assert applied.predictions["score"].to_list() == pytest.approx(tested["score"], abs=1e-3)
    name, layer = "r2" if "label_type" in options else "accuracy", tested["layer"][0]
    own, theirs = (metric(each, name, layer=layer)["value"] for each in (labelled, run))
    assert own == pytest.approx(theirs, abs=1e-3)
    assert bare.metrics.is_empty() and not labelled.warnings


def test_every_row_is_scored_and_the_labelled_ones_are_measured(train):
    truth = pl.when(pl.int_range(pl.len()) >= 10).then(pl.col("truth").cast(float))
    applied = train().apply(claims(500, 40).with_columns(truth))

    known = applied.predictions.drop_nulls("label")
    assert (applied.predictions.height, known.height, applied.warnings) == (40, 30, [])
    area = applied.metrics.filter(metric="auroc").row(0, named=True)
    assert area["value"] == pytest.approx(roc_auc_score(known["label"], known["score"]))


@pytest.mark.parametrize("unit", ["word", "arc"])
@pytest.mark.slow
def test_a_probe_of_a_treebank_reads_its_words_again(workspace, bert, unit):
    run = probes.run("classify", model=bert, label="deprel", unit=unit, layer=1, limit=300)
    again = run.apply("sample", limit=600).predictions
    both = run.predictions.join(again, on=["sentence_id", "word_id"])
    assert both.height == run.predictions.height
    assert both["predicted"].equals(both["predicted_right"])
    if unit == "word":
        assert run.apply(["the cat sleeps"]).predictions["form"].to_list() == [
            "the",
            "cat",
            "sleeps",
        ]


@pytest.mark.slow
def test_senteval_and_agreement_keep_probes_that_apply(workspace, bert):
    options = {"model": bert, "layer": 1, "limit": 140}
    run = probes.run("senteval", task="Tense,SubjNum", **options)
    with pytest.raises(UserError, match=r"Choose a --task.*past_present, subj_number"):
        run.apply(["the cat slept"])
    applied = run.apply(["the cat slept"], task="past_present")
    assert applied.predictions["predicted"][0] in run.fitted(task="past_present").classes

    run = probes.run("agreement", **options)
    applied = run.apply("sample", limit=20, positive="Plur", fpr=0.5)
    assert (
        0 < metric(applied, "accuracy", layer=1)["n"] < applied.predictions["flagged"].count() == 20
    )
    with pytest.raises(UserError, match="names none"):
        run.apply(["the cat sleeps"])


def test_another_column_of_labels_is_not_taken_for_the_right_ones(train):
    run, other = train(), claims(500, 20).rename({"truth": "label"})
    unasked, asked = run.apply(other), run.apply(other, label="label")
    assert unasked.metrics.is_empty() and "add --label label" in " ".join(unasked.warnings)
    assert asked.metrics.filter(metric="accuracy")["n"].item() == 20


def test_targets_are_scored_also_beside_another_column_of_labels(train):
    run = train(unit="word", target_column="noun")
    assert run.apply(claims(500, 20).rename({"truth": "label"})).predictions.height == 20


def test_words_with_their_punctuation_are_named(workspace, bert):
    run = probes.run("classify", model=bert, label="upos", layer=1, limit=100)
    assert "'here.'" in " ".join(run.apply(["the cat is here."]).warnings)
    assert run.apply(["the cat is here ."]).warnings == []


@pytest.mark.slow
def test_a_model_of_the_same_architecture_is_read_if_it_is_named(workspace, train, bert, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "trained")
    run, texts = train(model=folder), workspace.add_corpus("new", ["the cat", "a dog"])
    tuned = tiny_bert(tmp_path / "tuned", seed=1)
    same, other = (run.apply(texts, model=model) for model in (bert, tuned))

    fitted = run.fitted()
    x = workspace.vectors(model=tuned, corpus=texts, unit="mean").matrix(fitted.reads["layer"])
    by_hand = x @ fitted.direction + fitted.bias
    assert other.predictions["score"].to_list() == pytest.approx(by_hand, rel=1e-3)
    assert ["another model" in str(each.warnings) for each in (same, other)] == [False, True]
    shutil.copytree(tuned, folder, dirs_exist_ok=True)
    with pytest.raises(UserError, match="has other weights"):
        run.apply(texts)


@pytest.mark.slow
def test_another_models_vectors_are_refused(workspace, train, bert, tmp_path, caplog):
    run, other = train(), tiny_bert(tmp_path / "other", layers=2)
    with pytest.raises(UserError, match="depth is 2, not 3"):
        run.apply(["the cat"], model=other)

    own, theirs = (workspace.vectors(model=m, corpus="home", unit="mean") for m in (bert, other))
    fitted = run.fitted(2)
    np.testing.assert_array_equal(fitted.predict(own), fitted.predict(own.matrix(2)))
    fitted.predict(workspace.vectors(model=bert, corpus="home", unit="cls"))
    assert "with the unit mean, and these have cls" in caplog.text
    with pytest.raises(UserError, match=r"fitted on .*tiny-bert.* these vectors are of .*other"):
        fitted.predict(theirs)
    with pytest.raises(UserError, match="layers 1-2, not of layer 3"):
        run.fitted(-1)


def test_labels_of_which_the_probe_knows_none_are_refused(train):
    with pytest.raises(UserError, match=r"knows none of these labels \(no, yes\).* 0, 1"):
        train().apply(claims(100, 4).with_columns(truth=pl.Series(["yes", "no"] * 2)))


@pytest.mark.slow
def test_rows_that_trained_or_tuned_count_in_no_metric(workspace, train):
    run = train()
    shouted = claims(0).with_columns(pl.col("statement").str.to_uppercase())
    tested = run.predictions.filter("at_best_layer").height

    applied = run.apply(shouted)
    assert applied.predictions.height == 80
    assert applied.metrics.filter(metric="accuracy")["n"].item() == tested < 20

    (run.record.folder(workspace.store) / "artifacts/splits.parquet").unlink()  # as in 0.2
    assert run.apply(shouted).metrics.filter(metric="accuracy")["n"].item() == tested


@pytest.mark.slow
def test_the_output_has_the_users_rows_order_and_columns(probe, workspace, bert, tmp_path):
    home = claims(0).select(text="statement", label=pl.Series(["a", "b"] * 40))
    run = probes.run("classify", model=bert, layer=1, corpus=workspace.add_corpus("home", home))
    path = Path(__file__).parents[2] / "cases/findings/partly_labelled.csv"
    assert probe("apply", run.run_id, "--corpus", path, "--output", tmp_path / "o.csv").status == 0

    given, written = pl.read_csv(path), pl.read_csv(tmp_path / "o.csv")
    assert written[:, :3].fill_null("").equals(given.fill_null(""))
    assert written["predicted"].count() == given.height


def test_the_output_never_replaces_the_corpus(probe, train, tmp_path):
    claims(500, 20).write_csv(file := tmp_path / "new.csv")
    before = file.read_bytes()
    outcome = probe(
        "apply", train(layer=1).run_id, "--corpus", file, "--limit", 5, "--output", file
    )
    assert outcome.status == 2 and file.read_bytes() == before


@pytest.mark.slow
def test_positive_sets_the_sign_of_scores_and_directions(train):
    usual, turned = train(layer=2), train(layer=2, positive="0")
    assert turned.fitted().classes == ("1", "0")
    np.testing.assert_allclose(turned.fitted().direction, -usual.fitted().direction, rtol=0.02)
    np.testing.assert_allclose(turned.predictions["score"], -usual.predictions["score"], rtol=0.01)
    own, back = (turned.apply(claims(80, 10), positive=each).predictions for each in (None, "1"))
    assert own["score"].equals(-back["score"]) and own["predicted"].equals(back["predicted"])
    assert (own["score"] > 0).equals(own["predicted"] == "0")
    with pytest.raises(UserError, match="--positive takes 0, 1"):
        train(positive="lie")


@pytest.mark.slow
def test_what_is_related_to_trained_examples_counts_in_no_metric(workspace, bert):
    texts = [" ".join(f"w{n}x{at}" for at in range(12 + n % 5)) for n in range(120)]
    rows = pl.DataFrame({"text": texts, "author": [f"a{n % 20}" for n in range(120)]})
    rows = rows.with_columns(label=pl.int_range(120) % 2)
    home = workspace.add_corpus("home", rows[:60])
    run = probes.run("classify", corpus=home, model=bert, layer=1, unit="mean")
    tested = run.predictions["text"].implode()
    new_authors = rows.filter(pl.col("text").is_in(tested))["author"].implode()

    def measured(corpus, **options):
        return run.apply(corpus, **options).metrics.filter(metric="accuracy")["n"].item()

    twins = rows[:60].select(pl.col("text") + " indeed", "label")
    assert measured(twins) == run.predictions.height
    assert measured(rows[60:]) == rows[60:]["author"].is_in(new_authors).sum() < 60
    assert measured(rows[60:], grouping=False) == 60
