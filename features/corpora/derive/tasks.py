"""The tasks that follow from a corpus's own annotation."""

from collections import deque
from collections.abc import Iterable, Iterator

from features.corpora.derive.agreement import add_agreement
from features.corpora.derive.annotation import AnnotatedSentence
from features.corpora.derive.sentence_tasks import add_sentence_tasks
from features.corpora.derive.spans import add_spans
from features.corpora.records import Record, Sentence
from features.corpora.splits import completed_split


def with_derived_tasks(records: Iterable[Record]) -> Iterator[Record]:
    """The records, with the examples that their annotation allows and a note on each task.

    Paradigms and class sizes depend on the whole corpus, so pass all of its files at once.
    """
    waiting = deque(records)
    waiting += _derived([record for record in waiting if isinstance(record, Sentence)])
    while waiting:  # each is let go as the tables take it
        yield waiting.popleft()


def _derived(rows: list[Sentence]) -> list[Record]:
    published = {row.split for row in rows if row.split}
    splits = (completed_split(" ".join(row.forms()), row.split, published) for row in rows)
    sentences = list(map(AnnotatedSentence, rows, splits))
    return [*add_spans(sentences), *add_agreement(sentences), *add_sentence_tasks(sentences)]
