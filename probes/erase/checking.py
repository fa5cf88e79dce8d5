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
from probes.shared.result import Result
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, mean_interval

_FEWEST_HELD_OUT = 4  # texts or groups: each of two halves trains and tunes for the other


@dataclass(frozen=True)
class ErasureCheck:
    rows: pl.DataFrame
    scored: Mask  # the test rows on which the model's behaviour is scored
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

    @cached_property
    def held_out(self) -> Mask:
        """Drawn like the training rows. Among the hard verbs alone, an attractor tells number."""
        is_hard = self.rows.get_column("test_only", default=None)
        return ~self.train if is_hard is None else ~self.train & ~is_hard.to_numpy()

    def report_layer(self, result: Result, layer: int, before: Matrix, after: Matrix) -> None:
        metric = "r2" if self.numeric else "accuracy"
        result.add_metric(metric, self.before(before), layer=layer)
        result.add_metric(f"erased_{metric}", self.after(after), layer=layer)

    def report_majorities(self, result: Result) -> None:
        if not self.numeric:
            result.add_metric("majority", self.majority(self.scored))
            result.add_metric("held_out_majority", self.majority(self.held_out))

    def before(self, x: Matrix) -> Estimate:
        (fold,) = make_folds(self.rows, None)
        scores = self._scores(self.rows, x, self.y, [replace(fold, test=self.scored)])
        return self._mean(scores, self.scored)

    def after(self, erased: Matrix) -> Estimate:
        """Cross-validated on the held-out rows, since on its own rows an eraser cannot fail."""
        held_out, rows = self.held_out, self.rows.filter(self.held_out)
        if len(set(groups_of(rows))) < _FEWEST_HELD_OUT:
            raise UserError("Too few held-out texts to check the erasure. Use a larger --limit.")
        scores = self._scores(rows, erased[held_out], self.y[held_out], make_folds(rows, 2))
        return self._mean(scores, held_out)

    def majority(self, among: Mask) -> Estimate:
        """The best that one answer can do."""
        y = self.y[among]
        return self._mean(y == np.bincount(y).argmax(), among)

    def _scores(self, rows: pl.DataFrame, x: Matrix, y: Array, folds: list[Fold]) -> Array:
        classes = () if self.numeric else tuple(self.rows["label"].unique().sort())
        kind: type[Outcome] = Regression if self.numeric else Classification
        return CrossFitting(kind, self._learner, rows, y, classes, folds).on_other_vectors([x], [0])

    def _learner(self, classes: int, seed: int) -> Callable[[Data, Data], Fitted]:
        linear = partial(fit_linear, classes=classes, device=self.device)
        return fit_ridge if self.numeric else linear

    def _mean(self, scores: Array, among: Mask) -> Estimate:
        groups = groups_of(self.rows.filter(among))
        return mean_interval(scores, groups, is_proportion=not self.numeric)
