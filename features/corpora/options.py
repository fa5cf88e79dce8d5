"""How to read a corpus, where detection is not enough."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a flag of the same name; the `_column` ones are for tables of labels."""

    corpus_format: str | None = None
    encoding: str | None = None
    strict: bool = False  # refuse a corpus with a malformed row
    text_column: str | None = None  # default "text"
    label_column: str | None = None  # default "label"
    split_column: str | None = None  # default "split", if there is one
    target_column: str | None = None  # the word (or its position from 1) that the label is about
    pair_column: str | None = None  # a second text
    group_column: str | None = None
