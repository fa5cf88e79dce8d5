from statistics import mean

from features.corpora.derive.tasks import with_derived_tasks
from features.corpora.records import LeftOut, Word
from tests.features.corpora.derive.treebanks import annotated, bracketed, examples, note, sample


def tagged(chunks, misc="_ _ _ _", line=1):
    columns = zip("abcd", chunks.split(), misc.split(), strict=True)
    words = [Word(form, chunk=chunk, misc=rest) for form, chunk, rest in columns]
    return annotated(words, "own.txt", line)


def spans(records, task):
    return [(e.word_id, e.end_word_id, e.label) for _, e in examples(records, task)]


def test_chunks_and_further_columns_are_tasks():
    sentence = tagged("B-NP I-NP O O", "ner=O|Gloss=x ner=B-PER|Gloss=I-see ner=O|Gloss=y _")
    records = list(with_derived_tasks([sentence]))
    assert spans(records, "chunks") == [(1, 2, "NP"), (3, 4, "O")]
    assert spans(records, "ner") == [(1, 1, "O"), (2, 2, "PER"), (3, 4, "O")]
    assert not spans(records, "Gloss")
    assert "needs bracketed trees" in note(records, "constituents")


def test_broken_tags_cost_only_that_sentence_and_column():
    broken = tagged("B-NP O I-VP O", "ner=B-PER ner=O ner=O ner=O", line=6)
    records = list(with_derived_tasks([tagged("B-NP B-VP B-NP I-NP"), broken]))
    (left_out,) = [record for record in records if isinstance(record, LeftOut)]
    assert (left_out.source, left_out.line, left_out.task) == ("own.txt", 6, "chunks")
    assert left_out.malformed
    assert left_out.text.startswith("word 3, 'c': I-VP")
    assert len(spans(records, "chunks")) == 3
    assert {example.task for example in broken.examples} == {"ner", "ner_random"}


def test_constituents_have_one_plain_label_and_are_not_the_sentence():
    tree = "(ROOT (S (NP-SBJ-1 (NNS Cats)) (VP (VBP like) (S (VP (TO to) (VB nap)))) (. .)))"
    records = list(with_derived_tasks([bracketed(tree)]))
    assert spans(records, "constituents") == [(1, 1, "NP"), (2, 4, "VP"), (3, 4, "VP"), (5, 5, "O")]


def test_random_spans_are_not_real_ones_but_about_as_long():
    for task in ("chunks", "constituents"):
        real = {
            (s, e.word_id, e.end_word_id) for s, e in examples(sample(), task) if e.label != "O"
        }
        drawn = [(s, e.word_id, e.end_word_id) for s, e in examples(sample(), f"{task}_random")]
        assert len(set(drawn) - real) == len(drawn) > 1000
        assert all(1 <= first <= last <= len(s.words) for s, first, last in drawn)
        lengths = [mean(last - first + 1 for _, first, last in found) for found in (real, drawn)]
        assert abs(lengths[0] / lengths[1] - 1) < 0.15
