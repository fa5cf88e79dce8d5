"""Tables and treebanks as pandas, R, Hugging Face and treebanks' publishers write them."""

import gzip
import json
from pathlib import Path

import polars as pl
import pytest

from features.corpora.options import ReadOptions
from features.corpora.readers import delimited
from features.corpora.reading import read_corpus
from features.errors import UserError
from tests.features.corpora.format_samples import forms, json_lines, notes, problems, read, texts

CASES = Path(__file__).parents[2] / "cases"


def case(name, **options):
    return read_corpus([CASES / name], ReadOptions(**options))


def labels(tables, task="labels"):
    return tables.examples.filter(task=task)["label"].to_list()


def test_equal_numbers_are_one_class():
    tables = case("labels/float_labels.csv")
    typed = pl.read_csv(CASES / "labels/float_labels.csv")["label"]
    assert labels(tables) == [str(int(number)) for number in typed]
    assert "Equal numbers" in notes(tables, "labels")


def test_na_among_numbers_is_left_out_and_counted():
    tables = case("labels/r_write.csv", strict=True)
    typed = pl.read_csv(CASES / "labels/r_write.csv", null_values="NA")["label"]
    assert labels(tables) == typed.drop_nulls().cast(str).to_list()
    assert tables.left_out["line"].to_list() == (typed.is_null().arg_true() + 2).to_list()


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("1 2.5 NaN null #N/A <NA>", "1 2.5"),
        ("1e3 1000 +2 2.0", "1e3 1e3 +2 +2"),
        ("EU NA None", "EU NA None"),
        ("007 7 NA", "007 7 NA"),
    ],
)
def test_what_a_column_holds(typed, kept, tmp_path):
    rows = "".join(f"t{n},{label}\n" for n, label in enumerate(typed.split()))
    assert labels(read(tmp_path, {"a.csv": "text,label\n" + rows})) == kept.split()


def test_a_split_of_minus_ones_is_unlabelled_and_another_is_tested():
    tables = case("labels/hidden_test_labels", text_column="sentence")
    rows = tables.examples.join(tables.sentences, on="sentence_id")
    assert set(labels(tables)) == {"0", "1"} and tables.published_splits == ("train", "dev")
    assert set(rows.filter(split="test")["source"]) == {"train-00000-of-00001.parquet"}
    assert tables.left_out.height == tables.sentences.height - rows.height > 0


@pytest.mark.parametrize("test", ["text,y\nc,\nd,\n", "text\nc\nd\n"])
def test_a_split_without_labels_is_unlabelled(test, tmp_path):
    files = {"train.csv": "text,y\na,x\nb,z\n", "test.csv": test}
    tables = read(tmp_path, files, label_column="y", strict=True)
    assert (labels(tables), tables.published_splits) == (["x", "z"], ("train",))
    assert sorted(texts(tables)) == list("abcd")


def test_minus_one_can_be_a_class(tmp_path):
    files = {"train.csv": "text,label\na,1\nb,-1\n", "test.csv": "text,label\nc,-1\n"}
    assert labels(read(tmp_path, files)) == ["-1", "1", "-1"]


def test_parallel_lists_label_each_word():
    tables = case("labels/hf_ner.jsonl", text_column="tokens", label_column="ner_tags")
    rows = map(json.loads, (CASES / "labels/hf_ner.jsonl").read_text().splitlines())
    expected = [(t, str(n)) for r in rows for t, n in zip(r["tokens"], r["ner_tags"], strict=True)]
    found = tables.examples.join(tables.words, on=["sentence_id", "word_id"], maintain_order="left")
    assert found["form", "label"].rows() == expected


TOKENS, TAGS = ["In", "New York", "City", " ", "it's"], ["O", "B-LOC", "I-LOC", "O", "O"]


@pytest.mark.parametrize("saving", ["jsonl", "pandas.csv", "numpy.csv"])
def test_iob_lists_give_spans(saving, tmp_path):
    rows = [{"text": TOKENS, "label": TAGS}] * 2 + [{"text": ["a", "b"], "label": ["O"]}]
    printed = pl.DataFrame([{key: repr(cell) for key, cell in row.items()} for row in rows])
    saved = {
        "jsonl": json_lines(*rows),
        "pandas.csv": printed.write_csv(),
        "numpy.csv": printed.select(pl.all().str.replace_all(",", "")).write_csv(),
    }
    tables = read(tmp_path, {f"a.{saving}": saved[saving]})
    first = tables.examples.filter(sentence_id=1)

    assert forms(tables)[0] == ["In", "New", "York", "City", "it's"]
    assert first.filter(task="labels")["word_id"].to_list() == [1, 2, 4, 5]
    assert first.filter(task="spans", label="LOC")["word_id", "end_word_id"].rows() == [(2, 4)]
    assert [reason for *_, reason in problems(tables)] == ["not as many labels as words"]


def test_a_text_that_looks_like_a_list_stays_as_written(tmp_path):
    assert texts(read(tmp_path, {"a.csv": "text,label\n\"['a', 'b']\",x\n"})) == ["['a', 'b']"]


def test_a_file_that_knows_no_quoting_keeps_its_quotes():
    tables = case("tables/quotes.tsv", pair_column="other")
    rows = [line.split("\t") for line in (CASES / "tables/quotes.tsv").read_text().splitlines()]
    assert texts(tables) == [f"{text} {other}" for text, other, _ in rows[1:]]
    assert len(rows) == 6 and "--quoting" in notes(tables)


