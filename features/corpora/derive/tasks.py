"""The tasks that follow from a corpus's own annotation."""

from collections.abc import Iterable

from features.corpora.derive.agreement import add_agreement
from features.corpora.derive.annotation import AnnotatedSentence
from features.corpora.derive.sentence_tasks import add_sentence_tasks
from features.corpora.derive.spans import add_spans
from features.corpora.records import Record, Sentence
from features.corpora.splits import completed_split


def with_derived_tasks(records: Iterable[Record]) -> list[Record]:
    """The records, with the examples that their annotation allows and a note on each task.

    Paradigms and class sizes depend on the whole corpus, so pass all of its files at once.
    """
    read = list(records)
    rows = [record for record in read if isinstance(record, Sentence)]
    published = {row.split for row in rows if row.split}
    splits = (completed_split(" ".join(row.forms), row.split, published) for row in rows)
    sentences = list(map(AnnotatedSentence, rows, splits))
    return [*read, *add_spans(sentences), *add_agreement(sentences), *add_sentence_tasks(sentences)]
