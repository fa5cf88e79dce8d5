"""Running a plan's passes: lock a block, look again, and write what is missing.

That one mechanism gives resumed builds, parallel builders and clusters.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from filelock import Timeout

from features.building.planning import Gap, Task
from features.extraction.requests import Extracted, Input, Reading, Request
from features.store.shard_format import Rows, write_shard
from features.vectors.models import extractor_of

if TYPE_CHECKING:
    from features.extraction.extractor import Extractor, Job

Advance = Callable[[float], None]


@dataclass(frozen=True)
class _Claim:
    """A locked block, tokenised and ready for the model."""

    locks: ExitStack
    gaps: list[Gap]
    job: "Job | None"


def fill(tasks: Sequence[Task], device: str, advance: Advance = lambda words: None) -> None:
    """Finish the tasks, which are all for one model, waiting for those that others are at."""
    extractor = extractor_of(tasks[0].gaps[0].placement.need.model, device)
    while tasks := _fill_free(tasks, extractor, advance):
        time.sleep(0.5)


def prepare(task: Task, extractor: "Extractor") -> "Job":
    inputs = task.inputs()
    index = {number: position for position, number in enumerate(inputs["input"])}
    return extractor.prepare(
        _inputs(inputs, task.gaps[0].placement.need.corpus.words),
        [_request(gap, index) for gap in task.gaps],
    )


def _fill_free(tasks: Sequence[Task], extractor: "Extractor", advance: Advance) -> list[Task]:
    """Do the tasks that nobody else holds, and return the rest.

    While the model runs one block, a second thread writes the one before and tokenises the next.
    """
    busy = []
    with ExitStack() as held, ThreadPoolExecutor(1) as helper:
        upcoming = helper.submit(_claim, tasks[0], extractor, held)
        writing: Future[None] | None = None
        for position, task in enumerate(tasks):
            claim = upcoming.result()
            if position + 1 < len(tasks):
                upcoming = helper.submit(_claim, tasks[position + 1], extractor, held)
            if claim is None:
                busy.append(task)
                continue
            results = _run(claim, extractor, task.words, advance)
            if writing:
                writing.result()
            writing = helper.submit(_write, claim, results)
            del results  # or a block's vectors would stay in memory through the next
        if writing:
            writing.result()
    return busy


def _claim(task: Task, extractor: "Extractor", held: ExitStack) -> _Claim | None:
    locks = held.enter_context(ExitStack())
    try:
        for gap in sorted(task.gaps, key=lambda gap: gap.placement.feature_set.id):
            lock = gap.placement.store.lock(f"{gap.placement.feature_set.id}/{task.block}")
            locks.enter_context(lock.acquire(blocking=False))
    except Timeout:
        locks.close()
        return None
    gaps = [fresh for gap in task.gaps if (fresh := gap.refreshed())]
    return _Claim(locks, gaps, prepare(Task(gaps), extractor) if gaps else None)


def _run(claim: _Claim, extractor: "Extractor", words: int, advance: Advance) -> list[Extracted]:
    job = claim.job
    if job is None or not job.tokens:
        advance(words)
    return extractor.run(job, lambda tokens: advance(words * tokens / job.tokens)) if job else []


def _inputs(inputs: pl.DataFrame, words: pl.DataFrame) -> list[Input]:
    starts = words["sentence_id"].search_sorted(inputs["sentence_id"], side="left")
    forms, facts = words["form"], inputs["length", "pair_start", "target"].rows()
    return [
        Input(tuple(forms.slice(start, length)), _from_zero(pair_start), _from_zero(target))
        for start, (length, pair_start, target) in zip(starts, facts, strict=True)
    ]


def _request(gap: Gap, index: dict[int, int]) -> Request:
    need = gap.placement.need
    items = gap.placement.items[gap.items]["input", "word_id", "end_word_id", "candidates"]
    readings = [
        Reading(
            index[number],
            _from_zero(word_id),
            _from_zero(end_word_id),
            tuple(candidates.split("\t")) if candidates else (),
        )
        for number, word_id, end_word_id, candidates in items.rows()
    ]
    return Request(need.site, need.unit, tuple(gap.missing), readings, need.pooling, need.variant)


def _from_zero(word_id: int | None) -> int | None:
    return None if word_id is None else word_id - 1


def _write(claim: _Claim, results: list[Extracted]) -> None:
    with claim.locks:
        for gap in claim.gaps:
            _write_gap(gap, results.pop(0))


def _write_gap(gap: Gap, result: Extracted) -> None:
    feature_set, items = gap.placement.feature_set, gap.items
    columns = {"item": items[result.readings], **result.columns}
    if ordinal := {"span": "part", "subword": "position"}.get(feature_set.manifest.unit):
        firsts = np.searchsorted(result.readings, result.readings)
        columns[ordinal] = (np.arange(len(firsts)) - firsts).astype(np.int32)
    left_out = {int(items[reading]): reason for reading, reason in sorted(result.skipped.items())}
    twins: dict[bytes, memoryview] = {}  # layers that lack the same items have the same rows
    for layer, missing in gap.missing.items():
        rows, vectors, widths = Rows(columns, left_out), result.vectors.pop(layer), result.widths
        if missing.size < items.size:  # this layer has some of the items already
            keep = np.isin(columns["item"], missing)
            rows = Rows(
                {name: column[keep] for name, column in columns.items()},
                {item: reason for item, reason in left_out.items() if item in missing},
            )
            vectors = vectors[keep if widths is None else np.repeat(keep, widths)]
            widths = None if widths is None else widths[keep]
        folder, storage = feature_set.layer_folder(layer), feature_set.manifest.storage
        key = missing.tobytes()
        twins[key] = write_shard(folder, gap.block, rows, vectors, widths, storage, twins.get(key))
