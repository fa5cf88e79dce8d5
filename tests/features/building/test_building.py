import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from features import UserError, Workspace
from features.building import planning
from features.extraction.extractor import Extractor
from features.extraction.tokenizing import Tokenizer
from features.settings import Settings
from features.store import positions
from features.store.shard_format import Rows, encode_shard
from features.study import Study
from features.vectors import models
from tests.planting import computed, metric
from tests.stores import assert_same_store, shards, write_text
from tests.tiny_models import tiny_bert, tiny_gpt2


@pytest.fixture
def text(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "BLOCK_WORDS", 60)
    return write_text(tmp_path / "lines.txt")


@pytest.fixture
def passes(loads, monkeypatch):
    """The tokens of each forward pass, and None for each load of a model."""
    seen, run, load = [], Extractor.run, models._load
    monkeypatch.setattr(
        Extractor, "run", lambda s, job, *a: seen.append(job.tokens) or run(s, job, *a)
    )
    monkeypatch.setattr(models, "_load", lambda *a: seen.append(None) or load(*a))
    return seen


@cache
def plain_model(folder):
    model = AutoModel.from_pretrained(folder, attn_implementation="eager")
    return model, AutoTokenizer.from_pretrained(folder)


def plain_pass(folder, forms):
    model, tokenizer = plain_model(folder)
    encoded = tokenizer(forms, is_split_into_words=True, return_tensors="pt")
    with torch.no_grad():
        return encoded, model(**encoded, output_hidden_states=True, output_attentions=True)


