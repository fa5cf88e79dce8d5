"""What is kept of one layer's fit: the probe, and its predictions for the tested rows."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from probes.shared.classifiers.fitted import Fitted
from probes.shared.statistics.arrays import Array


@dataclass(frozen=True)
class Codelength:
    """What it costs to send some labels."""

    bits: float  # to one who has the vectors
    uniform_bits: float  # to one who knows only the classes
    prior_bits: float  # to one who knows how frequent each is
    labels: int
    first_portion: float  # the share of the labels that is sent before any probe is fitted


@dataclass
class LayerFit:
    predicted: Array  # (seeds, tested rows) class indices, or numbers
    scores: Array  # (seeds, tested rows)
    class_scores: Array | None  # (seeds, tested rows, classes), where AUROC is wanted
    validation: Array  # (folds, 2) the score on dev, and what breaks its ties
    fitted: Fitted  # of the first seed and fold
    untrained: Array | None = None  # (tested rows,) each one's score
    control: Array | None = None  # likewise
    code: Codelength | None = None

    def of_rows(self, keep: Array) -> "LayerFit":
        return replace(
            self,
            predicted=self.predicted[:, keep],
            scores=self.scores[:, keep],
            class_scores=None if self.class_scores is None else self.class_scores[:, keep],
            untrained=None if self.untrained is None else self.untrained[keep],
            control=None if self.control is None else self.control[keep],
        )


def by_test_corpus(tested: pl.DataFrame) -> dict[str | None, Array]:
    """Which of the tested rows each test corpus has. Without transfer, all are under None."""
    if "test_corpus" not in tested:
        return {None: np.ones(tested.height, bool)}
    names = tested["test_corpus"]
    return {name: (names == name).to_numpy() for name in names.unique(maintain_order=True)}
