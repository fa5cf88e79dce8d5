"""The right values for each published format."""

import polars as pl
import pytest

from features.corpora.options import ReadOptions
from features.corpora.readers import verbs
from features.corpora.reading import read_corpus
from features.errors import UserError
from tests.features.corpora.format_samples import (
    LINZEN_HEADER,
    SAMPLES,
    blimp_row,
    conllu_rows,
    forms,
    json_lines,
    linzen_row,
    notes,
    problems,
    read,
    write,
)


def verb_rows(tables):
    """The word that each example points at, with its label, wrong form and counts."""
    rows = tables.examples.join(tables.words, on=["sentence_id", "word_id"], maintain_order="left")
    assert rows["form"].equals(rows["right_form"])
    assert set(rows["task"]) == {"agreement"}
    return rows.select(
        "form", "label", "wrong_form", "attractors", "intervening", "distance"
    ).rows()


def test_linzen(tmp_path):
    tables = read(tmp_path, SAMPLES["linzen"])
    assert forms(tables)[1][:4] == ["the", '"', "rules", '"']
    assert verb_rows(tables) == [
        ("closes", "Sing", "close", 1, 1, 4),
        ("vary", "Plur", "varies", 1, 2, 5),
        ("hunt", "Plur", "hunts", 0, 0, 1),
    ]


def test_linzen_rows_that_contradict_themselves(tmp_path):
    rows = [
        linzen_row("the owl 's here", "'s", "VBZ", 2, 3),
        linzen_row("owls hunt mice", "hunt", "VBP", 1, 3),
        linzen_row("owls hunt", "hunt", "VBZ", 1, 2),
        linzen_row("owls hunt", "hunt", "VBP", 1, 0),
    ]
    tables = read(tmp_path, {"agr.tsv": LINZEN_HEADER + "".join(rows)})
    assert verb_rows(tables) == [("'s", "Sing", None, 0, 0, 1)]
    assert problems(tables) == [
        (3, True, "the word at verb_index is not the verb"),
        (4, False, "the verb's form contradicts its tag"),
        (5, True, "verb_index is outside the sentence"),
    ]


@pytest.mark.parametrize(
    "pair",
    [
        "is/are",
        "Has/Have",
        "wasn't/weren't",
        "goes/go",
        "flies/fly",
        "dies/die",
        "plays/play",
        "passes/pass",
        "uses/use",
        "watches/watch",
        "aches/ache",
        "fixes/fix",
        "focuses/focus",
        "needs/need",
        "sings/sing",
        "quizzes/quiz",
    ],
)
def test_english_inflection(pair):
    one, many = pair.split("/")
    assert (verbs.number_of(one), verbs.number_of(many)) == ("Sing", "Plur")
    assert (verbs.other_number(one), verbs.other_number(many)) == (many, one)


def test_goldberg_also_after_a_spreadsheet_quoted_it(tmp_path):
    more = '2.0\t"the "" cats "" lie"\t"the "" cats "" ***mask***"\t"lie"\tlies\n'
    more += "0\tcats lie\tcats ***mask***\tlie\tlie\n0\tcats lie\tdogs ***mask***\tlie\tlies\n"
    tables = read(tmp_path, {"lgd.tsv": SAMPLES["goldberg"]["lgd.tsv"] + more})
    assert [row[:4] for row in verb_rows(tables)] == [
        ("is", "Sing", "are", 1),
        ("hunt", "Plur", "hunts", 0),
        ("vary", "Plur", "varies", 0),
        ("lie", "Plur", "lies", 2),
    ]
    assert [row[:2] for row in problems(tables)] == [(5, False), (6, True)]


def test_gulordava_counts_from_zero_and_drops_the_end_mark(tmp_path):
    tables = read(tmp_path, SAMPLES["gulordava"])
    assert forms(tables)[2] == ["it", "passes"]
    assert [row[:4] for row in verb_rows(tables)] == [
        ("is", "Sing", "are", 1),
        ("hunt", "Plur", "hunts", 0),
        ("passes", "Sing", "pass", 0),
    ]


def test_gulordava_needs_both_files_in_step(tmp_path):
    with pytest.raises(UserError, match=r"needs its verbs in verbs\.gold"):
        read(tmp_path, {"verbs.text": SAMPLES["gulordava"]["verbs.text"]})
    with pytest.raises(UserError, match=r"verbs\.text goes on at line 2"):
        read(tmp_path, {"verbs.gold": "5\tis\tare\t1\n"})


