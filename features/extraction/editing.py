"""The passes of a batch's edits. What lies below them is run once, and each goes on from there."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor

from features.extraction.aligned import Tokens
from features.extraction.changes import Change, Edited
from features.extraction.forward import ForwardPass, Pass, Start, Tap
from features.extraction.jobs import Job

Batch = dict[int, Tokens]  # by the sequences' numbers
Untouched = dict[tuple[int, Tap], Tensor]  # each sequence's whole state


@dataclass(frozen=True)
class Editor:
    forward: ForwardPass
    batches: Callable[[Batch], Iterator[Batch]]  # as large as the device takes

    def passes(self, job: Job, batch: Batch) -> Iterator[tuple[Change, Batch, Callable[..., Pass]]]:
        """Each change with a batch of its sequences, and their `Pass`, given what to read."""
        by_change: dict[Change, dict[int, Edited]] = defaultdict(dict)
        for sequence in batch:
            for number, edited in job.edited.get(sequence, {}).items():
                by_change[edited.change][number] = edited
        every = [edited for each in by_change.values() for edited in each.values()]
        starts = self._untouched(
            {each.sequence: batch[each.sequence] for each in every},
            {("hidden", change.start) for change in by_change},
        )
        sources = self._untouched(
            {each.source: job.sources[each.source] for each in every if each.source is not None},
            {each.change.tap for each in every if each.source is not None},
        )
        for change, own in by_change.items():
            for part in self.batches({n: batch[each.sequence] for n, each in own.items()}):
                chosen = [own[number] for number in part]
                yield change, part, _pass(change, chosen, list(part.values()), starts, sources)

    def _untouched(self, sequences: Batch, taps: Collection[Tap]) -> Untouched:
        states: Untouched = {}
        for batch in self.batches(sequences):
            lengths = list(map(len, batch.values()))
            for tap, state in self.forward(Pass(list(batch.values()), taps)).vectors.items():
                states |= {
                    (n, tap): own for n, own in zip(batch, state.split(lengths), strict=True)
                }
        return states


def _pass(
    change: Change, chosen: list[Edited], batch: list[Tokens], starts: Untouched, sources: Untouched
) -> Callable[..., Pass]:
    offsets = zip(chosen, accumulate(map(len, batch), initial=0), strict=False)
    positions = [offset + at for each, offset in offsets for at in each.positions]
    given = [
        sources[each.source, change.tap][list(each.source_positions)]
        for each in chosen
        if each.source is not None
    ]
    edit = partial(_changed, change, positions, torch.cat(given) if given else None)
    hidden = torch.cat([starts[each.sequence, ("hidden", change.start)] for each in chosen])
    return partial(Pass, batch, edits={change.tap: edit}, start=Start(change.start, hidden))


def _changed(change: Change, positions: list[int], source: Tensor | None, state: Tensor) -> Tensor:
    """In float32, whatever the model computes in."""
    at = torch.tensor(positions, dtype=torch.long, device=state.device)
    vectors = state[at].float()
    if source is not None and change.along is not None:
        along = vectors.new_tensor(change.along)
        vectors = vectors + ((source.to(vectors) - vectors) @ along)[:, None] * along
    elif source is not None:
        vectors = source.to(vectors)
    if change.matrix is not None:
        vectors = vectors @ vectors.new_tensor(change.matrix).T
    if change.add is not None:
        vectors = vectors + vectors.new_tensor(change.add)
    return state.index_copy(0, at, vectors.to(state.dtype))
