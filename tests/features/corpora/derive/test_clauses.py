import pytest

from features.corpora.derive import clauses
from features.corpora.derive.annotation import AnnotatedSentence
from features.corpora.derive.perturbations import coordination_inversion
from tests.features.corpora.derive.treebanks import bracketed, originals, parsed


@pytest.mark.slow
@pytest.mark.parametrize(
    "find",
    [clauses.main_tense, clauses.subject_number, clauses.object_number, clauses.coordination],
)
def test_trees_and_dependencies_give_the_same_answer(find):
    answered = 0
    for sentence in originals()[:600]:
        if from_tree := find(AnnotatedSentence(bracketed(sentence.tree), "train")):
            assert from_tree == find(AnnotatedSentence(sentence, "train")), sentence.text
            answered += 1
    assert answered > 50


def test_predicates_and_coordinations_have_no_number():
    tree = "(S (NP (NN tea) (CC and) (NN cake)) (VP (VBP are) (NP (NNS treats))))"
    sentence = AnnotatedSentence(bracketed(tree), "train")
    assert clauses.main_tense(sentence) == ("are", "Pres")
    assert clauses.subject_number(sentence) is None
    assert clauses.object_number(sentence) is None


def test_a_cycle_in_the_heads_does_no_harm():
    sentence = AnnotatedSentence(parsed("a/X/2/dep b/X/1/dep c/X/0/root"), "train")
    assert sentence.levels(sentence.root) == [[3]]


def test_inversion_moves_the_capital_but_names_keep_theirs():
    template = (
        "{}/2/nsubj sang/VERB/0/root ,/PUNCT/6/punct and/CCONJ/6/cc {}/6/nsubj "
        "{}/VERB/2/conj ./PUNCT/2/punct"
    )
    subjects = [("They/PRON", "Ada/PROPN"), ("Bo/PROPN", "we/PRON")]
    verbs = ["ran", "hid", "left", "slept", "wept", "swam", "ate", "won"]
    sentences = [parsed(template.format(*pair, verb)) for pair in subjects for verb in verbs]
    candidates = coordination_inversion(
        [AnnotatedSentence(sentence, "train") for sentence in sentences]
    )
    inverted = [candidate.perturbed for candidate in candidates if candidate.perturbed]
    assert {" ".join([forms[0], *forms[2:]]) for forms in inverted} == {
        "Ada , and they sang .",
        "We , and Bo sang .",
    }
