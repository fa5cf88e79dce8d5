"""Each example's whole input: its text, with a conversation and a template's columns around it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import polars as pl

from features.corpora.readers.conversations import MESSAGES, messages_in
from features.corpora.readers.rows import BadRow
from features.store.corpus import Corpus
from features.store.frames import rows_with
from features.turns import Message, text_of, with_text
from probes.shared.folds import Mask

WHOLE_INPUT = pl.concat_str("before", "text", "after", separator="\n", ignore_nulls=True)
FRAME_SHARE = 1 / 3  # a message that more conversations have, such as a greeting, is no question

_SCHEMA = pl.Schema({"sentence_id": int, "before": str, "after": str, "question": str})


def with_inputs(corpus: Corpus, rows: pl.DataFrame) -> pl.DataFrame:
    """Add what the model reads `before` and `after` the text, and a conversation's `question`.

    Inputs that differ only in case, punctuation or white space get the same `normalised`.
    """
    texts = rows.select("sentence_id", "text").unique("sentence_id").sort("sentence_id")
    inputs = texts.join(_contexts(corpus, texts), on="sentence_id", how="left")
    added = inputs.select(*_SCHEMA, normalised=_normalised(WHOLE_INPUT))
    added = added.with_columns(question=_normalised(pl.col("question")))
    rows = rows.drop(added.columns[1:], strict=False)
    return rows.join(added, on="sentence_id", maintain_order="left")


def occurs_in(rows: pl.DataFrame, others: pl.DataFrame, columns: Sequence[str]) -> Mask:
    """Which rows agree with one of the others in these columns. The first must not be null."""
    known = others.drop_nulls(columns[0]).select(*columns, is_known=True).unique()
    found = rows.join(known, on=columns, how="left", nulls_equal=True, maintain_order="left")
    return found["is_known"].is_not_null().to_numpy()


def _normalised(text: pl.Expr) -> pl.Expr:
    letters = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\p{P}\s]", "")
    return pl.when(letters == "").then(text).otherwise(letters)


def _contexts(corpus: Corpus, texts: pl.DataFrame) -> pl.DataFrame:
    if not corpus.context:
        return _SCHEMA.to_frame()
    cells = rows_with(corpus.scan("columns"), texts["sentence_id"]).fill_null("")
    own = corpus.context.index("text")
    contexts, asked = [], []
    for row, text in zip(cells.iter_rows(named=True), texts["text"], strict=True):
        messages = _messages(row[MESSAGES]) if MESSAGES in corpus.context else []
        earlier, later = _around(messages, text)
        before, after = (
            [row[name] for name in names if name not in ("text", MESSAGES)]
            for names in (corpus.context[:own], corpus.context[own:])
        )
        contexts.append((row["sentence_id"], _words([earlier, before]), _words([after, later])))
        asked.append([text_of(each) for each in messages if each["role"] == "user"])
    counts, most = Counter(text for each in asked for text in set(each)), FRAME_SHARE * len(asked)
    questions = (next((text for text in each if counts[text] <= most), None) for each in asked)
    rows = [(*context, question) for context, question in zip(contexts, questions, strict=True)]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _messages(cell: str) -> list[Message]:
    try:
        return messages_in(cell)
    except BadRow:  # asking for its vector names the row
        return []


def _around(messages: list[Message], text: str) -> tuple[list[Message], list[Message]]:
    """What comes before the message that is the text, with its own reasoning; and what follows."""
    for at, message in reversed(list(enumerate(messages))):
        if text_of(message) == text:
            return [*messages[:at], with_text(message, "")], messages[at + 1 :]
    return messages, []


def _words(part: Any) -> str:
    """All that some messages say, with their reasoning and tool calls."""
    if isinstance(part, dict):
        part = [value for name, value in part.items() if name not in ("role", "type")]
    if isinstance(part, list):
        return "\n".join(filter(None, map(_words, part)))
    return "" if part is None else str(part)
