"""One file is one corpus, whichever of its columns are the labels, groups and targets."""

import numpy as np
import polars as pl
import pytest

from features import UserError, Workspace
from features.building.maintenance import verify
from tests.tiny_models import tiny_gpt2

TABLE = {
    "text": [
        "The cat's book is old.",
        "A (dog) is here",
        "我去银行，银行关门",
        "the old book, here",
    ]
    * 2,
    "label": ["a", "", "b", "a"] * 2,
    "mood": ["good", "bad", "bad", ""] * 2,
    "author": list("xxyyzzww"),
    "word": ["cat", "dog", "银行#2", "old book", "book", "is", "关门", "book, here"],
    "other": ["is", "A", "我", "the"] * 2,
}


@pytest.fixture
def table(tmp_path):
    pl.DataFrame(TABLE).write_csv(path := tmp_path / "reviews.csv")
    return path


@pytest.fixture
def workspace(empty_workspace):
    return empty_workspace


def examples_of(corpus):
    rows = corpus.select_examples("labels")
    return sorted(rows["text", "label", "split", "group", "sort_key", "length"].rows())


@pytest.mark.parametrize("first", [{}, {"target_column": "other", "label_column": "author"}])
@pytest.mark.parametrize(
    "chosen",
    [{"label_column": "mood"}, {"group_column": "4"}, {"target_column": "word"}],
)
def test_a_choice_gives_what_a_first_reading_with_it_gives(
    workspace, table, tmp_path, first, chosen
):
    stored = workspace.corpus(table, **first)
    corpus = workspace.corpus(table, **chosen)

    assert (corpus.name, corpus.hash) == ("reviews", stored.hash)
    assert examples_of(corpus) == examples_of(Workspace(tmp_path / "new").corpus(table, **chosen))
    assert workspace.sql("select corpus, count(*) from sentences group by all").rows() == [
        ("reviews", 8)
    ]
    assert examples_of(workspace.corpus("reviews")) == examples_of(stored)


def test_columns_are_chosen_without_the_file_and_are_in_sql(workspace, table):
    workspace.corpus(table)
    table.unlink()
    moods = workspace.corpus("reviews", label_column="Mood")

    assert sorted(moods.examples["label"]) == ["bad"] * 4 + ["good"] * 2
    assert moods.left_out["line"].to_list() == [5, 9]
    found = workspace.sql("""
        select value from cells join sentences using (corpus, sentence_id)
        where name = 'author' order by line""")
    assert found["value"].to_list() == TABLE["author"]
    assert workspace.sql("select count(*) from examples").item() == 6
    with pytest.raises(UserError, match=r"no column 'stars'.*'mood'"):
        workspace.corpus("reviews", label_column="stars")


def test_a_choice_follows_the_file(workspace, table):
    workspace.corpus(table), workspace.corpus(table, label_column="mood")
    table.write_text(table.read_text().replace("good", "fine"))
    corpus = workspace.corpus(table, label_column="mood")
    assert corpus.name == "reviews" and "fine" in corpus.examples["label"]
    with pytest.raises(UserError, match="line 5: the label is empty"):
        workspace.corpus(table, label_column="mood", strict=True)


def test_a_table_without_labels_shows_the_first_that_are_chosen(workspace, table):
    pl.DataFrame(TABLE).drop("label").write_csv(table)
    for column in (None, "mood", "author"):
        workspace.corpus(table, label_column=column)
    assert set(workspace.sql("select label from examples")["label"]) == {"good", "bad"}


@pytest.mark.slow
def test_no_vector_is_in_sql_twice(workspace, table, bert):
    choices = [{}, {"label_column": "mood"}, {"group_column": "author"}]
    for unit, target in (("cls", None), ("cls", "word"), ("mask", "word")):
        for chosen in choices:
            options = {"task": "labels", "unit": unit, "target_column": target, **chosen}
            workspace.vectors(corpus=table, model=bert, layer=1, **options)

    found = workspace.sql("""
        select corpus, unit, count(*), count(distinct sentence_id) from activations
        where layer = 1 group by all order by unit""")
    assert found.rows() == [("reviews", "cls", 8, 8), ("reviews", "mask", 6, 6)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unit", "feed"),
    [("word", "text"), ("word", "words"), ("mask", "text"), ("span", "text"), ("before", "text")],
)
def test_part_of_a_word_is_read_as_if_it_had_been_cut(workspace, table, bert, tmp_path, unit, feed):
    model = tiny_gpt2(tmp_path / "gpt2") if unit == "before" else bert
    options = {"corpus": table, "model": model, "layer": 1, "task": "labels", "unit": unit}
    options |= {"target_column": "word", "feed": feed}
    workspace.corpus(table, target_column="other")
    chosen, cut = workspace.vectors(**options), Workspace(tmp_path / "new").vectors(**options)

    assert chosen.rows["target_start"].count() and not cut.rows["target_start"].count()
    np.testing.assert_allclose(chosen.matrix(1), cut.matrix(1), atol=1e-5)
    assert workspace.sql("from activations join examples using (corpus, example_id)").is_empty()


def test_the_second_of_two_targets_in_unspaced_text(workspace, table):
    workspace.corpus(table)
    rows = workspace.corpus(table, target_column="word").select_examples("labels")
    assert rows.filter(label="b")["target_start", "target_end"].row(0) == (5, 7)


def test_a_chosen_targets_vectors_can_be_repaired(workspace, table, bert):
    workspace.corpus(table)
    options = {"corpus": table, "model": bert, "layer": 1, "unit": "mask", "target_column": "word"}
    before = workspace.vectors(**options).matrix(1)
    next(workspace.store.vectors.glob("*/layer-01/*.parquet")).write_bytes(b"lost")

    assert verify(workspace.store, [], True, "cpu", False)[1]
    np.testing.assert_allclose(workspace.vectors(**options).matrix(1), before, atol=1e-5)
