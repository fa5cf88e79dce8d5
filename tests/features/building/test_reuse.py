"""No vector twice: only new inputs reach the model, and the result is that of a fresh build."""

import numpy as np
import pytest
from transformers import AutoTokenizer

from features import Workspace
from features.building import planning
from features.extraction import extractor
from features.settings import Settings
from features.store import sets
from features.study import Study
from features.vectors import models, needs
from probes import Edit
from tests.stores import assert_same_store, shards, write_text

ODD = ["dog " * 600, "the \u00ad cat"]  # one is too long, and one has a word without a token
NEW = ["a new cat", "the bird runs"]


@pytest.fixture
def jobs(monkeypatch, bert):
    """The texts of each job that the model runs."""
    monkeypatch.setattr(planning, "BLOCK_WORDS", 40)
    seen, run, tokenizer = [], extractor.Extractor.run, AutoTokenizer.from_pretrained(bert)

    def noting(self, job, *more):
        ids = [tokens.ids for tokens in job.sequences.values()]
        seen.append(sorted(tokenizer.batch_decode(ids, skip_special_tokens=True)) if ids else [])
        return run(self, job, *more)

    monkeypatch.setattr(extractor.Extractor, "run", noting)
    return seen


@pytest.fixture
def lines(tmp_path):
    return write_text(tmp_path / "lines.txt", sentences=20).read_text().splitlines()


@pytest.fixture
def build(empty_workspace, tmp_path, bert):
    def vectors(rows, home=empty_workspace, header="text", **options):
        (tmp_path / "table.csv").write_text("\n".join([header, *rows]))
        return home.vectors(**{"model": bert, "corpus": tmp_path / "table.csv", **options})

    return vectors


def assert_equal(found, fresh):
    assert found.rows.equals(fresh.rows)
    assert (found.left_out, found.remarks()) == (fresh.left_out, fresh.remarks())
    for layer in fresh.layers:
        for pair in zip(*(numbers(each, layer) for each in (found, fresh)), strict=True):
            np.testing.assert_allclose(*pair, atol=1e-4)


def numbers(vectors, layer):
    return vectors.maps(layer) if vectors.site == "attention" else [vectors.matrix(layer)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"unit": "word"},
        {"unit": "subword"},
        {"unit": "mean", "long": "truncate"},
        {"unit": "word", "long": "window", "untrained": True},
        {"site": "attention"},
    ],
)
def test_after_rows_are_changed_and_added_only_those_run(build, jobs, lines, tmp_path, options):
    build([*lines, *ODD], layer="1,3", **options)
    jobs.clear()
    rows = [NEW[0], *ODD, *lines[1:], NEW[1]]
    found = build(rows, layer="1,3", **options)

    assert jobs == [NEW]
    assert_equal(found, build(rows, Workspace(tmp_path / "fresh"), layer="1,3", **options))


def test_a_joined_corpus_points_at_the_vectors_that_exist(
    empty_workspace, build, jobs, lines, tmp_path
):
    build(lines[:12])
    build(lines[8:])
    jobs.clear()
    before, found = shards(empty_workspace.path), build(lines)

    assert jobs == [] and shards(empty_workspace.path) == before
    assert_equal(found, build(lines, Workspace(tmp_path / "fresh")))
    in_sql = "from activations where corpus = 'table' and layer = 3 order by sentence_id"
    np.testing.assert_array_equal(empty_workspace.sql(in_sql)["vector"].to_list(), found.matrix(3))


def test_the_scores_of_unchanged_pairs_are_kept(build, jobs, tmp_path):
    options = {"header": "good,bad", "site": "scores", "unit": "pair"}
    build(["the cat runs,the cat run", "a dog,a dogs"], **options)
    jobs.clear()
    found = build(rows := ["he,him", "the cat runs,the cat run"], **options)

    assert jobs == [[""]]  # both new sentences are one mask
    assert_equal(found, build(rows, Workspace(tmp_path / "fresh"), **options))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"storage": "float16"}, {}),
        ({"untrained": True}, {}),
        ({"untrained": True, "seed": 1}, {"untrained": True, "seed": 2}),
        ({"template": "the {text}"}, {"template": "a {text}"}),
        ({"unit": "word", "pooling": "last"}, {"unit": "word"}),
        ({"layer": 1}, {"layer": 2}),
    ],
)
def test_no_vector_passes_for_another(build, jobs, first, second):
    build(NEW[:1], **first)
    build(NEW, **second)
    assert len(jobs[1]) == 2