def test_blimp_cuts_only_the_verb_loose(tmp_path):
    unusable = json_lines(
        blimp_row("Al can.", "Als can.", two_prefix_prefix_good="Al"),
        blimp_row("Those cats", "Those cat", linguistics_term="other"),
        blimp_row("Al saw it.", "Al seen it."),
        blimp_row("The cats run.", "The cat run.", two_prefix_method=True),
    )
    tables = read(tmp_path, {"pairs.jsonl": SAMPLES["blimp"]["pairs.jsonl"] + unusable})
    assert forms(tables)[:2] == [["That", "café", "isn't", "open."], ["The", "owls", "fly", "."]]
    assert verb_rows(tables) == [
        ("isn't", "Sing", "aren't", None, None, None),
        ("fly", "Plur", "flies", None, None, None),
    ]
    assert [row[:2] for row in problems(tables)] == [(line, False) for line in range(3, 7)]
    assert tables.pairs["sentence_id"].to_list() == list(range(1, 7))


def test_conllu_keeps_syntactic_words_only(tmp_path):
    tables = read(tmp_path, SAMPLES["conllu"])
    assert forms(tables) == [["The", "café", "'s", "shut"], ["Owls", "hunt"]]
    assert tables.words["head"].to_list() == [2, 4, 4, 0, 2, 0]
    assert tables.sentences.select("text", "document", "genre", "line").rows() == [
        ("The café's shut", "GUM_news_owls", "news", 3),
        ("Owls hunt", "GUM_news_owls", "news", 10),
    ]
    assert tables.published_splits == ("dev",)


@pytest.mark.parametrize(
    ("heads", "fault"),
    [("032", "cycle"), ("231", "no root"), ("001", "several roots"), ("019", "outside")],
)
def test_a_broken_dependency_tree_keeps_its_words(heads, fault, tmp_path):
    rows = conllu_rows(*(f"{n} w{n} X {head} dep" for n, head in enumerate(heads, 1)))
    tables = read(tmp_path, {"a.conllu": rows})
    assert tables.words.select("form", "head").rows() == [("w1", None), ("w2", None), ("w3", None)]
    [(line, malformed, reason)] = problems(tables)
    assert (line, malformed) == (1, True) and fault in reason


def test_a_missing_conllu_line_loses_only_its_sentence(tmp_path):
    rows = conllu_rows("1 a X 0 root", "3 c X 1 dep") + conllu_rows("1 ok X _ _")
    tables = read(tmp_path, {"a.conllu": rows})
    assert forms(tables) == [["ok"]]
    assert problems(tables) == [(2, True, "word ids do not count up from 1")]


def test_conll2000_undoes_escapes_and_gives_chunks(tmp_path):
    tables = read(tmp_path, SAMPLES["conll2000"])
    assert forms(tables) == [["The", "café", "costs", "#", "1/2"], ["(", "Owls", "hunt", ")"]]
    chunks = tables.examples.filter(task="chunks", sentence_id=1)
    assert chunks.select("word_id", "end_word_id", "label").rows() == [
        (1, 2, "NP"),
        (3, 3, "VP"),
        (4, 5, "NP"),
    ]


@pytest.mark.parametrize(
    ("text", "first_word"),
    [
        ("Ann\tB-PER\nleft\tO\n", ("Ann", None, "B-PER", None)),
        ("Ann NNP\nleft VBD\nthe DT\ninn NN\n", ("Ann", "NNP", None, None)),
        (
            "-DOCSTART- -X- -X- O\n\nAnn NNP B-NP B-PER B-A0\nleft VBD B-VP O O\n",
            ("Ann", "NNP", "B-NP", "ner=B-PER|column5=B-A0"),
        ),
    ],
)
def test_other_column_layouts(text, first_word, tmp_path):
    words = read(tmp_path, {"a.txt": text}).words
    assert words.select("form", "xpos", "chunk", "misc").row(0) == first_word


def test_bad_columns_and_broken_tags_are_reported(tmp_path):
    text = SAMPLES["conll2000"]["train.txt"] + "\nIt PRP B-NP\nhums\n\nWe PRP O\ngo VBP I-VP\n"
    tables = read(tmp_path, {"train.txt": text})
    assert [row[:2] for row in problems(tables)] == [(13, True), (15, True)]
    assert forms(tables)[2] == ["We", "go"]


def test_trees(tmp_path):
    tables = read(tmp_path, SAMPLES["trees"])
    assert forms(tables) == [["The", "café", "shuts"], ["Go", ")"], ["Owls"]]
    assert tables.sentences["tree"][1] == "(S (VP (VB Go) (-RRB- -RRB-)))"
    assert tables.sentences["line"].to_list() == [1, 6, 7]


