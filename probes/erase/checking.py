"""What a linear probe reads of the concept, before erasing and after."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from features.errors import UserError
from features.vectors.reading import Matrix
from probes.shared.classifiers.cross_fitting import CrossFitting
from probes.shared.folds import Fold, Mask, groups_of
from probes.shared.labels.dataset import Dataset
from probes.shared.result import Result
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, mean_interval

_FEWEST_HELD_OUT = 4  # texts or groups: each of two halves trains and tunes for the other


@dataclass(frozen=True)
class ErasureCheck:
    concept: Dataset
    scored: Mask  # the test rows on which the model's behaviour is scored
    device: str

    @cached_property
    def train(self) -> Mask:
        return np.asarray(self.concept.rows["split"] == "train")

    @cached_property
    def held_out(self) -> Mask:
        """Drawn like the training rows. Among the hard verbs alone, an attractor tells number."""
        return ~self.train & ~self.concept.is_test_only

    def report_layer(self, result: Result, layer: int, before: Matrix, after: Matrix) -> None:
        metric = "r2" if self.concept.is_numeric else "accuracy"
        result.add_metric(metric, self.before(before), layer=layer)
        result.add_metric(f"erased_{metric}", self.after(after), layer=layer)

    def report_majorities(self, result: Result) -> None:
        if not self.concept.is_numeric:
            result.add_metric("majority", self.majority(self.scored))
            result.add_metric("held_out_majority", self.majority(self.held_out))

    def before(self, x: Matrix) -> Estimate:
        (fold,) = self.concept.folds()
        return self._score(x, [replace(fold, test=self.scored)], self.scored)

    def after(self, erased: Matrix) -> Estimate:
        """Cross-validated on the held-out rows, since on its own rows an eraser cannot fail."""
        held_out = self.concept.where(self.held_out)
        if len(set(groups_of(held_out.rows))) < _FEWEST_HELD_OUT:
            raise UserError("Too few held-out texts to check the erasure. Use a larger --limit.")
        folds = [fold.within(self.held_out) for fold in held_out.folds(2)]
        return self._score(erased, folds, self.held_out)

    def majority(self, among: Mask) -> Estimate:
        """The best that one answer can do."""
        y = self.concept.y[among]
        return self._mean(y == np.bincount(y).argmax(), among)

    def _score(self, x: Matrix, folds: list[Fold], tested: Mask) -> Estimate:
        scores = CrossFitting(self.concept, folds, self.device).scores_on([x], seeds=[0])
        return self._mean(scores, tested)

    def _mean(self, scores: Array, among: Mask) -> Estimate:
        groups = groups_of(self.concept.rows.filter(among))
        return mean_interval(scores, groups, is_proportion=not self.concept.is_numeric)
