"""In a causal model, inputs that begin alike share their beginning.

A batch's distinct prefixes form a tree. Its nodes go through transformers' own pass as one
sequence, without padding: each has its position in its text, and sees only its ancestors.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from features.extraction.aligned import Tokens
from features.extraction.forward import MISFITS, Pass, Start, StateHook, States, agree
from features.extraction.general import GeneralPass
from features.extraction.requests import ModelInfo
from features.messages import tell

# Those in which tokens meet only in attention, and know their places only by `position_ids`. They
# are named, since a short trial cannot show what a model does with tokens that lie far apart.
ARCHITECTURES = (
    *("gpt2", "gpt_neox", "opt", "llama", "mistral", "mixtral", "qwen2", "qwen3"),
    *("gemma", "gemma2", "gemma3_text", "olmo", "olmo2", "phi", "phi3"),
)


class PrefixTree:
    def __init__(self, batch: Sequence[Tokens]) -> None:
        numbers: dict[tuple[int, tuple[int, int]], int] = {}  # by parent and step
        nodes = []
        for tokens in batch:
            node = -1
            for step in tokens.steps():
                nodes.append(node := numbers.setdefault((node, step), len(numbers)))
        self.nodes = torch.tensor(nodes)  # of the batch's tokens, laid end to end
        self.firsts = torch.from_numpy(np.unique(nodes, return_index=True)[1])  # a token for each
        self.tokens = Tokens(tuple(index for _, (index, _) in numbers), (0,) * len(numbers))
        self.sees = np.eye(len(numbers), dtype=bool)
        for node, (parent, _) in enumerate(numbers):
            if parent >= 0:
                self.sees[node] |= self.sees[parent]

    def arguments(self, dtype: torch.dtype, device: torch.device) -> dict[str, Tensor]:
        sees = torch.from_numpy(self.sees).to(device)[None]
        mask = torch.full_like(sees, torch.finfo(dtype).min, dtype=dtype).masked_fill_(sees, 0)
        depths = torch.from_numpy(self.sees.sum(1) - 1).to(device)  # torch's sum would copy them
        return {"position_ids": depths[None], "attention_mask": mask[None]}

    def edited(self, edit: StateHook, state: Tensor) -> Tensor:
        return edit(state[self.nodes])[self.firsts]


class PrefixPass:
    """It gives no attention maps, and takes no input of more than `longest` tokens."""

    def __init__(self, general: GeneralPass, info: ModelInfo) -> None:
        self._general = general
        # The tree's mask replaces a sliding window.
        sliding = getattr(general.encoder.config, "sliding_window", None) or info.window
        self.longest = int(min(info.window, sliding, general.long_rope_from))

    def __call__(self, wanted: Pass) -> States:
        if len(wanted.batch) == 1:  # it shares nothing, and a long one's mask would be huge
            return self._general(wanted)
        tree, general, start = PrefixTree(wanted.batch), self._general, wanted.start
        kept = tree.nodes if wanted.kept is None else tree.nodes[wanted.kept]
        edits = {tap: partial(tree.edited, edit) for tap, edit in wanted.edits.items()}
        start = start and Start(start.layer, start.hidden[tree.firsts])
        arguments = tree.arguments(general.encoder.dtype, general.device)
        states = general(Pass([tree.tokens], wanted.taps, kept, edits, start), arguments)
        _, firsts, which = np.unique(kept.numpy(), return_index=True, return_inverse=True)
        return replace(states, first_equal=firsts[which])


def prefix_pass(general: GeneralPass, info: ModelInfo) -> PrefixPass | None:
    """The pass over trees, if it suits the model and equals the general pass in a trial."""
    native = type(general.encoder).__module__.startswith("transformers.")
    usual = info.causal and general.blocks and not general.typed
    if info.architecture not in ARCHITECTURES or not (native and usual):
        return None
    shared = PrefixPass(general, info)
    try:
        if _equal(shared, general):
            return shared
    except MISFITS:
        pass
    tell(
        "Sharing prefixes gives other vectors than transformers' own pass, so it is not done.",
        level="status",
    )
    return None


def _equal(shared: PrefixPass, general: GeneralPass) -> bool:
    """Each layer starts from transformers' state, so that rounding does not add up."""
    paths = (0, 1, 2, 3), (4, 1), (0, 1, 5, 3), (0, 6, 2)
    batch = [general.trial(*path[: shared.longest]) for path in paths]
    taps = [("hidden", layer) for layer in range(len(general.blocks) + 1)]
    theirs = general(Pass(batch, taps)).vectors
    starts = [None, *(Start(tap[1], theirs[tap]) for tap in taps[:-1])]
    return all(
        agree(shared(Pass(batch, [tap], start=start)).vectors[tap], theirs[tap])
        for tap, start in zip(taps, starts, strict=True)
    )
