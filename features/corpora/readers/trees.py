"""Bracketed trees in the style of the Penn Treebank, on one line or several each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from features.corpora.decoding import CorpusFile, Line
from features.corpora.readers.rows import mostly, sentence_of_words
from features.corpora.records import LeftOut, Record, Word
from features.corpora.trees import TreeError, parse_tree

_OPENING = re.compile(r"\s*\(\s*([^\s()]*)")
_TREE_LINE = re.compile(r"\s*(\([^\s()]*+\s*(\(.*|[^\s()]+\)[\s)]*(\(.*)?)?|\)[\s)]*)")
_COMMENTS = ("#", "*x*")
_ROOTS = ("ROOT", "TOP", "")  # labels that never stand inside a tree


def fits(file: CorpusFile) -> bool:
    lines = [line for line in file.head if not line.startswith(_COMMENTS)]
    return mostly(lines, _TREE_LINE.fullmatch) and any(line.count(")") > 1 for line in lines)


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    for file in files:
        for lines in _bracketings(file):
            yield _sentence(file, lines[0][0], " ".join(text.strip() for _, text in lines))


def _sentence(file: CorpusFile, line: int, bracketing: str) -> Record:
    if _depth(bracketing):
        return LeftOut("unbalanced brackets", file.name, line, bracketing)
    try:
        tree = parse_tree(bracketing)
    except TreeError as error:
        return LeftOut("not a well-formed tree", file.name, line, f"{error}: {bracketing}")
    words = [Word(form, xpos=tag or None) for form, tag in tree.words()]
    return replace(sentence_of_words(file, line, words), tree=str(tree))


def _bracketings(file: CorpusFile) -> Iterator[list[Line]]:
    """Each tree's lines. Where a bracket is lost the layout parts them, and it costs one tree."""
    depths = (_depth(text) for _, text in file.rows() if not text.startswith(_COMMENTS))
    is_balanced = sum(depths) == 0
    lines: list[Line] = []
    depth, after_blank = 0, False
    for number, text in file.lines():
        if not text.strip() or (text.startswith(_COMMENTS) and (depth <= 0 or after_blank)):
            after_blank = True
            continue
        if lines and _starts_tree(text, lines, depth, after_blank, is_balanced):
            yield lines
            lines, depth = [], 0
        lines.append((number, text))
        file.check_length(lines)
        depth, after_blank = depth + _depth(text), False
    if lines:
        yield lines


def _starts_tree(
    text: str, lines: list[Line], depth: int, after_blank: bool, is_balanced: bool
) -> bool:
    first = lines[0][1]
    opens_alike, is_indented = _label(text) == _label(first), _indent(text) > _indent(first)
    if _label(text) is None:
        return depth <= 0 and not text.lstrip().startswith(")")
    if depth <= 0:  # an indented line may be the rest of a tree that was closed too early
        return is_balanced or not is_indented or after_blank or opens_alike
    if is_indented:
        return False
    if is_balanced:
        return opens_alike and _label(text) in _ROOTS
    return after_blank or opens_alike or (len(lines) == 1 and first.rstrip().endswith(")"))


def _depth(text: str) -> int:
    return text.count("(") - text.count(")")


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _label(text: str) -> str | None:
    found = _OPENING.match(text)
    return found and found[1]
