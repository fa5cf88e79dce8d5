import numpy as np
import polars as pl
import pytest

from probes.pca.traits import sentence_facts, surface_features, traits_of

ORDER = [("“", "PUNCT", None, 2, "punct"), ("Go", "VERB", "Mood=Imp|Person=2", 0, "root")]
QUESTION = [("Is", "AUX", "Mood=Ind", 0, "root"), ("7", "NUM", None, 1, "nsubj")]
QUESTION += [("?", "PUNCT", None, 1, "punct")]


@pytest.fixture
def tables():
    """Five orders, five questions, and one sentence whose features are all rare."""
    parses = [ORDER] * 5 + [QUESTION] * 5 + [[("go", "X", None, None, None)]]
    words = pl.DataFrame(
        [(i, j, *word) for i, parse in enumerate(parses) for j, word in enumerate(parse, 1)],
        ["sentence_id", "word_id", "form", "upos", "feats", "head", "deprel"],
        orient="row",
    ).with_columns(lemma=pl.col("form").str.to_lowercase(), xpos=pl.lit(None, pl.String))
    sentences = pl.DataFrame(
        {"sentence_id": range(11), "sort_key": range(11), "length": list(map(len, parses))}
    ).with_columns(genre=pl.when(pl.col("length") == 2).then(pl.lit("manual")))
    return sentence_facts(sentences, words).with_columns(word_id=1), words


def test_a_sentence_has_the_features_of_its_words_and_its_root(tables):
    traits = traits_of(*tables, own_word=True)
    order, question, rare = (
        {" ".join(name) for name in traits.names.filter(row > 0).rows()}
        for row in traits.has.toarray()[[0, 5, 10]]
    )

    assert order >= {"root lemma go", "root feature Person=2", "mood Imp", "genre manual"}
    assert order >= {"quotation marks unpaired", "first word “", "own tag PUNCT"}
    assert question >= {"root place first word", "root's dependent nsubj", "last word ?"}
    assert order & question == {
        "tag PUNCT",
        "relation punct",
        "relation root",
        "root's dependent punct",
    }
    assert rare == {"word go", "last word go"}


def test_surface_features_and_case_sensitive_hapaxes(tables):
    expected = [
        [np.log(2), 0, 1 / 2, 0, 1, 0, 0, 1 / 2, 1],
        [np.log(3), 0, 1 / 3, 1 / 3, 0, 1, 1, 1 / 3, 1],
        [0, 1, 0, 0, 0, 0, 0, 1, 1],
    ]
    np.testing.assert_allclose(surface_features(tables[0])[[0, 5, 10]], expected)
