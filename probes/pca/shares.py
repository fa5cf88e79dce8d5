"""The components' shares of the variance, measured on text that did not fit them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from probes.pca.components import Batches, Components, held_out_components
from probes.shared.leakage.unlabelled import shared_out
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import (
    Estimate,
    divided,
    jackknife_interval,
    jackknife_sums,
    unit_indices,
)

HELD_OUT_ONE_IN = 3
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Shares:
    every: Array  # of each direction in which the fitted vectors vary
    leading: list[Estimate]

    @classmethod
    def of(cls, components: Components, documents: Array) -> Self:
        whole = components.squared_norms
        leading = [_share(scores**2, whole, documents) for scores in components.scores.T]
        return cls(components.shares, leading)

    @classmethod
    def held_out(cls, batches: Batches, documents: Array, keep: int) -> Self:
        held_out = shared_out(documents, HELD_OUT_ONE_IN) == 0
        if held_out.all():
            return cls(np.empty(0), [])
        return cls.of(held_out_components(batches, held_out, keep), documents[held_out])

    def of_component(self, pc: int) -> Estimate:
        return self.leading[pc - 1] if pc <= len(self.leading) else Estimate(np.nan, None, None, 0)

    def needed_for(self, share: float) -> int | None:
        """How many components it takes to explain this share, if all of them do."""
        enough = np.flatnonzero(self.every.cumsum() >= share - _ROUNDING)
        return int(enough[0]) + 1 if len(enough) else None


def _share(part: Array, whole: Array, documents: Array) -> Estimate:
    """A variance is the less certain the larger it is, so the interval is made for the log-odds."""
    sums = jackknife_sums(np.column_stack([part, whole]), unit_indices(documents, len(part)))
    shares = divided(*sums.T).clip(0, 1)
    odds = jackknife_interval(logit(shares), len(part), groups=documents)
    low, high = (None if end is None else float(expit(end)) for end in (odds.low, odds.high))
    return replace(odds, value=float(shares[0]), low=low, high=high, spread=None)
