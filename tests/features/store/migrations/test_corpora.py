"""Corpora keep their names and hashes. The archives hold some as version 0.1 stored them."""

import shutil
from pathlib import Path

import pytest

from features import Workspace
from tests.features.corpora.format_samples import covered, texts

pytestmark = pytest.mark.slow


@pytest.fixture
def home(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("corpora-0.1.zip"), tmp_path)
    return tmp_path


@pytest.fixture
def old(home):
    return Workspace(home)


def versions(workspace, name):
    return sorted(path.name for path in (workspace.store.corpora / name).iterdir() if path.is_dir())


def edit(path, before, after):
    path.write_text(path.read_text().replace(before, after))


@pytest.mark.parametrize("by_path", [False, True])
def test_unchanged_files_keep_name_and_hash_and_gain_offsets_and_columns(old, caplog, by_path):
    stored = versions(old, "reviews") + versions(old, "german")
    reviews = old.corpus(
        old.path / "files/reviews.csv" if by_path else "reviews", pair_column="then"
    )
    german = old.corpus(old.path / "files/german.conllu" if by_path else "german")

    assert [reviews.hash, german.hash] == stored and "changed" not in caplog.text
    assert (reviews.name, reviews.columns["city"].to_list()) == ("reviews", ["Oslo", "Rome"])
    assert covered(german) == ["Geh", "zum", "zum", "Zug", "!", "Geh", "!"]
    assert old.sql("from words where char_end is null").is_empty()


def test_a_moved_file_keeps_its_corpus_too(old):
    moved = shutil.move(old.path / "files/reviews.csv", old.path / "moved.csv")
    reviews = old.corpus(moved, pair_column="then")

    assert [reviews.hash] == versions(old, "reviews") and "city" in reviews.columns


def test_text_that_was_stored_without_its_line_break_becomes_an_earlier_version(old, caplog):
    assert texts(old.corpus("spaced"))[0] == "Q: On?\nA:"
    assert "has changed" in caplog.text and len(versions(old, "spaced")) == 2


def test_editing_or_removing_another_column_gives_a_new_version(old):
    path, first = old.path / "files/reviews.csv", old.corpus("reviews").hash
    edit(path, "Oslo", "Bern")
    assert old.corpus("reviews").hash != first
    edit(path, "Bern", "Oslo")
    assert old.corpus("reviews").hash == first


def test_without_its_files_a_corpus_finds_its_offsets(home):
    shutil.rmtree(home / "files")
    old = Workspace(home)
    reviews, german = old.corpus("reviews"), old.corpus("german")

    assert covered(reviews) == reviews.words["form"].to_list()
    assert reviews.sentences["pair_char_start"].to_list() == [10, 11]
    assert reviews.columns.columns == ["sentence_id"] and not reviews.notes()
    assert texts(german) == ["Geh zu dem Zug !", "Geh!"]
    assert covered(german) == german.words["form"].to_list()
    assert "In 1 sentence the words cannot be found" in german.notes()[0]


def test_files_that_are_refused_now_stay_as_they_were_read(old, caplog):
    assert texts(old.corpus("russian")) == ["Êîøêà ñïèò íà îêíå"]
    assert "--encoding" in caplog.text and "as an earlier layerprobe read it" in caplog.text


@pytest.mark.parametrize("has_files", [True, False])
def test_notes_on_splits_can_be_left_out(home, has_files):
    if not has_files:
        shutil.rmtree(home / "files")
    reviews = Workspace(home).corpus("reviews")

    assert ["70/15/15" in note for note in reviews.notes("labels")] == [True]
    assert reviews.notes("labels", on_splits=False) == []


def test_a_table_keeps_its_hash_and_gains_the_rows_that_had_no_label(tmp_path, caplog):
    """0.1 stored gaps.csv, whose second row has no label, with three choices of columns."""
    shutil.unpack_archive(Path(__file__).with_name("tables-0.1.zip"), tmp_path)
    old, path = Workspace(tmp_path), tmp_path / "gaps.csv"
    stored = {(each.parent.name, each.name) for each in old.store.corpora.glob("*/*/")}
    choices = [{}, {"label_column": "mood"}, {"target_column": "word"}]

    opened = [old.corpus(path, **chosen) for chosen in choices]

    assert {(corpus.name, corpus.hash) for corpus in opened} == stored
    assert old.corpus("gaps", label_column="word").examples.height == 3
    assert "has changed" not in caplog.text
