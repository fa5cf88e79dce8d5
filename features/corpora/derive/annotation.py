"""A sentence's annotation, in the shape that the derivations ask about."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from features.corpora.records import Sentence, Split, Word
from features.corpora.splits import stable_hash
from features.corpora.trees import Tree, parse_tree

_PENN_CLASSES = {"NNP": "PROPN", "NN": "NOUN", "VB": "VERB", "JJ": "ADJ", "RB": "ADV"}
# Penn tags do not tell these from full verbs.
PENN_COPULAS = {"be", "am", "is", "are", "was", "were", "been", "being", "'s", "'re", "'m"}
_PENN_AUXILIARIES = PENN_COPULAS | {"have", "has", "had", "having", "do", "does", "did"}


class AnnotatedSentence:
    """A sentence with its final split. Words are addressed by id, counted from 1."""

    def __init__(self, sentence: Sentence, split: Split) -> None:
        self.sentence = sentence
        self.split = split
        self.words = sentence.words
        self.forms = sentence.forms
        self.key = "\0".join(self.forms)
        self.top = None if sentence.tree is None else _top(parse_tree(sentence.tree))
        roots = self.children(0)
        self.root = roots[0] if len(roots) == 1 else None

    def __getitem__(self, word_id: int) -> Word:
        return self.words[word_id - 1]

    def __len__(self) -> int:
        return len(self.forms)

    def draw(self, purpose: str) -> int:
        """A fixed random number that depends on the words alone."""
        return stable_hash(self.key, purpose)

    def children(self, head: int) -> list[int]:
        """A word's dependents, in order; the root is the dependent of 0."""
        return [word_id for word_id, word in enumerate(self.words, 1) if word.head == head]

    def dependents(self, head: int, *relations: str) -> list[int]:
        return [child for child in self.children(head) if relation(self[child]) in relations]

    def levels(self, head: int) -> list[list[int]]:
        """The words at and below `head`, level by level. `head` must hang from the root."""
        children = defaultdict(list)
        for word_id, word in enumerate(self.words, 1):
            children[word.head].append(word_id)
        levels = [[head]]
        while below := [child for parent in levels[-1] for child in children.get(parent, ())]:
            levels.append(below)
        return levels

    def finite_words(self, head: int) -> list[int]:
        """The finite ones among a clause's head, auxiliaries and copula."""
        verbs = [head, *self.dependents(head, "aux", "cop")]
        return [verb for verb in verbs if is_finite(self[verb])]


def _top(tree: Tree) -> Tree:
    """The highest phrase, below any ROOT node."""
    wraps = tree.label in ("ROOT", "TOP", "VROOT", "S1") and len(tree.children) == 1
    return tree.children[0] if wraps else tree


@lru_cache(maxsize=4096)
def pairs(column: str | None) -> Mapping[str, str]:
    """A `key=value|…` column as a mapping."""
    return dict(item.split("=", 1) for item in (column or "").split("|") if "=" in item)


def relation(word: Word) -> str:
    """The universal relation, without its subtype."""
    return (word.deprel or "").partition(":")[0]


def category(tree: Tree) -> str:
    """A node's label without function tags and indices: NP for NP-SBJ-1."""
    return re.split("[-=]", tree.label)[0] or tree.label


def is_finite(word: Word) -> bool:
    feats = pairs(word.feats)
    if "VerbForm" in feats:
        return feats["VerbForm"] == "Fin"
    is_verb = word.upos in ("VERB", "AUX")  # pronouns have Person too
    return "Mood" in feats or (is_verb and ("Tense" in feats or "Person" in feats))


def word_class(word: Word) -> str | None:
    """The universal tag; failing that, the open class that a Penn tag stands for."""
    if word.upos or not word.xpos:
        return word.upos
    if word.form.lower() in _PENN_AUXILIARIES:
        return "AUX"
    return _PENN_CLASSES.get(word.xpos[:3]) or _PENN_CLASSES.get(word.xpos[:2])


def capitalised_like(form: str, model: str) -> str:
    if len(model) > 1 and model.isupper():
        return form.upper()
    return form[:1].upper() + form[1:] if model[:1].isupper() else form
