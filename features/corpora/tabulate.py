"""From a stream of records to the corpus tables: ids, the fixed order, and complete splits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import polars as pl

from features.corpora.offsets import Place, add_offsets, note_on_replaced_texts
from features.corpora.records import Layout, LeftOut, MinimalPair, Note, Record, Sentence
from features.corpora.splits import SPLITS, completed_split, describe_completion, sort_key
from features.corpora.tables import EXAMPLES, LEFT_OUT, PAIRS, SENTENCES, WORDS, Tables
from features.messages import counted

CHUNK_WORDS = 50_000  # held as Python objects at one time

# A sentence is recognised as another's origin by these, so that none has to be kept in memory.
_IDENTITY = ["source", "line", "sort_key", "split"]


def tabulate(records: Iterable[Record], format: str) -> Tables:
    """The tables of a corpus. Sentences are numbered as they come, the perturbed ones last."""
    frames = _Frames()
    perturbed: list[Sentence] = []
    left_out: list[LeftOut] = []
    notes: list[Note] = []
    pairs: list[tuple[MinimalPair, int | None]] = []
    layout = None
    for record in records:
        if isinstance(record, Note):
            notes.append(record)
        elif isinstance(record, LeftOut):
            left_out.append(record)
        elif isinstance(record, Layout):
            layout = record
        elif isinstance(record, MinimalPair):
            pairs.append((record, frames.count if record.has_sentence else None))
        elif record.origin is None:
            frames.add(record)
        else:
            perturbed.append(record)
    for sentence in perturbed:
        frames.add(sentence)
    sentences, words, examples, columns = frames.finish()
    notes += note_on_replaced_texts(frames.replaced_texts)

    published = _published(sentences)
    by_task = {
        str(task): _published(rows)
        for (task,), rows in examples.select("task", "split").group_by("task", maintain_order=True)
    }
    notes += _split_notes(sentences, examples, by_task)
    sentences = sentences.with_columns(
        origin_id=_origin_ids(sentences, perturbed),
        split=_completed(sentences, [published] * sentences.height),
    )
    examples = examples.with_columns(
        example_id=pl.int_range(1, pl.len() + 1, dtype=pl.Int64),
        split=_completed(examples, [by_task[task] for task in examples["task"]]),
    )
    return Tables(
        format=format,
        sentences=sentences.select(SENTENCES.names()),
        words=words,
        examples=examples.select(EXAMPLES.names()),
        left_out=_frame(left_out, LEFT_OUT),
        columns=columns,
        notes=tuple(dict.fromkeys(notes)),
        published_splits=published,
        pairs=_frame(
            [pair for pair, _ in pairs],
            PAIRS,
            pair_id=range(1, len(pairs) + 1),
            sentence_id=[sentence_id for _, sentence_id in pairs],
            group=[None] * len(pairs),
            sort_key=[sort_key(pair.good.split()) for pair, _ in pairs],
        ),
        layout=layout,
    )


class _Frames:
    """Turns sentences into frames a chunk at a time. `key` is the text that decides a split."""

    def __init__(self) -> None:
        self._chunks: list[tuple[pl.DataFrame, ...]] = []
        self.replaced_texts: list[Place] = []
        self._waiting: list[Sentence] = []
        self._waiting_words = 0
        self._next_id = 1

    @property
    def count(self) -> int:
        return self._next_id - 1 + len(self._waiting)

    def add(self, sentence: Sentence) -> None:
        self._waiting.append(sentence)
        self._waiting_words += len(sentence.words)
        if self._waiting_words >= CHUNK_WORDS:
            self._flush()

    def finish(self) -> list[pl.DataFrame]:
        """Sentences, words, examples and columns."""
        self._flush()
        return [
            pl.concat(parts, how="diagonal", rechunk=False)
            for parts in zip(*self._chunks, strict=True)
        ]

    def _flush(self) -> None:
        batch, self._waiting, self._waiting_words = self._waiting, [], 0
        ids = range(self._next_id, self._next_id + len(batch))
        self._next_id = ids.stop
        keys = [(sentence.origin or sentence).joined_forms() for sentence in batch]
        splits = [(sentence.origin or sentence).split for sentence in batch]
        sentences = _frame(
            batch,
            {**SENTENCES, "key": pl.String()},
            sentence_id=ids,
            split=splits,
            length=[len(sentence.words) for sentence in batch],
            origin_id=[None] * len(batch),
            sort_key=[sort_key(_forms(sentence)) for sentence in batch],
            key=keys,
        )
        words = _frame(
            [word for sentence in batch for word in sentence.words],
            WORDS,
            sentence_id=[id_ for id_, s in zip(ids, batch, strict=True) for _ in s.words],
            word_id=[n for sentence in batch for n in range(1, len(sentence.words) + 1)],
        )
        sentences, words, replaced = add_offsets(sentences, words)
        self.replaced_texts += replaced
        owned = [(at, example) for at, s in enumerate(batch) for example in s.examples]
        examples = _frame(
            [example for _, example in owned],
            {**EXAMPLES, "key": pl.String()},
            example_id=[None] * len(owned),
            sentence_id=[ids[at] for at, _ in owned],
            split=[example.split or splits[at] for at, example in owned],
            key=[example.group or keys[at] for at, example in owned],
        )
        rows = [sentence.cells or {} for sentence in batch]
        names = dict.fromkeys(name for row in rows for name in row)
        columns = sentences[["sentence_id"]].hstack(
            [pl.Series(name, [row.get(name) for row in rows], pl.String) for name in names]
        )
        self._chunks.append((sentences, words, examples, columns))


def _frame(
    items: Sequence[object], schema: Mapping[str, pl.DataType], **given: Sequence[Any]
) -> pl.DataFrame:
    """The columns that are not `given` are the items' attributes of the same name."""
    columns = []
    for name, dtype in schema.items():
        values = given[name] if name in given else list(map(attrgetter(name), items))
        if len(values) <= 2 * CHUNK_WORDS and values.count(None) == len(values):
            columns.append(_nulls(dtype).head(len(values)).alias(name))
        else:
            columns.append(pl.Series(name, values, dtype))
    return pl.DataFrame(columns)


@cache
def _nulls(dtype: pl.DataType) -> pl.Series:
    """Empty columns are views of this one: a null string would otherwise take 16 bytes."""
    return pl.Series([None] * (2 * CHUNK_WORDS), dtype=dtype)


def _forms(sentence: Sentence) -> list[str]:
    return [word.form for word in sentence.words]


def _published(rows: pl.DataFrame) -> tuple[str, ...]:
    named = set(rows["split"].unique())
    return tuple(split for split in SPLITS if split in named)


def _completed(rows: pl.DataFrame, published: list[tuple[str, ...]]) -> pl.Series:
    splits = map(completed_split, rows["key"], rows["split"], published)
    return pl.Series(list(splits), dtype=pl.String)


def _origin_ids(sentences: pl.DataFrame, perturbed: list[Sentence]) -> pl.Series:
    originals = sentences.head(sentences.height - len(perturbed))
    ids: list[int | None] = [None] * originals.height
    if perturbed:
        rows = originals.select(_IDENTITY).iter_rows()
        known = dict(zip(rows, originals["sentence_id"], strict=True))
        origins = [sentence.origin for sentence in perturbed if sentence.origin]
        ids += [known[s.source, s.line, sort_key(_forms(s)), s.split] for s in origins]
    return pl.Series(ids, dtype=pl.Int64)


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
