import numpy as np
import polars as pl
import pytest
import safetensors.numpy

from features import UserError
from tests.planting import computed, mentions, metric, noise, plant


def tree_at(planted_layer):
    """A word is the sum of one axis for each arc above it, in a tilted, stretched space."""
    mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(32, 32)))[0] * np.arange(1, 33)

    def vectors_for(name, rows, layer):
        if layer != planted_layer:
            return noise(layer, rows)
        heads = {(s, w): head for s, w, head in rows["sentence_id", "word_id", "head"].rows()}
        vectors = np.zeros((rows.height, 32), np.float32)
        for vector, (sentence, word) in zip(vectors, heads, strict=True):
            while heads[sentence, word]:
                vector[word % 32], word = 1, heads[sentence, word]
        return (vectors @ mixing).astype(np.float32)

    return vectors_for


def treebank(path, sentences):
    blocks = [
        "".join(
            f"{n}\t{form}\t_\t{'PUNCT' if form == '.' else 'X'}\t_\t_\t{n - 1}\tdep\t_\t_\n"
            for n, form in enumerate(sentence.split(), 1)
        )
        for sentence in sentences
    ]
    path.write_text("\n".join(blocks) + "\n")
    return path


def test_a_planted_tree_is_found_at_its_layer_and_noise_loses_to_the_chain(workspace, bert):
    options = {"model": bert, "limit": 200, "layer": "1,2", "device": "cpu"}
    plant(workspace, "structural", tree_at(2), **options)
    run = computed(workspace, "structural", **options)

    assert metric(run, "best_layer")["value"] == 2
    for name in ("uuas", "distance_spearman", "root_accuracy", "depth_spearman"):
        assert metric(run, name, layer=2)["value"] > 0.9
        assert metric(run, name, layer=1)["value"] < 0.35
    assert metric(run, "uuas", layer=1)["high"] < metric(run, "baseline_uuas")["low"]
    saved = safetensors.numpy.load(run.result.files["projections.safetensors"]())
    assert saved["distance"].shape == (32, 32)


@pytest.mark.slow
def test_sentences_that_cannot_be_scored_are_counted(workspace, bert, tmp_path):
    sentences = [f"the cat {n} is here ." for n in range(30)] + ["here .", "the \u00ad cat is"]
    corpus = treebank(tmp_path / "chains.conllu", sentences)
    run = computed(workspace, "structural", model=bert, corpus=corpus, layer=1, rank=2)

    assert mentions(run.notices, "1 sentence", "under two words")
    assert mentions(run.notices, "1 sentence", "no vector")
    assert metric(run, "baseline_uuas")["value"] == 1


def test_a_corpus_without_trees_or_with_too_few_is_refused(workspace, bert, tmp_path):
    pl.DataFrame({"text": ["a cat"], "label": [1]}).write_csv(path := tmp_path / "table.csv")
    with pytest.raises(UserError, match="table has no dependency trees"):
        computed(workspace, "structural", model=bert, corpus=path)
    with pytest.raises(UserError, match=r"too few trees.*--limit"):
        computed(workspace, "structural", model=bert, limit=2)
