from collections import Counter

import pytest

from features.corpora.derive.annotation import AnnotatedSentence
from features.corpora.derive.sentence_tasks import TASKS
from features.corpora.iob import read_spans
from features.corpora.sample.lexicon import Agreement, finite, lexicon, nonfinite, noun
from features.corpora.tabulate import tabulate
from features.corpora.trees import parse_tree
from features.store.frames import digest_frames
from tests.features.corpora.derive.treebanks import examples, note, originals, sample
from tests.features.corpora.format_samples import covered


def test_it_says_that_it_is_synthetic():
    assert "synthetic" in note(sample(), None)


def test_every_process_makes_the_same_corpus_and_its_words_lie_in_its_text():
    """Stores keep the sample that they have until READING_VERSION rises: raise it, then this."""
    tables = tabulate(sample(), "sample")

    assert digest_frames(tables.sentences, tables.words, tables.examples) == "9b827ce52904d92f"
    assert covered(tables) == tables.words["form"].to_list()
    assert " ." not in tables.sentences["text"][0]


def test_the_annotations_agree_with_each_other():
    for sentence in originals():
        words, tree = sentence.words, parse_tree(sentence.tree)
        assert tree.words() == [(word.form, word.xpos) for word in words]
        assert "".join(word.form for word in words) == sentence.text.replace(" ", "")
        annotated = AnnotatedSentence(sentence, "train")
        assert sum(map(len, annotated.levels(annotated.root))) == len(words)
        phrases = [(first, last) for _, first, last in tree.spans()]
        for first, last in phrases:  # one word links a phrase to the rest
            assert sum(not first <= word.head <= last for word in words[first - 1 : last]) == 1
        for first, last, label in read_spans([word.chunk for word in words], "IOB2"):
            assert label != "NP" or (first, last) in phrases


def test_every_attractor_bucket_is_filled_with_both_numbers():
    found = [example for _, example in examples(sample(), "agreement")]
    buckets = Counter((e.attractors, e.label) for e in found if e.attractors == e.intervening)
    assert min(buckets[count, number] for count in range(5) for number in ("Sing", "Plur")) >= 50
    assert not any("disagree" in getattr(record, "reason", "") for record in sample())


def test_it_is_large_enough_to_probe_and_small_enough_to_build():
    assert min(len(examples(sample(), task)) for task in TASKS) >= 250
    assert len({sentence.text for sentence in originals()}) == len(originals())
    assert sum(len(sentence.words) for sentence in originals()) < 40_000
    assert sum(len(sentence.words) for sentence, _ in examples(sample(), "agreement")) < 40_000


def test_every_link_leads_to_a_kind():
    kinds = lexicon().kinds
    assert {link.split()[1] for kind in kinds.values() for link in kind.links} <= kinds.keys()


@pytest.mark.parametrize(
    "forms",
    [
        "carry carries carried carrying carried",
        "chop chops chopped chopping chopped",
        "open opens opened opening opened",
        "agree agrees agreed agreeing agreed",
        "fix fixes fixed fixing fixed",
        "die dies died dying died",
        "forget forgets forgot forgetting forgotten",
    ],
)
def test_verbs_inflect(forms):
    lemma, *expected = forms.split()
    made = [finite(lemma, tense, Agreement("Sing")) for tense in ("Pres", "Past")]
    made += [nonfinite(lemma, xpos) for xpos in ("VBG", "VBN")]
    assert [word.form for word in made] == expected


def test_nouns_inflect():
    plurals = [noun(lemma, "Plur").form for lemma in ("city", "donkey", "bench", "knife")]
    assert plurals == ["cities", "donkeys", "benches", "knives"]
