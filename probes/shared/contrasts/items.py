"""A table's texts and contrasts, aligned word by word, as inputs for a model."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import polars as pl

from features import Corpus, UserError
from features.corpora.pairs import without_lone_spaces
from features.corpora.readers.cells import find_column
from features.corpora.sample.contrasts import sample_contrasts
from features.corpora.splits import completed_split, sort_key
from features.corpora.tables import WORD
from features.extraction.inputs import Range, pack_spans
from features.messages import counted
from features.options import flag
from features.study import Study
from probes.shared.folds import divided_groups, split_by_group
from probes.shared.leakage.splitting import with_groups

BLANK = "___"
SIDES = {"text": "answer", "contrast": "contrast_answer"}
_LONG_BLANK, _SHORT_BLANK = re.compile("_{3,}"), re.compile(r"\b__?\b")


class _Unusable(Exception):
    """The message says why a row is no item."""


@dataclass(frozen=True)
class _Filled:
    """A text with its answer in place, as the target that the model will not see."""

    sentence_id: int | None  # of the table's row
    text: str
    words: list[Range]
    target: int  # from 1
    right_form: str
    wrong_form: str


@dataclass(frozen=True)
class Items:
    """`rows` has the table's columns, and the `example_id` of each text in `texts`; its
    contrast's is `source_id`. `words` and `contrast_words` are those that the model sees, and
    the answer is read at the word `last`."""

    texts: pl.DataFrame  # as a need takes them
    rows: pl.DataFrame

    def side(self, rows: pl.DataFrame, name: str) -> pl.DataFrame:
        """The ids of some items' texts, or of their contrasts."""
        own_id = "example_id" if name == "text" else "source_id"
        return rows.select(text_id="example_id", example_id=own_id)

    @property
    def sources(self) -> pl.DataFrame:
        return self.rows["example_id", "source_id"]

    @property
    def roles(self) -> dict[str, pl.DataFrame]:
        """The words that have each role."""
        word = pl.col("word_id")
        changed, last = pl.col("changed"), word == pl.col("last")
        ends = word.filter(changed | last)
        inside = word.is_between(ends.min().over("example_id"), ends.max().over("example_id"))
        between = inside & ~changed & ~last
        roles = {"changed": changed, "between": between, "last": last, "all": pl.lit(True)}
        return {name: self._words(where) for name, where in roles.items()}

    def positions(self, rows: pl.DataFrame) -> dict[int | str, pl.DataFrame]:
        """Word numbers if `rows` are all laid out alike, or else roles; each with its words."""
        if rows.select("changed", "last").n_unique() > 1:
            return {name: words for name, words in self.roles.items() if name != "all"}
        numbers = range(1, len(rows["words"][0]) + 1)
        return {number: self._words(pl.col("word_id") == number) for number in numbers}

    def _words(self, where: pl.Expr) -> pl.DataFrame:
        return (
            self.rows.select("example_id", "last", "changed")
            .explode("changed")
            .with_columns(word_id=pl.int_range(1, pl.len() + 1).over("example_id"))
            .filter(where)
            .select("example_id", "word_id")
        )


def as_slice(position: int | str) -> dict[str, Any]:
    return {"role" if isinstance(position, str) else "position": position}


def read_items(study: Study, columns: dict[str, str], sees_all: bool) -> Items:
    """Unless the model `sees_all`, its input ends before the answer."""
    source, rows = study.corpus, []
    texts: list[_Filled] = []
    left_out: dict[str, list[int]] = defaultdict(list)
    table, on_spaces = without_lone_spaces(_table(source, columns), *SIDES)
    for row in table.iter_rows(named=True):
        try:
            pair = [_filled(row, side) for side in SIDES]
            aligned = _aligned(pair, sees_all)
        except _Unusable as reason:
            left_out[str(reason)].append(row["line"])
            continue
        ids = {"example_id": len(texts) + 1, "source_id": len(texts) + 2}
        # An item and its mirror image are one independent unit.
        group = row.get("group") or "\t".join(sorted(row[side] for side in SIDES))
        rows.append({**row, **aligned, **ids, "group": group})
        texts += pair
    notices = [
        f"{counted(len(lines), 'row')} left out: {reason} (the first: line {lines[0]})."
        for reason, lines in left_out.items()
    ]
    if not rows:
        raise UserError(" ".join([f"No row of {source.name} can be used.", *notices]))
    study.tell(*on_spaces, *notices)
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return Items(_as_frame(texts), frame if source.synthetic else _with_whole_groups(study, frame))


