"""What a model is given for a corpus's sentences, under a feed."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import polars as pl

from features.corpora.packed import in_parts
from features.corpora.splits import stable_hash
from features.errors import UserError
from features.extraction.feed import Feed, template_names
from features.extraction.requests import Input
from features.store.cached import cached_table
from features.store.corpus import Corpus
from features.vectors.cuts import as_read, cut_words

Named = tuple[tuple[str, str], ...]

MESSAGES = "messages"  # the column that --chat reads
_PART = 65_536  # sentences whose words are held at once
_OWN_TEXTS = {
    "text": pl.col("text").str.slice(0, pl.col("pair_char_start") - 1),
    "pair": pl.col("text").str.slice(pl.col("pair_char_start")),
}


def feed_for(corpus: Corpus, feed: Feed) -> Feed:
    """The feed, with `{text}` and `{pair}` for the corpus's texts; refused if it does not fit."""
    if (template := feed.template) is None:
        return feed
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
    return replace(feed, template=template)


def text_keys(corpus: Corpus, feed: Feed) -> pl.DataFrame:
    """For each `sentence_id`, a `text_key` for all that its input holds beyond its words.

    It is null where that is nothing: the words with one space between them.
    """
    names = columns_read(corpus, feed)
    name = "text keys", feed.spacing, names
    return cached_table(corpus, name, lambda each: _text_keys(each, feed.spacing, names)).collect()


def is_spaced(corpus: Corpus) -> bool:
    """Whether every text is its words, with one space between them."""
    return not text_keys(corpus, Feed())["text_key"].count()


def _text_keys(corpus: Corpus, spacing: str, names: list[str]) -> pl.DataFrame:
    found, words, columns = [], corpus.scan("words"), corpus.scan("columns")
    texts = corpus.scan("sentences").select("sentence_id", "text", "pair_char_start")
    for sentences in in_parts(texts, _PART):
        ids = sentences["sentence_id"]
        inside = pl.col("sentence_id").is_between(ids.min() or 0, ids.max() or 0)
        keys = sentences.select("sentence_id", nothing=pl.lit(None, pl.String))
        parts = [_layouts(sentences, words.filter(inside))] if spacing == "text" else []
        if names:
            cells = columns.filter(inside).collect()
            values = pl.struct(cells[name] for name in names).struct.json_encode()
            parts.append(cells.select("sentence_id", values=values))
        for part in parts:
            keys = keys.join(part, on="sentence_id", how="left", maintain_order="left")
        contents = keys.select(pl.concat_str(pl.exclude("sentence_id"), ignore_nulls=True))
        hashes = [stable_hash(each, "text") if each else None for each in contents.to_series()]
        found.append(keys.select("sentence_id", text_key=pl.Series(hashes, dtype=pl.Int64)))
    return pl.concat(found)


def _layouts(sentences: pl.DataFrame, words: pl.LazyFrame) -> pl.DataFrame:
    """The text and the words' ranges, of the sentences that are not just their words."""
    own = words.select("sentence_id", "form", "char_start", "char_end").collect()
    own = own.set_sorted("sentence_id")
    joined = own.group_by("sentence_id").agg("form").with_columns(pl.col("form").list.join(" "))
    spaced = sentences.join(joined, on="sentence_id").filter(pl.col("text") != pl.col("form"))
    own = own.join(spaced, on="sentence_id", how="semi", maintain_order="left")
    ranges = own.select("sentence_id", ranges=pl.format("{}-{}", "char_start", "char_end"))
    ranges = ranges.group_by("sentence_id").agg("ranges")
    layout = pl.struct("text", "pair_char_start", pl.col("ranges").list.join(" "))
    layouts = spaced.join(ranges, on="sentence_id")
    return layouts.select("sentence_id", layout=layout.struct.json_encode())


def inputs_of(corpus: Corpus, feed: Feed, wanted: pl.DataFrame) -> Iterator[Input]:
    """For rows of `places`, whose `target` counts from 1 or is null."""
    ids = wanted["sentence_id"]
    sentences, words = corpus.excerpt(ids)
    sentences = sentences[sentences["sentence_id"].search_sorted(ids)]
    facts = sentences["sentence_id", "text", "length", "pair_start", "pair_char_start"].rows()
    firsts = words["sentence_id"].search_sorted(ids, side="left")
    words = words["form", "char_start", "char_end"]
    targets = as_read(wanted)["target", "target_start", "target_end"].rows()
    for (sentence_id, text, length, pair, pair_start), first, (target, start, end) in zip(
        facts, firsts, targets, strict=True
    ):
        forms, starts, ends = words.slice(first, length)
        ranges = list(zip(starts, ends, strict=True))
        if start is not None:
            ranges = cut_words(text, start, end)
            forms = pl.Series([text[slice(*word)] for word in ranges])
            pair = pair and 1 + sum(word[0] < pair_start for word in ranges)
        if feed.spacing == "words":
            text, after = " ".join(forms), accumulate(len(form) + 1 for form in forms)
            ranges = [(at - 1 - len(form), at - 1) for form, at in zip(forms, after, strict=True)]
            pair_start = None if pair is None else ranges[pair - 1][0]
        target = None if target is None else target - 1
        yield Input(text, tuple(ranges), pair_start, target, *context_of(corpus, feed, sentence_id))


def context_of(corpus: Corpus, feed: Feed, sentence_id: int) -> tuple[Named, Named]:
    """The columns and the messages that the feed puts around a sentence."""
    names = columns_read(corpus, feed)
    values = {name: corpus.columns[name][sentence_id - 1] or "" for name in names}
    if not _chats(corpus, feed):
        return tuple(values.items()), ()
    text = corpus.sentences["text"][sentence_id - 1]
    return tuple(values.items()), _messages(values[MESSAGES], text, sentence_id)


def _chats(corpus: Corpus, feed: Feed) -> bool:
    return feed.chat and MESSAGES in corpus.column_names()


def columns_read(corpus: Corpus, feed: Feed) -> list[str]:
    named = {name for name in template_names(feed.template or "") if name in corpus.column_names()}
    return sorted(named - {"text"} | ({MESSAGES} if _chats(corpus, feed) else set()))


def _messages(cell: str, text: str, sentence_id: int) -> Named:
    try:
        messages = tuple((each["role"], each["content"] + "") for each in json.loads(cell))
    except (ValueError, TypeError, KeyError):
        messages = ()
    if [content for role, content in messages if role == "user"][-1:] != [text]:
        raise UserError(
            f"--chat reads the column {MESSAGES}, and in sentence {sentence_id} it is not a list "
            "of {role, content} whose last user message is the text. Mend it, or rename it."
        )
    return messages
