"""A user's own table of labels, as spreadsheets and scripts save it."""

import io

import openpyxl
import polars as pl
import pytest

from features.errors import UserError
from tests.features.corpora.format_samples import (
    SAMPLES,
    content,
    forms,
    json_lines,
    notes,
    problems,
    read,
)

HEADER = ("text", "label", "split")
ROWS = [
    ("The café, alas, shut.", "NA", "train"),
    ('Owls "hunt"', "007", "dev"),
    ("It hums; we left", "None", "test"),
    ("Fine", "NA", "train"),
]


def joined(delimiter, rows, quote=True):
    cell = (lambda text: '"' + text.replace('"', '""') + '"') if quote else str
    return "".join(delimiter.join(map(cell, row)) + "\n" for row in rows)


def workbook(*worksheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for rows in worksheets:
        worksheet = book.create_sheet()
        for row in rows:
            worksheet.append(row)
    book.save(saved)
    return saved.getvalue()


def parquet(rows):
    saved = io.BytesIO()
    pl.DataFrame(rows, schema=HEADER, orient="row").write_parquet(saved)
    return saved.getvalue()


SHORT_SPLITS = {"train": "TR", "dev": "Valid", "test": " te "}
SAVED = {
    "semicolons.csv": joined(";", [HEADER, *ROWS]),
    "excel-hint.csv": "sep=;\n" + joined(";", [HEADER, *ROWS]),
    "spaced.csv": joined(", ", [HEADER, *ROWS]),
    "quoted.tsv": joined("\t", [HEADER, *ROWS]),
    "unquoted.txt": joined("\t", [HEADER, *ROWS], quote=False),
    "header.csv": joined(",", [(" TEXT", "Label ", "Split"), *ROWS]),
    "title.txt": "Text\nMy study, 2 May\n\n" + joined(",", [HEADER, *ROWS]),
    "empty-rows.csv": joined(",", [HEADER, ROWS[0], ("", "", ""), *ROWS[1:], ()]),
    "empty-columns.csv": joined(",", [("", *row, "") for row in [HEADER, *ROWS]]),
    "reordered.tsv": joined("\t", [row[::-1] for row in [HEADER, *ROWS]], quote=False),
    "splits.csv": joined(",", [HEADER, *((*row[:2], SHORT_SPLITS[row[2]]) for row in ROWS)]),
    "aligned.txt": "".join(f"{t:30} | {n:5} | {s}\n" for t, n, s in [HEADER, *ROWS]),
    "rows.jsonl": json_lines(*(dict(zip(HEADER, row, strict=True)) for row in ROWS)),
    "rows.parquet": parquet(ROWS),
    "book.xlsx": workbook([["Notes"]], [["My study"], [], ["Text", *HEADER[1:]], *ROWS, []]),
}


def test_labels_stay_as_typed(tmp_path):
    tables = read(tmp_path, SAMPLES["table"])
    rows = tables.examples.join(tables.sentences, on="sentence_id", maintain_order="left")
    assert rows.select(HEADER).rows() == ROWS
    assert set(rows["task"]) == {"labels"}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_corpus(name, tmp_path):
    expected = content(read(tmp_path / "plain", SAMPLES["table"]))
    assert content(read(tmp_path / "saved", {name: SAVED[name]})) == expected


@pytest.mark.parametrize(
    ("typed", "labels", "note"),
    [
        (["1,5", "-2", "1.200,25", "1 200"], ["1.5", "-2", "1200.25", "1200"], "decimal comma"),
        (["1,5", "high"], ["1,5", "high"], ""),
        (["1,200", "950"], ["1,200", "950"], "decimals or thousands"),
        (["pos", "Pos"], ["pos", "Pos"], "two classes"),
    ],
)
def test_numbers_and_spellings(typed, labels, note, tmp_path):
    tables = read(tmp_path, {"a.csv": "text;label\n" + "".join(f"x;{n}\n" for n in typed)})
    assert tables.examples["label"].to_list() == labels
    assert note in notes(tables, "labels")


def test_json_numbers_stay_as_typed(tmp_path):
    text = '{"text": "a", "label": 1.50}\n{"text": ["b", "c"], "label": true}\n'
    tables = read(tmp_path, {"a.jsonl": text})
    assert tables.examples["label"].to_list() == ["1.50", "true"]
    assert forms(tables) == [["a"], ["b", "c"]]


def test_a_stray_quote_swallows_no_rows(tmp_path):
    rows = [("text", "label"), ('"Open', "a"), ("plain", "b"), ('shut"', "c")]
    tables = read(tmp_path / "tsv", {"a.tsv": joined("\t", rows, quote=False)})
    assert forms(tables) == [['"Open'], ["plain"], ['shut"']]
    with pytest.raises(UserError, match=r"line 2: a quotation mark .* --no-quoting"):
        read(tmp_path / "csv", {"a.csv": 'text,label\n"Open,a\nplain,b\n"x, y",c\n'})
    tables = read(tmp_path / "csv", {"a.csv": 'text,label\n"Go" now,a\nplain,b\n"x, y",c\n'})
    assert tables.sentences["text"].to_list() == ["plain", "x, y"]
    assert problems(tables) == [(2, True, "a misplaced quotation mark")]


def test_bad_rows_are_reported(tmp_path):
    bad = "a, b,x,train\nc,,dev\nd,x,holdout\ntext,label,split\nTotal,12,\n"
    tables = read(tmp_path, {"a.csv": SAMPLES["table"]["reviews.csv"] + bad})
    assert problems(tables) == [
        (6, True, "not the header's 3 fields"),
        (7, True, "the label is empty"),
        (8, True, "the split is not train, dev or test"),
        (9, False, "repeats the header"),
        (10, False, "a spreadsheet's row of totals"),
    ]


@pytest.mark.parametrize(
    ("text", "target", "words", "ids"),
    [
        ("By the (bank), then.", "bank", "By the ( bank ), then.", (4, None)),
        ("Banks bank there.", "bank", "Banks bank there.", (2, None)),
        ("Bank on it.", "bank", "Bank on it.", (1, None)),
        ("I bank at a bank.", "5", "I bank at a bank .", (5, None)),
        ("In New  York, yes.", "New York", "In New York , yes.", (2, 3)),
        ("In New York, yes.", "2-3", "In New York , yes.", (2, 3)),
        ("I own 2 cats.", "#2", "I own 2 cats.", (2, None)),
        ("Built in 1999.", "1999", "Built in 1999 .", (3, None)),
    ],
)
def test_targets(text, target, words, ids, tmp_path):
    files = {"a.csv": joined(",", [("text", "label", "Word"), (text, "x", target)])}
    tables = read(tmp_path, files, target_column="word")
    assert forms(tables) == [words.split()]
    assert tables.examples.select("word_id", "end_word_id").row(0) == ids


@pytest.mark.parametrize(
    ("target", "message"),
    [("bank", "more than once"), ("ban", "neither"), ("9", "neither"), ("2", "put # before")],
)
def test_a_target_is_never_guessed(target, message, tmp_path):
    with pytest.raises(UserError, match=f"line 2: the target .*{message}"):
        read(tmp_path, {"a.csv": f"text,w\nI bank 2 at a bank,{target}\n"}, target_column="w")


def test_positions_that_count_from_zero_are_refused(tmp_path):
    rows = "text,label,w\nold cats sleep,a,1\nold dogs sleep,b,2\n"
    with pytest.raises(UserError, match=r"line 4: .*count from 1"):
        read(tmp_path, {"a.csv": f"{rows}cats sleep,a,0\n"}, target_column="w")
    tables = read(tmp_path, {"a.csv": f"{rows}cats scored 0,a,0\n"}, target_column="w")
    assert tables.examples["word_id"].to_list() == [1, 2, 3]


def test_pairs_and_groups(tmp_path):
    rows = [("Premise", "then", "gold", "author"), *((f"P {n}.", "H.", "x", "Ann") for n in "abcd")]
    options = {"text_column": "premise", "pair_column": "then", "label_column": "gold"}
    tables = read(tmp_path, {"a.csv": joined(",", rows)}, group_column="author", **options)
    assert forms(tables)[0] == ["P", "a.", "H."]
    assert set(tables.sentences["pair_start"]) == {3}
    assert tables.examples.select("group", "split").unique()["group"].to_list() == ["Ann"]


def test_without_labels_it_is_still_a_corpus(tmp_path):
    tables = read(tmp_path / "two", {"a.csv": "text,stars\nFine,3\n"})
    assert (tables.sentences.height, tables.examples.height) == (1, 0)
    assert "'text', 'stars'" in notes(tables, "labels")
    assert forms(read(tmp_path / "one", {"a.csv": "text\nWell, yes\n"})) == [["Well,", "yes"]]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a.txt": "review,stars\nFine,3\nBad,1\n"}, {}, "no column 'text'.*'review', 'stars'"),
        (SAMPLES["table"], {"label_column": "y"}, "no column 'y'.*'label'.*--label-column"),
        ({"a.csv": "text,label,Label\na,b,c\n"}, {}, "more than one column 'label'"),
        ({"a.parquet": parquet(ROWS)[:-20]}, {}, "cannot be read as Parquet"),
        ({"a.xlsx": workbook([])}, {}, "empty workbook"),
    ],
)
def test_refusals(files, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, files, **options)
