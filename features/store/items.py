"""The item at each position of a corpus. This takes as much work as there are positions."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from features.corpora.readers.conversations import MESSAGES, messages_in
from features.corpora.readers.rows import BadRow
from features.corpora.tables import WORD
from features.errors import UserError
from features.extraction.feed import template_names
from features.extraction.inputs import Input, Item, Range, pack_spans
from features.extraction.sites import SITES
from features.store import positions as corpus_positions
from features.store.corpus import Corpus
from features.store.frames import rows_with
from features.store.recipe import Recipe
from features.store.written import TOKEN_IDS, written_in
from features.turns import Message, text_of

_WORD = re.compile(WORD)

Named = tuple[tuple[str, str], ...]


class _Text(NamedTuple):
    text: str
    spans: bytes
    pair_start: int | None = None


def items_at(
    corpus: Corpus, recipe: Recipe, spacing: str, positions: pl.DataFrame
) -> Iterator[Item]:
    """One for each row of `positions_of`."""
    ids = positions["sentence_id"].drop_nulls().unique()
    sentences = _Sentences(corpus, ids, spacing) if positions["text"].has_nulls() else None
    context, scores_forms = _contexts(corpus, recipe, ids), SITES[recipe.site].scores_forms
    token_ids = _token_ids(corpus, ids)

    @cache
    def input_of(sentence_id: int | None, text: _Text, target: int | None) -> Input:
        given = Input(*text, target, *context.get(sentence_id, ()))
        if target is None and (cell := token_ids.get(sentence_id)):
            return replace(given, written=written_in(cell, recipe, given.text, given.messages))
        return given

    from_0 = positions.with_columns(pl.col("word_id", "end_word_id", "target") - 1)
    for row in from_0.iter_rows(named=True):
        sentence_id = row["sentence_id"]
        word, end_word, target = row["word_id"], row["end_word_id"], row["target"]
        if sentences is None:
            text = _own_text(row["text"], row["spans"], spacing)
        elif row["target_start"] is None:
            text = sentences.text(sentence_id)
        else:
            text, first, last = sentences.cut(sentence_id, row["target_start"], row["target_end"])
            word = last if row["at_end"] else first
            end_word, target = (
                (None if end_word is None else last),
                (None if target is None else first),
            )
        given = input_of(sentence_id, text, target)
        if row["part"] is not None:
            word = row["part"] * corpus_positions.PART_WORDS
            end_word = min(word + corpus_positions.PART_WORDS, given.length) - 1
        # In alphabetical order, so that an item does not depend on which form is right.
        forms = tuple(sorted((row["right_form"], row["wrong_form"]))) if scores_forms else ()
        rival = None
        if row["rival"] is not None:
            rival = input_of(sentence_id, _own_text(row["rival"], None, spacing), None)
        yield Item(given, word, end_word, forms, rival, sample=row["sample"])


class _Sentences:
    """Some sentences of a corpus, as written or as their words with one space between them."""

    def __init__(self, corpus: Corpus, ids: pl.Series, spacing: str) -> None:
        sentences, self._words = corpus.excerpt(ids) if spacing == "words" else corpus.offsets(ids)
        sentences = sentences[sentences["sentence_id"].search_sorted(ids)]
        firsts = self._words["sentence_id"].search_sorted(ids, side="left")
        facts = sentences.select("text", "length", "pair_start", "pair_char_start", firsts)
        self._facts = dict(zip(ids, facts.iter_rows(), strict=True))
        self._starts, self._ends = (
            self._words[name].to_numpy() for name in ("char_start", "char_end")
        )
        self._spacing = spacing
        self.text = cache(self._text)

    def _text(self, sentence_id: int) -> _Text:
        text, length, pair, pair_start, first = self._facts[sentence_id]
        if self._spacing == "words":
            return _joined(self._words["form"].slice(first, length).to_list(), pair and pair - 1)
        spans = np.empty((length, 2), "<i4")
        spans[:, 0], spans[:, 1] = self._starts[first:][:length], self._ends[first:][:length]
        return _Text(text, spans.tobytes(), pair_start)

    def cut(self, sentence_id: int, start: int, end: int) -> tuple[_Text, int, int]:
        """With its words cut at a target's ends, as "bank" in "bank's"; and the target's words."""
        text, _, _, pair_start, _ = self._facts[sentence_id]
        before, own, after = (
            _words(text, *part) for part in ((0, start), (start, end), (end, None))
        )
        words = [*before, *own, *after]
        cut = _Text(text, pack_spans(words), pair_start)
        if self._spacing == "words":
            pair = pair_start and sum(word[0] < pair_start for word in words)
            cut = _joined([text[slice(*word)] for word in words], pair)
        return cut, len(before), len(before) + len(own) - 1


