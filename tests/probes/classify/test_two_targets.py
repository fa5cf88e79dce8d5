import numpy as np
import polars as pl
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from features import UserError
from probes.shared.classifiers.activations import activations_of
from probes.shared.labels.units import word_types
from tests.planting import computed, metric, noise, planned, plant

OFFSETS = {"span_columns": "a,b", "second_span_columns": "c,d"}
# A word; a phrase; and two targets within what spaces make one word.
SENTENCES = [
    ("the cat {} is on the table", "cat", "table"),
    ("the old dog {} has a key.", "old dog", "key"),
    ("a book-cabinet {} is here", "book", "cabinet"),
]


def relations(path, size=60, **columns):
    rows = []
    for number in range(size):
        text, one, other = SENTENCES[number % 3]
        text = text.format(number)
        a, c = text.index(one), text.index(other)
        rows.append((text, one, other, a, a + len(one), c, c + len(other), number % 2))
    frame = pl.DataFrame(rows, ["text", "one", "other", *"abcd", "label"], orient="row")
    frame.with_columns(**columns).write_csv(path)
    return path


def read(workspace, **options):
    from probes.running.computing import configure

    experiment, study = configure("classify", workspace.store, {"layer": 2, **options})
    return activations_of(experiment.dataset(study), study.vectors(experiment.needs(study)))


def by_hand(folder, rows):
    """The vectors at two characters of each text or pair of texts, side by side."""
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    for texts, first, second in rows:
        tokens = tokenizer(*texts, return_tensors="pt")
        at = [tokens.char_to_token(first), tokens.char_to_token(second, None, len(texts) - 1)]
        with torch.no_grad():
            yield model(**tokens, output_hidden_states=True).hidden_states[2][0, at].flatten()


@pytest.mark.slow
@pytest.mark.parametrize("stored_first", [False, True])
@pytest.mark.parametrize(
    "columns", [OFFSETS, {"target_column": "one", "second_target_column": "other"}]
)
def test_the_two_vectors_are_transformers_own(workspace, bert, tmp_path, columns, stored_first):
    path = relations(tmp_path / "r.csv")
    if stored_first:
        workspace.corpus(path)
    data = read(workspace, model=bert, corpus=path, **columns)

    table = data.dataset.rows[["text"]].join(pl.read_csv(path), on="text", maintain_order="left")
    expected = by_hand(bert, [([text], a, c) for text, a, c in table["text", "a", "c"].rows()])
    assert data.dataset.rows.height == 60 and word_types(data.dataset).n_unique() == 3
    np.testing.assert_allclose(data.matrix(2), list(expected), atol=1e-4)


def test_the_second_target_lies_in_the_second_text(workspace, bert, tmp_path):
    path = relations(tmp_path / "r.csv", more=pl.lit("my keys, here"), c=3, d=7)
    data = read(workspace, model=bert, corpus=path, pair_column="more", **OFFSETS)

    table = pl.read_csv(path)[data.dataset.rows["sentence_id"] - 1]
    pairs = [([text, more], a, 3) for text, more, a in table["text", "more", "a"].rows()]
    np.testing.assert_allclose(data.matrix(2), list(by_hand(bert, pairs)), atol=1e-4)


def test_an_arc_is_a_word_and_its_head_from_the_stored_word_vectors(workspace, bert):
    words = workspace.vectors(model=bert, unit="word", layer=2, limit=40)
    data = read(workspace, model=bert, label="deprel", unit="arc", limit=150)

    place = {ids: at for at, ids in enumerate(words.rows["sentence_id", "word_id"].rows())}
    ours = [place[ids] for ids in data.dataset.rows["sentence_id", "word_id"].rows()]
    heads = [place[ids] for ids in words.rows[ours]["sentence_id", "head"].rows()]
    x = words.matrix(2)
    np.testing.assert_array_equal(data.matrix(2), np.hstack([x[ours], x[heads]]))
    assert workspace.sql("select feature_set from feature_sets").item() == words.feature_set


def test_what_only_the_second_word_holds_is_found_and_nothing_in_noise(workspace, bert):
    def vectors_for(name, rows, layer):
        vectors = noise(layer, rows)
        vectors[:, 0] += 9 * (layer == 2) * ((rows["word_id"] + rows["sentence_id"]) % 2).to_numpy()
        return vectors

    query = """select sentence_id, a.word_id, b.word_id as second_word_id, a.head as end_word_id,
        (b.word_id + sentence_id) % 2 as label from words as a join words as b using (sentence_id)
        where a.word_id = 1 and b.word_id in (2, 3)"""
    options = {"model": bert, "query": query, "layer": "1,2", "limit": 600, "control": True}
    plant(workspace, "classify", vectors_for, **options)
    run = computed(workspace, "classify", **options)

    assert metric(run, "accuracy", layer=2)["value"] > 0.98
    assert metric(run, "auroc", layer=1)["low"] < 0.5 < metric(run, "auroc", layer=1)["high"]
    assert any("ignored: end_word_id" in notice for notice in run.notices)
    tested = run.views["predictions"].filter(layer=2)
    assert tested["sentence_id", "word_id", "second_word_id"].is_unique().all()
    assert set(tested["second_word_id"]) == {2, 3}


def test_the_baseline_sees_the_second_form_beside_a_new_first(workspace, bert, tmp_path):
    number = np.arange(90)
    texts = [f"w{n} and {['cat', 'dog'][n % 2]}" for n in number]
    table = {"text": texts, "one": "#1", "other": "#3", "label": number % 2}
    pl.DataFrame(table).write_csv(path := tmp_path / "r.csv")
    columns = {"target_column": "one", "second_target_column": "other"}
    run = computed(workspace, "classify", model=bert, corpus=path, layer=1, **columns)
    assert metric(run, "bow_accuracy")["value"] == 1


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"d": 99}, "r.csv, line 2: second target: an offset lies outside the text"),
        ({"a": -1}, "outside the text"),
        ({"d": pl.col("d") - 1}, r"60 targets with an offset inside a word \(the first: 'tabl'"),
        ({"b": "a"}, "enclose no word"),
        ({"a": pl.lit("x")}, "not a whole number"),
        ({"text": pl.lit("cafe\u0301 " * 9), "a": 0, "b": 4}, "splits a character"),
    ],
)
def test_bad_offsets_are_named(workspace, tmp_path, columns, message):
    with pytest.raises(UserError, match=message):
        workspace.corpus(relations(tmp_path / "r.csv", **columns), **OFFSETS)


def test_a_few_bad_offsets_are_counted_and_an_inclusive_end_is_told(workspace, bert, tmp_path):
    row = pl.int_range(pl.len())
    end = pl.when(row == 4).then(99).otherwise(pl.col("d") - (row < 10))
    path = relations(tmp_path / "r.csv", d=end)
    _, notices = planned(workspace, "classify", model=bert, corpus=path, **OFFSETS)
    assert "1 malformed row left out: second target: an offset lies outside" in notices
    assert "9 targets with an offset inside a word (the first: 'tabl'" in notices


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"second_target_column": "other"}, "needs a first"),
        ({"span_columns": "a"}, "takes two columns"),
        ({"span_columns": "a,z"}, "no column 'z'.*--span-columns"),
        ({"span_columns": "a,b", "target_column": "one"}, "Give one"),
        ({"unit": "arc"}, "needs a treebank"),
        ({"unit": "span", **OFFSETS}, "--unit takes word"),
    ],
)
def test_mistakes_are_named(workspace, bert, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        planned(workspace, "classify", model=bert, corpus=relations(tmp_path / "r.csv"), **options)
