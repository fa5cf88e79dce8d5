"""Identity grows without renaming. The archive holds four corpora as version 0.1 stored them."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from features import Workspace
from features.corpora.packed import Packer
from features.store import corpus as corpus_module
from features.store.corpus_versions import Content
from tests.features.corpora.format_samples import SAMPLES, covered, read, texts


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("corpora-0.1.zip"), tmp_path)
    return Workspace(tmp_path)


def versions(workspace, name):
    return sorted(path.name for path in (workspace.store.corpora / name).iterdir() if path.is_dir())


def edit(path, before, after):
    path.write_text(path.read_text().replace(before, after))


def test_a_new_column_counts_once_it_holds_something(tmp_path):
    tables = read(tmp_path, SAMPLES["conllu"])

    def hash_with(value):
        words = tables.words.with_columns(new=pl.lit(value, pl.String))
        packer = Packer(words.schema)
        packer.add(words)
        return Content(replace(tables, packed_words=packer.finish())).hash

    assert hash_with(None) == Content(tables).hash != hash_with("x")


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
    without_offsets = old.sql("select corpus from words where char_end is null")
    assert set(without_offsets["corpus"]) == {"spaced", "russian"}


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

    old.corpus("spaced")
    (path := old.path / "files/spaced.csv").write_text("text,label\nQ: On? A:,a\nLamps glow.,b\n")
    plain = path.read_text()
    path.write_text(
        plain.replace("label\n", "label,n\n").replace("a\n", "a,1\n").replace("b\n", "b,2\n")
    )
    with_column = old.corpus("spaced").hash  # the stored version's, which now has the column
    path.write_text(plain)
    assert len(versions(old, "spaced")) == 2 and old.corpus("spaced").hash != with_column


def test_without_its_files_a_corpus_finds_its_offsets(old):
    shutil.rmtree(old.path / "files")
    reviews, german = old.corpus("reviews"), old.corpus("german")

    assert covered(reviews) == reviews.words["form"].to_list()
    assert reviews.sentences["pair_char_start"].to_list() == [10, 11]
    assert reviews.columns.columns == ["sentence_id"] and not reviews.notes()
    assert texts(german) == ["Geh zu dem Zug !", "Geh!"]
    assert covered(german) == german.words["form"].to_list()
    assert "In 1 sentence the words cannot be found" in german.notes()[0]
    assert old.sql("select count(char_start), count(*) from words").row(0)[0] == 0


def test_files_that_are_refused_now_stay_as_they_were_read(old, caplog):
    assert texts(old.corpus("russian")) == ["Êîøêà ñïèò íà îêíå"]
    assert "--encoding" in caplog.text and "as an earlier layerprobe read it" in caplog.text


def test_a_read_only_store_is_not_read_anew(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    before = sorted(old.store.root.rglob("*"))

    assert covered(old.corpus("german"))[-2:] == ["Geh", "!"]
    assert sorted(old.store.root.rglob("*")) == before


@pytest.mark.parametrize("last_written", ["sentences", "words", "columns"])
def test_an_interrupted_upgrade_leaves_the_version_whole(old, monkeypatch, last_written):
    def write_then_stop(frame, path, write=corpus_module.write_frame):
        write(frame, path)
        if path.stem == last_written:
            raise KeyboardInterrupt

    monkeypatch.setattr(corpus_module, "write_frame", write_then_stop)
    with pytest.raises(KeyboardInterrupt):
        old.corpus("german")
    shutil.rmtree(old.path / "files")

    german = old.corpus("german")
    assert covered(german) == german.words["form"].to_list()


@pytest.mark.parametrize("has_files", [True, False])
def test_notes_on_splits_can_be_left_out(old, has_files):
    if not has_files:
        shutil.rmtree(old.path / "files")
    reviews = old.corpus("reviews")

    assert ["70/15/15" in note for note in reviews.notes("labels")] == [True]
    assert reviews.notes("labels", on_splits=False) == []
