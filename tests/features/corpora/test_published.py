"""Stimuli and data sets as they are published. What a probe makes of them is tested with it."""

import io
import json
import shutil

import polars as pl
import pytest

from features.corpora.options import ReadOptions
from features.corpora.pairs import without_lone_spaces
from features.corpora.reading import read_corpus
from features.corpora.unspaced import characters, lacks_spaces
from features.errors import UserError
from tests.features.corpora.format_samples import (
    SAMPLES,
    content,
    covered,
    forms,
    json_lines,
    problems,
    read,
    texts,
)
from tests.features.corpora.test_cases import CASES, labels
from tests.features.corpora.test_label_tables import workbook

FILES = CASES / "files"
LINES = (FILES / "alternating_lines.txt").read_text().splitlines()


def case(name, **options):
    return read_corpus([FILES / name], ReadOptions(strict=True, **options))


def sides(tables):
    return tables.pairs["good", "bad"].rows()


def test_white_space_is_meant_where_both_sides_have_it():
    rows = pl.DataFrame({"a": [" x ", "x\u200b", "\xa0x", "x"], "b": [" y", "y", "y\n", "y"]})
    mended, [notice] = without_lone_spaces(rows, "a", "b")
    assert mended.rows() == [(" x", " y"), *[("x", "y")] * 3] and "3 rows" in notice


def test_words_are_joined_into_texts():
    tables = case("word_per_row.tsv", text_column="word", join_by="item", label_column="zone")
    rows = pl.read_csv(FILES / "word_per_row.tsv", separator="\t")

    assert forms(tables) == [rows.filter(item=item)["word"].to_list() for item in (1, 2)]
    assert texts(tables) == [" ".join(words) for words in forms(tables)]
    assert tables.examples["word_id"].to_list() == rows["zone"].to_list()
    assert labels(tables) == rows["zone"].cast(str).to_list()


def test_chinese_words_are_joined_without_spaces(tmp_path):
    tables = read(tmp_path, {"a.csv": "text,n\n他,1\n来了,1\n。,1\n"}, join_by="n")
    assert (texts(tables), covered(tables)) == (["他来了。"], ["他", "来了", "。"])


@pytest.mark.parametrize("order", [("reader", "zone"), ("zone", "reader")])
def test_a_row_for_each_reader_does_not_repeat_the_text(order, tmp_path):
    rows = pl.read_csv(FILES / "word_per_row.tsv", separator="\t")
    rows = rows.join(pl.DataFrame({"reader": [1, 2]}), how="cross").sort(order)
    files = {"a.csv": rows.write_csv()}
    with pytest.raises(UserError, match="repeat their words"):
        read(tmp_path, files, text_column="word", join_by="item")
    tables = read(tmp_path, files, text_column="word", join_by="reader,item")
    assert sorted(tables.sentences["length"]) == [14, 14, 15, 15]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("他来了,我走了。", "他 来 了, 我 走 了。"),
        ("「用iPhone 15拍」…… 好", "「用 iPhone 15 拍」…… 好"),
        ("วันนี้", "วั น นี้"),
    ],
)
def test_text_without_spaces_is_cut_into_characters(text, words):
    assert characters(text) == words.split()
    assert lacks_spaces(["他来了,我走了。", "so"]) and not lacks_spaces(["他", "来了", "café"])


def test_pairs_of_nouns_give_no_verbs():
    tables = case("noun_pairs.jsonl")
    assert tables.pairs["task", "phenomenon"].rows() == [("demonstrative", "determiners")] * 40
    assert tables.examples.is_empty() and "paradigm" in tables.columns


def test_blimp_as_one_array(tmp_path):
    rows = list(map(json.loads, SAMPLES["blimp"]["pairs.jsonl"].splitlines()))
    tables = read(tmp_path / "array", {"a.json": json.dumps(rows, indent=2)})
    assert content(tables) == content(read(tmp_path / "lines", SAMPLES["blimp"]))


@pytest.mark.parametrize("columns", [("4", "5"), ("2", "3")])
def test_pandas_numbered_header_is_the_header(columns):
    tables = case("pandas_numbered.csv", text_column=columns[0], label_column=columns[1])
    assert texts(tables)[0] == "The ferry leaves at noon." and labels(tables) == list("10" * 6)


@pytest.mark.parametrize("root", ["ROOT", "S"])
def test_trees_go_by_their_brackets(root, tmp_path):
    trees = (FILES / "ragged_indent.penn").read_text().replace("ROOT", root)
    for name, text in {"ragged": trees, "flush": trees.replace("  ", "")}.items():
        tables = read(tmp_path / name, {"a.penn": text}, strict=True)
        assert texts(tables)[1:] == ["The gulls rose , and the bell rang .", "My aunt waved ."]


def test_a_lost_bracket_spares_a_ragged_tree(tmp_path):
    trees = (FILES / "ragged_indent.penn").read_text().replace("ferry)", "ferry")
    tables = read(tmp_path, {"a.penn": trees})
    assert len(texts(tables)) == 2 and problems(tables) == [(1, True, "unbalanced brackets")]


