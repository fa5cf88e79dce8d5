"""Turn the states of each batch into the rows of a request, on the model's device."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from features.errors import UserError
from features.extraction.alignment import Tokens
from features.extraction.general import States, Tap, head_scores
from features.extraction.jobs import Place, Plan, starts
from features.extraction.loading import Checkpoint
from features.extraction.requests import Extracted, Layer, ModelInfo

HEAD_ROWS = 256  # scored at once: each is as wide as the vocabulary


class Share:
    """The part of a request that one batch fills."""

    def __init__(self, plan: Plan, batch: Sequence[Tokens], depth: int) -> None:
        self._request = plan.request
        self._sequence = {tokens: index for index, tokens in enumerate(batch)}
        self.indices = [i for i, p in enumerate(plan.places) if p.aligned.tokens in self._sequence]
        self._places = [plan.places[index] for index in self.indices]
        # The pooler and the output head sit on the last layer.
        self.taps: dict[Layer, Tap] = {
            layer: ("hidden", depth) if layer is None else (plan.request.site, layer)
            for layer in plan.request.layers
        }
        start = dict(zip(batch, starts([len(tokens) for tokens in batch]), strict=True))
        # For each row, its tokens' positions in the batch laid end to end.
        self.rows = [
            [start[place.aligned.tokens] + position for position in row]
            for place in self._places
            for row in place.positions
            if plan.request.site != "attention"
        ]

    def read(self, states: States, kept: Tensor, model: Checkpoint) -> dict[Layer, Tensor]:
        """For each layer, the values of this share's places, end to end."""
        if self._request.site == "attention":
            return self._attention(states, kept.device)
        wanted = torch.tensor([at for row in self.rows for at in row], device=kept.device)
        index = torch.searchsorted(kept, wanted)
        offsets = torch.tensor(starts([len(row) for row in self.rows]), device=kept.device)
        values = {}
        for layer, tap in self.taps.items():
            vectors = states.vectors[tap]
            if len(index) == len(offsets):
                vectors = vectors[index]
            else:
                vectors = functional.embedding_bag(index, vectors.float(), offsets, mode="mean")
            values[layer] = self._on_top(vectors, model).flatten()
        return values

    def _on_top(self, vectors: Tensor, model: Checkpoint) -> Tensor:
        if self._request.site == "pooler" and model.pooler is not None:
            vectors = model.pooler(vectors[:, None])
        elif self._request.site == "logits":
            forms = torch.tensor([p.candidates for p in self._places], device=vectors.device)
            chunks = zip(vectors.split(HEAD_ROWS), forms.long().split(HEAD_ROWS), strict=True)
            vectors = torch.cat(
                [head_scores(model.language_model, rows).gather(1, ids) for rows, ids in chunks]
            )
        return vectors

    def _attention(self, states: States, device: torch.device) -> dict[Layer, Tensor]:
        maps: dict[Layer, list[Tensor]] = {layer: [] for layer in self.taps}
        for place in self._places:
            members = _members(place).to(device)
            shares = members / members.sum(1, keepdim=True)
            for layer, (_, at) in self.taps.items():
                subwords = states.attention[at][self._sequence[place.aligned.tokens]].float()
                maps[layer].append((shares @ subwords @ members.T).flatten())
        return {layer: torch.cat(parts) for layer, parts in maps.items()}


class Sheet:
    """The rows of a request, filled in as their batches arrive."""

    def __init__(self, plan: Plan, info: ModelInfo) -> None:
        self._plan = plan
        self._width = {"input": info.input_dim, "attention": 1}.get(plan.request.site, info.dim)
        if plan.request.site == "logits":
            counts = {len(reading.candidates) for reading in plan.request.readings}
            if len(counts) > 1:
                raise ValueError("the readings of one request need equally many candidates")
            self._width = max(counts, default=0)
        self._sizes = [len(place.positions) for place in plan.places]
        if plan.request.site == "attention":
            self._sizes = [info.heads * words**2 for words in self._sizes]
        self._starts = starts(self._sizes)
        self._values: dict[Layer, NDArray[np.float32]] = {
            layer: np.empty((sum(self._sizes), self._width), np.float32)
            for layer in plan.request.layers
        }

    def fill(self, places: Sequence[int], values: dict[Layer, Tensor]) -> None:
        """Take the values, on the CPU, of some of the plan's places."""
        sizes = [self._sizes[place] for place in places]
        shifts = np.array([self._starts[place] for place in places]) - starts(sizes)
        rows = shifts.astype(np.int64).repeat(sizes) + np.arange(sum(sizes))
        for layer, flat in values.items():
            self._check_finite(layer, flat.numpy())
            self._values[layer][rows] = flat.numpy().reshape(len(rows), self._width)

    def finish(self) -> Extracted:
        plan = self._plan
        vectors = self._values
        if plan.request.site == "attention":
            vectors = {layer: values.reshape(-1) for layer, values in vectors.items()}
        return Extracted(plan.readings, vectors, plan.columns, plan.widths, plan.skipped)

    def _check_finite(self, layer: Layer, values: NDArray[np.float32]) -> None:
        if not np.isfinite(values).all():
            where = self._plan.request.site + ("" if layer is None else f", layer {layer}")
            raise UserError(
                f"The model gives NaN or infinite values at the site {where}. In half precision "
                "that is overflow: use float32. In float32, the checkpoint is damaged."
            )


def _members(place: Place) -> Tensor:
    """(words, tokens): 1 where the token belongs to the word."""
    members = np.zeros((len(place.positions), len(place.aligned.tokens)), np.float32)
    for word, positions in enumerate(place.positions):
        members[word, list(positions)] = 1
    return torch.from_numpy(members)