def _with_whole_groups(study: Study, items: pl.DataFrame) -> pl.DataFrame:
    """A publisher's splits stay, unless the user has named the groups."""
    corpus = study.corpus
    both_sides = pl.concat_str(*SIDES, separator=" ")
    related = items.select("sentence_id", "sort_key", "group", text=both_sides)
    items = items.with_columns(with_groups(study, corpus, related)["group"])
    is_named = corpus.layout and "group" in corpus.layout.roles
    is_ours = study.settings.grouping and len(corpus.published_splits) < 2
    return split_by_group(items) if (is_named or is_ours) and divided_groups(items).len() else items


def _table(corpus: Corpus, columns: dict[str, str]) -> pl.DataFrame:
    if corpus.synthetic:
        return pl.DataFrame(
            row
            | {"split": completed_split(row["text"], None, ()), "line": line, "sentence_id": None}
            | {"sort_key": sort_key(row["text"].split())}
            for line, row in enumerate(sample_contrasts(), 1)
        )
    if not corpus.column_names():
        raise UserError(
            "This needs a table with the columns text, contrast, answer and contrast_answer, and "
            f"{corpus.name} is not a table."
        )
    found: dict[str, str | None] = {
        role: corpus.column_named(name, flag(f"{role}_column")) for role, name in columns.items()
    }
    found["label"] = find_column(corpus.column_names(), "label")
    if corpus.layout:
        found |= {role: corpus.layout.roles.get(role) for role in ("label", "group")}
    cells = {
        role: corpus.columns[name].fill_null("") if name else pl.lit("")
        for role, name in found.items()
    }
    return corpus.sentences.select("sentence_id", "text", "split", "sort_key", "line", **cells)


def _filled(row: dict[str, Any], side: str) -> _Filled:
    answers = [row[name].strip() for name in SIDES.values()]
    answer, other = answers if side == "text" else answers[::-1]
    before, *blanks = (_LONG_BLANK if BLANK in row[side] else _SHORT_BLANK).split(row[side])
    if not (row[side].strip() and answer and other):
        raise _Unusable("the contrast or an answer is empty")
    if len(blanks) > 1:
        raise _Unusable(f"a text has more than one {BLANK}")
    if answer == other:
        raise _Unusable("the two answers are the same")
    if not blanks and not before[-1].isspace():
        before += " "
    text, start, end = before + answer + "".join(blanks), len(before), len(before) + len(answer)
    first = [word.span() for word in re.finditer(WORD, before)]
    rest = [word.span() for word in re.compile(WORD).finditer(text, end)]
    words = [*first, (start, end), *rest]
    return _Filled(row["sentence_id"], text, words, len(first) + 1, answer, other)


def _as_frame(texts: list[_Filled]) -> pl.DataFrame:
    rows = [vars(each) | {"spans": pack_spans(each.words), "words": None} for each in texts]
    return pl.DataFrame(rows).drop("words").with_columns(example_id=pl.int_range(1, pl.len() + 1))


def _aligned(pair: list[_Filled], sees_all: bool) -> dict[str, Any]:
    seen, blanks = [], []
    for each in pair:
        forms, blank = [each.text[start:end] for start, end in each.words], each.target
        seen.append([*forms[: blank - 1], *([BLANK, *forms[blank:]] if sees_all else [])])
        blanks.append(blank)
    if len(seen[0]) != len(seen[1]) or blanks[0] != blanks[1]:
        raise _Unusable("text and contrast cannot be aligned, as their numbers of words differ")
    if seen[0] == seen[1]:
        raise _Unusable("text and contrast do not differ in a word that the model sees")
    changed = [own != other for own, other in zip(*seen, strict=True)]
    last = blanks[0] if sees_all else blanks[0] - 1
    return {"words": seen[0], "contrast_words": seen[1], "changed": changed, "last": last}
