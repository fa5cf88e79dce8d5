"""Gulordava et al. (2018): sentences in a `.text` file, their verbs line by line in a `.gold`."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from features.corpora.decoding import CorpusFile
from features.corpora.readers import verbs
from features.corpora.readers.rows import BadRow, mostly, sentence_of, whole_number
from features.corpora.records import Record, Sentence
from features.corpora.unpacking import plain_name
from features.errors import UserError

_END = "<eos>"
_GOLD_ROW = re.compile(r"\s*\d+\s+[^\d\s]\S*\s+[^\d\s]\S*\s+\d+\s*")


def fits(file: CorpusFile) -> bool:
    if file.suffix == ".gold":
        return mostly(file.head, _GOLD_ROW.fullmatch)
    return mostly(file.head, lambda line: line.rstrip().endswith(_END))


def companions(path: Path) -> list[Path]:
    """The `.gold` file beside a `.text`, or the reverse."""
    plain = path.with_name(plain_name(path.name))
    other = {".text": ".gold", ".gold": ".text"}.get(plain.suffix.lower())
    if other:
        other = other.upper() if plain.suffix.isupper() else other
        for packing in (path.name.removeprefix(plain.name), "", ".gz", ".bz2", ".xz"):
            if (partner := plain.with_name(plain.stem + other + packing)).is_file():
                return [partner]
    return []


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    golds = {(file.folder, file.stem): file for file in files if file.suffix == ".gold"}
    texts = [file for file in files if file.suffix != ".gold"]
    for place, gold in golds.items():
        if not any((file.folder, file.stem) == place for file in texts):
            raise UserError(f"{gold} needs its sentences in {gold.stem}.text beside it.")
    for file in texts:
        if (file.folder, file.stem) not in golds:
            raise UserError(
                f"{file} needs its verbs in {file.stem}.gold beside it. "
                "To read the sentences alone, give --corpus-format text."
            )
        yield from _read_pair(file, golds[file.folder, file.stem])


def _read_pair(file: CorpusFile, gold: CorpusFile) -> Iterator[Record]:
    for row, answer in zip_longest(file.rows(), gold.rows()):
        if row is None or answer is None:
            longer, (line, _) = file if row else gold, row or answer
            raise UserError(
                f"{file} and {gold.name} must match line by line, but {longer.name} goes on at "
                f"line {line} after the other has ended. Restore the missing lines."
            )
        try:
            yield _sentence(file, row[0], row[1], answer[1].split())
        except BadRow as problem:
            yield problem.left_out(file, row[0], f"{answer[1]}\t{row[1]}", verbs.TASK)


def _sentence(file: CorpusFile, line: int, text: str, gold: list[str]) -> Sentence:
    if len(gold) != 4:
        raise BadRow("the .gold row is not verb index, right form, wrong form, attractors")
    forms = text.rstrip().removesuffix(_END).split()
    index, right, wrong = whole_number(gold[0], "the verb index"), gold[1], gold[2]
    attractors = whole_number(gold[3], "the attractor count")
    if forms[index : index + 1] != [right]:
        raise BadRow("the word at the verb index is not the right form")
    return sentence_of(file, line, forms, verbs.agreement(index + 1, right, wrong, attractors))
