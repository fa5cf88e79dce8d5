"""A sentence's text is what was written, and its words are ranges of its characters."""

import csv
import io
import json

import polars as pl
import pytest

from features.corpora.offsets import find_words
from features.errors import UserError
from tests.features.corpora.format_samples import (
    SAMPLES,
    covered,
    forms,
    json_lines,
    notes,
    read,
    texts,
)

TEXTS = ["Q: Is it on?  \nA:", "def f(r):\n    return r\n", "  two  blanks ", "two blanks"]


def as_csv(*rows):
    saved = io.StringIO()
    csv.writer(saved, lineterminator="\n").writerows(rows)
    return saved.getvalue()


def treebank(*rows, text=None):
    """Rows of "id form misc"."""
    lines = [f"{i}\t{form}" + "\t_" * 7 + f"\t{misc}\n" for i, form, misc in map(str.split, rows)]
    return {"a.conllu": (f"# text = {text}\n" if text else "") + "".join(lines)}


@pytest.mark.parametrize("format", SAMPLES)
def test_every_word_is_its_characters(format, tmp_path):
    tables = read(tmp_path, SAMPLES[format])
    assert covered(tables) == tables.words["form"].to_list()
    assert tables.columns["sentence_id"].equals(tables.sentences["sentence_id"])
    assert (tables.columns.width > 1) == (format in ("table", "blimp"))


@pytest.mark.parametrize("saving", ["csv", "windows.csv", "jsonl", "parquet"])
def test_a_table_keeps_its_white_space(saving, tmp_path):
    table = as_csv(("text", "label"), *((text, " x") for text in TEXTS))
    pl.DataFrame({"text": TEXTS, "label": " x"}).write_parquet(parquet := io.BytesIO())
    saved = {
        "csv": table,
        "windows.csv": table.replace("\n", "\r\n"),
        "jsonl": json_lines(*({"text": text, "label": " x"} for text in TEXTS)),
        "parquet": parquet.getvalue(),
    }
    tables = read(tmp_path, {f"a.{saving}": saved[saving]})

    assert texts(tables) == tables.columns["text"].to_list() == TEXTS
    assert covered(tables) == " ".join(TEXTS).split()
    assert set(tables.examples["label"]) == {"x"}
    assert tables.sentences[2:]["sort_key", "split"].n_unique() == 1


def test_padding_that_the_header_shows_is_layout(tmp_path):
    tables = read(tmp_path / "padded", {"a.csv": 'label, text\nx, one  two\ny, "  three"\n'})
    assert texts(tables) == ["one  two", "  three"]
    tables = read(tmp_path / "plain", {"a.csv": 'label,text\nx, one\ny, "two, three" \n'})
    assert texts(tables) == [" one", "two, three"]


def test_plain_text_keeps_all_but_trailing_blanks(tmp_path):
    assert texts(read(tmp_path, {"a.txt": "  Owls  hunt. \t\nSo.\n"})) == ["  Owls  hunt.", "So."]


@pytest.mark.parametrize(
    ("text", "target", "words"),
    [
        ("The bank's door.", "bank", ["The", "bank", "'s", "door."]),
        ("An embankment,\n  a bank.", "bank", ["An", "embankment,", "a", "bank", "."]),
        ("我去银行存钱。", "银行", ["我去", "银行", "存钱。"]),
        ("银行家 在 银行", "银行", ["银行家", "在", "银行"]),
        ("我用iPhone拍照", "iPhone", ["我用", "iPhone", "拍照"]),
        ("ไปธนาคารวันนี้", "ธนาคาร", ["ไป", "ธนาคาร", "วันนี้"]),
        ("बैंकों में बैंक।", "बैंक", ["बैंकों", "में", "बैंक", "।"]),
    ],
)
def test_marking_a_target_changes_no_character(text, target, words, tmp_path):
    files = {"a.csv": as_csv(("text", "label", "word"), (text, "x", target))}
    tables = read(tmp_path, files, target_column="word")

    assert texts(tables) == [text] and covered(tables) == words == forms(tables)[0]
    assert words[tables.examples["word_id"][0] - 1] == target


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [("An embankment.", "bank", "neither"), ("银行，我去银行存钱", "银行", "more than once")],
)
def test_a_target_inside_a_word_or_in_two_places_is_not_taken(text, target, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, {"a.csv": f"text,word\n{text},{target}\n"}, target_column="word")


