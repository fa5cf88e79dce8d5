import polars as pl

from features.corpora import tabulate as module
from features.corpora.records import Example, Sentence, Word
from features.corpora.splits import completed_split, sort_key
from features.corpora.tables import SCHEMAS
from features.corpora.tabulate import tabulate
from tests.features.corpora.format_samples import content, notes


def sentence(text, split=None, *examples, line=1, origin=None):
    return Sentence(
        text.split(), text, "a.txt", line, split, origin=origin, examples=list(examples)
    )


def many(count, split, task="t", group=lambda n: None):
    return [
        sentence(f"{split} {task} {n}", split, Example(task, "x", group=group(n)), line=n)
        for n in range(count)
    ]


def test_no_records_give_empty_tables():
    tables = tabulate([], "text")
    assert all(getattr(tables, name).schema == schema for name, schema in SCHEMAS.items())


def test_ids_order_and_splits_follow_the_words():
    tables = tabulate(many(50, None), "text")
    texts = tables.sentences["text"].to_list()
    assert tables.sentences["sentence_id"].to_list() == list(range(1, 51))
    assert tables.examples["example_id"].to_list() == list(range(1, 51))
    assert tables.sentences["sort_key"].to_list() == [sort_key(text.split()) for text in texts]
    assert tables.sentences["split"].to_list() == [completed_split(t, None, ()) for t in texts]
    assert tables.examples["split"].equals(tables.sentences["split"])
    assert "no splits" in notes(tables, "t")


def test_each_task_completes_its_own_splits():
    whole = [s for split in ("train", "dev", "test") for s in many(40, split, "whole")]
    tables = tabulate(whole + many(100, "dev", "part") + many(40, "test", "part"), "xprobe")
    sizes = {row[:2]: row[2] for row in tables.examples.group_by("task", "split").len().rows()}
    assert [sizes["whole", split] for split in ("train", "dev", "test")] == [40, 40, 40]
    assert sizes["part", "test"] == 40 and sizes["part", "train"] > sizes["part", "dev"] > 0
    assert notes(tables, "whole") == "" and "no training split" in notes(tables, "part")


def test_a_group_stays_in_one_split():
    examples = tabulate(many(200, None, group=lambda n: f"g{n % 20}"), "table").examples
    assert examples.select("group", "split").n_unique() == 20
    assert examples["split"].n_unique() == 3


def test_a_perturbed_sentence_shares_its_origins_split():
    originals = many(30, None)
    swapped = [sentence(s.text[::-1], None, Example("swap", "I"), origin=s) for s in originals]
    tables = tabulate([*originals, *swapped], "conllu")
    first, last = tables.sentences.head(30), tables.sentences.tail(30)
    assert first["origin_id"].null_count() == 30
    assert last["origin_id"].to_list() == first["sentence_id"].to_list()
    assert last["split"].to_list() == first["split"].to_list()
    assert tables.examples.filter(task="swap")["split"].to_list() == first["split"].to_list()


def test_sentences_without_a_split_among_others_are_reported():
    tables = tabulate([*many(5, "train"), *many(5, "test"), *many(3, None)], "table")
    assert tables.sentences.filter(pl.col("split").is_null()).is_empty()
    assert all(fact in notes(tables) for fact in ("No split", "3 sentences", "a.txt, line 0"))


def test_the_chunk_size_changes_nothing(monkeypatch):
    records = many(20, None)
    records[13].words = [Word(form, "late") for form in records[13].forms]
    expected = content(tabulate(records, "text"))
    monkeypatch.setattr(module, "CHUNK_WORDS", 7)
    assert content(tabulate(records, "text")) == expected
