"""Building blocks: lock one, look again, and write what is still missing.

That one mechanism gives resumed builds, parallel builders and clusters.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from filelock import Timeout

from features.building import planning
from features.building.passes import Work, prepare
from features.building.planning import Block
from features.extraction.requests import Extracted
from features.vectors.models import extractor_of

if TYPE_CHECKING:
    from features.extraction.extractor import Extractor

Advance = Callable[[float], None]

# For blocks that run together: their vectors wait in memory, and each lock is an open file.
_MOST_BYTES, _MOST_LOCKS = 1e9, 48
_REPLY_BLOCKS = 3  # one has too few rows for a step of generation, which reads all the weights


@dataclass(frozen=True)
class _Locked:
    """The blocks of a group that this builder holds."""

    locks: ExitStack
    work: Work | None  # None where others have done it meanwhile
    words: int
    busy: list[Block]  # that others hold


def fill(blocks: Sequence[Block], device: str, advance: Advance = lambda words: None) -> None:
    """Finish the blocks, which are all for one model, waiting for those that others are at."""
    extractor = extractor_of(blocks[0].model, device)
    while blocks := _fill_free(list(groups(blocks, extractor)), extractor, advance):
        time.sleep(0.5)


def groups(blocks: Sequence[Block], extractor: "Extractor") -> Iterator[list[Block]]:
    """Blocks to run together, since one may not fill a batch: on a GPU, or if it lacks little."""
    writes = any(block.parts[0].recipe.max_new_tokens for block in blocks)
    count = max(extractor.blocks_a_job, _REPLY_BLOCKS if writes else 1)
    room = np.array([count * planning.BLOCK_WORDS, _MOST_BYTES, _MOST_LOCKS])
    group: list[Block] = []
    taken = np.zeros(3)
    for block in blocks:
        load = np.array([block.work, block.size, 1])
        if group and (block.pass_key != group[0].pass_key or (taken + load > room).any()):
            yield group
            group, taken = [], np.zeros(3)
        group.append(block)
        taken += load
    yield group


def _fill_free(
    waiting: Sequence[list[Block]], extractor: "Extractor", advance: Advance
) -> list[Block]:
    """Do the blocks that nobody else holds, and return the rest.

    While the model runs one group, a second thread writes the one before and tokenises the next.
    """
    busy = []
    with ExitStack() as held, ThreadPoolExecutor(1) as helper:
        upcoming = helper.submit(_lock, waiting[0], extractor, held)
        writing: Future[None] | None = None
        for following in (*waiting[1:], None):
            locked = upcoming.result()
            if following:
                upcoming = helper.submit(_lock, following, extractor, held)
            busy += locked.busy
            results = _run(locked, extractor, advance)
            if writing:
                writing.result()
            writing = helper.submit(_write, locked, results)
            del results  # or a block's vectors would stay in memory through the next
        if writing:
            writing.result()
    return busy


def _lock(blocks: list[Block], extractor: "Extractor", held: ExitStack) -> _Locked:
    locks, own, busy = held.enter_context(ExitStack()), [], []
    for block in blocks:
        lock = block.parts[0].feature_set.store.lock(f"blocks/{block.name}")
        try:
            locks.enter_context(lock.acquire(blocking=False))
            own.append(block)
        except Timeout:
            busy.append(block)
    missing = [still for block in own for part in block.parts for still in part.missing()]
    work = prepare(missing, extractor) if missing else None
    return _Locked(locks, work, sum(block.words for block in own), busy)


def _run(locked: _Locked, extractor: "Extractor", advance: Advance) -> list[Extracted]:
    total = locked.work.job.tokens if locked.work else 0
    if not total:
        advance(locked.words)
    if locked.work is None:
        return []
    return extractor.run(locked.work.job, lambda tokens: advance(locked.words * tokens / total))


def _write(locked: _Locked, results: list[Extracted]) -> None:
    with locked.locks:
        if locked.work:
            locked.work.store(results)
