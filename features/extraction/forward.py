"""What every forward pass offers: read at a layer, edit at a layer, and start from a layer.

A batch's tokens are laid end to end, without padding: a state is (tokens, dim). The state
("hidden", n) is transformers' `hidden_states[n]`, so the last one is after a final norm.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from features.extraction.aligned import Tokens
from features.extraction.places import untouched_layer

Tap = tuple[str, int]  # one of `PLACES`, and a layer
StateHook = Callable[[Tensor], Tensor]  # from a state to the one that the model goes on with
# What a trial raises in an architecture that works otherwise than it assumes.
MISFITS = (AttributeError, TypeError, ValueError, RuntimeError, IndexError, KeyError)


@dataclass(frozen=True)
class Start:
    """A hidden state that an earlier pass gave, so that the layers below it need not run again."""

    layer: int
    hidden: Tensor


@dataclass(frozen=True)
class Pass:
    batch: Sequence[Tokens]
    taps: Collection[Tap]  # the states to read, after their edits
    kept: Tensor | None = None  # the positions to read them at; None for all
    edits: Mapping[Tap, StateHook] = field(default_factory=dict)
    start: Start | None = None

    def __post_init__(self) -> None:
        lowest = 0 if self.start is None else self.start.layer
        for place, layer in [*self.taps, *self.edits]:
            if untouched_layer(place, layer) < lowest:
                raise ValueError(f"{place} {layer} lies below where the pass starts")

    @property
    def deepest(self) -> int:
        return max(layer for _, layer in self.taps)


@dataclass
class States:
    """What a pass read."""

    vectors: dict[Tap, Tensor] = field(default_factory=dict)  # (kept tokens, dim)
    # By layer, then sequence: (heads, length, length).
    attention: dict[int, list[Tensor]] = field(default_factory=dict)
    # Where prefixes are shared: for each kept token, the first that has the same vectors.
    first_equal: NDArray[np.intp] | None = None

    def through(self, wanted: Pass, tap: Tap, state: Tensor) -> Tensor:
        """Edit a state and read it, as far as the pass wants that; return it to go on with."""
        if tap in wanted.edits:
            state = wanted.edits[tap](state)
        if tap in wanted.taps:
            kept = wanted.kept
            self.vectors[tap] = state.clone() if kept is None else state[kept.to(state.device)]
        return state


ForwardPass = Callable[[Pass], States]


def agree(ours: Tensor, reference: Tensor) -> bool:
    """Whether each vector differs from its reference by no more than rounding explains."""
    tolerance = max(1e-4, 3 * torch.finfo(reference.dtype).eps)  # 2.3% in bfloat16
    error = (ours.to(reference.device).float() - reference.float()).norm(dim=-1)
    return bool((error <= tolerance * reference.float().norm(dim=-1)).all())