LAYOUTS = {
    "one line": "(S (NP (NN {0})) (VP (VBZ is)))\n",
    "indented": "(ROOT\n  (S\n    (NP (NN {0}))\n    (VP (VBZ is))))\n",
    "spaced": "( (S\n    (NP (NN {0}) )\n    (VP (VBZ is) )))\n\n",
    "flush": "(ROOT\n(S\n(NP (NN {0}))\n(VP (VBZ is))))\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("broken", ["(x", "x)"])
def test_an_unbalanced_bracket_loses_only_its_tree(layout, broken, tmp_path):
    text = "".join(LAYOUTS[layout].format(word) for word in ("a", broken, "b", "c"))
    tables = read(tmp_path, {"a.mrg": text})
    assert tables.sentences["text"].to_list() == ["a is", "b is", "c is"]
    assert problems(tables) == [(LAYOUTS[layout].count("\n") + 1, True, "unbalanced brackets")]


def test_snli(tmp_path):
    files = SAMPLES["snli"] | {
        "snli_1.0_dev.txt": "gold_label\tsentence1\n",
        "snli_1.0_test.jsonl": json_lines(
            {"sentence1": "A dog barks.", "sentence1_binary_parse": "( ( A cat ) ( barks . ) )"},
            {"sentence1": "A café shuts.", "sentence1_binary_parse": "( ( A café ) ( shuts . ) )"},
        ),
    }
    tables = read(tmp_path, files)
    assert forms(tables) == [["A", "café", "shuts", "."], ["Owls", "(", "two", ")"]]
    assert tables.sentences["tree"][0] == "(X (X (X A) (X café)) (X (X shuts) (X .)))"
    assert problems(tables) == [
        (1, True, "the parse disagrees with its sentence"),
        (2, False, "the premise was already read in another split"),
    ]
    assert "snli_1.0_dev.txt was skipped" in notes(tables)


def test_senteval_knows_no_quoting_and_takes_the_last_field(tmp_path):
    tables = read(tmp_path, SAMPLES["senteval"] | {"Bigram Shift.txt": "te\tI\tWe left .\n"})
    rows = tables.examples.join(tables.sentences, on="sentence_id", maintain_order="left")
    assert rows.select("task", "label", "text").row(0) == ("bigram_shift", "I", "We left .")
    assert rows.filter(task="past_present").select("split", "label", "text").rows() == [
        ("train", "PAST", '" The café shut .'),
        ("train", "PRES", 'Owls hunt . "'),
        ("dev", "PRES", "It hums ."),
        ("test", "PAST", "We left ."),
    ]


def numbered(numbers):
    return "".join(f"Sentence {n} .\t{n % 2}\n" for n in numbers)


def test_a_row_of_totals_is_no_example_of_a_sentence_task(tmp_path):
    files = {
        "xprobe": {"depth/te.txt": "Owls hunt .\t3\nTotal silence .\t4\nTotal\t7\n"},
        "senteval": {"depth.txt": "te\t3\tOwls hunt .\nte\t4\tTotal silence .\nTotal\t7\t\n"},
    }
    for name, own in files.items():
        (tmp_path / name).mkdir()
        tables = read(tmp_path / name, own)
        assert sorted(tables.examples["label"]) == ["3", "4"]
        assert tables.left_out["line", "malformed"].rows() == [(3, False)]


def test_xprobe_keeps_a_shared_sentence_but_merges_copies(tmp_path):
    files = {
        "leaky/va.txt": numbered(range(100)),
        "leaky/te.txt": numbered(range(99, 200)),
        "copied/va.txt": numbered(range(100)),
        "copied/te.txt": numbered(reversed(range(100))),
        "half/tr.txt": numbered(range(100, 200)),
        "half/va.txt": numbered(range(100)),
        "half/te.txt": numbered(range(100)),
    }
    tables = read(tmp_path, files)
    rows = tables.examples.join(tables.sentences.drop("split"), on="sentence_id")
    assert rows.filter(task="leaky", text="Sentence 99 .")["split"].n_unique() == 2
    assert "no training split" in notes(tables, "leaky")
    for task, size in {"copied": 100, "half": 200}.items():
        its = rows.filter(task=task)
        assert its.height == its["text"].n_unique() == size
        assert its["split"].n_unique() == 3
        assert "dev and test splits are copies" in notes(tables, task)
    assert rows.filter(pl.col("task") == "half", split="train").height == 100


def test_one_task_in_two_languages_is_not_merged(tmp_path):
    with pytest.raises(UserError, match="both give the task tense"):
        read(tmp_path, {"de/tense/te.txt": numbered([1]), "en/tense/te.txt": numbered([2])})


def test_a_text_file_read_as_text_leaves_its_gold_file_alone(tmp_path):
    path = write(tmp_path, SAMPLES["gulordava"]) / "verbs.text"
    assert read_corpus([path], ReadOptions(corpus_format="text")).sentences.height == 3


def test_text_is_split_at_white_space_only(tmp_path):
    assert forms(read(tmp_path, SAMPLES["text"])) == [
        ["The", "café", "shut,", "at", "last."],
        ["Owls", "hunt", "–", "€5", "a", "night!"],
        ["(So", "it", "goes.)"],
    ]
