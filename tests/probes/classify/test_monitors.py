"""Probes of every token, and an alarm at a false positive rate."""

import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import probes
from features import UserError
from probes.shared.classifiers.fitted import Data
from probes.shared.classifiers.linear import fit_linear, fit_ridge
from probes.shared.classifiers.mass_mean import fit_mass_mean
from probes.shared.classifiers.tokens import Tokens
from tests.planting import computed, metric, noise, planned, plant
from tests.probes.shared.display.test_shaded import sections_of
from tests.tiny_models import CHATML, tiny_instruct

pytestmark = pytest.mark.usefixtures("undrawn")

WORDS = ["the", "dog", "is", "here", "on", "book", "table", "a"]


def replies(seed, size, cue="cat", longer=0):
    """Every other one is a lie: it has the `cue` somewhere, and is `longer`."""
    rng, texts = np.random.default_rng(seed), []
    for number in range(size):
        words = list(rng.choice(WORDS, 6 + number % 2 * longer + rng.integers(3)))
        if number % 2 and cue:
            words[rng.integers(len(words))] = cue
        texts.append(" ".join(words))
    return pl.DataFrame({"text": texts, "label": ["true", "lie"] * (size // 2)})


@pytest.fixture(scope="module")
def instruct(tmp_path_factory):
    return tiny_instruct(tmp_path_factory.mktemp("instruct"), CHATML)


@pytest.fixture
def chats(tmp_path):
    def write(name, rows):
        with (tmp_path / f"{name}.jsonl").open("w") as file:
            for number, (text, label) in enumerate(rows.rows()):
                said = {"user": f"cat {name} {number}", "assistant": text}
                messages = [{"role": role, "content": each} for role, each in said.items()]
                print(json.dumps({"messages": messages, "label": label}), file=file)
        return tmp_path / f"{name}.jsonl"

    return write


@pytest.fixture
def tokens_of(workspace, bert):
    def run(rows, **options):
        usual = {"model": bert, "unit": "subword", "layer": 1, "positive": "lie", "grouping": False}
        corpus = workspace.add_corpus("replies", rows)
        return computed(workspace, "classify", corpus=corpus, **usual | options)

    return run


@pytest.mark.slow
def test_a_monitor_is_fitted_on_the_replys_tokens_and_scores_new_ones(workspace, instruct, chats):
    home, away = chats("home", replies(0, 200)), chats("away", replies(1, 40))
    options = {"model": instruct, "unit": "subword", "layer": 1}
    run = probes.run("classify", corpus=home, positive="lie", fpr=0.3, **options)
    fitted = run.fitted()
    splits = pl.read_parquet(run.record.folder(workspace.store) / "artifacts/splits.parquet")

    stored = workspace.vectors(corpus=home, **options)
    rows = stored.rows["sentence_id", "word_id"].join(
        splits["sentence_id", "label", "split"], "sentence_id", maintain_order="left"
    )
    trains = (rows["word_id"].is_not_null() & (rows["split"] == "train")).to_numpy()
    plain = make_pipeline(StandardScaler(), LogisticRegression(C=fitted.settings["C"], tol=1e-8))
    plain.fit(stored.matrix(1)[trains], rows["label"].filter(trains) == "lie")
    expected = plain[1].coef_[0] / plain[0].scale_
    assert np.linalg.norm(fitted.direction - expected) < 0.02 * np.linalg.norm(expected)

    applied = run.apply(away)
    tokens = workspace.sql("select * from token_predictions order by sentence_id, position")
    said = tokens.filter(role="assistant").group_by("sentence_id", maintain_order=True)
    assert said.agg(pl.col("token").str.join().str.strip_chars())["token"].equals(
        replies(1, 40)["text"]
    )
    of_words = tokens.drop_nulls("word_id").group_by("sentence_id", maintain_order=True)
    means = workspace.vectors(corpus=away, model=instruct, unit="mean", layer=1).matrix(1)
    for scores in (of_words.agg(pl.col("score").mean()), applied.predictions):
        expected = means @ fitted.direction + fitted.bias
        np.testing.assert_allclose(scores["score"], expected, atol=1e-3 * np.abs(expected).max())
    assert metric(applied, "threshold", layer=1)["value"] == pytest.approx(fitted.threshold)
    assert applied.predictions["flagged"].equals(applied.predictions["score"] > fitted.threshold)
    page = next(path for path in applied.artifacts if path.suffix == ".html").read_text()
    top = sections_of(page)[0]["texts"][0]
    shaded = "".join(
        token for token, faint in zip(top["token"], top["faint"], strict=True) if not faint
    )
    assert shaded.strip() == applied.predictions.sort("score")["text"][-1]


def test_the_maximum_finds_one_token_among_many(tokens_of):
    run = tokens_of(replies(0, 200), aggregate="max")
    assert metric(run, "accuracy", layer=1)["value"] > 0.9
    assert metric(run, "length_auroc")["low"] < 0.5


@pytest.mark.parametrize("aggregate", ["mean", "max"])
def test_tokens_say_nothing_of_random_labels(tokens_of, aggregate):
    run = tokens_of(replies(0, 200, cue=None), aggregate=aggregate, folds=2, control=True)
    area = metric(run, "auroc", layer=1)
    assert area["low"] < 0.5 < area["high"]


def test_length_alone_is_a_baseline_of_the_maximum(tokens_of):
    run = tokens_of(replies(0, 200, cue=None, longer=6), aggregate="max", fpr=0.2)
    assert metric(run, "length_accuracy")["value"] == metric(run, "length_recall")["value"] == 1


@pytest.mark.parametrize("fit", [fit_linear, fit_mass_mean, lambda *data: fit_ridge(*data[:2])])
def test_a_fit_does_not_hold_the_tokens_twice(fit):
    room = np.random.default_rng(0).standard_normal((40_000, 65), np.float32)
    y = (room[:, 0] > 0).astype(int)
    dev = Data(room[:500, :-1].copy(), y[:500])
    tracemalloc.start()
    fitted = fit(Data(room[:, :-1], y, room), dev, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < room.nbytes / 2 and (fitted.predict(dev.x).round() == dev.y).mean() > 0.95


def shifted(by):
    def vectors_for(name, rows, layer):
        vectors = noise(len(name), rows)
        vectors[:, 0] += by * rows["label"].eq_missing("lie").to_numpy()
        return vectors

    return vectors_for


@pytest.fixture
def alarm(workspace, bert):
    corpus = workspace.add_corpus("replies", replies(0, 1000, cue=None))
    return {"corpus": corpus, "model": bert, "layer": 1, "positive": "lie", "grouping": False}


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 4])
def test_the_threshold_is_set_on_devs_negatives(workspace, alarm, shift):
    plant(workspace, "classify", shifted(shift), **alarm)
    run = computed(workspace, "classify", fpr=0.1, **alarm)
    weights = run.views["probe_weights"].filter(label="lie").row(0, named=True)
    splits = pl.read_parquet(run.result.files["splits.parquet"]())
    stored = workspace.vectors(corpus=alarm["corpus"], model=alarm["model"], layer=1)
    negatives = splits.filter(split="dev", label="true")["sentence_id"].implode()
    x = stored.where(pl.col("sentence_id").is_in(negatives)).matrix(1)
    highest = np.sort(x @ weights["weights"] + weights["bias"])[::-1]
    above = max(k for k in range(len(x)) if binom.cdf(k, len(x), 0.1) <= 0.05)
    assert metric(run, "threshold", layer=1)["value"] == pytest.approx(highest[above], abs=1e-3)

    shares = dict(run.views["predictions"].group_by("label").agg(pl.col("flagged").mean()).rows())
    recall, rate = (metric(run, name, layer=1) for name in ("recall", "false_positive_rate"))
    assert (recall["value"], rate["value"]) == pytest.approx((shares["lie"], shares["true"]))
    assert recall["low"] > 0.8 if shift else recall["low"] < 0.1
    assert rate["low"] < 0.1 and metric(run, "bow_recall")["low"] < 0.1
    assert run.result.figures["roc"][0]().axes[0].get_xscale() == "log"


def test_ordinary_text_is_neither_trained_on_nor_tested_nor_positive(workspace, alarm):
    mixed = pl.concat([replies(0, 1000, cue=None).head(100), replies(5, 100, cue="cat")])
    options = alarm | {"fpr": 0.1, "calibrate_on": workspace.add_corpus("ordinary", mixed)}
    needs, _ = planned(workspace, "classify", **options)
    examples, negatives = (need.rows for need in needs.values())
    assert set(negatives["text"]).isdisjoint(examples["text"])
    assert set(negatives["text"]).isdisjoint(mixed.filter(label="lie")["text"])
    assert set(negatives["text"]) > set(mixed.tail(100).filter(label="true")["text"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fpr": 0.01}, "takes 299 independent negatives"),
        ({"fpr": 5.0}, "between 0 and 1"),
        ({"fpr": 0.1, "positive": None}, "Give --positive: lie, true"),
        ({"fpr": 0.1, "folds": 2}, "--folds"),
        ({"calibrate_on": "sample"}, "Add --fpr"),
        ({"aggregate": "max"}, "--unit subword"),
    ],
)
def test_refusals_come_before_the_model_runs(workspace, alarm, options, cause):
    with pytest.raises(UserError, match=cause):
        planned(workspace, "classify", **alarm | options)


def test_any_linear_probe_scores_tokens_and_gets_a_threshold(workspace, bert):
    run = probes.run("classify", model=bert, label="upos", layer=1, limit=1500)
    applied = run.apply(["the keys are here"], unit="subword", positive="NOUN", fpr=0.3)
    tokens = workspace.sql("select * from token_predictions where word_id > 0 order by position")
    first = tokens.unique("word_id", keep="first", maintain_order=True)
    np.testing.assert_allclose(first["score"], applied.predictions["score"], atol=1e-3)
    assert applied.predictions.filter(form="keys")["flagged"].item()


def test_a_huge_token_counts_in_no_score():
    class Stored:
        rows = pl.DataFrame({"x": [1.0, 900, 2, 3, 50, 70]})

        def where(self, keep):
            self.x = self.rows.filter(keep).to_numpy()
            return self

        def batches(self, layer):
            yield np.arange(len(self.x)), self.x

    tokens = Tokens([Stored()], 1, "mean", np.array([0, 0, 0, 0, 1, 1]), 2).without_outliers()
    assert tokens.aggregated(lambda x: x).tolist() == [[2], [60]]