def test_a_row_runs_again_when_its_spacing_or_a_column_of_its_template_changes(build, jobs):
    options = {"header": "text,lead", "template": "{lead} {text}"}
    build(["cat runs,the", "dog runs,the", "he runs .,so"], **options)
    build(["cat runs,the", "dog runs,a", "he runs.,so"], **options)
    assert jobs[1] == ["a dog runs", "so he runs."]


def test_an_edited_vector_serves_only_the_same_edit(empty_workspace, build, jobs, bert):
    def edited(rows, add):
        corpus = build(rows, layer=0).corpus
        study = Study(empty_workspace.store, Settings(model=bert, corpus=str(corpus)))
        edit = Edit(0, "all", add=np.linspace(0, add, 32))
        return study.vectors(study.need(corpus.sentences, "cls", edit=edit)).matrix(0)

    first = edited(NEW[:1], 1)
    same, other = edited(NEW, 1), edited(NEW, 2)
    assert jobs == [NEW[:1], NEW[:1], NEW[1:], NEW[1:], NEW]
    assert (same[0] == first[0]).all() and (other[0] != first[0]).any()


def test_a_block_whose_keys_are_damaged_is_built_again(
    empty_workspace, build, jobs, lines, tmp_path
):
    build(lines)
    victim = min(empty_workspace.path.glob("store/vectors/*/keys/*.parquet"))
    content = bytearray(victim.read_bytes())
    content[100] ^= 1
    victim.write_bytes(content)
    jobs.clear()
    found = build(lines)

    assert sum(map(len, jobs)) == int(victim.name.split("-")[1])
    assert_equal(found, build(lines, Workspace(tmp_path / "fresh")))
    assert_same_store(empty_workspace.path, tmp_path / "fresh")


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["cls", "word"])
def test_stored_vectors_are_found_without_making_their_items(
    empty_workspace, build, jobs, lines, monkeypatch, unit
):
    rows = [*lines, *ODD, lines[0]]
    first = build(rows, unit=unit, long="leave-out")
    with monkeypatch.context() as without:
        without.delattr(needs, "items_at")
        assert_equal(build(rows, unit=unit, long="leave-out"), first)

    max(shards(empty_workspace.path), key=lambda path: path.stat().st_size).unlink()
    jobs.clear()
    assert_equal(build(rows, unit=unit, long="leave-out"), first)
    assert len(jobs) == 1


def test_merged_links_are_never_out_of_date(empty_workspace, build, jobs, lines, monkeypatch):
    monkeypatch.setattr(sets, "MANY_BLOCKS", 2)
    count = "select count(*) from activations where layer = 1"
    build(rows := lines * 2, layer=1, limit=30)
    (merged,) = empty_workspace.path.rglob(".merged-*")
    connection = empty_workspace.connect()
    assert merged.name in connection.sql("select sql from duckdb_views()").pl()["sql"].str.join()[0]

    monkeypatch.setattr(sets.FeatureSet, "merge_links", lambda self: None)  # as if killed
    build(rows, layer=1)
    assert empty_workspace.sql(count).item() == 40
    assert connection.sql(count).fetchall() == [(30,)]


def test_the_cost_is_that_of_what_will_run(probe, workspace, jobs, lines, bert, tmp_path):
    (path := tmp_path / "lines.txt").write_text("\n".join(lines))
    command = ("features", "build", "--model", bert, "--corpus", path, "--layer", 2)
    probe(*command)
    path.write_text("\n".join([*lines, NEW[0]]))
    before = shards(workspace.path)

    assert f"run 5 tokens through {bert}," in probe(*command, "--dry-run").out
    assert shards(workspace.path) == before
    assert "3 words to run" in probe(*command).err

    # A run stores every layer, but runs no stored sentence for the sake of that.
    path.write_text("\n".join([*lines, *NEW]))
    study = Study(workspace.store, Settings(model=bert, corpus=str(path), layer=2))
    study.vectors(study.need(study.corpus.sentences, "cls"))
    assert jobs[-2:] == [NEW[:1], NEW[1:]]


@pytest.mark.slow
def test_blocks_run_together_where_the_device_takes_more(
    empty_workspace, build, jobs, lines, tmp_path, monkeypatch
):
    def both(home):
        build([*lines, *ODD], home, site="attention", layer=1, limit=7)
        for options in ({"site": "attention"}, {"unit": "word"}):
            jobs.clear()
            build([*lines, *ODD], home, **options)
        return len(jobs)

    apart = both(empty_workspace)
    monkeypatch.setattr(extractor, "CPU_BLOCKS", 100)
    monkeypatch.setattr(models, "_load", extractor.Extractor)  # anew, so that it takes effect
    assert both(Workspace(tmp_path / "together")) == 1 < apart
    assert_same_store(empty_workspace.path, tmp_path / "together")
