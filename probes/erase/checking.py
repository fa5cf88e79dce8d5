"""What a linear probe reads of the concept, before erasing and after."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from features import UserError
from features.vectors.reading import Matrix
from probes import Result
from probes.erase.leace import Eraser
from probes.shared.classifiers.cross_fitting import CrossFitting
from probes.shared.folds import Fold, Mask, groups_of
from probes.shared.labels.dataset import Dataset
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import difference_interval, mean_interval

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

    def report_layer(self, result: Result, layer: int, x: Matrix, eraser: Eraser) -> None:
        metric = "r2" if self.concept.is_numeric else "accuracy"
        (fold,) = self.concept.folds()
        before = self._scores(self.concept, x, [replace(fold, test=self.scored)])
        result.add_mean(metric, before, groups_of(self.concept.rows)[self.scored], layer=layer)

        # Cross-validated on the held-out rows, since on its own rows an eraser cannot fail.
        held_out = self.concept.where(self.held_out)
        if len(set(groups := groups_of(held_out.rows))) < _FEWEST_HELD_OUT:
            raise UserError("Too few held-out texts to check the erasure. Use a larger --limit.")
        after = self._scores(held_out, eraser(x[self.held_out]), held_out.folds(2))
        score = mean_interval(after, groups, is_proportion=not self.concept.is_numeric)
        result.add_metric(f"erased_{metric}", score.cross_validated(), layer=layer)
        if not self.concept.is_numeric:  # R² is a lead over the mean already
            lead = difference_interval(after - _is_commonest(held_out.y), groups)
            result.add_metric("left_over", lead.cross_validated(), layer=layer)

    def report_majorities(self, result: Result) -> None:
        """The best that one answer can do."""
        if not self.concept.is_numeric:
            for metric, among in (("majority", self.scored), ("held_out_majority", self.held_out)):
                own = self.concept.where(among)
                result.add_mean(metric, _is_commonest(own.y), groups_of(own.rows))

    def _scores(self, dataset: Dataset, x: Matrix, folds: list[Fold]) -> Array:
        return np.asarray(CrossFitting(dataset, folds, self.device).scores_on([x], seeds=[0])[0])


def _is_commonest(y: Array) -> Array:
    return np.asarray(y == np.bincount(y).argmax())
