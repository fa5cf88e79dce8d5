"""Turn the states of each batch into the rows of a request."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from features.errors import UserError
from features.extraction.forward import States, Tap
from features.extraction.jobs import Plan
from features.extraction.requests import Extracted, Layer, ModelInfo
from features.extraction.sites import SITES, width_of
from features.extraction.units import OUTLIER_NORM

Indices = NDArray[np.int64]
Starts = Mapping[int, int]  # where each sequence of a batch begins, by its number, in order
# From vectors, the ids of each one's forms, and their layer, to the site's values.
OnTop = Callable[[Tensor, Tensor, Layer], Tensor]


@dataclass
class Part:
    """What one batch adds to one layer: sums of vectors, since a row may span several windows."""

    rows: Indices
    sums: Tensor
    counts: Tensor
    huge: dict[int, int] = field(default_factory=dict)  # row: the id of its largest outlier


class Gatherer:
    """The rows of a request, added up as their batches arrive."""

    def __init__(self, plan: Plan, info: ModelInfo, on_top: OnTop | None = None) -> None:
        self._plan, self._on_top, site = plan, on_top, SITES[plan.request.site]
        # The sites without layers sit on the last one.
        self.taps: dict[Layer, Tap] = {
            layer: (site.state, info.depth if layer is None else layer)
            for layer in plan.request.layers
            if site.state
        }
        self._row, self._sequence, self._position, self._id = (
            np.array(list(self._tokens()), np.int64).reshape(-1, 4).T
        )
        shape, layers = self._shape(info), plan.request.layers
        self._sums = {layer: np.zeros(shape, np.float32) for layer in layers}
        self._counts = {layer: np.zeros((shape[0], 1), np.float32) for layer in layers}
        self._huge: dict[Layer, dict[int, int]] = {layer: {} for layer in layers}

    def _tokens(self) -> Iterable[tuple[int, ...]]:
        """Each token that is read: its row, sequence, position there, and id."""
        rows = (
            (place.text.tokens.ids, *each)
            for place in self._plan.places
            for each in zip(place.rows, place.positions, strict=True)
        )
        for row, (ids, fed, positions) in enumerate(rows):
            for (sequence, position), at in zip(fed, positions, strict=True):
                yield row, sequence, position, ids[at]

    def positions(self, starts: Starts) -> Indices | None:
        """Those to read in a batch laid end to end; None if it holds nothing for this request."""
        here = np.isin(self._sequence, list(starts))
        offsets = np.array([starts[number] for number in self._sequence[here].tolist()], np.int64)
        return offsets + self._position[here] if here.any() and self.taps else None

    def read(self, states: States, starts: Starts, kept: Indices) -> dict[Layer, Part]:
        """Adds nothing yet, so that a batch that runs out of memory can be tried again."""
        here = np.isin(self._sequence, list(starts))
        index = torch.from_numpy(np.searchsorted(kept, self.positions(starts)))  # type: ignore[arg-type]
        # A row's windows are summed apart, so that its outliers do not depend on the batch.
        row, window = self._row[here], self._sequence[here]
        firsts = np.flatnonzero(np.diff(row, prepend=-1) | np.diff(window, prepend=-1))
        rows, counts = row[firsts], np.diff(firsts, append=len(row))
        parts, reads_all = {}, index.equal(torch.arange(len(kept)))
        for layer, tap in self.taps.items():
            vectors = states.vectors[tap]
            vectors = vectors if reads_all else vectors[index.to(vectors.device)]
            if self._on_top:
                forms = torch.tensor([self._plan.places[row].form_ids for row in rows])
                vectors = self._on_top(vectors, forms.long(), layer)
            if len(rows) == len(vectors):
                parts[layer] = Part(rows, vectors.float().cpu(), torch.ones(len(rows)))
            else:
                parts[layer] = self._summed(vectors.float(), rows, counts, self._id[here])
        return parts

    def look_up(self, table: Tensor) -> dict[Layer, Part]:
        """For the site that needs no pass: the tokens' rows of the embedding table."""
        vectors = table[torch.from_numpy(self._id.copy()).to(table.device)].float().cpu()
        return dict.fromkeys(self._sums, Part(self._row, vectors, torch.ones(len(vectors))))

    def add(self, parts: dict[Layer, Part]) -> None:
        """The parts are used up on the way, so that a long input's are not held twice."""
        for layer in list(parts):
            part = parts.pop(layer)
            if not part.sums.sum().isfinite():
                where = self._plan.request.site + ("" if layer is None else f", layer {layer}")
                raise UserError(
                    f"The model gives NaN or infinite values at the site {where}. In half "
                    "precision that is overflow: use float32. Otherwise the checkpoint is damaged."
                )
            torch.from_numpy(self._sums[layer]).index_add_(0, torch.tensor(part.rows), part.sums)
            np.add.at(self._counts[layer][:, 0], part.rows, part.counts.numpy())
            self._huge[layer] |= part.huge

    def finish(self, spelling: Callable[[int], str]) -> Extracted:
        plan, remarks = self._plan, {}
        for layer, sums in self._sums.items():
            sums /= self._counts[layer]
            huge = {
                int(plan.readings[row]): spelling(id_) for row, id_ in self._huge[layer].items()
            }
            remarks[layer] = {**plan.remarks, "huge": huge}
        return Extracted(plan.readings, self._sums, plan.columns, None, plan.skipped, remarks)

    def _shape(self, info: ModelInfo) -> tuple[int, int]:
        request = self._plan.request
        return len(self._plan.readings), width_of(request.site, request.unit, info) or 0

    def _summed(self, vectors: Tensor, rows: Indices, counts: Indices, ids: Indices) -> Part:
        """Each row's vectors added up, with an eye on those that dwarf the others of their row."""
        sizes = torch.from_numpy(counts).to(vectors.device)
        offsets, every = sizes.cumsum(0) - sizes, torch.arange(len(vectors), device=sizes.device)

        def sums(weights: Tensor) -> Tensor:
            return functional.embedding_bag(
                every, vectors, offsets, mode="sum", per_sample_weights=weights.float()
            )

        total = sums(torch.ones_like(every))
        if self._plan.request.unit != "mean":
            return Part(rows, total.cpu(), sizes.cpu())
        norms = vectors.norm(dim=1)
        by_row = pad_sequence(list(norms.split(counts.tolist())), True, torch.nan)
        limits = OUTLIER_NORM * by_row.nanmedian(dim=1).values
        usual = sums(~(norms > limits.repeat_interleave(sizes)))
        outliers = (by_row > limits[:, None]).sum(1)
        if self._plan.request.drop_outliers:
            noted, total, sizes = outliers > 0, usual, sizes - outliers
        else:
            noted = (total - usual).norm(dim=1) > usual.norm(dim=1)
        largest = ids[(offsets + by_row.nan_to_num(0).argmax(1))[noted].cpu().numpy()]
        huge = dict(zip(rows[noted.cpu().numpy()].tolist(), largest.tolist(), strict=True))
        return Part(rows, total.cpu(), sizes.cpu(), huge)


