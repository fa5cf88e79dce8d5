"""The formats that can be read, and how a file's content tells them apart."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from features.corpora.decoding import CorpusFile
from features.corpora.readers import (
    blimp,
    conll2000,
    conllu,
    goldberg,
    gulordava,
    linzen,
    sentence_tasks,
    snli,
    table,
    text,
    trees,
)
from features.corpora.records import TABLE, Record
from features.errors import UserError


@dataclass(frozen=True)
class Format:
    fits: Callable[[CorpusFile], bool]
    read: Callable[[Sequence[CorpusFile]], Iterator[Record]]
    is_annotated: bool = False  # tasks are derived from its annotation
    folders_below_root: int = 0  # between the folder of a whole corpus and its files
    companions: Callable[[Path], list[Path]] = lambda _: []  # files that must be read with one


UNTOKENISED = (TABLE, "text", "blimp")  # their words are what white space parts

# In the order in which they are tried: the more a format demands of a file, the earlier.
FORMATS = {
    "conllu": Format(conllu.fits, conllu.read, is_annotated=True),
    "snli": Format(snli.fits, snli.read),
    "blimp": Format(blimp.fits, blimp.read),
    "linzen": Format(linzen.fits, linzen.read),
    "goldberg": Format(goldberg.fits, goldberg.read),
    "gulordava": Format(gulordava.fits, gulordava.read, companions=gulordava.companions),
    "trees": Format(trees.fits, trees.read, is_annotated=True),
    "senteval": Format(sentence_tasks.fits_senteval, sentence_tasks.read_senteval),
    "xprobe": Format(sentence_tasks.fits_xprobe, sentence_tasks.read_xprobe, folders_below_root=1),
    "conll2000": Format(conll2000.fits, conll2000.read, is_annotated=True),
    TABLE: Format(table.fits, table.read),
    "text": Format(text.fits, text.read),
}


def detect(files: Sequence[CorpusFile]) -> str:
    """The one format of all the files."""
    examples: dict[str, CorpusFile] = {}
    for file in files:
        examples.setdefault(_format_of(file), file)
    if len(examples) > 1:
        found = "; ".join(f"{file} is {format}" for format, file in examples.items())
        raise UserError(
            f"All files of a corpus must have one format, but {found}. Give the files of one "
            "format. If they were detected wrongly, name the format with --corpus-format."
        )
    return next(iter(examples))


def _format_of(file: CorpusFile) -> str:
    if file.container == "JSON array" and blimp.fits(file):
        return "blimp"
    if file.container or table.names_its_text(file):
        return TABLE
    for name, format in FORMATS.items():
        if format.fits(file):
            return name
    raise UserError(
        f"The format of {file} is not clear from its first lines ({file.head[0][:60]!r}). "
        f"Name it with --corpus-format: {', '.join(sorted(FORMATS))}."
    )
