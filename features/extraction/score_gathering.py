"""Turn the states of each batch into log-probabilities, a few rows of logits at a time."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from features.extraction.forward import States
from features.extraction.gathering import Gatherer, Indices, Part, Starts
from features.extraction.head import HEAD_ROWS, Head
from features.extraction.jobs import Plan
from features.extraction.requests import Layer, ModelInfo
from features.extraction.scoring import Edge
from features.extraction.tokenizing import Tokenizer


class ScoreGatherer(Gatherer):
    """A row is the sum of its terms, which may come from many sequences and batches."""

    def __init__(self, plan: Plan, info: ModelInfo, head: Head, tokenizer: Tokenizer) -> None:
        super().__init__(plan, info)
        self._head, self._tokenizer = head, tokenizer
        for counts in self._counts.values():
            counts += 1  # sums, not means

    def _tokens(self) -> Iterable[tuple[int, ...]]:
        first = 0
        for place in self._plan.places:
            yield from (term._replace(row=first + term.row) for term in place.terms)
            first += len(place.rows)

    def read(self, states: States, starts: Starts, kept: Indices) -> dict[Layer, Part]:
        here = np.isin(self._sequence, list(starts))
        index = np.searchsorted(kept, self.positions(starts))  # type: ignore[arg-type]
        index = index if states.first_equal is None else states.first_equal[index]
        distinct, sources = map(torch.from_numpy, np.unique(index, return_inverse=True))
        rows, row_of_term = np.unique(self._row[here], return_inverse=True)
        outcomes, parts = torch.from_numpy(self._id[here]), {}
        for layer, tap in self.taps.items():
            hidden = states.vectors[tap][distinct.to(states.vectors[tap].device)]
            sums = torch.zeros(len(rows), self._sums[layer].shape[1])
            for first in range(0, len(hidden), HEAD_ROWS):
                logits = self._head.logits(hidden[first : first + HEAD_ROWS], layer).float()
                for few in logits.split(32):  # in place: fresh memory costs more than the sums
                    few.copy_(few.log_softmax(1))
                terms = (sources >= first) & (sources < first + HEAD_ROWS)
                asked = (
                    each.to(logits.device) for each in (sources[terms] - first, outcomes[terms])
                )
                values = self._values(logits, *asked)
                sums.index_add_(0, torch.from_numpy(row_of_term)[terms], values.cpu())
            parts[layer] = Part(rows, sums, torch.zeros(len(rows)))
        return parts

    def _values(self, predictions: Tensor, sources: Tensor, outcomes: Tensor) -> Tensor:
        """(terms, fields), from log-probabilities (positions, vocabulary)."""
        is_token = outcomes >= 0
        own = predictions[sources, outcomes.clamp(min=0)].where(is_token, 0)
        if self._plan.request.unit != "subword":
            return torch.stack([own, is_token.float()], 1)
        top, top_id = (each[sources].float().where(is_token, 0) for each in predictions.max(1))
        boundary = torch.zeros_like(own)
        if not is_token.all():
            opening, unspaced = (ids.to(own.device) for ids in self._classes(predictions.shape[1]))
            new_word = predictions.index_select(1, opening).logsumexp(1)[sources]
            boundary[outcomes == Edge.OPENS] = -new_word[outcomes == Edge.OPENS]
            boundary[outcomes == Edge.CLOSES] = new_word[outcomes == Edge.CLOSES]
            first = outcomes == Edge.OPENS_TEXT
            boundary[first] = -predictions[sources[first]][:, unspaced].logsumexp(1)
        return torch.stack([own, boundary, top_id, top], 1)

    def _classes(self, logits: int) -> tuple[Tensor, Tensor]:
        """The tokens that show a word to have ended, and those that begin with no space."""
        backend = self._tokenizer.backend
        spaced = torch.zeros(max(logits, len(backend)), dtype=torch.bool)
        spaced[np.fromiter(self._tokenizer.spaced, np.int64)] = True
        opening = spaced.clone()
        if backend.eos_token_id is not None:
            opening[backend.eos_token_id] = True
        real = min(logits, len(backend))  # Pythia has more logits than tokens
        return opening[:real].nonzero()[:, 0], (~spaced[:real]).nonzero()[:, 0]
