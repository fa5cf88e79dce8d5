"""Goldberg (2019): attractors, sentence, sentence with a mask, right form, wrong form."""

from collections.abc import Iterator, Sequence

from features.corpora.decoding import CorpusFile
from features.corpora.readers import verbs
from features.corpora.readers.rows import (
    BadRow,
    each_row,
    mostly,
    sentence_of,
    tab_fields,
    whole_number,
)
from features.corpora.records import Record, Sentence

_MASK = "***mask***"


def fits(file: CorpusFile) -> bool:
    return mostly(file.head, lambda line: _MASK in line)


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    return each_row(files, _sentence, verbs.TASK)


def _sentence(file: CorpusFile, line: int, text: str) -> Sentence:
    fields = tab_fields(text)
    if len(fields) != 5:
        raise BadRow("not five tab-separated fields")
    attractors = whole_number(fields[0], "the attractor count")
    forms, masked, right, wrong = fields[1].split(), fields[2].split(), fields[3], fields[4]
    if masked.count(_MASK) != 1:
        raise BadRow(f"not exactly one {_MASK}")
    if [right if form == _MASK else form for form in masked] != forms:
        raise BadRow("the masked sentence with its right form is not the sentence")
    example = verbs.agreement(masked.index(_MASK) + 1, right, wrong, attractors)
    return sentence_of(file, line, forms, example)