@pytest.mark.parametrize(
    ("cell", "quoting", "text", "note"),
    [
        ('"Go."', None, "Go.", "--no-quoting"),
        ('"Go."', False, '"Go."', ""),
        ('"Say ""go""."', None, 'Say "go".', ""),
        ('"Go\nnow"', None, "Go\nnow", ""),
        ('"Go," I said.', None, '"Go," I said.', "--quoting"),
    ],
)
def test_quoting_is_decided_for_the_file(cell, quoting, text, note, tmp_path):
    tables = read(tmp_path, {"a.tsv": f"text\tlabel\n{cell}\ta\nplain\tb\n"}, quoting=quoting)
    assert texts(tables) == [text, "plain"]
    assert note in notes(tables) and bool(note) == bool(notes(tables))


def test_a_file_without_a_header():
    with pytest.raises(UserError, match=r"'The kettle boiled.'.* --no-header --text-column 2"):
        case("tables/no_header.tsv")
    for header in (None, False):
        tables = case("tables/no_header.tsv", text_column="4", label_column="2", header=header)
        assert texts(tables)[0] == "The kettle boiled." and labels(tables) == list("1110101")


def test_a_comma_within_quotes_does_not_make_a_table_prose(tmp_path):
    with pytest.raises(UserError, match="--no-header"):
        read(tmp_path, {"a.txt": 'tr,4,"Well, it rains"\nva,5,It pours\nte,4,It hums\n'})


def test_a_first_row_that_may_be_a_header_is_asked_about(tmp_path):
    files = {"a.csv": "review,mood\nFine,good\nPoor,bad\n"}
    with pytest.raises(UserError, match="--header or --no-header"):
        read(tmp_path, files, text_column="1", label_column="2")
    assert (
        labels(read(tmp_path, files, text_column="1", label_column="2", header=True))[0] == "good"
    )
    assert texts(read(tmp_path, files, text_column="1", label_column="mood")) == ["Fine", "Poor"]


def test_lines_above_the_header_are_counted(tmp_path):
    tables = read(tmp_path, {"a.csv": "My study\nMay\n\ntext,label\na,b\n"})
    assert "2 lines above the header" in notes(tables)


def test_long_cells_are_read_whole():
    assert case("tables/long_multiline.csv").sentences.height == 1201
    tables = case("tables/long_cell.csv.gz")
    expected = pl.read_csv(gzip.decompress((CASES / "tables/long_cell.csv.gz").read_bytes()))
    assert texts(tables) == expected["text"].to_list() and not problems(tables)


def test_a_row_beyond_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_ROW", 100)
    with pytest.raises(UserError, match="line 2: the row is longer than the limit of 100"):
        read(tmp_path, {"a.csv": 'text,label\n"' + "a line\n" * 20 + '",x\n'})


def test_rs_row_names_and_escapes(tmp_path):
    tables = case("tables/r_write_table.tsv")
    rows = (CASES / "tables/r_write_table.tsv").read_text().splitlines()[1:]
    assert texts(tables) == [row.split('"')[3] for row in rows]
    assert labels(tables) == [row[-1] for row in rows]
    escaped = '"text"\t"label"\n"1"\t"Say \\"go\\" to a\\b"\t0\n"2"\t"Stay"\t1\n'
    assert texts(read(tmp_path, {"a.tsv": escaped})) == ['Say "go" to a\\b', "Stay"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tables/pandas_default.json", 'pandas.*orient="records"'),
        ("tables/cyrillic_cp1251.csv", "--encoding"),
        ("treebanks/blank_forms.conllu", "ships without its text"),
    ],
)
def test_refusals_name_the_cause(name, message):
    with pytest.raises(UserError, match=message):
        case(name)


@pytest.mark.parametrize(("name", "task"), [("plus.conllup", "ner"), ("numbered.iob2", "chunks")])
def test_running_numbers_are_not_the_words(name, task):
    tables = case(f"treebanks/{name}")
    assert forms(tables)[0] == ["Maren", "rows", "home"] and not problems(tables)
    assert labels(tables, task) == ["PER", "O", "O", "LOC"]


def test_a_few_sentences_without_their_text_are_counted(tmp_path):
    blank = "1\t_\t_\tNOUN\t_\t_\t0\troot\t_\t_\n\n"
    tables = read(tmp_path, {"a.conllu": blank + blank.replace("_", "Owls", 1) * 2})
    assert problems(tables) == [(1, False, "the sentence ships without its text")]


@pytest.mark.parametrize("name", ["plural_verb_unmarked", "finite_without_verbform"])
def test_agreement_follows_the_guidelines(name):
    found = labels(case(f"treebanks/{name}.conllu"), "agreement")
    assert (len(found), found.count("Plur")) == (40, 20)


def test_an_ergative_subject_gives_no_agreement():
    tables = case("treebanks/ergative.conllu")
    reasons = tables.left_out.filter(task="agreement_gender")["reason"]
    assert not labels(tables, "agreement_gender")
    assert reasons.str.contains("ergative").sum() == tables.sentences["origin_id"].null_count()


def test_a_clause_without_a_finite_word_is_counted(tmp_path):
    treebank = (CASES / "treebanks/finite_without_verbform.conllu").read_text()
    tables = read(
        tmp_path, {"a.conllu": treebank.replace("Person=3|Tense=Past", "VerbForm=Part", 1)}
    )
    assert tables.left_out.filter(task="agreement")["reason"].to_list() == [
        "the clause has no word that is marked as finite"
    ]
