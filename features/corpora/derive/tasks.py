"""The tasks that follow from a corpus's own annotation."""

from collections.abc import Iterable, Iterator

from features.corpora.records import Record


def with_derived_tasks(records: Iterable[Record]) -> Iterator[Record]:
    """The records, with the examples that their annotation allows."""
    yield from records
