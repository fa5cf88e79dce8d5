"""X-Probe (Ravishankar et al. 2019): sentence and label, in `<task>/{tr,va,te}.txt`."""

from collections.abc import Iterator, Sequence

from features.corpora.decoding import CorpusFile, split_named
from features.corpora.readers.rows import BadRow, mostly, tab_fields
from features.corpora.readers.sentence_tasks import Row, read_tasks
from features.corpora.records import Record


def fits(file: CorpusFile) -> bool:
    # Under any other name, the first row might be a table's header.
    is_named = file.stem.lower() in ("tr", "va", "te")
    return is_named and mostly(file.head, lambda row: len(tab_fields(row)) == 2)


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    return read_tasks(files, _task, _row)


def _task(file: CorpusFile) -> str:
    return file.folder.resolve().name.removesuffix(".zip") if split_named(file.stem) else file.stem


def _row(file: CorpusFile, text: str) -> Row:
    fields = tab_fields(text)
    if len(fields) != 2:
        raise BadRow("not sentence and label with a tab between them")
    return file.split, fields[1], fields[0]
