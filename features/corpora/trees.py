"""Bracketed trees: reading, writing and binarising."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

MAX_DEPTH = 150  # several times any real parse, and safely within Python's recursion limit

_TOKEN = re.compile(r"[()]|[^\s()]+")
_RESERVED = re.compile(r"[()\s]")
_QUOTES = {"``", "''"}
_ESCAPES = {
    "-LRB-": "(",
    "-RRB-": ")",
    "-LSB-": "[",
    "-RSB-": "]",
    "-LCB-": "{",
    "-RCB-": "}",
    "-SPACE-": " ",
    "\\/": "/",
    "\\*": "*",
}
_ESCAPE = re.compile("|".join(map(re.escape, _ESCAPES)))


class TreeError(ValueError):
    """A bracketing that cannot be read. The caller knows the file and line."""


@dataclass(frozen=True, slots=True)
class Tree:
    """A phrase over its subtrees, or a leaf: a tag over one unescaped form."""

    label: str
    children: "tuple[Tree, ...]" = ()
    form: str | None = None

    def words(self) -> list[tuple[str, str]]:
        """Each word's form and tag."""
        if self.form is not None:
            return [(self.form, self.label)]
        return [word for child in self.children for word in child.words()]

    def spans(self, first: int = 1) -> "list[tuple[Tree, int, int]]":
        """Every node with the ids of its first and last word, parents before their children."""
        below: list[tuple[Tree, int, int]] = []
        last = first - 1 if self.children else first
        for child in self.children:
            spans = child.spans(last + 1)
            last = spans[0][2]
            below += spans
        return [(self, first, last), *below]

    def __str__(self) -> str:
        inside = [str(child) for child in self.children] or [_escape(self.form or "")]
        return f"({_escape(self.label)} {' '.join(inside)})"


def unescape(form: str) -> str:
    """A treebank token as it stood in the text."""
    if form in _QUOTES:
        return '"'
    return "'" if form == "`" else _ESCAPE.sub(lambda match: _ESCAPES[match[0]], form)


def _escape(form: str) -> str:
    return _RESERVED.sub(lambda match: {"(": "-LRB-", ")": "-RRB-"}.get(match[0], "-SPACE-"), form)


def parse_tree(text: str) -> Tree:
    """Read a labelled bracketing, without its empty elements or a nameless outer bracket."""
    outer = _nested(text)
    if isinstance(outer, str):
        raise TreeError(f"a tree starts with '(', not with {outer!r}")
    if outer and not isinstance(outer[0], str):
        outer = outer[0] if len(outer) == 1 else ["ROOT", *outer]
    tree = _labelled(outer)
    if tree is None:
        raise TreeError("the tree has no words, only empty elements")
    return tree


def parse_binary(text: str) -> Tree:
    """Read an unlabelled bracketing such as `( ( A dog ) barks )`. Every label is "X"."""
    return _unlabelled(_nested(text))


def binary_paths(tree: Tree) -> list[str]:
    """Each word's path from the root, such as "LRR", in the binary tree without unary nodes.

    A node with more than two children branches to the right: (a b c) is (a (b c)).
    """
    return list(_paths(tree, ""))


def _paths(tree: Tree, path: str) -> Iterator[str]:
    if not tree.children:
        yield path
    for before, child in enumerate(tree.children):
        turn = "L" if before < len(tree.children) - 1 else ""
        yield from _paths(child, path + "R" * before + turn)


_Nested = str | list["_Nested"]


def _nested(text: str) -> _Nested:
    """The brackets as nested lists of tokens."""
    stack: list[list[_Nested]] = [[]]
    for token in _TOKEN.findall(text):
        if token == "(":
            if len(stack) > MAX_DEPTH:
                raise TreeError(f"the brackets are nested more than {MAX_DEPTH} deep")
            stack.append([])
        elif token != ")":
            stack[-1].append(token)
        elif len(stack) == 1:
            raise TreeError("unbalanced brackets: a ')' closes nothing")
        else:
            closed = stack.pop()
            stack[-1].append(closed)
    if len(stack) > 1:
        raise TreeError(f"unbalanced brackets: {len(stack) - 1} '(' never closed")
    if len(stack[0]) != 1:
        raise TreeError("there is text outside the tree" if stack[0] else "the tree is empty")
    return stack[0][0]


def _labelled(node: _Nested) -> Tree | None:
    if isinstance(node, str):
        raise TreeError(f"the word {node!r} has no tag of its own")
    if not node or not isinstance(label := node[0], str):
        raise TreeError("a bracket has no label")
    if len(node) == 1:
        raise TreeError(f"({label}) needs both a tag and a word")
    if label == "-NONE-":
        return None
    if len(node) == 2 and isinstance(node[1], str):
        return Tree(label, (), unescape(node[1]))
    children = tuple(filter(None, map(_labelled, node[1:])))
    return Tree(label, children) if children else None


def _unlabelled(node: _Nested) -> Tree:
    if isinstance(node, str):
        return Tree("X", form=unescape(node))
    if not node:
        raise TreeError("a bracket is empty")
    return Tree("X", tuple([_unlabelled(part) for part in node]))