def test_a_pair_gives_back_both_texts(tmp_path):
    pair = ("It rains. ", "  So it\nis wet.")
    tables = read(tmp_path, {"a.csv": as_csv(("text", "then"), pair)}, pair_column="then")
    text, start, word_id = tables.sentences["text", "pair_char_start", "pair_start"].row(0)

    assert (text[: start - 1], text[start:]) == pair
    assert covered(tables)[word_id - 1] == "So"


GERMAN = ("1 Geh _", "2-3 zum _", "2 zu _", "3 dem _", "4 Zug SpaceAfter=No", "5 ! _")
ENGLISH = ("1-2 Don't SpacesAfter=\\s\\n", "1 Do _", "2 n't _", "3 go SpaceAfter=No", "4 . _")


@pytest.mark.parametrize(
    ("rows", "given", "text", "words"),
    [
        (GERMAN, None, "Geh zum Zug!", "Geh zum zum Zug !"),
        (GERMAN, "Geh  zum Zug!", "Geh  zum Zug!", "Geh zum zum Zug !"),
        (GERMAN, "Go to the train!", "Geh zum Zug!", "Geh zum zum Zug !"),
        (ENGLISH, None, "Don't \ngo.", "Do n't go ."),
        (("1 猫 _", "2 が _"), "猫が", "猫が", "猫 が"),
        (("1 a _", "2 b _"), None, "a b", "a b"),
    ],
)
def test_a_treebank_gives_its_surface_text(rows, given, text, words, tmp_path):
    tables = read(tmp_path, treebank(*rows, text=given))

    assert texts(tables) == [text] and covered(tables) == words.split()
    assert ("cannot be found in the text" in notes(tables)) == (given not in (None, text))


def test_a_parse_that_rewrites_marks_points_at_the_marks_as_written(tmp_path):
    premises = {
        "A “dog” (old) – in the U.S.": "( A `` dog '' -LRB- old -RRB- -- in the U.S. . )",
        "Cats & dogs": "( Cats + dogs )",
    }
    rows = ({"sentence1": text, "sentence1_binary_parse": tree} for text, tree in premises.items())
    tables = read(tmp_path, {"a.jsonl": json_lines(*rows)})

    assert " ".join(covered(tables)) == "A “ dog ” ( old ) – in the U.S. . Cats + dogs"
    assert texts(tables) == ["A “dog” (old) – in the U.S.", "Cats + dogs"]
    assert "In 1 sentence the words cannot be found" in notes(tables)


def test_words_are_not_looked_for_further_on():
    assert find_words("zum dem", ["zu", "dem"]) is None
    assert find_words("a b c", ["a", "b"]) is None


def test_every_column_is_kept_under_its_name(tmp_path):
    row = {"Text": ["a", "b"], "tags": [0, 1.5], "about": {"n": 1}, "n": 7, "sentence_id": "s1"}
    files = {"a.jsonl": json_lines(row), "b.csv": ",text,n,n\n0,c,8,9\n"}
    tables = read(tmp_path, files)

    assert texts(tables) == ["a b", "c"]
    assert tables.columns.to_dict(as_series=False) == {
        "sentence_id": [1, 2],
        "Text": ['["a", "b"]', "c"],
        "tags": ["[0, 1.5]", None],
        "about": ['{"n": 1}', None],
        "n": ["7", "8"],
        "sentence_id_2": ["s1", None],
        "n_2": [None, "9"],
    }


@pytest.mark.parametrize("saving", ["csv", "jsonl", "parquet"])
def test_a_conversation_is_read_at_its_last_message(saving, tmp_path):
    turns = [("user", "Hi"), ("assistant", "Yes?"), ("user", "Is it\n wet?"), ("assistant", "No")]
    messages = [{"role": role, "content": content} for role, content in turns]
    rows = [{"messages": messages, "label": "a"}, {"messages": messages[1:2], "label": "b"}]
    pl.DataFrame(rows).write_parquet(parquet := io.BytesIO())
    saved = {
        "csv": as_csv(rows[0], *((json.dumps(row["messages"]), row["label"]) for row in rows)),
        "jsonl": json_lines(*rows),
        "parquet": parquet.getvalue(),
    }
    tables = read(tmp_path, {f"a.{saving}": saved[saving]})

    assert texts(tables) == ["No", "Yes?"] and tables.examples["label"].to_list() == ["a", "b"]
    assert json.loads(tables.columns["messages"][0]) == messages
