"""Plain text, a sentence a line."""

from collections.abc import Iterator, Sequence

from features.corpora.decoding import CorpusFile
from features.corpora.readers.rows import each_row, mostly
from features.corpora.records import Record, Sentence

_MARKUP = ("<?xml", "<!doctype", "<html", "%pdf", "{\\rtf", "version https://git-lfs")


def fits(file: CorpusFile) -> bool:
    """Anything but what would be wrong to take for sentences: markup, or columns."""
    if file.head[0].lstrip().lower().startswith(_MARKUP) or file.suffix == ".json":
        return False
    return not mostly(file.head, lambda line: "\t" in line.strip())


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    return each_row(files, _sentence)


def _sentence(file: CorpusFile, line: int, text: str) -> Sentence:
    return Sentence(text.split(), text.rstrip(), file.name, line, file.split)
