"""Whatever is written in a format is read back as it was."""

import csv
import io
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.features.corpora.format_samples import (
    LINZEN_HEADER,
    blimp_row,
    forms,
    json_lines,
    linzen_row,
    read,
)

seeded = settings(max_examples=15, derandomize=True, deadline=None, database=None)
# No lone quotes, brackets or backslashes, which treebanks escape.
plain_word = st.text("abZé字🙂\u0301\u200b#_,;.09", min_size=1, max_size=4)
any_word = plain_word | st.sampled_from(['"', 'a"b', "(", "\\", "NA", "[MASK]", "|"])


def sentences_of(word):
    return st.lists(st.lists(word, min_size=1, max_size=5), min_size=1, max_size=4)


def read_back(format, files):
    with tempfile.TemporaryDirectory() as folder:
        return read(Path(folder), files, corpus_format=format, strict=True)


def lines(pattern, sentences):
    return "".join(pattern.format(" ".join(words), len(words)) + "\n" for words in sentences)


@pytest.mark.slow
@seeded
@given(sentences_of(any_word))
def test_formats_with_a_sentence_a_line(sentences):
    assert forms(read_back("text", {"a": lines("{}", sentences)})) == sentences
    assert forms(read_back("senteval", {"a": lines("tr\tx\t{}", sentences)})) == sentences
    assert forms(read_back("xprobe", {"a": lines("{}\tx", sentences)})) == sentences


@pytest.mark.slow
@seeded
@given(sentences_of(any_word))
def test_agreement_formats(sentences):
    texts = [" ".join([*words, "is"]) for words in sentences]
    rows = [
        linzen_row('"' + text.replace('"', '""') + '"', "is", "VBZ", 1, len(text.split()))
        for text in texts
    ]
    for format, files in {
        "linzen": {"a": LINZEN_HEADER + "".join(rows)},
        "goldberg": {"a": lines("0\t{0} is\t{0} ***mask***\tis\tare", sentences)},
        "gulordava": {
            "a.text": lines("{} is <eos>", sentences),
            "a.gold": lines("{1}\tis\tare\t0", sentences),
        },
        "blimp": {"a": json_lines(*(blimp_row(t, t[:-2] + "are") for t in texts))},
    }.items():
        tables = read_back(format, files)
        assert forms(tables) == [[*words, "is"] for words in sentences], format
        assert tables.examples["word_id"].to_list() == [len(words) + 1 for words in sentences]


@seeded
@given(sentences_of(any_word | st.sampled_from(["New York", "\xa0", "a\u2028b"])))
def test_conllu(sentences):
    text = "".join(
        "".join(f"{n}\t{w}\t_\tX\t_\t_\t{n - 1}\tdep\t_\t_\n" for n, w in enumerate(words, 1))
        + "\n"
        for words in sentences
    )
    assert forms(read_back("conllu", {"a": text}))[: len(sentences)] == sentences


@seeded
# A first column of numerals would be taken for the words' running numbers.
@given(sentences_of(plain_word.filter(lambda word: not word.isdecimal())))
def test_treebank_formats(sentences):
    every = [word for words in sentences for word in words]
    assume(2 * sum(map(str.isdecimal, every)) < len(every))  # or they pass for running numbers
    columns = "\n".join("".join(f"{w} NN B-NP\n" for w in words) for words in sentences)
    trees = "".join("(S" + "".join(f"\n (NN {w})" for w in words) + ")\n" for words in sentences)
    for format, text in {"conll2000": columns, "trees": trees}.items():
        assert forms(read_back(format, {"a": text}))[: len(sentences)] == sentences
    text = " ".join(sentences[0])
    premise = json_lines({"sentence1": text, "sentence1_binary_parse": f"( {text} )"})
    assert forms(read_back("snli", {"a": premise})) == sentences[:1]


@seeded
@given(sentences_of(any_word), st.sampled_from("\t,;|"), st.sampled_from([" ", "\n", "\t", "\xa0"]))
def test_tables_as_a_csv_library_writes_them(sentences, delimiter, space):
    text = io.StringIO()
    rows = [(f"x{words[0]}", space.join(words), "end") for words in sentences]
    csv.writer(text, delimiter=delimiter).writerows([("label", "text", "more"), *rows])
    tables = read_back("table", {"a": text.getvalue()})
    assert forms(tables) == sentences
    assert tables.examples["label"].to_list() == [row[0] for row in rows]
