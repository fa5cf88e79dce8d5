"""Attribution patching (Nanda 2023; Syed et al. 2023).

To first order, a patch moves an answer by (the source's vector - the input's own) times the
answer's gradient there. One backward pass gives that for every head or neuron of every layer.
"""

from functools import partial
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from features.extraction.batching import Batch
from features.extraction.editing import Editor
from features.extraction.forward import Pass, Tap
from features.extraction.gathering import Gatherer, Part, Starts
from features.extraction.general import GeneralPass
from features.extraction.head import Head
from features.extraction.jobs import Plan
from features.extraction.requests import Layer, ModelInfo


class AttributionGatherer(Gatherer):
    """A row says how each component's patch would move the first form's lead over the second."""

    def __init__(self, plan: Plan, info: ModelInfo, general: GeneralPass, head: Head) -> None:
        super().__init__(plan, info)
        self._general, self._head, self._last = general, head, ("hidden", info.depth)
        self.inputs: Batch = {row: place.text.tokens for row, place in enumerate(plan.places)}

    def positions(self, starts: Starts) -> None:
        """It makes passes of its own."""

    def attribute(self, batch: Batch, editor: Editor) -> dict[Layer, Part]:
        """For some of its `inputs`."""
        places = [self._plan.places[row] for row in batch]
        starts = list(accumulate(map(len, batch.values()), initial=0))[:-1]
        sources = {row: self._plan.places[row].source or own for row, own in batch.items()}
        with torch.no_grad():
            theirs = editor.untouched(sources, self.taps.values())
        targets = [start + each.positions[0][0] for start, each in zip(starts, places, strict=True)]
        forms = [place.form_ids for place in places]
        states, gradients = self._differentiated(batch, torch.tensor(targets), torch.tensor(forms))

        parts = {}
        for layer, tap in self.taps.items():
            effects, components = [], self._sums[layer].shape[1]
            for row, start, place in zip(batch, starts, places, strict=True):
                at = [start + position for position in place.taken]
                own, gradient = states[tap][at].float(), gradients[tap][at].float()
                shift = theirs[row, tap][list(place.taken.values())].to(own) - own
                effects.append((shift * gradient).sum(0).view(components, -1).sum(1).cpu())
            parts[layer] = Part(np.array(list(batch)), torch.stack(effects), torch.ones(len(batch)))
        return parts

    @torch.enable_grad()
    def _differentiated(
        self, batch: Batch, targets: Tensor, forms: Tensor
    ) -> tuple[dict[Tap, Tensor], dict[Tap, Tensor]]:
        """Each tap's state and gradient. Inputs never meet, so one sum serves them all."""
        states: dict[Tap, Tensor] = {}

        def watch(tap: Tap, state: Tensor) -> Tensor:
            states[tap] = state.requires_grad_()
            return state

        edits = {tap: partial(watch, tap) for tap in self.taps.values()}
        read = self._general(Pass(list(batch.values()), [self._last], targets, edits))
        first, second = self._head.form_logits(read.vectors[self._last], forms).T
        gradients = torch.autograd.grad((first - second).sum(), list(states.values()))
        detached = {tap: state.detach() for tap, state in states.items()}
        return detached, dict(zip(states, gradients, strict=True))
