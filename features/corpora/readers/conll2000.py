"""A word a line with its tags, as in CoNLL-2000 (word, POS, chunk) and CoNLL-2003 (and entity)."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, pairwise

from features.corpora.decoding import CorpusFile
from features.corpora.iob import is_tag
from features.corpora.readers.rows import mostly, sentence_of_words
from features.corpora.records import LeftOut, Record, Word
from features.corpora.trees import unescape
from features.errors import UserError

_POS = re.compile(r"[A-Z][A-Z$]{1,5}|[^\w\s]+")
_NEW_DOCUMENT = "-DOCSTART-"


def fits(file: CorpusFile) -> bool:
    width, columns = _columns(file)
    if width < 2 or not mostly(
        list(filter(_is_word, file.head)), lambda line: len(_fields(line)) == width
    ):
        return False
    columns = columns[1:] if width > 2 and _is_numbered(columns) else columns
    if not mostly(columns[0], lambda form: " " not in form):
        return False
    is_tagged = (
        len(columns) == 2 and all(map(_POS.fullmatch, columns[1])) and len(set(columns[1])) > 3
    )
    return is_tagged or any(mostly(column, is_tag) for column in columns[1:])


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    documents = count(1)
    for file in files:
        width, columns = _columns(file)
        skipped = int(_is_numbered(columns))
        if skipped and width < 3:
            raise UserError(
                f"{file} has running numbers and one other column, so it lacks its words or its "
                "tags. Give a file with both."
            )
        names = _column_names(columns[skipped:])
        document = None
        for block in file.blocks():
            if any(text.startswith(_NEW_DOCUMENT) for _, text in block):
                document = str(next(documents))
            rows = [row for row in block if _is_word(row[1])]
            if bad := [row for row in rows if len(_fields(row[1])) != max(width, 2)]:
                yield LeftOut(f"a word line without {max(width, 2)} columns", file.name, *bad[0])
            elif rows:
                words = [
                    _word(dict(zip(names, _fields(row)[skipped:], strict=True))) for _, row in rows
                ]
                yield replace(sentence_of_words(file, rows[0][0], words), document=document)


def _is_word(line: str) -> bool:
    """`#` is a word here; only `# key = value` is a comment."""
    return not line.startswith(_NEW_DOCUMENT) and not re.match(r"# [\w ]+ = ", line)


def _fields(line: str) -> list[str]:
    fields = line.split("\t" if "\t" in line.strip() else " ")
    return [field.strip(" \t") for field in fields if field.strip(" \t")]


def _columns(file: CorpusFile) -> tuple[int, list[tuple[str, ...]]]:
    """The usual number of columns, and those columns of the first lines."""
    rows = [_fields(line) for line in file.head if _is_word(line)]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    return width, list(zip(*(row for row in rows if len(row) == width), strict=True))


def _is_numbered(columns: list[tuple[str, ...]]) -> bool:
    """Whether the first column only counts the words, from 0 or 1."""
    if len(columns) < 2 or len(columns[0]) < 2:
        return False
    steps = list(pairwise(columns[0]))
    runs_on = sum(a.isdecimal() and b in ("0", "1", str(int(a[:9]) + 1)) for a, b in steps)
    return 2 * runs_on > len(steps)


def _column_names(columns: list[tuple[str, ...]]) -> list[str]:
    names = ["form"]
    for number, column in enumerate(columns[1:], 2):
        if not mostly(column, is_tag):
            names.append("xpos" if number == 2 else f"column{number}")
        elif "chunk" not in names:
            names.append("chunk")
        else:
            names.append(f"column{number}" if "ner" in names else "ner")
    return names[: len(columns)]


def _word(cells: dict[str, str]) -> Word:
    word = Word(unescape(cells.pop("form")))
    word.xpos, word.chunk = cells.pop("xpos", None), cells.pop("chunk", None)
    word.misc = "|".join(f"{name}={tag}" for name, tag in cells.items()) or None
    return word
