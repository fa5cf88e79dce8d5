"""How a corpus's text is fed to a model, given what the user chose."""

from dataclasses import replace

import polars as pl

from features.corpora.readers.conversations import MESSAGES
from features.errors import UserError
from features.extraction.feed import Feed, Spacing, template_names
from features.messages import tell
from features.options import flag
from features.store.corpus import Corpus
from features.store.items import holds_conversations
from features.vectors.models import Model

_OWN_TEXTS = {
    "text": pl.col("text").str.slice(0, pl.col("pair_char_start") - 1),
    "pair": pl.col("text").str.slice(pl.col("pair_char_start")),
}


def feed_for(corpus: Corpus, model: Model, chosen: Feed) -> Feed:
    """Refuses a template that does not fit the corpus."""
    feed = replace(chosen, bos=chosen.bos or chosen.chat or not model.info.causal)
    for name in ("system", "chat_template_kwargs"):
        if getattr(feed, name) is not None and not feed.chat:
            raise UserError(f"{flag(name)} is only for chats. Add --chat, or leave it out.")
    if feed.template is not None:
        feed = replace(feed, template=_with_roles(corpus, feed.template))
    if not feed.bos and model.info.adds_bos:
        tell(f"--no-bos changes nothing: {model.name}'s tokenizer adds that token itself.")
    if not feed.chat and MESSAGES in corpus.column_names():
        tell(
            f"The model reads only the text, and not the column {MESSAGES}. To read the "
            f"conversations, give --text-column {MESSAGES}."
        )
    return feed


def spacing_for(corpus: Corpus, rows: pl.DataFrame, chosen: Spacing) -> Spacing:
    if chosen == "text" and _has_perturbed_sentences(corpus, rows):
        tell(
            "Tasks with perturbed sentences are fed as words joined by spaces. Only the intact "
            "sentences have their original spacing, which would give the label away.",
            level="detail",
        )
        return "words"
    return chosen


def context_of(corpus: Corpus, feed: Feed) -> tuple[str, ...]:
    """As `Corpus.context`."""
    roles, columns = corpus.layout.roles if corpus.layout else {}, corpus.column_names()
    own = ("text", "pair", roles.get("text"), roles.get("pair"))
    named = template_names(feed.template or "{text}")
    names = ["text" if name in own else name for name in named if name in (*own, *columns)]
    names = names if "text" in names else ["text"]
    if holds_conversations(corpus):
        names.insert(0, MESSAGES)
    return tuple(names) if set(names) != {"text"} else ()


def _with_roles(corpus: Corpus, template: str) -> str:
    """With `{text}` and `{pair}` in place of the names of the columns that hold them."""
    columns = corpus.column_names()
    own = ["text", "pair"] if corpus.has("sentences", "pair_start") else ["text"]
    if unknown := [name for name in template_names(template) if name not in (*own, *columns)]:
        raise UserError(
            f"--template names {{{unknown[0]}}}, and the corpus {corpus.name} has no such column. "
            f"Choose from {', '.join(dict.fromkeys([*own, *columns]))}; a plain brace is {{{{."
        )
    for role in own:
        names = template_names(template)
        if role not in names:
            texts = corpus.sentences.select(_OWN_TEXTS[role]).to_series()
            same = [
                name for name in names if name in columns and corpus.columns[name].equals(texts)
            ]
            if not same:
                raise UserError(f"--template must hold {{{role}}}, or the model would not see it.")
            template = template.replace(f"{{{same[0]}}}", f"{{{role}}}")
    return template


def _has_perturbed_sentences(corpus: Corpus, rows: pl.DataFrame) -> bool:
    """Whether the rows, or others of their tasks, lie in one."""
    if "sentence_id" not in rows or not corpus.has("sentences", "origin_id"):
        return False
    perturbed = corpus.read("sentences", "sentence_id", "origin_id").drop_nulls()["sentence_id"]
    if "task" in rows and rows["task"].dtype == pl.String:
        rows = corpus.read("examples", "sentence_id", "task").join(rows, on="task", how="semi")
    return rows["sentence_id"].is_in(perturbed.implode()).any()