def _words(text: str, start: int = 0, end: int | None = None) -> list[Range]:
    return [word.span() for word in _WORD.finditer(text, start, len(text) if end is None else end)]


def _own_text(text: str, spans: bytes | None, spacing: str) -> _Text:
    if spans is None:
        return _Text(text, pack_spans(_words(text)))
    if spacing == "words":
        return _joined([text[start:end] for start, end in Input(text, spans).words], None)
    return _Text(text, spans)


def _joined(forms: list[str], pair: int | None) -> _Text:
    """`pair` is the first word of a second text."""
    starts = accumulate((len(form) + 1 for form in forms), initial=0)
    words = [(start, start + len(form)) for start, form in zip(starts, forms, strict=False)]
    return _Text(" ".join(forms), pack_spans(words), None if pair is None else words[pair][0])


def holds_conversations(corpus: Corpus) -> bool:
    """Whether its texts are messages of its conversations, to judge by the first."""
    if MESSAGES in corpus.column_names():
        cell = corpus.scan("columns").select(MESSAGES).head(1).collect().item()
        with suppress(UserError):
            _messages(
                cell or "", corpus.scan("sentences").select("text").head(1).collect().item(), 1
            )
            return True
    return False


def _token_ids(corpus: Corpus, ids: pl.Series) -> dict[int | None, str]:
    if TOKEN_IDS not in corpus.column_names():
        return {}
    return dict(rows_with(corpus.scan("columns").select("sentence_id", TOKEN_IDS), ids).rows())


def _contexts(
    corpus: Corpus, recipe: Recipe, ids: pl.Series
) -> dict[int | None, tuple[Named, tuple[Message, ...], int | None]]:
    """The columns and the messages that a prompt puts around each sentence."""
    known = corpus.column_names()
    names = sorted(set(template_names(recipe.template or "")).intersection(known) - {"text"})
    chats = recipe.chat and MESSAGES in known
    if not (names or chats):
        return {}
    cells = rows_with(corpus.scan("columns"), ids).fill_null("").rows(named=True)
    texts = rows_with(corpus.scan("sentences").select("sentence_id", "text"), ids)["text"]
    return {
        row["sentence_id"]: (
            tuple((name, row[name]) for name in names),
            *(_messages(row[MESSAGES], text, row["sentence_id"]) if chats else ((), None)),
        )
        for row, text in zip(cells, texts, strict=True)
    }


def _messages(cell: str, text: str, sentence_id: int) -> tuple[tuple[Message, ...], int | None]:
    """With the `turn` of an input. A column of texts beside them may hold the last question."""
    with suppress(BadRow):
        messages = tuple(messages_in(cell))
        if messages and messages[-1]["role"] != "user" and text_of(messages[-1]) == text:
            return messages, len(messages) - 1
        if [text_of(each) for each in messages if each["role"] == "user"][-1:] == [text]:
            return messages, None
    raise UserError(
        f"Conversations are read from the column {MESSAGES}. In sentence {sentence_id}, that is "
        "not a list of {role, content} whose last message is the text. Fix that row, or rename "
        "the column."
    )
