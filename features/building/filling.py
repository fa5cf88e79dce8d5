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

from features.building.planning import BlockPass, Gap
from features.extraction.requests import Extracted, Layer
from features.store.files import digest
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


def fill(tasks: Sequence[BlockPass], device: str, advance: Advance = lambda words: None) -> None:
    """Finish the tasks, which are all for one model, waiting for those that others are at."""
    extractor = extractor_of(tasks[0].placement.need.model, device)
    while tasks := _fill_free(tasks, extractor, advance):
        time.sleep(0.5)


def prepare(task: BlockPass, extractor: "Extractor") -> "Job":
    feed = task.placement.feed
    fed = [gap.placement.with_sources(gap.placement.items[gap.items]) for gap in task.gaps]
    inputs, indices = task.placement.inputs(pl.concat(fed, how="diagonal"), feed)
    requests = [
        gap.placement.request(gap.placement.items[gap.items], indices, list(gap.missing))
        for gap in task.gaps
    ]
    return extractor.prepare(inputs, requests, feed)


def _fill_free(
    tasks: Sequence[BlockPass], extractor: "Extractor", advance: Advance
) -> list[BlockPass]:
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


def _claim(task: BlockPass, extractor: "Extractor", held: ExitStack) -> _Claim | None:
    locks = held.enter_context(ExitStack())
    try:
        for name in sorted({gap.placement.lock_name(task.block) for gap in task.gaps}):
            locks.enter_context(task.placement.store.lock(name).acquire(blocking=False))
    except Timeout:
        locks.close()
        return None
    gaps = [fresh for gap in task.gaps if (fresh := gap.refreshed())]
    return _Claim(locks, gaps, prepare(BlockPass(gaps), extractor) if gaps else None)


def _run(claim: _Claim, extractor: "Extractor", words: int, advance: Advance) -> list[Extracted]:
    job = claim.job
    if job is None or not job.tokens:
        advance(words)
    return extractor.run(job, lambda tokens: advance(words * tokens / job.tokens)) if job else []


def _write(claim: _Claim, results: list[Extracted]) -> None:
    with claim.locks:
        for gap in claim.gaps:
            _write_gap(gap, results.pop(0))


def _write_gap(gap: Gap, result: Extracted) -> None:
    feature_set, items = gap.placement.feature_set, gap.items
    columns = {"item": items[result.readings], **result.columns}
    twins: dict[str, memoryview] = {}  # most layers have the same rows
    for layer, missing in gap.missing.items():
        remarks = {kind: _by_item(each, gap, layer) for kind, each in result.remarks[layer].items()}
        keep = np.isin(columns["item"], missing)  # a layer may have some of the items already
        rows = Rows(
            {name: column[keep] for name, column in columns.items()},
            _by_item(result.skipped, gap, layer),
            {kind: each for kind, each in remarks.items() if each},
        )
        vectors, widths = result.vectors.pop(layer), result.widths
        if not keep.all():
            vectors = vectors[keep if widths is None else np.repeat(keep, widths)]
            widths = None if widths is None else widths[keep]
        folder, storage = feature_set.layer_folder(layer), feature_set.manifest.storage
        key = digest(missing.tolist(), rows.remarks)
        twins[key] = write_shard(folder, gap.block, rows, vectors, widths, storage, twins.get(key))


def _by_item(by_reading: dict[int, str], gap: Gap, layer: Layer) -> dict[int, str]:
    """For the items that the layer lacks."""
    items, missing = gap.items.tolist(), set(gap.missing[layer].tolist())
    return {items[at]: text for at, text in sorted(by_reading.items()) if items[at] in missing}
