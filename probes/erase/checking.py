"""What a linear probe reads of the concept, before erasing and after."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from features import UserError
from features.vectors.reading import Matrix
from probes import Result
from probes.shared.classifiers.cross_fitting import CrossFitting
from probes.shared.folds import Fold, Mask, groups_of
from probes.shared.labels.dataset import Dataset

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
        (fold,) = self.concept.folds()
        self._add_score(result, metric, layer, before, [replace(fold, test=self.scored)])

        # Cross-validated on the held-out rows, since on its own rows an eraser cannot fail.
        held_out = self.concept.where(self.held_out)
        if len(set(groups_of(held_out.rows))) < _FEWEST_HELD_OUT:
            raise UserError("Too few held-out texts to check the erasure. Use a larger --limit.")
        folds = [fold.within(self.held_out) for fold in held_out.folds(2)]
        self._add_score(result, f"erased_{metric}", layer, after, folds)

    def report_majorities(self, result: Result) -> None:
        """The best that one answer can do."""
        if not self.concept.is_numeric:
            for metric, among in (("majority", self.scored), ("held_out_majority", self.held_out)):
                y, rows = self.concept.y[among], self.concept.rows.filter(among)
                result.add_mean(metric, y == np.bincount(y).argmax(), groups_of(rows))

    def _add_score(
        self, result: Result, metric: str, layer: int, x: Matrix, folds: list[Fold]
    ) -> None:
        (scores,) = CrossFitting(self.concept, folds, self.device).scores_on([x], seeds=[0])
        tested = self.concept.rows.filter(np.any([fold.test for fold in folds], axis=0))
        result.add_mean(metric, scores, groups_of(tested), layer=layer)
