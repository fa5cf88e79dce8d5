"""What a linear probe reads of the concept, before erasing and after."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from features.errors import UserError
from features.vectors.reading import Matrix
from probes.shared.classifiers.cross_fitting import CrossFitting
from probes.shared.classifiers.fitted import Data, Fitted
from probes.shared.classifiers.linear import fit_linear, fit_ridge
from probes.shared.classifiers.outcome import Classification, Outcome, Regression
from probes.shared.folds import Fold, Mask, groups_of, make_folds
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, mean_interval

_FEWEST_HELD_OUT = 4  # texts or groups: each of two halves trains and tunes for the other


@dataclass(frozen=True)
class Reader:
    """Both probes are tested on the `scored` rows, on which the model's behaviour is too."""

    rows: pl.DataFrame
    scored: Mask
    device: str

    @cached_property
    def numeric(self) -> bool:
        return bool(self.rows["numeric"].any())

    @cached_property
    def y(self) -> Array:
        labels = self.rows["label"]
        values = labels.cast(pl.Float64) if self.numeric else labels.rank("dense").cast(int) - 1
        return values.to_numpy()

    @cached_property
    def train(self) -> Mask:
        return np.asarray(self.rows["split"] == "train")

    def before(self, x: Matrix) -> Estimate:
        return self._score(x, np.ones_like(self.train), make_folds(self.rows, None))

    def after(self, erased: Matrix) -> Estimate:
        """Cross-validated on held-out rows. On its own rows an eraser cannot fail."""
        held_out = self.rows.filter(~self.train)
        if len(set(groups_of(held_out))) < _FEWEST_HELD_OUT:
            raise UserError("Too few held-out texts to check the erasure. Use a larger --limit.")
        return self._score(erased, ~self.train, make_folds(held_out.drop("^test_only$"), 2))

    def majority(self) -> Estimate:
        """The best that one answer can do."""
        y = self.y[self.scored]
        return self._mean(y == np.bincount(y).argmax())

    def _score(self, x: Matrix, used: Mask, folds: list[Fold]) -> Estimate:
        rows, y = self.rows.filter(used), self.y[used]
        folds = [replace(fold, test=fold.test & self.scored[used]) for fold in folds]
        classes = () if self.numeric else tuple(self.rows["label"].unique().sort())
        kind: type[Outcome] = Regression if self.numeric else Classification
        fitting = CrossFitting(kind, self._learner, rows, y, classes, folds)
        return self._mean(fitting.on_other_vectors([x[used]], [0]))

    def _learner(self, classes: int, seed: int) -> Callable[[Data, Data], Fitted]:
        linear = partial(fit_linear, classes=classes, device=self.device)
        return fit_ridge if self.numeric else linear

    def _mean(self, scores: Array) -> Estimate:
        groups = groups_of(self.rows.filter(self.scored))
        return mean_interval(scores, groups, is_proportion=not self.numeric)
