"""From bytes to numbered lines, however the file was saved. Every reader starts here."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import count, islice
from pathlib import PurePath

from features.corpora.options import ReadOptions
from features.corpora.records import Note, Split
from features.corpora.unpacking import Member, plain_name
from features.errors import UserError

MAX_LINE = 1_000_000  # characters
MAX_SENTENCE_LINES = 100_000  # in formats that spread a sentence over several lines
HEAD_LINES = 300  # what detection looks at

Line = tuple[int, str]  # its number, counted from 1, and its text without the line break

_SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("tr", "trn", "train", "training"), "train"),
    **dict.fromkeys(("va", "val", "valid", "validation", "dev", "devel", "development"), "dev"),
    **dict.fromkeys(("te", "tst", "test", "testing"), "test"),
    "testa": "dev",  # CoNLL-2003's names
    "testb": "test",
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_UNDECODED = re.compile("[\ud800-\udfff]")  # what "surrogateescape" makes of a stray byte


def split_named(name: str) -> Split | None:
    return _SPLIT_NAMES.get(name.strip().lower())


class CorpusFile:
    """One file of a corpus, with the options by which it is to be read."""

    def __init__(self, member: Member, options: ReadOptions) -> None:
        self.member = member
        self.options = options
        self.name = member.location.name.encode(errors="replace").decode()
        plain = PurePath(plain_name(self.name))
        self.stem, self.suffix = plain.stem, plain.suffix.lower()
        self.folder = member.location.absolute().parent
        self._first_windows_line: int | None = None
        self._first_unicode_line: int | None = None

    def __str__(self) -> str:
        return str(self.member.location)

    @cached_property
    def split(self) -> Split | None:
        """The split that the file's name gives: `en_gum-ud-dev.conllu`, `va.txt`, `eng.testb`."""
        # Within a longer name, "tr" and "te" are Turkish and Telugu.
        parts = [part for part in re.findall("[A-Za-z]+", self.name) if len(part) > 2]
        return next(filter(None, map(split_named, [self.stem, *reversed(parts)])), None)

    @cached_property
    def head(self) -> list[str]:
        """The first lines that are not blank."""
        return [text for _, text in islice(self.rows(), HEAD_LINES)]

    def rows(self) -> Iterator[Line]:
        """The lines that are not blank."""
        return (line for line in self.lines() if line[1].strip())

    def blocks(self) -> Iterator[list[Line]]:
        """The runs of lines between blank ones."""
        block: list[Line] = []
        for line in self.lines():
            if line[1].strip():
                block.append(line)
                self.check_length(block)
            elif block:
                yield block
                block = []
        if block:
            yield block

    def check_length(self, sentence: list[Line]) -> None:
        if len(sentence) > MAX_SENTENCE_LINES:
            raise UserError(
                f"{self}, line {sentence[0][0]}: a sentence runs over more than "
                f"{MAX_SENTENCE_LINES:,} lines. Put a blank line between sentences."
            )

    def lines(self) -> Iterator[Line]:
        """Every line. Only CR and LF break one; U+2028 and its like are text."""
        encoding = self._stated_encoding()
        with self.member.open() as stream:
            reader = io.TextIOWrapper(stream, encoding or "utf-8", "surrogateescape", newline="")
            line = ""
            for number in count(1):
                try:
                    previous, line = line, reader.readline(MAX_LINE + 2)
                    if line == "\r\n" and previous.endswith("\r"):  # CRLF, converted twice
                        line = reader.readline(MAX_LINE + 2)
                except UnicodeError as error:
                    raise self._wrong_encoding(f"the text is not {encoding}") from error
                if not line:
                    return
                yield number, self._checked(number, line.rstrip("\r\n"), encoding)

    def notes(self) -> Iterator[Note]:
        """What reading the file has had to assume."""
        if self._first_windows_line:
            yield Note(
                f"{self.name} is not UTF-8 (see line {self._first_windows_line}) and was read as "
                "Windows-1252. If its accents look wrong, give --encoding."
            )

    def _stated_encoding(self) -> str | None:
        """By a byte-order mark, the option, or UTF-16's zero bytes. None: the lines will tell."""
        start = self.member.start(400)
        for mark, encoding in _MARKS.items():
            if start.startswith(mark):
                return encoding
        if self.options.encoding:
            return self.options.encoding
        even, odd = start[::2].count(0), start[1::2].count(0)
        if max(even, odd) > max(len(start) / 25, 10 * min(even, odd)):
            return "utf-16-be" if even > odd else "utf-16-le"
        return None

    def _checked(self, number: int, text: str, encoding: str | None) -> str:
        if "\0" in text:
            raise UserError(
                f"{self} is not text (line {number} has a zero byte). Give a text file, .xlsx or "
                "Parquet, plain or packed with gzip, bzip2, xz or zip; unpack other archives."
            )
        if len(text) > MAX_LINE:
            raise UserError(
                f"{self}, line {number}: longer than the limit of {MAX_LINE:,} characters. "
                "Put each sentence on a line of its own."
            )
        if text.isascii():
            return "" if text == "\x1a" else text  # DOS marks the end of a file so
        if _UNDECODED.search(text):
            text = self._as_windows(number, text, encoding)
        else:
            self._first_unicode_line = self._first_unicode_line or number
        if self._first_unicode_line and self._first_windows_line:
            raise UserError(
                f"{self} mixes encodings: line {self._first_unicode_line} is UTF-8 and line "
                f"{self._first_windows_line} is not. Mend that line, or give --encoding."
            )
        return text.lstrip("\ufeff")  # on any line, since files get joined

    def _as_windows(self, number: int, text: str, encoding: str | None) -> str:
        if encoding is None and _UNDECODED.sub("", text).isascii():
            self._first_windows_line = self._first_windows_line or number
            with suppress(UnicodeError):
                return text.encode("utf-8", "surrogateescape").decode("cp1252")
        expected = f"not {encoding}" if encoding else "neither UTF-8 nor Windows-1252"
        raise self._wrong_encoding(f"line {number} is {expected}")

    def _wrong_encoding(self, problem: str) -> UserError:
        return UserError(f"{self}: {problem}. Save the file as UTF-8, or give its --encoding.")
