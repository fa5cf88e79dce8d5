import pytest

from features.corpora.derive.tasks import with_derived_tasks
from features.corpora.records import Example, LeftOut
from tests.features.corpora.derive.treebanks import examples, note, parsed

BACKGROUND = [
    "dog/NOUN/2/nsubj/sg barks/VERB/0/root/sg.3.pres/bark",
    "dogs/NOUN/2/nsubj/pl bark/VERB/0/root/pl.3.pres",
    "I/PRON/2/nsubj/sg.1 bark/VERB/0/root/sg.1.pres",
    "we/PRON/2/nsubj/pl.1 bark/VERB/0/root/pl.1.pres",
    "dog/NOUN/2/nsubj/sg barked/VERB/0/root/sg.3.past/bark",
    "dogs/NOUN/2/nsubj/pl barked/VERB/0/root/pl.3.past/bark",
    "dog/NOUN/3/nsubj/sg was/AUX/3/cop/sg.3.past/be wet/ADJ/0/root",
    "dogs/NOUN/3/nsubj/pl were/AUX/3/cop/pl.3.past/be wet/ADJ/0/root",
]


def outcome(text, task="agreement", background=BACKGROUND):
    """The sentence's one example, or the record of its being left out."""
    sentence = parsed(text)
    sentence.line = 99
    records = list(with_derived_tasks([*map(parsed, background), sentence]))
    left_out = [r for r in records if isinstance(r, LeftOut) and (r.line, r.task) == (99, task)]
    (found,) = [example for example in sentence.examples if example.task == task] + left_out
    return found


def test_nouns_between_subject_and_verb_are_counted():
    found = outcome(
        "dog/NOUN/8/nsubj/sg of/ADP/3/case boys/NOUN/1/nmod/pl near/ADP/5/case "
        "Ann/PROPN/3/nmod/sg Lee/PROPN/5/flat/sg was/AUX/8/cop/sg.3.past/be wet/ADJ/0/root"
    )
    assert found == Example(
        "agreement",
        "Sing",
        word_id=7,
        attractors=1,
        intervening=2,
        distance=6,
        right_form="was",
        wrong_form="were",
    )


def test_the_verb_may_come_first_and_keeps_its_capital():
    found = outcome(
        "Were/AUX/4/cop/pl.3.past/be farm/NOUN/3/compound/sg dogs/NOUN/4/nsubj/pl wet/ADJ/0/root"
    )
    assert (found.label, found.word_id, found.wrong_form) == ("Plur", 1, "Was")
    assert (found.attractors, found.distance) == (1, 2)


def test_a_regular_verb_counts_without_an_attested_wrong_form():
    found = outcome("cat/NOUN/2/nsubj/sg purrs/VERB/0/root/sg.3.pres/purr")
    assert (found.label, found.wrong_form) == ("Sing", None)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("cat/NOUN/2/nsubj/sg walked/VERB/0/root/sg.3.past/walk", "does not show"),
        ("I/PRON/2/nsubj/sg.1 walk/VERB/0/root/sg.1.pres", "does not show"),
        ("cat/NOUN/3/nsubj/sg can/AUX/3/aux/fin walk/VERB/0/root", "does not show"),
        ("team/NOUN/2/nsubj/sg walk/VERB/0/root/sg.3.pres", "does not show"),
        ("team/NOUN/2/nsubj/sg bark/VERB/0/root/pl.3.pres", "disagree"),
        ("who/PRON/2/nsubj barks/VERB/0/root/sg.3.pres/bark", "not marked"),
        ("you/PRON/2/nsubj/sg.2 bark/VERB/0/root/sg.2.pres", "does not tell"),
        (
            "cats/NOUN/4/nsubj/pl and/CCONJ/3/cc dogs/NOUN/1/conj/pl bark/VERB/0/root/pl.3.pres",
            "coordinated",
        ),
    ],
)
def test_useless_pairs_are_left_out_with_a_reason(text, reason):
    found = outcome(text)
    assert reason in found.reason
    assert (found.source, found.malformed) == ("own.conllu", False)


def test_a_spelling_variant_is_not_a_contrast():
    background = [*BACKGROUND, "boys/NOUN/2/nsubj/pl learnt/VERB/0/root/pl.3.past/learn"]
    found = outcome(
        "boy/NOUN/2/nsubj/sg learned/VERB/0/root/sg.3.past/learn", background=background
    )
    assert "does not show" in found.reason


def test_person():
    found = outcome("cat/NOUN/2/nsubj/sg barks/VERB/0/root/sg.3.pres/bark", "agreement_person")
    assert (found.label, found.wrong_form) == ("3", "bark")


@pytest.mark.parametrize(
    ("task", "label", "wrong_form"),
    [("agreement_gender", "Fem", "спал"), ("agreement", "Sing", "спали")],
)
def test_a_past_tense_with_gender_in_the_singular_only(task, label, wrong_form):
    background = [
        "кот/NOUN/2/nsubj/sg.m спал/VERB/0/root/sg.m.past/спать",
        "коты/NOUN/2/nsubj/pl.m спали/VERB/0/root/pl.past/спать",
    ]
    found = outcome("кошка/NOUN/2/nsubj/sg.f спала/VERB/0/root/sg.f.past/спать", task, background)
    assert (found.label, found.wrong_form) == (label, wrong_form)


def test_a_feature_that_no_verb_has_gets_a_note():
    records = list(with_derived_tasks(map(parsed, BACKGROUND)))
    assert not examples(records, "agreement_gender")
    assert "have the feature Gender" in note(records, "agreement_gender")
