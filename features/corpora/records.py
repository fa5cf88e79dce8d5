"""What a reader yields. `tabulate` turns a stream of these into a corpus."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Split = Literal["train", "dev", "test"]
TABLE = "table"  # the one format with columns of the user's own


@dataclass(slots=True)
class Word:
    form: str  # as the model should see it: treebank escapes are undone
    lemma: str | None = None
    upos: str | None = None
    xpos: str | None = None
    feats: str | None = None  # "Number=Sing|Person=3"
    head: int | None = None  # counted from 1; 0 is the root
    deprel: str | None = None
    chunk: str | None = None  # IOB2
    misc: str | None = None  # "key=value|…": CoNLL-U's last column, or a file's further columns


@dataclass(slots=True)
class Example:
    """A label on a sentence, on one word (`word_id`) or on a span (both ids, inclusive)."""

    task: str
    label: str
    word_id: int | None = None  # counted from 1
    end_word_id: int | None = None
    split: Split | None = None  # None: the sentence's
    group: str | None = None
    attractors: int | None = None  # intervening nouns that disagree with the subject
    intervening: int | None = None  # all intervening nouns
    distance: int | None = None  # words from the subject to the target
    right_form: str | None = None
    wrong_form: str | None = None


@dataclass(slots=True, eq=False)
class Sentence:
    forms: list[str]
    text: str
    source: str  # the file's name, without its folder
    line: int
    split: Split | None = None  # the publisher's, if any
    words: Sequence[Word] = ()  # the forms with their annotation, if there is any
    tree: str | None = None  # labelled bracketing on one line, with one leaf per word
    document: str | None = None
    genre: str | None = None
    pair_start: int | None = None  # id of the first word of a second text
    pair_char_start: int | None = None  # where in `text` the second text begins
    cells: dict[str, str] | None = None  # a table's row, by the names in its header
    origin: "Sentence | None" = None  # the sentence that this one is a perturbation of
    examples: list[Example] = field(default_factory=list)
    offsets: Sequence[int] = ()  # each word's start and end in `text`; without them, it is searched
    is_text_replaced: bool = False  # the file's text did not hold the words
    sentence_id: int = 0  # given by `tabulate`


@dataclass(frozen=True, slots=True)
class LeftOut:
    """A row, or a part of it, that is not in the corpus."""

    reason: str  # the same words for every row of a kind, so that they can be counted
    source: str
    line: int
    text: str  # the row as typed, or what is wrong in it
    task: str | None = None
    malformed: bool = True  # False: well formed, but of no use to the task


@dataclass(frozen=True, slots=True)
class Note:
    """What a user of the corpus, or of one task, must be told; also why a task is missing."""

    text: str
    task: str | None = None
    about_splits: bool = False  # of no concern to an experiment that makes its own, or uses none
    is_warning: bool = False  # to be told with every run, not only when the corpus is read


@dataclass(frozen=True, slots=True)
class Layout:
    """A table's columns, by their names in the corpus; one without a name is "" in `header`."""

    header: list[str]
    roles: dict[str, str]  # the column that is the text, label, split and so on

    @property
    def restated(self) -> list[str]:
        """The columns that add nothing to the sentences and examples, not even their names."""
        usual = ((role, self.roles.get(role, "")) for role in ("text", "label", "split"))
        return [name for role, name in usual if name.strip().lower() == role]


Record = Sentence | LeftOut | Note | Layout
