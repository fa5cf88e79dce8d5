"""From a stream of records to the corpus tables: ids, the fixed order, and complete splits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cache
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

import polars as pl

from features.corpora.offsets import Place, add_offsets, note_on_replaced_texts
from features.corpora.packed import Packer
from features.corpora.records import BareWords, Layout, LeftOut, Note, Record, Sentence, Word
from features.corpora.splits import SPLITS, describe_completion, sort_key, split_at, split_place
from features.corpora.tables import EXAMPLES, LEFT_OUT, SENTENCES, WORDS, Tables
from features.messages import counted

CHUNK_WORDS = 130_000  # held as Python objects at one time; each chunk has a fixed cost in Polars

# A sentence is recognised as another's origin by these, so that none has to be kept in memory.
_IDENTITY = ["source", "line", "sort_key", "split"]
_ANNOTATION = [each.name for each in fields(Word) if each.name != "form"]


def tabulate(records: Iterable[Record], format: str) -> Tables:
    """The tables of a corpus. Sentences are numbered as they come, the perturbed ones last."""
    frames = _Frames()
    perturbed: list[Sentence] = []
    left_out: list[LeftOut] = []
    notes: list[Note] = []
    layout = None
    for record in records:
        if isinstance(record, Note):
            notes.append(record)
        elif isinstance(record, LeftOut):
            left_out.append(record)
        elif isinstance(record, Layout):
            layout = record
        elif record.origin is None:
            frames.add(record)
        else:
            perturbed.append(record)
    for sentence in perturbed:
        frames.add(sentence)
    sentences, examples, columns = frames.finish()
    notes += note_on_replaced_texts(frames.replaced_texts)

    published = _published(sentences)
    by_task = {
        str(task): _published(rows)
        for (task,), rows in examples.select("task", "split").group_by("task", maintain_order=True)
    }
    notes += _split_notes(sentences, examples, by_task)
    if perturbed:
        sentences = sentences.with_columns(origin_id=_origin_ids(sentences, perturbed))
    sentences = _completed(sentences, repeat(published))
    examples = _completed(examples, map(by_task.__getitem__, examples["task"]))
    return Tables(
        format=format,
        sentences=sentences.select(SENTENCES.names()),
        packed_words=frames.words.finish(),
        examples=examples.select(EXAMPLES.names()),
        left_out=_frame(left_out, LEFT_OUT),
        columns=columns,
        notes=tuple(dict.fromkeys(notes)),
        published_splits=published,
        layout=layout,
    )


class _Frames:
    """Turns sentences into frames a chunk at a time. `place` decides a split that we make."""

    def __init__(self) -> None:
        self._chunks: list[tuple[pl.DataFrame, ...]] = []
        self.words = Packer(WORDS)
        self.replaced_texts: list[Place] = []
        self._waiting: list[Sentence] = []
        self._waiting_words = 0
        self._next_id = self._next_example = 1

    def add(self, sentence: Sentence) -> None:
        self._waiting.append(sentence)
        self._waiting_words += len(sentence.words)
        if self._waiting_words >= CHUNK_WORDS:
            self._flush()

    def finish(self) -> list[pl.DataFrame]:
        """Sentences, examples and columns."""
        self._flush()
        return [
            pl.concat(parts, how="diagonal", rechunk=False)
            for parts in zip(*self._chunks, strict=True)
        ]

    def _flush(self) -> None:
        batch, self._waiting, self._waiting_words = self._waiting, [], 0
        ids = range(self._next_id, self._next_id + len(batch))
        self._next_id = ids.stop
        forms = [sentence.forms() for sentence in batch]
        joined = list(map(" ".join, forms))
        places = [
            split_place(" ".join(sentence.origin.forms()) if sentence.origin else own)
            for sentence, own in zip(batch, joined, strict=True)
        ]
        splits = [(sentence.origin or sentence).split for sentence in batch]
        sentences = _frame(
            batch,
            {**SENTENCES, "place": pl.Float64()},
            sentence_id=ids,
            split=splits,
            length=list(map(len, forms)),
            origin_id=[None] * len(batch),
            sort_key=list(map(sort_key, forms)),
            place=places,
        )
        words = _words(batch, forms, sentences)
        sentences, words, replaced = add_offsets(
            sentences, words, pl.Series(joined, dtype=pl.String)
        )
        self.words.add(words)
        self.replaced_texts += replaced
        owned = [(at, example) for at, s in enumerate(batch) for example in s.examples]
        examples = _frame(
            [example for _, example in owned],
            {**EXAMPLES, "place": pl.Float64()},
            example_id=range(self._next_example, self._next_example + len(owned)),
            sentence_id=[ids[at] for at, _ in owned],
            split=[example.split or splits[at] for at, example in owned],
            place=[split_place(each.group) if each.group else places[at] for at, each in owned],
        )
        self._next_example += len(owned)
        rows = [sentence.cells or {} for sentence in batch]
        cells = (
            pl.Series(name, [row.get(name) for row in rows], pl.String)
            for name in dict.fromkeys(chain.from_iterable(rows))
        )
        # A column that is the text shares its memory.
        text = sentences["text"]
        own = [text.alias(each.name) if each.equals(text) else each for each in cells]
        self._chunks.append((sentences, examples, sentences[["sentence_id"]].hstack(own)))


def _words(batch: list[Sentence], forms: list[list[str]], sentences: pl.DataFrame) -> pl.DataFrame:
    word_ids = pl.int_ranges(1, pl.col("length") + 1, dtype=pl.Int32)
    ids = sentences.select("sentence_id", word_id=word_ids).explode("word_id", empty_as_null=False)
    own = ids.hstack([pl.Series("form", list(chain.from_iterable(forms)), pl.String)])
    if not all(type(sentence.words) is BareWords for sentence in batch):
        words = [word for sentence in batch for word in sentence.words]
        own = own.hstack(_frame(words, {name: WORDS[name] for name in _ANNOTATION}))
    if any(sentence.offsets for sentence in batch):
        known = (each.offsets or repeat(None, 2 * len(each.words)) for each in batch)
        ends = pl.Series(list(chain.from_iterable(known)), dtype=pl.Int32)
        own = own.with_columns(char_start=ends[::2], char_end=ends[1::2])
    absent = [_nulls(name, kind, own.height) for name, kind in WORDS.items() if name not in own]
    return own.hstack(absent).select(WORDS.names())


def _frame(
    items: Sequence[object], schema: Mapping[str, pl.DataType], **given: Sequence[Any]
) -> pl.DataFrame:
    """The columns that are not `given` are the items' attributes of the same name."""
    names = [name for name in schema if name not in given]
    assert len(names) > 1  # for one name, attrgetter gives no tuple
    # Each item is visited once, since a large corpus's items lie far apart in memory.
    cells = list(chain.from_iterable(map(attrgetter(*names), items)))
    columns = []
    for name, dtype in schema.items():
        values = given[name] if name in given else cells[names.index(name) :: len(names)]
        is_empty = not values or (values[0] is None and values.count(None) == len(values))
        columns.append(
            _nulls(name, dtype, len(values)) if is_empty else pl.Series(name, values, dtype)
        )
    return pl.DataFrame(columns)


