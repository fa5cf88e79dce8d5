"""Two halves of a batch side by side, each on half of the CPU's threads.

Threads that share a matrix product wait for the slowest after each one, so all stall whenever the
writer or another program takes a core. Two streams meet only once a batch.
"""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import torch
from torch import Tensor

from features.extraction.alignment import Tokens
from features.extraction.general import ForwardPass, States, Tap


class TwoStreams:
    """`forward` must be safe to call from two threads, and lay its tokens end to end."""

    def __init__(self, forward: ForwardPass) -> None:
        self._forward = forward
        self._pool = ThreadPoolExecutor(2)

    def __call__(self, batch: Sequence[Tokens], taps: Collection[Tap], kept: Tensor) -> States:
        threads = torch.get_num_threads()
        if threads % 2 or len(batch) < 2:
            return self._forward(batch, taps, kept)
        ends = list(accumulate(map(len, batch)))
        cut = max(1, bisect_right(ends, ends[-1] / 2))
        start = ends[cut - 1]  # of the second half, in tokens

        def run(half: Sequence[Tokens], rows: Tensor) -> States:
            torch.get_num_threads()  # a thread's first call sets its number, so it must come first
            torch.set_num_threads(threads // 2)
            with torch.inference_mode():
                return self._forward(half, taps, rows)

        try:
            rows = kept[kept < start], kept[kept >= start] - start
            return _joined(list(self._pool.map(run, (batch[:cut], batch[cut:]), rows)))
        finally:
            torch.set_num_threads(threads)  # the streams' number also became that of new threads


def _joined(halves: list[States]) -> States:
    whole = States()
    for tap in {tap for half in halves for tap in half.vectors}:
        whole.vectors[tap] = torch.cat([h.vectors[tap] for h in halves if tap in h.vectors])
    for half in halves:
        for layer, maps in half.attention.items():
            whole.attention.setdefault(layer, []).extend(maps)
    return whole
