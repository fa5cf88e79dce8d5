"""Which sequences go through the model together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from features.extraction.aligned import Tokens, shared_length

Batch = dict[int, Tokens]  # by the sequences' numbers


@dataclass
class ByLength:
    """Neighbours in length, the longest first, so that memory runs out early."""

    size: int  # tokens, padding included
    mixes_lengths: bool
    divide: float = math.inf  # no batch has both longer sequences and others

    def batches(self, sequences: Batch) -> Iterator[Batch]:
        waiting = sorted(sequences.items(), key=lambda entry: -len(entry[1]))
        while waiting:
            longest = len(waiting[0][1])
            fitting = waiting[: max(1, self.size // longest)]
            batch = {n: each for n, each in fitting if self._go_together(len(each), longest)}
            del waiting[: len(batch)]
            yield batch

    def _go_together(self, length: int, longest: int) -> bool:
        return length == longest or (self.mixes_lengths and not length <= self.divide < longest)

    def work(self, batch: Batch) -> int:
        """How many tokens of text the model runs."""
        return sum(map(len, batch.values()))

    def halve(self, batch: Batch) -> None:
        """A lone sequence may have had many edits, whose batches are then halved."""
        self.size = len(batch) // 2 * max(map(len, batch.values())) or self.size // 2


@dataclass
class ByPrefix:
    """Neighbours in the order of a dictionary, which share the most."""

    size: int  # nodes of the tree, beyond what its first two sequences share
    most_tokens: float = math.inf  # with each prefix counted as often as it occurs

    def batches(self, sequences: Batch) -> Iterator[Batch]:
        batch: Batch = {}
        nodes = tokens = 0
        for number, own, shared in _in_order(sequences):
            if len(batch) == 1:  # a long prompt must not fill a tree by itself
                nodes -= shared
            nodes, tokens = nodes + len(own) - shared, tokens + len(own)
            if batch and (nodes >= self.size or tokens > self.most_tokens):
                yield batch
                batch, nodes, tokens = {}, len(own), len(own)
            batch[number] = own
        if batch:
            yield batch

    def work(self, batch: Batch) -> int:
        return sum(len(own) - shared for _, own, shared in _in_order(batch))

    def halve(self, batch: Batch) -> None:
        self.size = (min(self.size, self.work(batch)) if len(batch) > 1 else self.size) // 2
        self.most_tokens /= 2


def _in_order(sequences: Batch) -> Iterator[tuple[int, Tokens, int]]:
    """Each with the length of the prefix that it shares with the one before."""
    before = Tokens((), ())
    for number, own in sorted(sequences.items(), key=lambda entry: entry[1].steps()):
        yield number, own, shared_length(own, before)
        before = own
