"""From a stream of records to the corpus tables: ids, the fixed order, and complete splits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import chain, repeat
from typing import Any

import polars as pl

from features.corpora.offsets import as_if_joined, note_on_replaced_texts, place_words
from features.corpora.records import Example, Layout, LeftOut, Note, Record, Sentence, Word
from features.corpora.splits import SPLITS, describe_completion, sort_key, split_at, split_place
from features.corpora.tables import EXAMPLES, LEFT_OUT, SENTENCES, WORDS, Tables, in_schema, pack
from features.messages import counted

CHUNK_WORDS = 130_000  # held as Python objects at one time; each chunk has a fixed cost in Polars


def tabulate(records: Iterable[Record], format: str) -> Tables:
    """The tables of a corpus. Sentences are numbered as they come."""
    others: list[Record] = []
    parts, packed_words, replaced = [], [], []
    for chunk in _chunks(records, others):
        replaced += [(each.source, each.line) for each in chunk if each.is_text_replaced]
        rows = _sentences(chunk)
        parts.append((rows, _examples(chunk, rows), _columns(chunk, rows)))
        packed_words.append(pack(_words(chunk, rows)))
    sentences, examples, columns = (
        pl.concat(frames, how="diagonal") for frames in zip(*parts, strict=True)
    )

    published = _published(sentences)
    by_task = {
        str(task): _published(rows)
        for (task,), rows in examples.select("task", "split").group_by("task", maintain_order=True)
    }
    notes = [record for record in others if isinstance(record, Note)]
    notes += [*note_on_replaced_texts(replaced), *_split_notes(sentences, examples, by_task)]
    left_out = [record for record in others if isinstance(record, LeftOut)]
    examples = _completed(examples, (by_task[task] for task in examples["task"]))
    return Tables(
        format=format,
        sentences=in_schema(_completed(sentences, repeat(published)), SENTENCES),
        packed_words=packed_words,
        examples=in_schema(examples.with_columns(example_id=pl.int_range(pl.len()) + 1), EXAMPLES),
        left_out=in_schema(_frame(left_out, LeftOut, LEFT_OUT), LEFT_OUT),
        columns=columns,
        notes=tuple(dict.fromkeys(notes)),
        published_splits=published,
        layout=next((record for record in others if isinstance(record, Layout)), None),
    )


def _chunks(records: Iterable[Record], others: list[Record]) -> Iterator[list[Sentence]]:
    """The sentences, numbered and with their words placed. The other records go to `others`."""
    chunk: list[Sentence] = []
    sentences = words = 0
    for record in records:
        if not isinstance(record, Sentence):
            others.append(record)
            continue
        record.sentence_id = sentences = sentences + 1
        place_words(record)
        chunk.append(record)
        words += len(record.forms)
        if words >= CHUNK_WORDS:
            yield chunk
            chunk, words = [], 0
    yield chunk


def _sentences(chunk: list[Sentence]) -> pl.DataFrame:
    """`place` decides a split that we make."""
    places = [split_place(" ".join((each.origin or each).forms)) for each in chunk]
    return _frame(chunk, Sentence, SENTENCES).with_columns(
        length=pl.Series([len(each.forms) for each in chunk], dtype=pl.Int32),
        origin_id=pl.Series([s.origin and s.origin.sentence_id for s in chunk], dtype=pl.Int64),
        sort_key=pl.Series([sort_key(each.forms) for each in chunk], dtype=pl.Int64),
        place=pl.Series(places, dtype=pl.Float64),
    )


def _examples(chunk: list[Sentence], sentences: pl.DataFrame) -> pl.DataFrame:
    """An example has its sentence's split and place, unless it has a split or group of its own."""
    examples = [example for sentence in chunk for example in sentence.examples]
    owners = sentences[[at for at, sentence in enumerate(chunk) for _ in sentence.examples], :]
    places = [split_place(each.group) if each.group else None for each in examples]
    return _frame(examples, Example, EXAMPLES).with_columns(
        owners["sentence_id"],
        pl.col("split").fill_null(owners["split"]),
        place=pl.Series(places, dtype=pl.Float64).fill_null(owners["place"]),
    )


def _columns(chunk: list[Sentence], sentences: pl.DataFrame) -> pl.DataFrame:
    rows = [sentence.cells or {} for sentence in chunk]
    cells = (
        pl.Series(name, [row.get(name) for row in rows], pl.String)
        for name in dict.fromkeys(chain.from_iterable(rows))
    )
    text = sentences["text"]  # a column that is the text shares its memory
    own = [text.alias(each.name) if each.equals(text) else each for each in cells]
    return sentences[["sentence_id"]].hstack(own)


def _words(chunk: list[Sentence], sentences: pl.DataFrame) -> pl.DataFrame:
    word_ids = pl.int_ranges(1, pl.col("length") + 1, dtype=pl.Int32)
    ids = sentences.select("sentence_id", word_id=word_ids).explode("word_id", empty_as_null=False)
    forms = pl.Series("form", list(chain.from_iterable(each.forms for each in chunk)), pl.String)
    if any(sentence.words for sentence in chunk):
        annotated = [word for each in chunk for word in each.words or map(Word, each.forms)]
        ids = ids.hstack(_frame(annotated, Word, WORDS))
    words = as_if_joined(ids.with_columns(forms))
    if any(sentence.offsets for sentence in chunk):
        known = (each.offsets or repeat(None, 2 * len(each.forms)) for each in chunk)
        ends = pl.Series(list(chain.from_iterable(known)), dtype=pl.Int32)
        words = words.with_columns(
            char_start=pl.coalesce(ends[::2], "char_start"),
            char_end=pl.coalesce(ends[1::2], "char_end"),
        )
    return words


def _frame(items: Sequence[Any], kind: Any, schema: pl.Schema) -> pl.DataFrame:
    """Those fields of the dataclass `kind` that the schema has."""
    names = [field.name for field in fields(kind) if field.name in schema]
    return pl.DataFrame(
        [pl.Series(name, [getattr(item, name) for item in items], schema[name]) for name in names]
    )


def _published(rows: pl.DataFrame) -> tuple[str, ...]:
    named = set(rows["split"].unique())
    return tuple(split for split in SPLITS if split in named)


def _completed(rows: pl.DataFrame, published: Iterator[tuple[str, ...]]) -> pl.DataFrame:
    splits = map(split_at, rows["place"], rows["split"], published)
    return rows.with_columns(split=pl.Series(list(splits), dtype=pl.String))


def _split_notes(
    sentences: pl.DataFrame, examples: pl.DataFrame, by_task: dict[str, tuple[str, ...]]
) -> Iterator[Note]:
    for task, published in by_task.items():
        if text := describe_completion(published):
            yield Note(text, task, about_splits=True)
    if not _published(sentences):
        return
    # The sentences of a task with no splits at all have been spoken of above.
    told = examples.filter(pl.col("task").is_in([task for task in by_task if not by_task[task]]))
    unsplit = sentences.filter(pl.col("split").is_null())
    if unsplit.join(told, on="sentence_id", how="anti").height:
        yield Note(
            f"No split is given for {counted(unsplit.height, 'sentence')} (the first: "
            f"{unsplit['source'][0]}, line {unsplit['line'][0]}). These were divided 70/15/15 by a "
            "fixed hash, and added to the published splits. To prevent that, give every row a "
            "split.",
            about_splits=True,
        )
