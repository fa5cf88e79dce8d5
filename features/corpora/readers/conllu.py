"""CoNLL-U, the format of Universal Dependencies. Its syntactic words are the words."""

import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, chain, pairwise
from sys import intern

from features.corpora.decoding import CorpusFile, Line
from features.corpora.offsets import Range, find_words
from features.corpora.readers.rows import BadRow, mostly, whole_number
from features.corpora.records import LeftOut, Record, Sentence, Word
from features.errors import UserError
from features.messages import counted

_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_NO_TEXT = "the sentence ships without its text"
_MARKS = ("PUNCT", "SYM", "X")  # a lone _ with such a tag is a true one
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # a multiword token's range, or an empty node
_GENRE_IN_ID = re.compile(
    r"(?:GUM|GENTLE|AMALGUM)_([a-z]+)_|(answers|email|newsgroup|reviews|weblog)-"
)
_RANGE = re.compile(r"(\d{1,9})-(\d{1,9})")
_SPACES_AFTER = re.compile(r"(?:^|\|)(?:SpaceAfter=No|SpacesAfter=([^|]*))(?:\||$)")
_SPACE_ESCAPE = re.compile(r"\\(?:[strn]|u[0-9A-Fa-f]{4})")
_SPACES = {r"\s": " ", r"\t": "\t", r"\r": "", r"\n": "\n"}

_Multiword = dict[int, tuple[int, list[str]]]  # by the first word's id: the last's, and the row


@dataclass(slots=True)
class _Token:
    """A stretch of the text: one word, or a multiword token with its words."""

    form: str
    misc: str
    words: list[Word]


def fits(file: CorpusFile) -> bool:
    rows = [line for line in file.head if not line.startswith("#")]
    return file.suffix == ".conllu" or bool(_declared(file)) or mostly(rows, _is_word_line)


def _is_word_line(line: str) -> bool:
    fields = _fields(line)
    return len(fields) == 10 and fields[0].isdigit() and (fields[6].isdigit() or fields[6] == "_")


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    for file in files:
        document = genre = None
        declared, sentences, blank = _declared(file), 0, 0
        for block in file.blocks():
            comments = _comments(block)
            if "newdoc" in comments or "newdoc id" in comments:
                document, genre = comments.get("newdoc id") or None, None
            genre = comments.get("meta::genre") or comments.get("genre") or genre
            for record in _sentence(file, block, comments.get("text"), declared):
                sentences += isinstance(record, Sentence)
                blank += isinstance(record, LeftOut) and record.reason == _NO_TEXT
                if isinstance(record, Sentence):
                    record.document = document
                    record.genre = genre or _genre_in(document or comments.get("sent_id", ""))
                    record.is_text_replaced = comments.get("text", "") not in ("", record.text)
                yield record
        if blank > sentences:
            raise UserError(
                f"{file} ships without its text: in {counted(blank, 'sentence')} every word is _. "
                "Restore the words as the treebank's README says, or leave the file out."
            )


def _declared(file: CorpusFile) -> list[str] | None:
    """The columns that a CoNLL-U Plus file names in its first line."""
    names = _comments([(1, file.head[0])]).get("global.columns", "").split()
    if names and "FORM" not in names:
        raise UserError(f"{file} has no column FORM, so it ships without its text. Add the words.")
    return names or None


def _in_usual_columns(fields: list[str], declared: list[str], next_id: int) -> list[str]:
    """Further columns join MISC, as `ner=B-PER` or `PARSEME:MWE=1`."""
    if len(fields) != len(declared):
        raise BadRow(f"a word line without the {len(declared)} fields of global.columns")
    cells = {"ID": str(next_id)} | dict(zip(declared, fields, strict=True))
    *usual, misc = (cells.pop(name, "_") for name in _COLUMNS)
    further = [f"{'ner' if k == 'NER' else k}={v}" for k, v in cells.items() if v not in ("_", "*")]
    return [*usual, "|".join(further if misc == "_" else [misc, *further])]


def _comments(block: list[Line]) -> dict[str, str]:
    pairs = (text.lstrip()[1:].partition("=") for _, text in block if _is_comment(text))
    return {" ".join(key.split()): value.strip() for key, _, value in pairs}


def _is_comment(text: str) -> bool:
    return text.lstrip().startswith("#")


def _genre_in(name: str) -> str | None:
    found = _GENRE_IN_ID.match(name)
    return found and (found[1] or found[2])