class MapGatherer(Gatherer):
    """For attention: each input's (heads, words, words), laid end to end as one column."""

    def __init__(self, plan: Plan, info: ModelInfo) -> None:
        self._words = np.array([len(place.rows) for place in plan.places], np.int64)
        self._heads = info.heads
        self._ends = np.cumsum(info.heads * self._words**2)
        super().__init__(plan, info)

    def positions(self, starts: Starts) -> Indices | None:
        return None if super().positions(starts) is None else np.empty(0, np.int64)

    def read(self, states: States, starts: Starts, kept: Indices) -> dict[Layer, Part]:
        order = {number: index for index, number in enumerate(starts)}
        maps: dict[Layer, list[Tensor]] = {layer: [] for layer in self.taps}
        rows = []
        for place, end in zip(self._plan.places, self._ends, strict=True):
            if (index := order.get(place.rows[0][0][0])) is None:
                continue
            members = torch.zeros(len(place.positions), len(place.text.tokens))
            for word, positions in enumerate(place.positions):
                members[word, list(positions)] = 1
            # Subwords are averaged as sources and summed as targets; words that share one split it.
            sources = members / members.sum(1, keepdim=True)
            targets = members / members.sum(0).clamp(min=1)
            for layer, (_, at) in self.taps.items():
                subwords = states.attention[at][index].float().cpu()
                maps[layer].append((sources @ subwords @ targets.T).flatten())
            rows.append(np.arange(end - self._heads * len(members) ** 2, end))
        at_rows = np.concatenate(rows)
        return {
            layer: Part(at_rows, torch.cat(parts)[:, None], torch.ones(len(at_rows)))
            for layer, parts in maps.items()
        }

    def finish(self, spelling: Callable[[int], str]) -> Extracted:
        plan, remarks = self._plan, dict.fromkeys(self._sums, self._plan.remarks)
        vectors = {layer: values.reshape(-1) for layer, values in self._sums.items()}
        widths = self._words.repeat(self._words * self._heads).astype(np.int32)
        return Extracted(plan.readings, vectors, plan.columns, widths, plan.skipped, remarks)

    def _shape(self, info: ModelInfo) -> tuple[int, int]:
        return int(self._ends[-1]) if len(self._ends) else 0, 1
