"""Span tasks from chunk tags, further IOB columns and bracketed trees."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from features.corpora.derive.annotation import AnnotatedSentence, category, pairs
from features.corpora.iob import OUTSIDE, Span, TagError, detect_scheme, is_tag, read_spans
from features.corpora.records import Example, LeftOut, Note
from features.corpora.trees import Tree

RANDOM_SPANS = 2  # a sentence

_Column = dict[AnnotatedSentence, list[str]]


def add_spans(sentences: Sequence[AnnotatedSentence]) -> Iterator[LeftOut | Note]:
    """Give each kind of span a task, and a `_random` task of spans that are not of that kind."""
    columns = _columns(sentences)
    for task, column in columns.items():
        yield from add_column(task, column)
    if "chunks" not in columns:
        yield Note("Not derived: it needs a column of chunk tags (B-NP, I-NP, O).", "chunks")
    for sentence in sentences:
        if sentence.top:
            phrases = _phrases(sentence.top, len(sentence))
            if phrases:
                _add_examples(sentence, "constituents", phrases, also_taken=(1, len(sentence)))
    if not any(sentence.top for sentence in sentences):
        yield Note("Not derived: it needs bracketed trees.", "constituents")


def _columns(sentences: Sequence[AnnotatedSentence]) -> dict[str, _Column]:
    """Each task's tags, for the sentences that have any."""
    columns: dict[str, _Column] = {}
    keys = _iob_keys(sentences)
    for sentence in sentences:
        if any(map(attrgetter("chunk"), sentence.words)):
            tags = [word.chunk or "_" for word in sentence.words]
            columns.setdefault("chunks", {})[sentence] = tags
        for key in keys:
            # CoNLL-U files often tag only the words inside a span.
            values = [pairs(word.misc).get(key) for word in sentence.words]
            if any(values):
                columns.setdefault(key, {})[sentence] = [value or OUTSIDE for value in values]
    return columns


def _iob_keys(sentences: Sequence[AnnotatedSentence]) -> list[str]:
    """The keys of the `misc` column whose values are mostly IOB tags, and not all O."""
    votes: Counter[str] = Counter()
    marking = set()
    for misc, count in Counter(word.misc for s in sentences for word in s.words).items():
        for key, value in pairs(misc).items():
            votes[key] += count if is_tag(value) else -count
            if is_tag(value) and value != OUTSIDE:
                marking.add(key)
    return sorted(key for key in marking if votes[key] > 0)


def add_column(task: str, column: _Column) -> Iterator[LeftOut]:
    scheme = detect_scheme(column.values())
    for sentence, tags in column.items():
        try:
            _add_examples(sentence, task, read_spans(tags, scheme))
        except TagError as error:
            row = sentence.sentence
            text = f"word {error.word_id}, {row.forms[error.word_id - 1]!r}: {error}"
            yield LeftOut("broken IOB tags in the sentence", row.source, row.line, text, task)


def _phrases(top: Tree, length: int) -> list[Span]:
    """The phrases below the whole sentence. Of several over the same words, the lowest counts."""
    labels = {(first, last): category(node) for node, first, last in top.spans() if node.children}
    return [Span(*ends, label) for ends, label in labels.items() if ends != (1, length)]


def _add_examples(
    sentence: AnnotatedSentence,
    task: str,
    spans: list[Span],
    also_taken: tuple[int, int] | None = None,
) -> None:
    examples = sentence.sentence.examples
    for first, last, label in sorted([*spans, *_outside(spans, len(sentence))]):
        examples.append(Example(task, label, first, last))
    for first, last, label in _random_spans(sentence, spans, also_taken):
        examples.append(Example(f"{task}_random", label, first, last))


def _outside(spans: list[Span], length: int) -> Iterator[Span]:
    """The runs of words that are in no span."""
    inside = {word_id for first, last, _ in spans for word_id in range(first, last + 1)}
    for is_inside, run in groupby(range(1, length + 1), inside.__contains__):
        if not is_inside:
            word_ids = list(run)
            yield Span(word_ids[0], word_ids[-1], OUTSIDE)


def _random_spans(
    sentence: AnnotatedSentence, spans: list[Span], also_taken: tuple[int, int] | None
) -> Iterator[Span]:
    """A few spans that are not labelled ones, each as long as one that is."""
    taken = {also_taken, *((first, last) for first, last, _ in spans)}
    for turn in range(min(RANDOM_SPANS, len(spans))):
        model = spans[sentence.draw(f"span length {turn}") % len(spans)]
        reach = model.last - model.first
        places = [(first, first + reach) for first in range(1, len(sentence) - reach + 1)]
        if free := [place for place in places if place not in taken]:
            chosen = free[sentence.draw(f"span place {turn}") % len(free)]
            taken.add(chosen)
            yield Span(*chosen, OUTSIDE)