def _sentence(
    file: CorpusFile, block: list[Line], text: str | None, declared: list[str] | None
) -> Iterator[Record]:
    rows = [row for row in block if not _is_comment(row[1])]
    words: list[Word] = []
    multiword: _Multiword = {}
    for line, row in rows:
        try:
            fields = _fields(row)
            fields = _in_usual_columns(fields, declared, len(words) + 1) if declared else fields
            if not _NOT_A_WORD.fullmatch(fields[0]):
                words.append(_word(fields, len(words) + 1))
            elif (ids := _RANGE.fullmatch(fields[0])) and len(fields) > 1 and fields[1]:
                multiword[int(ids[1])] = int(ids[2]), fields
        except BadRow as problem:
            yield problem.left_out(file, line, row)
            return
    if not words:
        if rows or text:
            yield LeftOut("a sentence without words", file.name, *block[-1])
        return
    if all(word.form == "_" for word in words) and (words[1:] or words[0].upos not in _MARKS):
        yield LeftOut(_NO_TEXT, file.name, *rows[0], malformed=False)
        return
    text, ranges = _place_words(words, multiword, text)
    if fault := _tree_fault([word.head for word in words]):
        yield LeftOut(f"{fault}; its words are kept without heads", file.name, rows[0][0], text)
        words = [replace(word, head=None, deprel=None) for word in words]
    offsets = array("i", chain.from_iterable(ranges))
    forms = [word.form for word in words]
    yield Sentence(forms, text, file.name, rows[0][0], file.split, words, offsets=offsets)


def _tokens(words: list[Word], multiword: _Multiword) -> Iterator[_Token]:
    done = 0
    while done < len(words):
        last, fields = multiword.get(done + 1, (0, []))
        if last > done:
            token = _Token(fields[1], fields[-1], words[done:last])
        else:
            token = _Token(words[done].form, words[done].misc or "", [words[done]])
        yield token
        done += len(token.words)


def _place_words(
    words: list[Word], multiword: _Multiword, given: str | None
) -> tuple[str, list[Range]]:
    """The words' text, which is the given one if it holds the tokens, and their ranges in it."""
    text = given or ""
    if not multiword and (found := find_words(text, [word.form for word in words])):
        return text, found
    tokens, ranges = list(_tokens(words, multiword)), []
    if (found := find_words(text, [token.form for token in tokens])) is None:
        text, found = _surface_text(tokens)
    for token, (start, end) in zip(tokens, found, strict=True):
        forms = [word.form for word in token.words]
        # "don't" is "do" and "n't" end to end; "zum" has no characters that are "dem" alone.
        if "".join(forms) == text[start:end]:
            ranges += list(pairwise(accumulate(map(len, forms), initial=start)))
        else:
            ranges += [(start, end)] * len(forms)
    return text, ranges


def _surface_text(tokens: list[_Token]) -> tuple[str, list[Range]]:
    text, ranges = "", []
    for token in tokens:
        ranges.append((len(text), len(text) + len(token.form)))
        text += token.form + _space_after(token.misc)
    return text[: ranges[-1][1]], ranges


def _space_after(misc: str) -> str:
    def unescaped(escape: re.Match[str]) -> str:
        return _SPACES[escape[0]] if escape[0] in _SPACES else chr(int(escape[0][2:], 16))

    marked = _SPACES_AFTER.search(misc)
    space = _SPACE_ESCAPE.sub(unescaped, marked[1] or "") if marked else " "
    return " " if space.strip() else space


def _fields(row: str) -> list[str]:
    # A form may be any white space but the plain one, and editors turn tabs into spaces.
    row = row.strip()
    fields = row.split("\t") if "\t" in row else row.split()
    return [field.strip(" ") for field in fields] if " " in row else fields


def _word(fields: list[str], expected_id: int) -> Word:
    if len(fields) != 10:
        raise BadRow("a word line without ten tab-separated fields")
    if fields[0] != str(expected_id):
        raise BadRow("word ids do not count up from 1")
    if not fields[1]:
        raise BadRow("a word without a form")
    return _shared_word(*fields[1:])


@lru_cache(maxsize=2**17)
def _shared_word(form: str, *fields: str) -> Word:
    """Equal lines share one `Word`, and equal fields one string: a treebank is held whole."""
    lemma, upos, xpos, feats, head, deprel, _, misc = (
        None if field in ("_", "") else intern(field) for field in fields
    )
    head_id = None if head is None else whole_number(head, "the head")
    return Word(form, lemma, upos, xpos, feats, head_id, deprel, None, misc)


def _tree_fault(heads: list[int | None]) -> str | None:
    """Why the heads are not one tree. A sentence with no heads at all is only unparsed."""
    known = [head for head in heads if head is not None]
    if not known:
        return None
    if len(known) < len(heads) or max(known) > len(heads):
        return "a word's head is missing or outside the sentence"
    if known.count(0) != 1:
        return "the tree has several roots" if 0 in known else "the tree has no root"
    try:
        TopologicalSorter({word: [head] for word, head in enumerate(known, 1)}).prepare()
    except CycleError:
        return "the tree has a cycle"
    return None