@pytest.mark.parametrize("gender", ["Gender=Fem,Masc|", ""], ids=["Hebrew", "Russian"])
def test_a_plural_without_a_gender_of_its_own_agrees(gender, tmp_path):
    treebank = (FILES / "plural_without_gender.conllu").read_text()
    tables = read(tmp_path, {"a.conllu": treebank.replace("Gender=Fem,Masc|", gender)})
    examples = tables.examples.filter(task="agreement")
    assert examples["label"].to_list() == ["Sing", "Plur"] * 20
    assert examples["wrong_form"][:2].equals(examples["right_form"][:2].reverse())


@pytest.mark.parametrize("saving", ["as published", "one line", "UTF-16", "Arrow", "Arrow stream"])
def test_a_json_array_and_arrow(saving, tmp_path, monkeypatch):
    monkeypatch.setattr("features.corpora.decoding.MAX_LINE", 100)
    published = (FILES / "array.json").read_text()
    rows, file = pl.DataFrame(json.loads(published)), io.BytesIO()
    (rows.write_ipc if saving == "Arrow" else rows.write_ipc_stream)(file)
    saved = {
        "as published": published,
        "one line": rows.write_json(),
        "UTF-16": published.encode("utf-16"),
    }
    tables = read(tmp_path, {"a": saved.get(saving, file.getvalue())}, text_column="question")
    assert tables.columns.drop("sentence_id").equals(rows) and len(texts(tables)) == 6


@pytest.mark.parametrize("packed", [False, True])
def test_a_saved_dataset_has_its_splits_and_class_names(packed, tmp_path):
    folder = shutil.copytree(FILES / "saved_dataset", tmp_path / "saved")
    shutil.copy(next(folder.glob("test/*.arrow")), folder / "train/cache-0123456789abcdef.arrow")
    tables = case(shutil.make_archive(folder, "zip", folder) if packed else folder)

    assert tables.published_splits == ("train", "test")
    assert (tables.examples.filter(split="test").height, tables.examples.height) == (4, 12)
    good = {text for text, label in zip(texts(tables), labels(tables)) if label == "good"}  # noqa: B905
    assert good == set(LINES[1::2]) and set(labels(tables)) == {"good", "bad"}


def test_sheets():
    assert texts(case("three_sheets.xlsx", sheet="list 2"))[0] == "My aunt keeps bees."
    assert sorted(texts(case("three_sheets.xlsx", sheet="all"))) == sorted(LINES)
    assert sides(case("pairs_second_sheet.xlsx")) == sides(case("pairs_clean.csv"))[:7]


def test_files_and_sheets_of_pairs_are_tasks(tmp_path):
    rows = [["good", "bad"], ["I go", "I goes"]]
    for files, tasks in (
        (["case.csv", "verbs.csv"], ["case", "verbs"]),
        (["de/verbs.csv", "en/verbs.csv"], ["de", "en"]),
        (["test.csv", "train.csv"], ["pairs", "pairs"]),
    ):
        tables = read(tmp_path / tasks[0], dict.fromkeys(files, "good,bad\nI go,I goes\n"))
        assert tables.pairs["task"].to_list() == tasks
    tables = read(tmp_path / "book", {"a.xlsx": workbook(rows, rows)}, sheet="all")
    assert tables.pairs["task"].to_list() == ["Sheet1", "Sheet2"]


def test_alternating_lines_and_rows():
    expected = list(zip(LINES[1::2], LINES[::2], strict=True))
    assert sides(case("alternating_lines.txt", alternating="bad-first")) == expected
    assert sides(case("three_sheets.xlsx", alternating="good-first", sheet="all")) == expected


@pytest.mark.parametrize("name", ["text_thousands.txt", "text_chinese_ascii_comma.txt"])
def test_a_comma_in_every_line_makes_no_table(name):
    assert texts(case(name)) == (FILES / name).read_text().splitlines()


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("three_sheets.xlsx", {}, "--sheet all.*'List 1', 'List 2', 'List 3'"),
        ("three_sheets.xlsx", {"sheet": "4"}, "no sheet '4'"),
        ("pairs_clean.csv", {"sheet": "all"}, "--sheet is for"),
        (
            "pandas_numbered.csv",
            {"text_column": "4", "label_column": "2"},
            "numbers as column names",
        ),
        ("ragged_indent.penn", {"join_by": "item"}, "--join-by is for tables"),
        ("text_thousands.txt", {"alternating": "good-first"}, "has 3 rows"),
        ("text,n\na,1\n,1\nb,2\nc,2\n,3\nd,3\n", {"alternating": "good-first"}, "line 3"),
        ("text,n\na,1\nb,c,1\nd,1\n", {"join_by": "n"}, "line 3: .* would drop a word"),
        ("Notes\n" * 20 + "text,label\na,b\n", {}, "within the first 20 lines"),
        (json_lines({"text": {"en": "Hi"}, "n": 1}), {}, "the text is JSON"),
    ],
)
def test_what_would_be_a_guess_is_refused(file, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, {"a.csv": file}, **options) if "\n" in file else case(file, **options)
