"""What the readers share: bad rows become records, and raw text becomes words."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from features.corpora.decoding import CorpusFile
from features.corpora.records import Example, LeftOut, Record, Sentence, Word

_QUOTED = re.compile(r'"(?! )([^"]|"")*+"')  # in tokenised text, a space follows a real quote
_WHOLE_NUMBER = re.compile(r"(\d{1,9})(\.0+)?")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class BadRow(Exception):
    """Raised while parsing a row. Its reason is the same for every row of a kind."""

    def __init__(self, reason: str, *, malformed: bool = True) -> None:
        self.reason = reason
        self.malformed = malformed

    def left_out(self, file: CorpusFile, line: int, text: str, task: str | None = None) -> LeftOut:
        return LeftOut(self.reason, file.name, line, text, task, self.malformed)


def each_row(
    files: Sequence[CorpusFile],
    parse: Callable[[CorpusFile, int, str], Sentence | None],
    task: str | None = None,
) -> Iterator[Record]:
    """Read files that have one row a line; `parse` gives None for a row that adds nothing."""
    for file in files:
        for line, text in file.rows():
            try:
                if sentence := parse(file, line, text):
                    yield sentence
            except BadRow as problem:
                yield problem.left_out(file, line, text, task)


def check_not_totals(text: str, figures: Iterable[str]) -> None:
    if text in ("Total", "TOTAL", "Grand Total") and any(each[-1:].isdigit() for each in figures):
        raise BadRow("a spreadsheet's row of totals", malformed=False)


def mostly(lines: Sequence[str], test: Callable[[str], object]) -> bool:
    """Whether at least half of the lines pass: a few bad rows must not hide a format."""
    return bool(lines) and 2 * sum(1 for line in lines if test(line)) >= len(lines)


def sentence_of(file: CorpusFile, line: int, forms: list[str], *examples: Example) -> Sentence:
    """A sentence without annotation, in the split that its file is named for."""
    if not forms:
        raise BadRow("the text is empty")
    return Sentence(forms, " ".join(forms), file.name, line, file.split, examples=list(examples))


def sentence_of_words(file: CorpusFile, line: int, words: list[Word]) -> Sentence:
    forms = [word.form for word in words]
    return Sentence(forms, " ".join(forms), file.name, line, file.split, words)


def tab_fields(text: str) -> list[str]:
    """For the formats without quoting. Only the quotes that a spreadsheet adds are undone."""
    fields = [field.strip() for field in text.rstrip().split("\t")]
    return [f[1:-1].replace('""', '"').strip() if _QUOTED.fullmatch(f) else f for f in fields]


def whole_number(text: str, what: str) -> int:
    if found := _WHOLE_NUMBER.fullmatch(text):
        return int(found[1])
    raise BadRow(f"{what} is not a whole number")


class _Typed(float):
    """A number that prints as it was typed: 1.50 may be a label."""

    def __init__(self, typed: str) -> None:
        self.typed = typed

    def __str__(self) -> str:
        return self.typed


_parse_json = json.JSONDecoder(parse_float=_Typed, parse_constant=_Typed, strict=False).decode


def json_object(text: str) -> dict[str, Any]:
    try:
        row = _parse_json(text)
        if _SURROGATE_ESCAPE.search(text):
            json.dumps(row, ensure_ascii=False).encode()  # fails on half of a pair
    except (ValueError, RecursionError) as error:
        raise BadRow("not valid JSON") from error
    if not isinstance(row, dict):
        raise BadRow("not a JSON object")
    return row


def words_around(text: str, start: int, end: int) -> tuple[list[str], int, int]:
    """The words of a text with `text[start:end]` cut loose, and that part's first and last id."""
    before, target, after = text[:start].split(), text[start:end].split(), text[end:].split()
    return before + target + after, len(before) + 1, len(before) + len(target)
