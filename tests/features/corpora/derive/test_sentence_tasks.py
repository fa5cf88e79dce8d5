"""The guards of the ten tasks, on the sample with each kind of annotation."""

from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from features.corpora.derive.sentence_tasks import TASKS
from features.corpora.derive.tasks import with_derived_tasks
from features.corpora.records import Word
from features.corpora.splits import SPLITS
from features.corpora.tabulate import tabulate
from tests.features.corpora.derive.treebanks import (
    annotated,
    bracketed,
    examples,
    note,
    originals,
    sample,
)

PERTURBING = ["bigram_shift", "odd_man_out", "coordination_inversion"]


@pytest.fixture(scope="module", params=["dependencies", "trees"])
def records(request):
    if request.param == "trees":
        return list(with_derived_tasks(bracketed(sentence.tree) for sentence in originals()))
    return list(with_derived_tasks(replace(s, tree=None, examples=[]) for s in originals()))


def forms(sentence):
    return sentence.forms


def perturbed(records, task):
    found = [(forms(s), forms(s.origin)) for s, _ in examples(records, task) if s.origin]
    assert len(found) > 100
    return found


@pytest.mark.parametrize("task", TASKS)
def test_classes_are_equal_in_every_split(records, task):
    found = examples(records, task)
    counts = Counter((example.split, example.label) for _, example in found)
    labels = {label for _, label in counts}
    assert len(labels) > 1
    for split in SPLITS:
        (size,) = {counts[split, label] for label in labels}
        assert size >= 2
    assert len({sentence.origin or sentence for sentence, _ in found}) == len(found)
    assert all(example.word_id is None for _, example in found)
    assert "not comparable with SentEval" in note(records, task)


@pytest.mark.parametrize("task", ["past_present", "subj_number", "obj_number", "odd_man_out"])
def test_a_target_form_stays_in_one_split(records, task):
    splits = defaultdict(set)
    for sentence, example in examples(records, task):
        assert example.group in map(str.lower, forms(sentence))
        splits[example.group].add(example.split)
    assert {len(found) for found in splits.values()} == {1}


def test_length_says_nothing_about_depth(records):
    lengths = defaultdict(Counter)
    for sentence, example in examples(records, "tree_depth"):
        lengths[example.label][example.split, len(sentence.forms)] += 1
    first, *others = lengths.values()
    assert all(other == first for other in others)


def test_surface_labels_are_true(records):
    for sentence, example in examples(records, "sentence_length"):
        low, high = map(int, example.label.split("-"))
        assert low <= len(sentence.forms) <= high
    found = examples(records, "word_content")
    targets = {example.label for _, example in found}
    for sentence, example in found:
        assert [f for f in map(str.lower, forms(sentence)) if f in targets] == [example.label]


def test_a_shift_swaps_two_inner_neighbours(records):
    for new, old in perturbed(records, "bigram_shift"):
        first, second = [i for i in range(len(old)) if new[i] != old[i]]
        assert 0 < first == second - 1
        assert (new[first], new[second]) == (old[second], old[first])


def test_the_odd_man_is_one_word_of_the_same_case(records):
    for new, old in perturbed(records, "odd_man_out"):
        ((odd, usual),) = [pair for pair in zip(new, old, strict=True) if pair[0] != pair[1]]
        assert odd.islower() == usual.islower()


def test_inversion_leaves_no_trace_in_the_capitals(records):
    inner_forms = {form for sentence in originals() for form in forms(sentence)[1:]}
    for new, old in perturbed(records, "coordination_inversion"):
        assert sorted(map(str.lower, new)) == sorted(map(str.lower, old))
        assert new[0][0].isupper()
        assert set(new[1:]) <= inner_forms


@pytest.mark.parametrize("task", PERTURBING)
def test_a_perturbed_sentence_has_only_forms(task):
    for sentence, _ in examples(sample(), task):
        if sentence.origin:
            assert sentence.tree is None
            assert not sentence.words


def test_examples_share_their_sentences_split_in_the_tables():
    tables = tabulate(sample(), "sample")
    rows = tables.examples.join(tables.sentences, on="sentence_id")
    moved = rows.filter(rows["split"] != rows["split_right"])
    assert set(moved["task"]) == {"past_present", "subj_number", "obj_number"}


def test_order_names_and_repeats_change_nothing():
    def derived(sentences):
        copies = [replace(s, source=str(n), line=n, examples=[]) for n, s in enumerate(sentences)]
        records = list(with_derived_tasks(copies))
        found = [pair for task in TASKS for pair in examples(records, task)]
        return sorted((s.text, example.task, example.label, example.split) for s, example in found)

    sentences = originals()[:400]
    assert derived(sentences) == derived([*reversed(sentences), *sentences[:50]]) != []


def test_a_publishers_split_is_kept():
    given = [replace(s, split=SPLITS[s.line % 3], examples=[]) for s in originals()[:300]]
    found = examples(list(with_derived_tasks(given)), "bigram_shift")
    assert found
    assert all(example.split == (s.origin or s).split for s, example in found)


def test_a_task_that_cannot_be_had_says_why():
    bare = annotated([Word(form) for form in ["we", "all", "went", "home", "early"]], "own", 1)
    records = list(with_derived_tasks([bare]))
    assert not bare.examples
    assert "needs dependencies or bracketed trees" in note(records, "tree_depth")
    assert "too few for two classes" in note(records, "sentence_length")
