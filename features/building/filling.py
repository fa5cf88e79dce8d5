"""Running a plan's passes: lock a block, look again, and write what is missing.

That one mechanism gives resumed builds, parallel builders and clusters.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from filelock import Timeout

from features.building.gaps import Gap
from features.building.planning import BlockPass
from features.building.reuse import hashes_of, keys_of
from features.extraction.requests import Extracted
from features.store.files import digest
from features.store.item_keys import write_keys
from features.store.shard_format import Integers, Rows, write_shard
from features.vectors import places
from features.vectors.models import extractor_of

if TYPE_CHECKING:
    from features.extraction.extractor import Extractor, Job

Advance = Callable[[float], None]

# For blocks that run together: their vectors wait in memory, and each lock is an open file.
_MOST_BYTES, _MOST_LOCKS = 1e9, 48


@dataclass(frozen=True)
class Work:
    """Gaps, tokenised and ready for the model. Those of one set and layers are one request."""

    job: "Job"
    gaps: list[list[Gap]]  # for each request
    keys: list[pl.DataFrame]  # likewise: each reading's `item` and `key`


@dataclass(frozen=True)
class _Claim:
    locks: ExitStack
    work: Work | None  # None where others have done it meanwhile
    words: int
    busy: list[BlockPass]  # that others hold


def fill(tasks: Sequence[BlockPass], device: str, advance: Advance = lambda words: None) -> None:
    """Finish the tasks, which are all for one model, waiting for those that others are at."""
    extractor = extractor_of(tasks[0].placement.need.model, device)
    while tasks := _fill_free(list(groups(tasks, extractor)), extractor, advance):
        time.sleep(0.5)


def groups(tasks: Sequence[BlockPass], extractor: "Extractor") -> Iterator[list[BlockPass]]:
    """Blocks to run together, since one may not fill a batch: on a GPU, or after copying."""
    room = np.array([extractor.blocks_a_job * places.BLOCK_WORDS, _MOST_BYTES, _MOST_LOCKS])
    group: list[BlockPass] = []
    taken, inputs = np.zeros(3), None
    for task in tasks:
        load = np.array([task.words, sum(gap.size for gap in task.gaps), len(_lock_names(task))])
        if group and (task.placement.pass_key != inputs or (taken + load > room).any()):
            yield group
            group, taken = [], np.zeros(3)
        group.append(task)
        taken, inputs = taken + load, task.placement.pass_key
    yield group


def prepare(gaps: Sequence[Gap], extractor: "Extractor") -> Work:
    alike = defaultdict(list)
    for gap in gaps:
        alike[gap.placement, tuple(gap.missing)].append(gap)
    asked = [
        (placement, pl.concat(gap.rows for gap in own), layers)
        for (placement, layers), own in alike.items()
    ]
    first = gaps[0].placement
    fed = pl.concat((each.with_sources(items) for each, items, _ in asked), how="diagonal")
    inputs, indices = first.inputs(fed, first.feed)
    hashes, requests, keys = hashes_of(inputs), [], []
    for placement, items, layers in asked:
        requests.append(placement.request(items, indices, layers))
        keys.append(keys_of(placement, items, requests[-1].readings, hashes))
    return Work(extractor.prepare(inputs, requests, first.feed), list(alike.values()), keys)


def _fill_free(
    waiting: Sequence[list[BlockPass]], extractor: "Extractor", advance: Advance
) -> list[BlockPass]:
    """Do the tasks that nobody else holds, and return the rest.

    While the model runs one group, a second thread writes the one before and tokenises the next.
    """
    busy = []
    with ExitStack() as held, ThreadPoolExecutor(1) as helper:
        upcoming = helper.submit(_claim, waiting[0], extractor, held)
        writing: Future[None] | None = None
        for following in (*waiting[1:], None):
            claim = upcoming.result()
            if following:
                upcoming = helper.submit(_claim, following, extractor, held)
            busy += claim.busy
            results = _run(claim, extractor, advance)
            if writing:
                writing.result()
            writing = helper.submit(_write, claim, results)
            del results  # or a block's vectors would stay in memory through the next
        if writing:
            writing.result()
    return busy


def _lock_names(task: BlockPass) -> list[str]:
    return sorted({gap.placement.lock_name(task.block) for gap in task.gaps})


def _claim(tasks: list[BlockPass], extractor: "Extractor", held: ExitStack) -> _Claim:
    locks, own, busy = held.enter_context(ExitStack()), [], []
    for task in tasks:
        try:
            with ExitStack() as trying:
                for name in _lock_names(task):
                    trying.enter_context(task.placement.store.lock(name).acquire(blocking=False))
                locks.enter_context(trying.pop_all())
            own.append(task)
        except Timeout:
            busy.append(task)
    gaps = [fresh for task in own for gap in task.gaps if (fresh := gap.refreshed()).missing]
    work = prepare(gaps, extractor) if gaps else None
    return _Claim(locks, work, sum(task.words for task in own), busy)


def _run(claim: _Claim, extractor: "Extractor", advance: Advance) -> list[Extracted]:
    total = claim.work.job.tokens if claim.work else 0
    if not total:
        advance(claim.words)
    if claim.work is None:
        return []
    return extractor.run(claim.work.job, lambda tokens: advance(claim.words * tokens / total))


def _write(claim: _Claim, results: list[Extracted]) -> None:
    with claim.locks:
        if claim.work:
            for gaps, keys in zip(claim.work.gaps, claim.work.keys, strict=True):
                _write_request(gaps, keys, results.pop(0))


def _write_request(gaps: list[Gap], keys: pl.DataFrame, result: Extracted) -> None:
    feature_set, items = gaps[0].placement.feature_set, keys["item"].to_numpy()
    for gap in gaps:
        write_keys(feature_set, gap.block, keys.filter(np.isin(items, gap.items)))
    columns = {"item": items[result.readings], **result.columns}
    twins: dict[str, memoryview] = {}  # most layers have the same rows
    for layer in list(result.vectors):
        every, folder = result.vectors.pop(layer), feature_set.layer_folder(layer)
        for gap in gaps:
            missing, vectors, widths = gap.missing[layer], every, result.widths
            keep = np.isin(columns["item"], missing)  # a layer may have some of the items already
            remarks = {k: _by_item(v, items, missing) for k, v in result.remarks[layer].items()}
            rows = Rows(
                {name: column[keep] for name, column in columns.items()},
                _by_item(result.skipped, items, missing),
                {kind: each for kind, each in remarks.items() if each},
            )
            if not keep.all():
                vectors = vectors[keep if widths is None else np.repeat(keep, widths)]
                widths = None if widths is None else widths[keep]
            key, storage = digest(missing.tolist(), rows.remarks), feature_set.manifest.storage
            twin = twins.get(key)
            twins[key] = write_shard(folder, gap.block, rows, vectors, widths, storage, twin)


def _by_item(by_reading: dict[int, str], items: Integers, missing: Integers) -> dict[int, str]:
    """For the items that the layer lacks."""
    numbers, wanted = items.tolist(), set(missing.tolist())
    return {numbers[at]: text for at, text in sorted(by_reading.items()) if numbers[at] in wanted}
