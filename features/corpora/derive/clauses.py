"""A sentence's main clause, read from its dependencies or else from a Penn-style tree."""

from typing import NamedTuple

from features.corpora.derive.annotation import (
    PENN_COPULAS,
    AnnotatedSentence,
    category,
    pairs,
    relation,
)
from features.corpora.trees import Tree

_PENN_TENSES = {"VBD": "Past", "VBZ": "Pres", "VBP": "Pres"}
_PENN_NUMBERS = {"NN": "Sing", "NNS": "Plur"}
_PUNCTUATION = ",.;:!?…-–—，。、！？；،؟।"


class Target(NamedTuple):
    """The word that decides a sentence's label."""

    form: str
    label: str


class Coordination(NamedTuple):
    """Where two clauses lie in the list of forms. What is between them joins them."""

    first: slice
    second: slice


def main_tense(sentence: AnnotatedSentence) -> Target | None:
    if sentence.root:
        verbs = sentence.finite_words(sentence.root)
        return _only(sentence, verbs, "Tense", ("Past", "Pres"))
    predicate = _predicate(sentence.top)
    verb = _verb(predicate) if predicate else None
    return _tagged(verb, _PENN_TENSES)


def subject_number(sentence: AnnotatedSentence) -> Target | None:
    if sentence.root:
        return _argument_number(sentence, sentence.dependents(sentence.root, "nsubj"))
    return _head_number(_subjects(sentence.top)) if sentence.top else None


def object_number(sentence: AnnotatedSentence) -> Target | None:
    if sentence.root:
        return _argument_number(sentence, sentence.dependents(sentence.root, "obj"))
    predicate = _predicate(sentence.top)
    while predicate and _children(predicate, "VP"):  # down through the auxiliaries
        predicate = _only_child(predicate, "VP")
    verb = _verb(predicate) if predicate else None
    if not predicate or not verb or (verb.form or "").lower() in PENN_COPULAS:
        return None
    # A function tag marks a predicate or an adverbial, not an object.
    return _head_number([child for child in predicate.children if child.label == "NP"])


def coordination(sentence: AnnotatedSentence) -> Coordination | None:
    """The sentence's two clauses, if it is no more than "A, and B." and each has a subject."""
    joint = _dependency_joint(sentence) if sentence.root else _tree_joint(sentence)
    if joint is None:
        return None
    first_end = _before_punctuation(sentence.forms, joint - 1)
    second_end = _before_punctuation(sentence.forms, len(sentence))
    if first_end == 0 or second_end <= joint:
        return None
    return Coordination(slice(0, first_end), slice(joint, second_end))


def _dependency_joint(sentence: AnnotatedSentence) -> int | None:
    """The id of the conjunction, if all the words after it are the second clause."""
    root = sentence.root or 0
    conjuncts = sentence.dependents(root, "conj")
    if len(conjuncts) != 1 or sentence.dependents(root, "cc"):
        return None
    if not all(sentence.dependents(head, "nsubj") for head in (root, *conjuncts)):
        return None
    words = [i for i in range(1, len(sentence) + 1) if relation(sentence[i]) != "punct"]
    below = {word_id for level in sentence.levels(conjuncts[0]) for word_id in level}
    second = [word_id for word_id in words if word_id in below]
    is_joined = sentence.dependents(conjuncts[0], "cc") == second[:1]
    return second[0] if is_joined and words[-len(second) :] == second else None


def _tree_joint(sentence: AnnotatedSentence) -> int | None:
    children = sentence.top.children if sentence.top else ()
    parts = [child for child in children if child.label not in (",", ".", ":")]
    if [category(part) for part in parts] != ["S", "CC", "S"]:
        return None
    if not (_subjects(parts[0]) and _subjects(parts[2])):
        return None
    return 1 + sum(len(child.words()) for child in children[: children.index(parts[1])])


def _before_punctuation(forms: list[str], end: int) -> int:
    while end and not forms[end - 1].strip(_PUNCTUATION):
        end -= 1
    return end


def _only(
    sentence: AnnotatedSentence, word_ids: list[int], feature: str, labels: tuple[str, ...]
) -> Target | None:
    if len(word_ids) != 1:
        return None
    word = sentence[word_ids[0]]
    label = pairs(word.feats).get(feature, "")
    return Target(word.form, label) if label in labels else None


def _argument_number(sentence: AnnotatedSentence, word_ids: list[int]) -> Target | None:
    if any(sentence[i].upos != "NOUN" or sentence.dependents(i, "conj") for i in word_ids):
        return None
    return _only(sentence, word_ids, "Number", ("Sing", "Plur"))


def _children(tree: Tree, wanted: str) -> list[Tree]:
    return [child for child in tree.children if category(child) == wanted]


def _only_child(tree: Tree, wanted: str) -> Tree | None:
    children = _children(tree, wanted)
    return children[0] if len(children) == 1 else None


def _predicate(top: Tree | None) -> Tree | None:
    return _only_child(top, "VP") if top and category(top) == "S" else None


def _verb(predicate: Tree) -> Tree | None:
    return next((child for child in predicate.children if child.label[:2] in ("VB", "MD")), None)


def _subjects(clause: Tree) -> list[Tree]:
    """The noun phrases marked as subjects, or without such marks those before the predicate."""
    predicate = _predicate(clause)
    if predicate is None:
        return []
    before = clause.children[: clause.children.index(predicate)]
    marked = [child for child in before if child.label.startswith("NP-SBJ")]
    return marked or [child for child in before if child.label == "NP"]


def _head_number(phrases: list[Tree]) -> Target | None:
    """The common noun that heads the one phrase, unless the phrase is a coordination."""
    if len(phrases) != 1 or _children(phrases[0], "CC") or _children(phrases[0], "CONJP"):
        return None
    nouns = [child for child in phrases[0].children if child.label.startswith("NN")]
    if nouns:
        return _tagged(nouns[-1], _PENN_NUMBERS)
    return _head_number(_children(phrases[0], "NP")[:1])


def _tagged(leaf: Tree | None, labels: dict[str, str]) -> Target | None:
    if leaf is None or leaf.form is None or leaf.label not in labels:
        return None
    return Target(leaf.form, labels[leaf.label])
