"""Spans from a column of IOB tags: IOB2, IOB1 or BIOES (also spelt BILOU)."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

Scheme = Literal["IOB2", "IOB1", "BIOES"]
OUTSIDE = "O"

_TAG = re.compile(r"[BIESLU]-\S+|O")
_SYNONYMS = {"L": "E", "U": "S"}


class Span(NamedTuple):
    first: int  # counted from 1
    last: int  # inclusive
    label: str


class TagError(ValueError):
    """Tags that mark no spans. `word_id` is where they break."""

    def __init__(self, word_id: int, problem: str) -> None:
        super().__init__(problem)
        self.word_id = word_id


def is_tag(text: str) -> bool:
    return _TAG.fullmatch(text) is not None


def detect_scheme(column: Iterable[Sequence[str]]) -> Scheme:
    """The scheme that most spans follow, so that a few broken tags do not change it."""
    openers: Counter[str] = Counter()
    closers = 0
    for tags in column:
        for before, tag in zip([OUTSIDE, *tags], tags, strict=False):
            if tag[1:2] == "-":
                closers += _prefix(tag) in "ES"
                openers[_prefix(tag)] += before[2:] != tag[2:]
    if 2 * closers > openers.total():
        return "BIOES"
    return "IOB1" if openers["I"] > openers["B"] else "IOB2"


def read_spans(tags: Sequence[str], scheme: Scheme) -> list[Span]:
    """The spans that one sentence's tags mark."""
    spans: list[Span] = []
    open_label = None
    for word_id, tag in enumerate(tags, 1):
        if not is_tag(tag):
            raise TagError(word_id, f"{tag!r} is not O or a tag such as B-NP or I-NP")
        prefix, label = _prefix(tag), tag[2:]
        if prefix in "IE" and label == open_label:
            spans[-1] = Span(spans[-1].first, word_id, label)
        elif prefix in "IE" and scheme != "IOB1":
            raise TagError(word_id, f"{tag} continues no {label} span (the column is {scheme})")
        elif open_label and scheme == "BIOES":
            raise TagError(word_id, f"{tag} follows a {open_label} span that was not ended")
        elif tag != OUTSIDE:
            spans.append(Span(word_id, word_id, label))
        open_label = label if prefix in "BI" else None
    if open_label and scheme == "BIOES":
        raise TagError(len(tags), f"the last {open_label} span is not ended")
    return spans


def _prefix(tag: str) -> str:
    return _SYNONYMS.get(tag[0], tag[0])
