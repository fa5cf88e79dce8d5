import random

import numpy as np
import pytest
from transformers import AutoModel, AutoTokenizer

import probes
from features import UserError
from probes.tpdn import network as tensor_network
from probes.tpdn.roles import SCHEMES
from tests.planting import computed, metric, noise, planned, plant
from tests.tiny_models import tiny_gpt2

WORDS = ["the", "dog", "man", "is", "of", "here"]


def bracketing(generator, size, path=""):
    """A binary tree over random words, and each word with its path."""
    if size == 1:
        word = generator.choice(WORDS)
        return f"(X {word})", [(word, path)]
    cut = generator.randint(1, size - 1)
    left, first = bracketing(generator, cut, path + "L")
    right, second = bracketing(generator, size - cut, path + "R")
    return f"(S {left} {right})", first + second


def write_trees(path, count):
    generator = random.Random(0)
    trees = [bracketing(generator, generator.randint(3, 6)) for _ in range(count)]
    # The same words have one vector, so they can have only one tree.
    distinct = {tuple(word for word, _ in leaves): (text, leaves) for text, leaves in trees}
    path.write_text("\n".join(text for text, _ in distinct.values()))
    return [leaves for _, leaves in distinct.values()]


def tensor_products(bert, sentences, by_layer):
    """Vectors that are made by a role scheme, `by_layer[layer]`; noise at the other layers."""
    table = AutoModel.from_pretrained(bert).get_input_embeddings().weight.detach().numpy()
    vocabulary, generator = AutoTokenizer.from_pretrained(bert).vocab, np.random.default_rng(0)
    final, roles = generator.normal(size=(3 * table.shape[1], 32)), {}

    def vector(leaves, scheme):
        total = 0
        for at, (word, path) in enumerate(leaves):
            name = path if scheme == "tree" else (at, len(leaves))
            role = roles.setdefault(name, generator.normal(size=3))
            total += np.outer(role, table[vocabulary[word]])
        return total.ravel() @ final

    def vectors_for(name, rows, layer):
        if name != "targets":
            return None
        if layer not in by_layer:
            return noise(layer, rows)
        made = [vector(sentences[id_ - 1], by_layer[layer]) for id_ in rows["sentence_id"]]
        return (made + 0.1 * np.std(made) * noise(layer, rows)).astype(np.float32)

    return vectors_for


@pytest.mark.parametrize(
    ("fit", "schemes"), [("network", ("bag-of-words", "bidirectional", "tree")), ("ridge", SCHEMES)]
)
def test_the_scheme_that_made_the_vectors_wins_and_noise_has_none(
    workspace, bert, tmp_path, fit, schemes
):
    # No other scheme contains these two, as bidirectional roles contain either direction's.
    corpus, made = tmp_path / "trees.mrg", {1: "bidirectional", 2: "tree"}
    options = {"model": bert, "corpus": corpus, "fit": fit, "scheme": schemes, "layer": "1-3"}
    plant(workspace, "tpdn", tensor_products(bert, write_trees(corpus, 900), made), **options)
    run = computed(workspace, "tpdn", seeds=1, **options)

    for layer, winner in made.items():
        assert metric(run, "lead", layer=layer, scheme=winner)["low"] > 0
        assert metric(run, "r2", layer=layer, scheme=winner)["value"] > 0.9
        for loser in set(schemes) - {winner}:
            assert metric(run, "r2", layer=layer, scheme=loser)["value"] < 0.8
    assert run.metrics.filter(metric="r2", layer=3)["value"].abs().max() < 0.03
    assert run.metrics.filter(metric="lead", layer=3)["value"].item() < 0.005
    assert not any("still improving" in notice for notice in run.notices)


@pytest.mark.slow
def test_the_metrics_follow_from_the_errors_in_sql(workspace, bert, undrawn):
    options = {"limit": 100, "layer": 2, "scheme": "tree,bag-of-words", "seeds": 2}
    run = probes.run("tpdn", model=bert, **options)
    recounted = workspace.sql("""
        select scheme, avg(squared_error), 1 - sum(squared_error) / sum(baseline_error), count(*)
        from tpdn_errors join sentences using (corpus, sentence_id)
        where split = 'test' and fit = 'network' group by 1 order by 2""").rows()

    for scheme, mse, r2, n in recounted:
        row = metric(run, "mse", layer=2, scheme=scheme)
        assert (row["value"], row["n"]) == (pytest.approx(mse), n)
        assert metric(run, "r2", layer=2, scheme=scheme)["value"] == pytest.approx(r2)
        assert metric(run, "r2_sd", layer=2, scheme=scheme)["value"] > 0
    (best, _, top, _), (_, _, second, _) = recounted
    assert metric(run, "lead", layer=2, scheme=best)["value"] == pytest.approx(top - second)
    assert metric(run, "unseen_roles", scheme="bag-of-words")["value"] == 0
    assert metric(run, "unseen_roles", scheme="tree")["value"] > 0


def test_a_corpus_without_trees_runs_the_other_schemes_and_says_why(workspace, bert, tmp_path):
    (path := tmp_path / "notes.txt").write_text("".join(f"a dog of {n}\n" for n in range(60)))
    options = {"model": bert, "corpus": path, "fit": "ridge"}
    run = computed(workspace, "tpdn", **options)

    assert set(run.metrics["scheme"].drop_nulls()) == set(SCHEMES) - {"tree"}
    assert ["fitted by kernel ridge" in table.title for table in run.tables.values()] == [True] * 2
    for words in ("has no bracketed trees", "Layer 0 is skipped", "takes roughly"):
        assert words in " ".join(run.notices)
    with pytest.raises(UserError, match="no bracketed trees for --scheme tree"):
        computed(workspace, "tpdn", scheme="tree", **options)


def test_a_network_that_is_stopped_by_the_cap_is_named(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(tensor_network, "MAX_EPOCHS", 1)
    model = tiny_gpt2(tmp_path / "gpt2")
    run = computed(workspace, "tpdn", model=model, limit=40, layer=1, scheme="tree")

    assert run.result.facts["fit"] == "network"
    assert any("tree network of layer 1 (seed 0) was still" in note for note in run.notices)
    assert "lead" not in run.metrics["metric"]
    assert metric(run, "r2_sd", layer=1, scheme="tree")["n"] == 3


@pytest.mark.parametrize("limit", [None, 60])
def test_leaks_go_before_the_limit(workspace, bert, tmp_path, limit):
    trees = [f"(S (X dog) (X {number}))\n" for number in range(120)]
    (corpus := tmp_path / "trees").mkdir()
    splits = {"train": trees[:60], "dev": trees[60:90], "test": trees[:20] + trees[90:]}
    for split, own in splits.items():
        (corpus / f"{split}.mrg").write_text("".join(own))
    needs, notices = planned(workspace, "tpdn", model=bert, corpus=corpus, limit=limit)

    rows = needs["targets"].rows
    assert rows.height == rows["text"].n_unique() == (limit or 120)
    assert rows.filter(split="test").height == rows.height / 4
    assert "20 examples of the test split kept out" in notices


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheme": "wickel"}, "takes some of left-to-right.*'wickel'"),
        ({"fit": "ridge", "seeds": 5}, "Leave out --seeds"),
        ({"limit": 2}, "Too few sentences.*--limit"),
        ({"limit": 30, "layer": 0}, "No layer is left"),
    ],
)
def test_what_cannot_be_fitted_is_refused(workspace, bert, options, message):
    with pytest.raises(UserError, match=message):
        computed(workspace, "tpdn", model=bert, **options)
