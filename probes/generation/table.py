"""The rows of a corpus of replies: what the model wrote, its grade, and the user's own columns."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl
import regex

from features import Corpus, UserError, Vectors
from features.corpora.label_values import as_list
from features.corpora.options import ReadOptions, options_naming
from features.corpora.readers.cells import column_key, find_column
from features.corpora.readers.conversations import MESSAGES
from features.messages import counted, tell
from features.store.files import digest
from features.store.written import LOG_PROBABILITY, TOKEN_IDS, written_cell
from features.vectors.models import Model, tokenizer_of

Answers = Mapping[int, Sequence[str]]  # those that count as right, by sentence

# A script without spaces has no whole words. Nor is 3 the answer 3.5, or 1 the answer 1,000.
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_WHOLE = rf"(?V1)(?<!{_LETTER}|\d[.,](?=\d))ANSWER(?!{_LETTER}|(?<=\d)[.,]\d)"


def answers_of(corpus: Corpus, prompts: pl.DataFrame, column: str | None) -> Answers | None:
    if column is None:
        return None
    name = corpus.column_named(column, "--answer-column")
    cells = corpus.columns[name].fill_null("").gather(prompts["sentence_id"] - 1)
    answers = {
        own_id: list(filter(None, map(_folded, as_list(cell) or [cell])))
        for own_id, cell in zip(prompts["sentence_id"], cells, strict=True)
    }
    if lines := [line for own, line in prompts["sentence_id", "line"].rows() if not answers[own]]:
        raise UserError(
            f"The column {name} is empty in {counted(len(lines), 'row')} (the first: line "
            f"{lines[0]}). Give each an answer, or remove it."
        )
    return answers


def is_correct(reply: str, answers: Sequence[str]) -> bool:
    """Whether it contains one of them as whole words, in any case."""
    patterns = (_WHOLE.replace("ANSWER", regex.escape(_folded(each))) for each in answers)
    return any(regex.search(pattern, _folded(reply)) for pattern in patterns)


def _folded(text: str) -> str:
    return re.sub(
        r"\s+", " ", unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    ).strip()


def replies_of(
    model: Model, found: Sequence[Vectors], answers: Answers | None
) -> Iterator[pl.DataFrame]:
    """For each of `found`, a row for each reply. This loads the tokenizer, but not the model."""
    from features.extraction.alignment import Aligner
    from features.extraction.transcripts import transcript

    need = found[0].need
    aligner = Aligner(tokenizer_of(model), model.info, need.feed)
    pairs = zip(need.positions["sentence_id"], need.items, strict=True)
    inputs = {own_id: item.input for own_id, item in pairs if item}

    def row(own_id: int, sample: int, ids: list[int], mean: float, ends: bool) -> dict[str, Any]:
        said = transcript(aligner, inputs[own_id], ids)
        whole = {MESSAGES: json.dumps(said.messages, ensure_ascii=False)}
        return {
            "sentence_id": own_id,
            "prompt": inputs[own_id].text,
            "reply": said.reply,
            **({"correct": int(is_correct(said.reply, answers[own_id]))} if answers else {}),
            LOG_PROBABILITY: mean,
            "cut_off": int(not ends),
            "sample": sample,
            "group": digest(inputs[own_id].key),
            **(whole if said.messages else {"text": said.text}),
            TOKEN_IDS: written_cell(
                said.written, model.name, need.recipe, said.text, said.messages
            ),
        }

    for tokens in found:
        logs, ends = tokens.matrix().astype(float).T
        replies = (
            tokens.rows.with_columns(log=logs, ends=ends > 0)
            .group_by("sentence_id", "sample", maintain_order=True)
            .agg(pl.col("token_id").filter(~pl.col("ends")), pl.mean("log"), pl.any("ends"))
        )
        yield pl.DataFrame([row(*reply) for reply in replies.iter_rows()])


def with_users_columns(source: Corpus, added: pl.DataFrame) -> tuple[pl.DataFrame, ReadOptions]:
    """The whole table, and how to read it. A user's column gives way if its name is one of ours."""
    roles = source.layout.roles if source.layout else {}
    places = added["sentence_id"] - 1
    own = source.columns[places].drop("sentence_id") if source.column_names() else pl.DataFrame()
    own = own.drop(MESSAGES, strict=False) if MESSAGES in added else own  # it goes on in ours
    added = added.drop("sentence_id")
    if roles.get("text") in own.columns and column_key(roles["text"]) != "text":
        added = added.drop("prompt")
    elif roles.get("text") in own.columns:  # it is our prompt
        own = own.drop(roles["text"])
    if group := roles.get("group") or find_column(own.columns, "group"):
        cells = own[group].str.strip_chars().replace("", None)
        added = added.with_columns(group=pl.coalesce(cells, "group"))
        own = own.drop(group) if column_key(group) == "group" else own
    if len(source.published_splits) > 1 and "split" not in roles:  # the files' names gave them
        added = added.with_columns(source.sentences["split"].gather(places))

    taken = {*added.columns, "text", MESSAGES}
    names = {name: f"given_{name}" for name in own.columns if column_key(name) in taken}
    tell(*(f"Your column {old} is called {new} in the replies." for old, new in names.items()))
    kept = {
        role: names.get(roles[role], roles[role]) for role in ("label", "split") if role in roles
    }
    reading: dict[str, Any] = options_naming(kept | {"group": "group"})
    return pl.DataFrame([*own.rename(names), *added]), ReadOptions(**reading)