def forms_of(corpus, sentence_id):
    return corpus.words.filter(sentence_id=sentence_id)["form"].to_list()


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["cls", "word", "subword", "root", "span", "mask"])
def test_each_vector_is_filed_under_its_own_place_in_numpy_and_in_sql(workspace, bert, unit):
    vectors, corpus = workspace.vectors(model=bert, unit=unit, limit=5), workspace.corpus()
    matrix = vectors.matrix(2)
    in_sql = workspace.sql("select * from activations where layer = 2 order by part")

    for number in range(0, len(matrix), max(1, len(matrix) // 6)):
        row = vectors.rows.row(number, named=True)
        forms = forms_of(corpus, row["sentence_id"])
        if unit == "mask":
            forms[row["word_id"] - 1] = "[MASK]"
        encoded, output = plain_pass(bert, forms)
        if unit in ("cls", "subword"):
            positions = [row.get("position", 0)]
        else:
            positions = [encoded.word_to_tokens(row["word_id"] - 1).start]
        if unit == "span":
            positions.append(encoded.word_to_tokens(row["end_word_id"] - 1).end - 1)
        expected = output.hidden_states[2][0, positions].numpy().ravel()
        np.testing.assert_allclose(matrix[number], expected, atol=1e-5)

        keys = {"span": ["example_id"], "mask": ["example_id"], "subword": ["position"], "cls": []}
        place = {key: row[key] for key in ["sentence_id", *keys.get(unit, ["word_id"])]}
        np.testing.assert_array_equal(
            np.ravel(in_sql.filter(**place)["vector"].to_list()), matrix[number]
        )


def test_attention_maps_come_back_whole_also_from_an_extended_set(workspace, bert, text):
    workspace.vectors(model=bert, corpus=text, site="attention", layer=2, limit=7)
    vectors = workspace.vectors(model=bert, corpus=text, site="attention", layer="1,2")

    for sentence_id, maps in list(zip(vectors.rows["sentence_id"], vectors.maps(2), strict=True))[
        ::8
    ]:
        encoded, output = plain_pass(bert, forms_of(workspace.corpus(text), sentence_id))
        member = np.array(
            [[word == own for own in encoded.word_ids()] for word in range(maps.shape[1])]
        )
        expected = (
            member / member.sum(1, keepdims=True) @ output.attentions[1][0].numpy() @ member.T
        )
        np.testing.assert_allclose(maps, expected, atol=1e-5)
        stored = workspace.sql(
            "select vector from activations where layer = 2 and head = 3 "
            f"and sentence_id = {sentence_id} order by word_id"
        )
        np.testing.assert_array_equal(stored["vector"].to_list(), maps[2])


def test_a_second_build_neither_loads_nor_runs_the_model(probe, bert, text, passes):
    assert probe("features", "build", "--model", bert, "--corpus", text).status == 0
    assert passes.count(None) == 1
    passes.clear()

    again = probe("features", "build", "--model", bert, "--corpus", text)
    assert "Nothing to build" in again.out
    assert passes == []


def test_more_layers_and_a_larger_limit_extend_one_set(workspace, bert, text, tmp_path):
    for limit, layer in [(5, "1"), (17, "1,3"), (9, "0-2"), (None, None)]:
        vectors = workspace.vectors(model=bert, corpus=text, unit="word", limit=limit, layer=layer)
        assert vectors.rows["sentence_id"].n_unique() == (limit or 40)
    Workspace(tmp_path / "at-once").vectors(model=bert, corpus=text, unit="word")

    assert_same_store(workspace.path, tmp_path / "at-once")


def test_a_limit_sees_the_same_selection_whatever_else_is_stored(workspace, bert, text):
    first = workspace.vectors(model=bert, corpus=text, limit=10)
    workspace.vectors(model=bert, corpus=text)
    again = workspace.vectors(model=bert, corpus=text, limit=10, seed=7)

    assert again.rows.equals(first.rows)
    np.testing.assert_array_equal(again.matrix(3), first.matrix(3))


@pytest.mark.slow
@pytest.mark.parametrize("parts", [2, 5])
def test_the_shards_of_an_array_add_up_to_one_build(probe, workspace, bert, text, tmp_path, parts):
    counts = []
    for part in range(1, parts + 1):
        probe("features", "build", "--model", bert, "--corpus", text, "--shard", f"{part}/{parts}")
        counts.append(len(shards(workspace.path)))
    Workspace(tmp_path / "single").vectors(model=bert, corpus=text)

    assert counts == sorted(set(counts))
    assert_same_store(workspace.path, tmp_path / "single")


def test_sets_that_share_inputs_are_filled_by_one_pass(probe, workspace, bert, text, passes):
    arguments = ("features", "build", "--model", bert, "--corpus", text, "--site", "hidden,ff")
    planned = probe(*arguments, "--unit", "cls,word", "--dry-run")
    assert not shards(workspace.path) and not any(passes)

    probe(*arguments, "--unit", "cls,word")
    tokens = sum(
        map(len, AutoTokenizer.from_pretrained(bert)(text.read_text().splitlines()).input_ids)
    )
    assert sum(filter(None, passes)) == tokens
    assert f"{tokens:,} tokens" in planned.out
    assert workspace.sql("select * from feature_sets").height == 4


def test_a_repeated_sentence_is_stored_once_and_served_for_each(workspace, bert, tmp_path):
    (path := tmp_path / "twice.txt").write_text("the cat\nthe dog\nthe cat\n")
    matrix = workspace.vectors(model=bert, corpus=path, layer=1).matrix(1)

    assert pl.read_parquet(shards(workspace.path)).height == 2
    assert (matrix[0] == matrix[2]).all() and (matrix[0] != matrix[1]).any()
    assert workspace.sql("select rows from feature_sets").item() == 3


def test_mending_a_label_or_reordering_rows_costs_no_pass(workspace, bert, tmp_path, passes):
    (path := tmp_path / "labels.csv").write_text("text,label\nthe cat,a\nold dog,b\n")
    before = workspace.vectors(model=bert, corpus=path, task="labels").matrix(1)
    passes.clear()
    path.write_text("text,label\nold dog,b\nthe cat,mended\n")
    after = workspace.vectors(model=bert, corpus=path, task="labels")

    assert passes == []
    assert after.rows["label"].to_list() == ["b", "mended"]
    np.testing.assert_array_equal(after.matrix(1), before[::-1])


def test_a_changed_file_gets_new_vectors_and_the_views_keep_the_versions_apart(
    workspace, bert, tmp_path
):
    (path := tmp_path / "lines.txt").write_text("the cat\nthe dog\n")
    workspace.add_corpus("mine", path)
    before = workspace.vectors(model=bert, corpus="mine", layer=1).matrix(1)
    path.write_text("the cat\nthe key\n")
    after = workspace.vectors(model=bert, corpus="mine", layer=1).matrix(1)

    assert np.allclose(before[0], after[0], atol=1e-5) and not np.allclose(before[1], after[1])
    joined = workspace.sql(
        "select corpus, text from activations join sentences using (corpus, sentence_id) "
        "order by all"
    )
    assert joined["text"].to_list() == ["the cat", "the key", "the cat", "the dog"]
    assert joined["corpus"][0] == "mine" and joined["corpus"][2].startswith("mine@")


def test_changed_weights_get_new_vectors_and_the_old_ones_another_name(workspace, text, tmp_path):
    folder = tiny_bert(tmp_path / "checkpoint", seed=1)
    before = workspace.vectors(model=folder, corpus=text, layer=1)
    after = workspace.vectors(model=tiny_bert(folder, seed=2), corpus=text, layer=1)

    assert not np.allclose(before.matrix(1), after.matrix(1))
    names = dict(workspace.sql("select feature_set, model from feature_sets").rows())
    assert names[after.feature_set] == str(folder)
    assert names[before.feature_set].startswith(f"{folder}@")


def test_built_features_outlive_the_model_and_the_corpus_file(workspace, text, tmp_path):
    folder = tiny_bert(tmp_path / "checkpoint")
    before = workspace.vectors(model=folder, corpus=text).matrix(3)
    shutil.rmtree(folder)
    text.unlink()

    np.testing.assert_array_equal(workspace.vectors(model=folder, corpus="lines").matrix(3), before)


def test_untrained_vectors_never_pass_for_the_trained_ones(probe, workspace, bert, text):
    probe("features", "build", "--model", bert, "--corpus", text, "--untrained", "--seed", 3)

    sets = workspace.sql("select model, untrained_seed from feature_sets order by 1").rows()
    assert sets == [(bert, None), (f"{bert} (untrained, seed 3)", 3)]


def test_float16_is_a_set_of_its_own_and_close_to_float32(workspace, bert, text):
    full, half = (
        workspace.vectors(model=bert, corpus=text, storage=s) for s in ("float32", "float16")
    )

    assert full.feature_set != half.feature_set
    np.testing.assert_allclose(half.matrix(3), full.matrix(3), rtol=1e-3, atol=1e-6)
    in_sql = workspace.sql(
        "from activations where storage = 'float16' and layer = 3 order by sentence_id"
    )
    np.testing.assert_array_equal(in_sql["vector"].to_list(), half.matrix(3))


def test_logits_are_not_rounded_to_float16(workspace, bert):
    wanted = {"model": bert, "site": "logits", "limit": 20}
    half, full = (workspace.vectors(**wanted, storage=s) for s in ("float16", "float32"))

    np.testing.assert_array_equal(half.matrix(), full.matrix())


@pytest.mark.parametrize(("scale", "storage"), [(1e6, "float16"), (float("nan"), "float32")])
def test_overflow_and_nan_are_refused(workspace, text, tmp_path, scale, storage):
    folder = tiny_bert(tmp_path / "wild", head=False)
    model = AutoModel.from_pretrained(folder)
    model.encoder.layer[-1].output.LayerNorm.weight.data *= scale
    model.save_pretrained(folder)

    with pytest.raises(UserError, match=r"NaN|finite"):
        workspace.vectors(model=folder, corpus=text, layer=3, storage=storage)
    assert not shards(workspace.path)


def test_what_the_model_cannot_read_is_left_out_reported_and_not_tried_again(
    workspace, bert, tmp_path, passes, caplog
):
    (path := tmp_path / "odd.txt").write_text("the \u00ad cat\n" + "dog " * 600 + "\nold key\n")
    workspace.vectors(model=bert, corpus=path, unit="word", long="leave-out")
    passes.clear()
    vectors = workspace.vectors(model=bert, corpus=path, unit="word", long="leave-out")

    assert passes == []
    assert vectors.rows["form"].to_list() == ["the", "cat", "old", "key"]
    assert sorted(vectors.left_out.values()) == [1, 600]
    assert "600 rows left out" in caplog.text
    np.testing.assert_allclose(
        vectors.matrix(1)[1], plain_pass(bert, ["the", "cat"])[1].hidden_states[1][0, 2], atol=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize(("room", "layers"), [(2e9, [0, 1, 2, 3]), (1e3, [2])])
def test_a_run_stores_every_layer_where_that_is_cheap(workspace, bert, monkeypatch, room, layers):
    monkeypatch.setattr(planning, "EVERY_LAYER_BELOW", room)
    computed(workspace, "agreement", model=bert, limit=200, layer=2)

    assert (
        workspace.sql("select layers from feature_sets where site = 'hidden'").item().to_list()
        == layers
    )


def test_batches_and_subsets_agree_with_the_matrix(workspace, bert, text):
    vectors = workspace.vectors(model=bert, corpus=text, unit="word")
    matrix, cats = vectors.matrix(1), (vectors.rows["form"] == "cat").to_numpy()

    assert sorted(np.concatenate([rows for rows, _ in vectors.batches(1)])) == list(
        range(len(matrix))
    )
    np.testing.assert_array_equal(vectors.where(pl.col("form") == "cat").matrix(1), matrix[cats])
    with pytest.raises(UserError, match="layers"):
        vectors.matrix(9)


@pytest.mark.parametrize("storage", ["float32", "float16"])
def test_a_shard_made_from_its_twin_equals_one_encoded_anew(storage):
    rows = Rows({"item": np.array([0, 2, 3], np.int32)})
    first, second = np.random.default_rng(0).standard_normal((2, 3, 8), np.float32)
    twin = encode_shard(rows, first, storage)

    assert encode_shard(rows, second, storage, twin) == encode_shard(rows, second, storage)


def test_a_run_loads_its_model_once_and_then_gives_it_back(workspace, bert, passes):
    computed(workspace, "patch", model=bert, layer=1, limit=40, direction="random")

    assert passes.count(None) == 1 and len(passes) > 2
    assert not models._loaded


@pytest.mark.parametrize(
    ("condition", "count"), [(pl.lit(True), 40), (pl.lit(False), 0), (pl.lit(None, bool), 0)]
)
def test_a_constant_condition_holds_for_every_row(workspace, bert, text, condition, count):
    vectors = workspace.vectors(model=bert, corpus=text, layer=1)

    np.testing.assert_array_equal(vectors.where(condition).matrix(1), vectors.matrix(1)[:count])
    with pytest.raises(UserError, match="each of the 40 rows"):
        vectors.where(np.ones(3, bool))


def test_a_need_takes_numpys_layers_and_margins_need_only_the_rows_ids(workspace, bert):
    study = Study(workspace.store, Settings(model=bert))
    verbs = study.corpus.select_examples("agreement", 12)
    whole, bare = (
        study.vectors(study.need(rows, "mask", "lens", layers=np.arange(3)))
        for rows in (verbs, verbs[["example_id"]])
    )

    assert bare.layers == (0, 1, 2) and whole.rows.height
    np.testing.assert_array_equal(bare.margins(2), whole.margins(2))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"unit": "word"}, {"unit": "subword"}, {"site": "scores"}], ids=str
)
def test_a_long_document_is_several_blocks(workspace, tmp_path, monkeypatch, options):
    model = tiny_gpt2(tmp_path / "gpt2", n_positions=32)
    path = write_text(tmp_path / "long.txt", sentences=1, words=(150, 150))
    options = {"model": model, "corpus": path, "long": "window", "layer": 3, **options}
    whole = Workspace(tmp_path / "whole").vectors(**options)
    monkeypatch.setattr(planning, "BLOCK_WORDS", 40)
    monkeypatch.setattr(positions, "PART_WORDS", 40)
    encoded, encode = [], Tokenizer.encode
    monkeypatch.setattr(Tokenizer, "encode", lambda *a: encoded.append(a) or encode(*a))
    in_parts = workspace.vectors(**options)

    assert len(encoded) <= 1  # not once for each block
    assert (len(shards(tmp_path / "whole")), len(shards(workspace.path))) == (1, 4)
    assert in_parts.rows.equals(whole.rows)
    np.testing.assert_allclose(in_parts.matrix(3), whole.matrix(3), atol=1e-4)
    assert workspace.sql("select rows from feature_sets").item() == whole.rows.height


