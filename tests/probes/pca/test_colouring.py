import polars as pl
import pytest

from features import UserError
from probes.pca.colouring import colouring_of, default_column


def test_a_table_is_coloured_by_its_labels_or_by_any_column(workspace, tmp_path):
    lines = [f"text number {n},{'ab'[n % 2]},{n / 2 if n else ''}" for n in range(30)]
    (tmp_path / "t.csv").write_text("\n".join(["text,label,score", *lines]))
    corpus = workspace.corpus(tmp_path / "t.csv")
    places = corpus.sentences.filter(pl.col("text").str.contains(" (0|7|9)$"))

    labels = colouring_of(corpus, default_column(corpus, "cls"), places)
    assert labels.values.to_list() == ["a", "b", "b"]
    assert colouring_of(corpus, "score", places).values.to_list() == [None, 3.5, 4.5]
    # A class has its colour whichever others are drawn.
    assert colouring_of(corpus, "label", places[1:]).legend()[0] == labels.legend()[0][1:]
    with pytest.raises(UserError, match="score"):
        colouring_of(corpus, "nothing", places)


def test_words_have_a_tag_each_and_sentences_do_not(workspace):
    corpus = workspace.corpus("sample")
    words = corpus.words[5:25]

    found = colouring_of(corpus, "upos", words["sentence_id", "word_id"])
    assert found.values.to_list() == words["upos"].to_list()
    assert colouring_of(corpus, "upos", corpus.sentences[:20][["sentence_id"]]) is None
