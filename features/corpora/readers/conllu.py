"""CoNLL-U, the format of Universal Dependencies. Its syntactic words are the words."""

import re
from collections.abc import Iterator, Sequence

from features.corpora.decoding import CorpusFile, Line
from features.corpora.readers.rows import BadRow, mostly, whole_number
from features.corpora.records import LeftOut, Record, Sentence, Word

_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # a multiword token's range, or an empty node
_GENRE_IN_ID = re.compile(
    r"(?:GUM|GENTLE|AMALGUM)_([a-z]+)_|(answers|email|newsgroup|reviews|weblog)-"
)


def fits(file: CorpusFile) -> bool:
    rows = [line for line in file.head if not line.startswith("#")]
    return file.suffix == ".conllu" or mostly(rows, _is_word_line)


def _is_word_line(line: str) -> bool:
    fields = _fields(line)
    return len(fields) == 10 and fields[0].isdigit() and (fields[6].isdigit() or fields[6] == "_")


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    for file in files:
        document = genre = None
        for block in file.blocks():
            comments = _comments(block)
            if "newdoc" in comments or "newdoc id" in comments:
                document, genre = comments.get("newdoc id") or None, None
            genre = comments.get("meta::genre") or comments.get("genre") or genre
            for record in _sentence(file, block, comments.get("text")):
                if isinstance(record, Sentence):
                    record.document = document
                    record.genre = genre or _genre_in(document or comments.get("sent_id", ""))
                yield record


def _comments(block: list[Line]) -> dict[str, str]:
    pairs = (text.lstrip()[1:].partition("=") for _, text in block if _is_comment(text))
    return {" ".join(key.split()): value.strip() for key, _, value in pairs}


def _is_comment(text: str) -> bool:
    return text.lstrip().startswith("#")


def _genre_in(name: str) -> str | None:
    found = _GENRE_IN_ID.match(name)
    return found and (found[1] or found[2])


def _sentence(file: CorpusFile, block: list[Line], text: str | None) -> Iterator[Record]:
    rows = [row for row in block if not _is_comment(row[1])]
    words: list[Word] = []
    for line, row in rows:
        fields = _fields(row)
        try:
            if not _NOT_A_WORD.fullmatch(fields[0]):
                words.append(_word(fields, len(words) + 1))
        except BadRow as problem:
            yield problem.left_out(file, line, row)
            return
    if not words:
        if rows or text:
            yield LeftOut("a sentence without words", file.name, *block[-1])
        return
    text = text or " ".join(word.form for word in words)
    if fault := _tree_fault([word.head for word in words]):
        yield LeftOut(f"{fault}; its words are kept without heads", file.name, rows[0][0], text)
        for word in words:
            word.head = word.deprel = None
    yield Sentence(words, text, file.name, rows[0][0], file.split)


def _fields(row: str) -> list[str]:
    # A form may be any white space but the plain one, and editors turn tabs into spaces.
    row = row.strip()
    return [field.strip(" ") for field in row.split("\t")] if "\t" in row else row.split()


def _word(fields: list[str], expected_id: int) -> Word:
    if len(fields) != 10:
        raise BadRow("a word line without ten tab-separated fields")
    if fields[0] != str(expected_id):
        raise BadRow("word ids do not count up from 1")
    form = fields[1]
    if not form:
        raise BadRow("a word without a form")
    lemma, upos, xpos, feats, head, deprel, _, misc = (
        None if field in ("_", "") else field for field in fields[2:]
    )
    head_id = None if head is None else whole_number(head, "the head")
    return Word(form, lemma, upos, xpos, feats, head_id, deprel, misc=misc)


def _tree_fault(heads: list[int | None]) -> str | None:
    """Why the heads are not one tree. A sentence with no heads at all is only unparsed."""
    known = [head for head in heads if head is not None]
    if not known:
        return None
    if len(known) < len(heads) or max(known) > len(heads):
        return "a word's head is missing or outside the sentence"
    if known.count(0) != 1:
        return "the tree has several roots" if 0 in known else "the tree has no root"
    rooted = {0}
    for word in range(1, len(known) + 1):
        path = set()
        while word not in rooted:
            if word in path:
                return "the tree has a cycle"
            path.add(word)
            word = known[word - 1]
        rooted |= path
    return None