def _nulls(name: str, dtype: pl.DataType, size: int) -> pl.Series:
    """A view of one shared column: a null string would otherwise take 16 bytes."""
    return _shared_nulls(dtype, size.bit_length()).slice(0, size).alias(name)


@cache
def _shared_nulls(dtype: pl.DataType, bits: int) -> pl.Series:
    return pl.Series([None] * 2**bits, dtype=dtype)


def _published(rows: pl.DataFrame) -> tuple[str, ...]:
    named = set(rows["split"].unique())
    return tuple(split for split in SPLITS if split in named)


def _completed(rows: pl.DataFrame, published: Iterator[tuple[str, ...]]) -> pl.DataFrame:
    """Chunk by chunk, or Polars would copy every column to line them up with the new one."""
    parts, start = [], 0
    for size in rows["place"].chunk_lengths():
        part, start = rows.slice(start, size), start + size
        splits = map(split_at, part["place"].to_list(), part["split"].to_list(), published)
        parts.append(part.with_columns(split=pl.Series(list(splits), dtype=pl.String)))
    return pl.concat(parts, rechunk=False)


def _origin_ids(sentences: pl.DataFrame, perturbed: list[Sentence]) -> pl.Series:
    originals = sentences.head(sentences.height - len(perturbed))
    rows = originals.select(_IDENTITY).iter_rows()
    known = dict(zip(rows, originals["sentence_id"], strict=True))
    origins = [sentence.origin for sentence in perturbed if sentence.origin]
    ids = [known[s.source, s.line, sort_key(s.forms()), s.split] for s in origins]
    return pl.Series([*[None] * originals.height, *ids], dtype=pl.Int64)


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
            f"{unsplit['source'][0]}, line {unsplit['line'][0]}), though it is for others. "
            "They were shared out 70/15/15 by a fixed hash, so dev and test are not only the "
            "publisher's. Name a split for them to choose otherwise.",
            about_splits=True,
        )
