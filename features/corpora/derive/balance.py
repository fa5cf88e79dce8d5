"""Choosing, from the sentences that could serve a task, a set with equal classes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from features.corpora.derive.annotation import AnnotatedSentence
from features.corpora.records import Split

MIN_CLASS_SIZE: Mapping[Split, int] = {"train": 8, "dev": 2, "test": 2}
_AMPLE = 800  # examples in a task


@dataclass(slots=True)
class Candidate:
    sentence: AnnotatedSentence
    label: str
    split: Split
    stratum: int = 0  # classes are equal within each, so it tells nothing about the label
    group: str | None = None  # the target word, where it must stay in one split
    perturbed: list[str] | None = None  # the forms to show in place of the sentence's


_Cell = tuple[Split, int]


def balanced(candidates: Iterable[Candidate], task: str) -> list[Candidate]:
    """As many of each class in every split and stratum; none if two classes cannot be filled."""
    classes: dict[str, dict[_Cell, list[Candidate]]] = defaultdict(lambda: defaultdict(list))
    for candidate in sorted(candidates, key=lambda candidate: candidate.sentence.draw(task)):
        classes[candidate.label][candidate.split, candidate.stratum].append(candidate)
    sizes = {
        label: Counter({cell: len(members) for cell, members in cells.items()})
        for label, cells in classes.items()
    }
    labels, quota = _choose_classes(sizes)
    return [
        candidate
        for label in labels
        for cell, size in quota.items()
        for candidate in classes[label][cell][:size]
    ]


def _choose_classes(sizes: Mapping[str, Counter[_Cell]]) -> tuple[list[str], Counter[_Cell]]:
    """The commonest classes, and how many examples each gives in each cell.

    A rare class shrinks all the others, so classes are added only while the task stays ample,
    or keeps half of the largest size that it could have.
    """
    labels: list[str] = []
    quota: Counter[_Cell] = Counter()
    largest = 0
    for label in sorted(sizes, key=lambda label: (-sizes[label].total(), label)):
        shared = quota & sizes[label] if labels else sizes[label]
        total = shared.total() * (len(labels) + 1)
        if _is_enough(shared) and total >= min(largest / 2, _AMPLE):
            labels.append(label)
            quota = shared
            largest = max(largest, total) if len(labels) > 1 else 0
    return (labels, quota) if len(labels) > 1 else ([], Counter())


def _is_enough(quota: Counter[_Cell]) -> bool:
    return all(
        sum(size for cell, size in quota.items() if cell[0] == split) >= least
        for split, least in MIN_CLASS_SIZE.items()
    )
