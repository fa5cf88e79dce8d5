"""The formats that can be read, and how a file's content tells them apart."""

import re
from collections.abc import Iterator, Sequence
from typing import Protocol

from features.corpora.decoding import CorpusFile
from features.corpora.readers import (
    blimp,
    conll2000,
    conllu,
    goldberg,
    gulordava,
    linzen,
    senteval,
    snli,
    table,
    text,
    trees,
    xprobe,
)
from features.corpora.records import Record
from features.errors import UserError


class Reader(Protocol):
    """What each module in `readers` has."""

    def fits(self, file: CorpusFile) -> bool: ...

    def read(self, files: Sequence[CorpusFile]) -> Iterator[Record]: ...


# In the order in which they are tried: the more a format demands of a file, the earlier.
READERS: dict[str, Reader] = {
    "conllu": conllu,
    "snli": snli,
    "blimp": blimp,
    "linzen": linzen,
    "goldberg": goldberg,
    "gulordava": gulordava,
    "trees": trees,
    "senteval": senteval,
    "xprobe": xprobe,
    "conll2000": conll2000,
    "table": table,
    "text": text,
}
ANNOTATED = ("conllu", "trees", "conll2000")  # tasks are derived from these

_JSON_ARRAY = re.compile(r'\s*\[\s*\{\s*"')


def detect(files: Sequence[CorpusFile]) -> str:
    """The one format of all the files."""
    examples: dict[str, CorpusFile] = {}
    for file in files:
        examples.setdefault(_format_of(file), file)
    if len(examples) > 1:
        found = "; ".join(f"{file} is {format}" for format, file in examples.items())
        raise UserError(
            f"A corpus has one format, but {found}. Give the files of one format, "
            "or --corpus-format if they are all the same."
        )
    return next(iter(examples))


def _format_of(file: CorpusFile) -> str:
    if table.is_binary(file) or table.names_its_text(file):
        return "table"
    if _JSON_ARRAY.match("".join(file.head[:3])):
        raise UserError(
            f"{file} is one JSON array. Save it as JSON Lines, with one object on each line."
        )
    for format, reader in READERS.items():
        if reader.fits(file):
            return format
    raise UserError(
        f"The format of {file} is not clear from its first lines ({file.head[0][:60]!r}). "
        f"Name it with --corpus-format: {', '.join(sorted(READERS))}."
    )
