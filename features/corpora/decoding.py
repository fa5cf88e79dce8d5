"""From bytes to numbered lines, however the file was saved. Every reader starts here."""

import io
import re
from collections.abc import Iterator
from copy import copy
from functools import cached_property
from itertools import count, groupby, islice
from pathlib import PurePath

from features.corpora.options import ReadOptions
from features.corpora.records import Note, Split
from features.corpora.unpacking import ZIP_MAGIC, Member, plain_name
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
_CONTAINERS = {
    b"PAR1": "Parquet",
    b"ARROW1": "Arrow",
    b"\xff\xff\xff\xff": "Arrow stream",
    ZIP_MAGIC: "workbook",
}
_JSON_ARRAY = re.compile(r'\s*\[\s*\{\s*"')
_SAVED_SPLIT = re.compile(r"data-\d+-of-\d+\.arrow")  # `save_to_disk` names its folder instead
_SAMPLE_BYTES = 1 << 16  # from which the encoding is told
# Tried in turn: ranked all together, some sound UTF-8 passes for Windows-1252 or UTF-16.
_ENCODINGS = [["utf_8"], ["utf_16", "utf_32", "cp1252"]]
_WIDE_ENCODINGS = [["utf_16", "utf_32", "utf_16_le", "utf_16_be"]]  # for text full of zero bytes
_UNDECODED = re.compile("[\ud800-\udfff]")  # what "surrogateescape" makes of a stray byte


def split_named(name: str) -> Split | None:
    return _SPLIT_NAMES.get(name.strip().lower())


def split_of_file(name: str) -> Split | None:
    """The split that a file's name gives: `en_gum-ud-dev.conllu`, `va.txt`, `eng.testb`."""
    # Within a longer name, "tr" and "te" are Turkish and Telugu.
    parts = [part for part in re.findall("[A-Za-z]+", name) if len(part) > 2]
    stem = PurePath(plain_name(name)).stem
    return next(filter(None, map(split_named, [stem, *reversed(parts)])), None)


class CorpusFile:
    """One file of a corpus, with the options by which it is to be read."""

    def __init__(self, member: Member, options: ReadOptions) -> None:
        self.member = member
        self.options = options
        self.name = member.location.name.encode(errors="replace").decode()
        plain = PurePath(plain_name(self.name))
        self.stem, self.suffix = plain.stem, plain.suffix.lower()
        self.folder = member.location.absolute().parent
        self.sheet = ""
        if _SAVED_SPLIT.fullmatch(self.name):
            self.name = f"{self.folder.name}/{self.name}"

    def __str__(self) -> str:
        return str(self.member.location)

    def part(self, name: str) -> "CorpusFile":
        """A workbook's sheet, whose name can give a split or a task as a file's does."""
        part = copy(self)
        part.name, part.sheet = f"{self.name}[{name}]", name
        return part

    @cached_property
    def split(self) -> Split | None:
        return split_of_file(self.name)

    @cached_property
    def container(self) -> str | None:
        """What holds its rows, unless they are lines of text."""
        start = self.member.start(8)
        kind = next((kind for magic, kind in _CONTAINERS.items() if start.startswith(magic)), None)
        return kind or ("JSON array" if _JSON_ARRAY.match(self.text(200)) else None)

    def text(self, length: int = -1) -> str:
        with self.member.open() as stream:
            try:
                errors = "strict" if length < 0 else "replace"
                text = io.TextIOWrapper(stream, self.encoding, errors).read(length)
            except UnicodeError as error:
                raise self._wrong_encoding(f"the text is not {self.encoding}") from error
        return text.lstrip("\ufeff")

    @cached_property
    def encoding(self) -> str:
        from charset_normalizer import from_bytes  # most commands read no file

        sample = self._sample()
        candidates = _WIDE_ENCODINGS if 25 * sample.count(0) > len(sample) else _ENCODINGS
        matches = (from_bytes(sample, cp_isolation=names).best() for names in candidates)
        match = next(filter(None, matches), None)
        if self.options.encoding and not (match and match.bom):
            return self.options.encoding
        if match is None:
            raise self._wrong_encoding("it does not look like text in UTF-8, UTF-16 or cp1252")
        return match.encoding.replace("_", "-")

    @property
    def _is_taken_for_cp1252(self) -> bool:
        return self.encoding == "cp1252" and not self.options.encoding

    def _sample(self) -> bytes:
        """The first block that is more than ASCII. A large file is never held whole."""
        with self.member.open() as stream:
            block = stream.read(_SAMPLE_BYTES)
            while block.isascii() and 0 not in block and (more := stream.read(_SAMPLE_BYTES)):
                block = more
            sample = bytearray(block)
            while not sample[-1:].isascii() and (more := stream.read(4)):  # to a character's end
                sample += more
        return bytes(sample)

    @cached_property
    def head(self) -> list[str]:
        """The first lines that are not blank."""
        return [text for _, text in islice(self.rows(), HEAD_LINES)]

    def rows(self) -> Iterator[Line]:
        """The lines that are not blank."""
        return (line for line in self.lines() if line[1].strip())

    def blocks(self) -> Iterator[list[Line]]:
        """The runs of lines between blank ones."""
        for is_filled, lines in groupby(self.lines(), lambda line: bool(line[1].strip())):
            if is_filled:
                self.check_length(block := list(islice(lines, MAX_SENTENCE_LINES + 1)))
                yield block

    def check_length(self, sentence: list[Line]) -> None:
        if len(sentence) > MAX_SENTENCE_LINES:
            raise UserError(
                f"{self}, line {sentence[0][0]}: a sentence runs over more than "
                f"{MAX_SENTENCE_LINES:,} lines. Put a blank line between sentences."
            )

    def lines(self) -> Iterator[Line]:
        """Every line. Only CR and LF break one; U+2028 and its like are text."""
        with self.member.open() as stream:
            reader = io.TextIOWrapper(stream, self.encoding, "surrogateescape", newline="")
            line = ""
            for number in count(1):
                try:
                    previous, line = line, reader.readline(MAX_LINE + 2)
                    if line == "\r\n" and previous.endswith("\r"):  # CRLF, converted twice
                        line = reader.readline(MAX_LINE + 2)
                except UnicodeError as error:
                    raise self._wrong_encoding(f"the text is not {self.encoding}") from error
                if not line:
                    return
                yield number, self._checked(number, line.rstrip("\r\n"))

    def notes(self) -> Iterator[Note]:
        """What reading the file has had to assume."""
        if self.container not in _CONTAINERS.values() and self._is_taken_for_cp1252:
            yield Note(
                f"{self.name} is not UTF-8 and was read as Windows-1252. If its accents look "
                "wrong, give --encoding."
            )

    def _checked(self, number: int, text: str) -> str:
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
            raise self._wrong_encoding(f"line {number} is not {self.encoding}")
        if (
            self._is_taken_for_cp1252
            and not text.encode("cp1252").decode(errors="ignore").isascii()
        ):
            raise self._wrong_encoding(f"line {number} is UTF-8, and others are not")
        return text.lstrip("\ufeff")  # on any line, since files get joined

    def _wrong_encoding(self, problem: str) -> UserError:
        return UserError(f"{self}: {problem}. Save the file as UTF-8, or give its --encoding.")
