"""The passes of a batch's edits. What lies below them is run once, and each goes on from there."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, zip_longest

import torch
from torch import Tensor

from features.extraction.aligned import Tokens
from features.extraction.batching import Batch, ByLength, ByPrefix
from features.extraction.changes import Change
from features.extraction.components import count_in_layer
from features.extraction.edited_tokens import Edited
from features.extraction.forward import ForwardPass, Pass, Start, Tap
from features.extraction.jobs import Job
from features.extraction.requests import ModelInfo

Untouched = dict[tuple[int, Tap], Tensor]  # each sequence's whole state


@dataclass(frozen=True)
class Editor:
    forward: ForwardPass
    batcher: ByLength | ByPrefix
    info: ModelInfo

    def passes(self, job: Job, batch: Batch) -> Iterator[tuple[Batch, Callable[..., Pass]]]:
        """Batches of the edited sequences, each with its `Pass`, given what to read."""
        versions, parts = _versions(job, batch), list(self.parts(job, batch))
        sequences, taps = {}, {("hidden", start) for start, _ in parts}
        for each in versions.values():
            sequences[each.sequence] = batch[each.sequence]
            if each.source is not None:
                sequences[each.source] = job.sources[each.source]
                taps.update(each.change.taps)
        untouched = self.untouched(sequences, taps)
        for start, part in parts:
            chosen = [versions[number] for number in part]
            yield part, _pass(chosen, list(part.values()), start, untouched, self.info)

    def parts(self, job: Job, batch: Batch) -> Iterator[tuple[int, Batch]]:
        """The batch's edited versions in batches, each with the layer that it starts from."""
        by_start: dict[int, Batch] = defaultdict(dict)
        versions = _versions(job, batch)
        for number, tokens in _marked(versions, batch).items():
            by_start[versions[number].change.start][number] = tokens
        # Starting lower than it must can pay, where a version then shares its prefix with others.
        for high in sorted(by_start)[1:]:
            low = max(start for start in by_start if start < high)
            apart = self.work(low, by_start[low]) + self.work(high, by_start[high])
            if self.work(low, by_start[low] | by_start[high]) < apart:
                by_start[low] |= by_start.pop(high)
        for start, own in by_start.items():
            yield from ((start, part) for part in self.batcher.batches(own))

    def work(self, start: int, versions: Batch) -> float:
        """In tokens, each counted by its share of the layers."""
        return self.batcher.work(versions) * (1 - start / self.info.depth)

    def untouched(self, sequences: Batch, taps: Collection[Tap]) -> Untouched:
        states: Untouched = {}
        for batch in self.batcher.batches(sequences):
            lengths = list(map(len, batch.values()))
            for tap, state in self.forward(Pass(list(batch.values()), taps)).vectors.items():
                states |= {
                    (n, tap): own for n, own in zip(batch, state.split(lengths), strict=True)
                }
        return states


def _versions(job: Job, batch: Batch) -> dict[int, Edited]:
    return {n: each for sequence in batch for n, each in job.edited.get(sequence, {}).items()}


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
    chosen: list[Edited], batch: list[Tokens], start: int, untouched: Untouched, info: ModelInfo
) -> Callable[..., Pass]:
    positions: dict[Change, list[int]] = defaultdict(list)
    given: dict[Change, list[tuple[int, list[int]]]] = defaultdict(list)
    for each, offset in zip(chosen, accumulate(map(len, batch), initial=0), strict=False):
        positions[each.change] += [offset + at for at in each.positions]
        if each.source is not None:
            given[each.change].append((each.source, list(each.source_positions)))

    def edit(tap: Tap, state: Tensor) -> Tensor:
        state = state.clone()
        for change in (change for change in positions if tap in change.taps):
            at = torch.tensor(positions[change], dtype=torch.long, device=state.device)
            theirs = [untouched[source, tap][taken] for source, taken in given[change]]
            own = state[at].float()
            changed = changed_vectors(change, tap[1], own, torch.cat(theirs) if theirs else None)
            if change.components:
                changed = changed.where(_columns(change, tap[1], own, info), own)
            state[at] = changed.to(state.dtype)
        return state

    hidden = torch.cat([untouched[each.sequence, ("hidden", start)] for each in chosen])
    edits = {tap: partial(edit, tap) for change in positions for tap in change.taps}
    return partial(Pass, batch, edits=edits, start=Start(start, hidden))


def changed_vectors(change: Change, layer: int, vectors: Tensor, source: Tensor | None) -> Tensor:
    """In float32, whatever the model computes in."""
    arrays = {name: vectors.new_tensor(array) for name, array in change.arrays.items()}
    if "put" in arrays:
        source = arrays["put"][change.layers.index(layer)].expand_as(vectors)
    if source is not None and (along := arrays.get("along")) is not None:
        vectors = vectors + ((source.to(vectors) - vectors) @ along)[:, None] * along
    elif source is not None:
        vectors = source.to(vectors)
    if "left" in arrays:
        vectors = vectors + vectors @ arrays["right"].T @ arrays["left"].T
    if "add" in arrays:
        vectors = vectors + arrays["add"]
    return vectors


def _columns(change: Change, layer: int, vectors: Tensor, info: ModelInfo) -> Tensor:
    """Which of the vectors' columns belong to the change's components."""
    is_chosen = vectors.new_zeros(count_in_layer(change.place, info), dtype=torch.bool)
    is_chosen[[each.number - 1 for each in change.components if each.layer == layer]] = True
    return is_chosen.repeat_interleave(vectors.shape[1] // len(is_chosen))
