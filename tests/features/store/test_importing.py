import gzip

import pytest

from features import UserError
from features.store import importing
from features.store.files import digest
from tests.features.corpora.format_samples import SAMPLES, write

TREEBANK = (
    "1\tCats\tcat\tNOUN\t_\t_\t2\tnsubj\t_\t_\n2\tsleep\tsleep\tVERB\t_\t_\t0\troot\t_\t_\n\n"
)
PAIRS = "".join(f"0\tcat {n} is here\tcat {n} ***mask*** here\tis\tare\n" for n in range(9))


@pytest.fixture
def workspace(empty_workspace):
    return empty_workspace


def test_the_same_content_is_the_same_corpus_whatever_its_path_or_bytes(workspace, tmp_path):
    (first := tmp_path / "one.conllu").write_text(TREEBANK)
    (second := tmp_path / "two.conllu.gz").write_bytes(
        gzip.compress(TREEBANK.replace("\n", "\r\n").encode())
    )

    assert workspace.corpus(first).name == workspace.corpus(second).name == "one"


def test_different_files_of_one_name_get_different_corpora(workspace, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "lines.txt").write_text(f"Line {folder}\n")

    assert [workspace.corpus(tmp_path / folder / "lines.txt").name for folder in "aba"] == [
        "lines",
        "lines-2",
        "lines",
    ]


def test_an_unchanged_file_is_not_parsed_again(workspace, tmp_path, monkeypatch):
    (path := tmp_path / "one.conllu").write_text(TREEBANK)
    workspace.add_corpus("mine", path)
    monkeypatch.delattr(importing, "read_corpus")

    assert workspace.corpus("mine").hash == workspace.corpus(path).hash


def test_malformed_rows_are_named_each_time_kept_in_a_table_and_refused_by_strict(
    probe, workspace, tmp_path
):
    (path := tmp_path / "pairs.tsv").write_text(PAIRS + "0\tbroken\n")
    for _ in range(2):
        shown = " ".join(probe("data", "show", path).out.split())
        assert "1 malformed row" in shown and "pairs.tsv:10" in shown
    assert workspace.sql("select source, line from left_out where malformed").rows() == [
        ("pairs.tsv", 10)
    ]

    for corpus in (path, "pairs"):
        with pytest.raises(UserError, match="line 10"):
            workspace.corpus(corpus, strict=True)


@pytest.mark.parametrize(
    "name", ["../out", "/tmp/out", "a/b", "..", "", ".hidden", "sample", "a@b", "a\n"]
)
def test_a_name_cannot_leave_the_store(workspace, tmp_path, name):
    (path := tmp_path / "lines.txt").write_text("A line\n")
    with pytest.raises(UserError, match="cannot be called"):
        workspace.add_corpus(name, path)


def test_add_list_and_show(probe, tmp_path):
    (train := tmp_path / "x-train.conllu").write_text(TREEBANK)
    (test := tmp_path / "x-test.conllu").write_text(TREEBANK.replace("Cats", "[red]Dogs"))

    assert probe("data", "add", "mine", test, train).status == 0
    listing, shown = probe("data", "list").out, probe("data", "show", "mine").out
    assert "mine" in listing and "conllu" in listing and "sample" in listing
    assert "2 (test 1, train 1)" in shown and "[red]Dogs sleep" in shown


def test_a_file_that_answers_to_another_name_says_so(probe, tmp_path):
    for name in ("old", "new"):
        (tmp_path / f"{name}.txt").write_text("A line\n")
    probe("data", "show", tmp_path / "old.txt")

    for _ in range(2):
        assert "the stored corpus old" in probe("data", "show", tmp_path / "new.txt").err
    assert probe("data", "show", tmp_path / "old.txt").err == ""


def test_a_corpus_that_no_longer_follows_its_files_says_so(probe, tmp_path):
    paths = [tmp_path / "train.txt", tmp_path / "test.txt"]
    for path in paths:
        path.write_text(f"A line of {path.stem}\n")
    probe("data", "add", "mine", *paths)
    paths[0].write_text("A mended line\n")
    paths[1].unlink()

    outcome = probe("data", "show", "mine")
    assert outcome.status == 0 and f"{paths[1]} is gone" in outcome.err


def test_other_tables_from_the_same_files_come_with_a_new_reading_version(workspace, tmp_path):
    """Stores keep what an earlier release read until READING_VERSION rises: raise it, then this."""
    hashes = [workspace.corpus(write(tmp_path / name, SAMPLES[name])).hash for name in SAMPLES]

    assert (importing.READING_VERSION, digest(hashes)) == (
        4,
        "29963b6ee4e6d66c",
    )
