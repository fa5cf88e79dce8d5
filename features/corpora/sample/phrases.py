"""Phrases that know their heads. A sentence's tree, dependencies and chunks all come from one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from features.corpora.records import Sentence, Word
from features.corpora.trees import Tree

HEAD = "head"
NEXT = ">"  # after a relation: the part depends on the next conjunct, not on the head
_CHUNKS = {"NP": "NP", "NP-SBJ": "NP", "WHNP": "NP", "WHADVP": "ADVP"} | {
    label: label for label in ("VP", "PP", "ADJP", "ADVP", "SBAR")
}

# A word or phrase with its relation to the head of the phrase above it, or HEAD.
Part = tuple[str, "Phrase | Word"]


@dataclass
class Phrase:
    label: str
    parts: list[Part]


def phrase(label: str, *parts: Part | None) -> Phrase:
    return Phrase(label, [part for part in parts if part])


def to_sentence(top: Phrase, source: str, line: int) -> Sentence:
    placed = list(leaves(top))
    words = [word for word, _ in placed]
    first = next(word for word in words if word.upos != "PUNCT")
    first.form = first.form[0].upper() + first.form[1:]
    root = _attach(top, {id(word): word_id for word_id, word in enumerate(words, 1)})
    root.head, root.deprel = 0, "root"
    _tag_chunks(placed)
    forms, tree = [word.form for word in words], Tree("ROOT", (_tree(top),))
    text = re.sub(r" (?=[,.?!”])|(?<=“) ", "", " ".join(forms))
    return Sentence(forms, text, source, line, words=words, tree=str(tree))


def leaves(node: Phrase) -> Iterator[tuple[Word, Phrase]]:
    """Each word with the phrase right above it."""
    for _, part in node.parts:
        if isinstance(part, Word):
            yield part, node
        else:
            yield from leaves(part)


def _attach(node: Phrase | Word, word_ids: dict[int, int]) -> Word:
    """Set the heads inside a phrase, and return its own."""
    if isinstance(node, Word):
        return node
    heads = [(relation, _attach(part, word_ids)) for relation, part in node.parts]
    head = dict(heads)[HEAD]
    for relation, word in heads:
        if word is not head:
            governor = dict(heads)["conj"] if relation.endswith(NEXT) else head
            word.head, word.deprel = word_ids[id(governor)], relation.removesuffix(NEXT)
    return head


def _tag_chunks(placed: list[tuple[Word, Phrase]]) -> None:
    """As in CoNLL-2000: a phrase's own words are a chunk, and a run of verbs is one chunk."""
    before: Phrase | None = None
    for word, parent in placed:
        chunk = None if word.upos in ("PUNCT", "CCONJ") else _CHUNKS.get(parent.label)
        continues = before is parent or (chunk == "VP" and _governs(before, parent))
        word.chunk = f"{'I' if continues else 'B'}-{chunk}" if chunk else "O"
        before = parent if chunk else None


def _governs(upper: Phrase | None, lower: Phrase) -> bool:
    """Whether the verb phrase `lower` is the complement of `upper`, perhaps as a bare clause."""
    if upper is None or upper.label != "VP" or not isinstance(last := upper.parts[-1][1], Phrase):
        return False
    return last is lower or last.parts[0][1] is lower


def _tree(node: Phrase | Word) -> Tree:
    if isinstance(node, Word):
        return Tree(node.xpos or "X", form=node.form)
    return Tree(node.label, tuple(_tree(part) for _, part in node.parts))
