"""The passes of a batch's edits. What lies below them is run once, and each goes on from there."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, zip_longest

import torch
from torch import Tensor

from features.extraction.aligned import Tokens
from features.extraction.batching import Batch
from features.extraction.changes import Change
from features.extraction.edited_tokens import Edited
from features.extraction.forward import ForwardPass, Pass, Start, Tap
from features.extraction.jobs import Job

Untouched = dict[tuple[int, Tap], Tensor]  # each sequence's whole state


@dataclass(frozen=True)
class Editor:
    forward: ForwardPass
    batches: Callable[[Batch], Iterator[Batch]]  # as large as the device takes

    def passes(self, job: Job, batch: Batch) -> Iterator[tuple[Batch, Callable[..., Pass]]]:
        """Batches of the edited sequences, each with its `Pass`, given what to read."""
        parts = list(self.parts(job, batch))
        every = [edited for _, chosen in parts for edited in chosen]
        starts = self._untouched(
            {each.sequence: batch[each.sequence] for each in every},
            {("hidden", each.change.start) for each in every},
        )
        sources = self._untouched(
            {each.source: job.sources[each.source] for each in every if each.source is not None},
            {each.change.tap for each in every if each.source is not None},
        )
        for part, chosen in parts:
            yield part, _pass(chosen, list(part.values()), starts, sources)

    def parts(self, job: Job, batch: Batch) -> Iterator[tuple[Batch, list[Edited]]]:
        """The batch's edited versions, in batches that are each changed at one tap."""
        by_tap: dict[Tap, dict[int, Edited]] = defaultdict(dict)
        for sequence in batch:
            for number, edited in job.edited.get(sequence, {}).items():
                by_tap[edited.change.tap][number] = edited
        for own in by_tap.values():
            for part in self.batches(_marked(own, batch)):
                yield part, [own[number] for number in part]

    def _untouched(self, sequences: Batch, taps: Collection[Tap]) -> Untouched:
        states: Untouched = {}
        for batch in self.batches(sequences):
            lengths = list(map(len, batch.values()))
            for tap, state in self.forward(Pass(list(batch.values()), taps)).vectors.items():
                states |= {
                    (n, tap): own for n, own in zip(batch, state.split(lengths), strict=True)
                }
        return states


def _marked(versions: dict[int, Edited], batch: Batch) -> Batch:
    """Each version's tokens, with a mark on those that it changes."""
    numbers: dict[object, int] = {}
    marked = {}
    for number, each in versions.items():
        marks = [0] * len(batch[each.sequence])
        for at, theirs in zip_longest(each.positions, each.source_positions):
            marks[at] = numbers.setdefault((each.change, each.source, theirs), len(numbers) + 1)
        marked[number] = replace(batch[each.sequence], marks=tuple(marks))
    return marked


def _pass(
    chosen: list[Edited], batch: list[Tokens], starts: Untouched, sources: Untouched
) -> Callable[..., Pass]:
    """For versions that are all changed at one tap."""
    tap, start = chosen[0].change.tap, chosen[0].change.start
    positions: dict[Change, list[int]] = defaultdict(list)
    given: dict[Change, list[Tensor]] = defaultdict(list)
    for each, offset in zip(chosen, accumulate(map(len, batch), initial=0), strict=False):
        positions[each.change] += [offset + at for at in each.positions]
        if each.source is not None:
            given[each.change].append(sources[each.source, tap][list(each.source_positions)])

    def edit(state: Tensor) -> Tensor:
        state = state.clone()
        for change, own in positions.items():
            at = torch.tensor(own, dtype=torch.long, device=state.device)
            source = torch.cat(given[change]) if change in given else None
            state[at] = _changed(change, state[at].float(), source).to(state.dtype)
        return state

    hidden = torch.cat([starts[each.sequence, ("hidden", start)] for each in chosen])
    return partial(Pass, batch, edits={tap: edit}, start=Start(start, hidden))


def _changed(change: Change, vectors: Tensor, source: Tensor | None) -> Tensor:
    """In float32, whatever the model computes in."""
    arrays = {name: vectors.new_tensor(array) for name, array in change.arrays.items()}
    if source is not None and (along := arrays.get("along")) is not None:
        vectors = vectors + ((source.to(vectors) - vectors) @ along)[:, None] * along
    elif source is not None:
        vectors = source.to(vectors)
    if "left" in arrays:
        vectors = vectors + vectors @ arrays["right"].T @ arrays["left"].T
    if "add" in arrays:
        vectors = vectors + arrays["add"]
    return vectors
