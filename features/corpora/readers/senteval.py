"""SentEval's probing tasks (Conneau et al. 2018): split, label, …, sentence; a file a task."""

from collections.abc import Iterator, Sequence

from features.corpora.decoding import CorpusFile, split_named
from features.corpora.readers.rows import BadRow, mostly, tab_fields
from features.corpora.readers.sentence_tasks import Row, read_tasks
from features.corpora.records import Record


def fits(file: CorpusFile) -> bool:
    if not split_named(file.head[0].split("\t")[0]) and len(tab_fields(file.head[0])) > 2:
        return False  # a header: this is a table whose first column is the split
    return mostly(file.head, lambda row: row.count("\t") > 1 and split_named(row.split("\t")[0]))


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    return read_tasks(files, lambda file: file.stem, _row)


def _row(_: CorpusFile, text: str) -> Row:
    fields = tab_fields(text)
    if len(fields) < 3:
        raise BadRow("not split, label and sentence with tabs between them")
    split = split_named(fields[0])
    if split is None:
        raise BadRow("the split is not tr, va or te")
    return split, fields[1], fields[-1]