def test_vectors_of_two_tokenizers_have_two_names(workspace, bert, text, tmp_path):
    other = shutil.copytree(bert, tmp_path / "other")
    (other / "notes.txt").write_text("another folder")
    for tokenizer in (None, other):
        workspace.vectors(model=bert, tokenizer=tokenizer, corpus=text, layer=1)

    plain, marked = workspace.sql(
        "select model, count(*) from activations group by 1 order by 1"
    ).rows()
    assert plain == (bert, 40) and marked[0].startswith(f"{bert} (tokenizer ")


def test_a_pair_of_the_same_tokens_ties_although_one_side_is_stored(workspace, bert, tmp_path):
    for name, rows in {"a": ["the cat,a very old dog runs here"], "b": ["the cat,The cat"]}.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(["good,bad", *rows]))
        run = computed(workspace, "pairs", model=bert, corpus=tmp_path / f"{name}.csv")

    assert metric(run, "ties")["value"] == 1


def test_a_need_that_is_given_another_model_gets_that_models_vectors(workspace, bert, text):
    wanted = {"model": bert, "corpus": text, "seed": 3}
    study, need = Study(workspace.store, Settings(**wanted)), workspace.vectors(**wanted).need
    twin = study.vectors(replace(need, model=need.model.untrained(3))).matrix(3)

    assert not np.allclose(twin, study.vectors(need).matrix(3), atol=0.1)
    np.testing.assert_array_equal(twin, workspace.vectors(**wanted, untrained=True).matrix(3))
