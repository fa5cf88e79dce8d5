"""One labelled task, fitted fold by fold: the probe itself and each of its controls."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl

from features.vectors.reading import Matrix
from probes.shared.classifiers.bag_of_words import predict_from_form, predict_from_words
from probes.shared.classifiers.controls import (
    control_labels,
    first_portion,
    online_codelength,
    shuffled_labels,
)
from probes.shared.classifiers.fitted import Data, Fitted, prediction_scores
from probes.shared.classifiers.layer_fit import Codelength, LayerFit, by_test_corpus
from probes.shared.classifiers.outcome import Outcome
from probes.shared.folds import Fold, Mask, groups_of
from probes.shared.labels.two_targets import has_two
from probes.shared.statistics.arrays import Array

Fit = Callable[[Data, Data], Fitted]  # from training and validation data
Learner = Callable[[int, int], Fit]  # from the number of classes and a seed
Kind = TypeVar("Kind", bound=Outcome)
# AUROC needs every class's score of every example, at every layer.
MOST_CLASSES_FOR_AUROC = 100


@dataclass(frozen=True)
class CrossFitting(Generic[Kind]):
    kind: type[Kind]
    learner: Learner
    rows: pl.DataFrame
    y: Array  # class indices, or numbers
    classes: tuple[str, ...]  # none for regression
    folds: Sequence[Fold]

    def fit_layer(self, x: Matrix, seeds: Sequence[int]) -> LayerFit:
        runs = [self._cross_fit(x, self.y, seed) for seed in seeds]
        predicted, validation, fits = zip(*runs, strict=True)
        scores = np.array([self._class_scores(x, of_seed) for of_seed in fits])
        return LayerFit(
            np.array(predicted),
            prediction_scores(scores),
            scores if 0 < len(self.classes) <= MOST_CLASSES_FOR_AUROC else None,
            np.mean(validation, axis=0),
            replace(fits[0][0], classes=self.classes),
        )

    def control(self, x: Matrix, seeds: Sequence[int]) -> Array:
        """Each tested row's score on the control task."""
        scores = [self._row_scores(x, self._control_labels(seed), seed) for seed in seeds]
        return np.asarray(np.mean(scores, axis=0))

    def on_other_vectors(self, matrices: Iterable[Matrix], seeds: Sequence[int]) -> Array:
        """Each tested row's score, with other vectors for every seed."""
        scores = [
            self._row_scores(x, self.y, seed) for x, seed in zip(matrices, seeds, strict=True)
        ]
        return np.asarray(np.mean(scores, axis=0))

    def codelength(self, x: Matrix, seeds: Sequence[int]) -> Codelength:
        """The cost of sending the first fold's training labels."""
        train = self.folds[0].train
        # A class that is never sent must not make the uniform code look worse.
        _, y, counts = np.unique(self.y[train], return_inverse=True, return_counts=True)
        sent, groups, classes = Data(x[train], y), groups_of(self.rows)[train], len(counts)
        bits = [
            online_codelength(self.learner(classes, s), sent, classes, s, groups) for s in seeds
        ]
        return Codelength(
            bits=float(np.mean(bits)),
            uniform_bits=len(y) * float(np.log2(classes)),
            prior_bits=float(counts @ np.log2(len(y) / counts)),
            labels=len(y),
            first_portion=float(np.mean([first_portion(groups, seed) for seed in seeds])),
        )

    def outcome(self, layers: dict[Any, LayerFit], seeds: Sequence[int]) -> Kind:
        tested = self._tested
        return self.kind(
            self.rows.filter(tested),
            self.y[tested],
            self.classes,
            list(seeds),
            layers,
            fold=np.argmax([fold.test for fold in self.folds], axis=0)[tested],
            bag_of_words=self._bag_of_words() if "bag_of_words" in self.rows else None,
        )

    @cached_property
    def _tested(self) -> Mask:
        return np.asarray(np.any([fold.test for fold in self.folds], axis=0))

    def _cross_fit(self, x: Matrix, y: Array, seed: int) -> tuple[Array, Array, list[Fitted]]:
        """Test predictions; each fold's score on dev, and its fit."""
        data, predicted = Data(x, y), np.zeros_like(y)
        validation, fits = [], []
        for fold in self.folds:
            dev = data.take(fold.dev)
            fits.append(fitted := self.learner(len(self.classes), seed)(data.take(fold.train), dev))
            predicted[fold.test] = fitted.predict(x[fold.test])
            validation.append(self.kind.dev_score(fitted, dev))
        return predicted[self._tested], np.array(validation), fits

    def _class_scores(self, x: Matrix, fits: Sequence[Fitted]) -> Array:
        scores = np.zeros((self._tested.sum(), len(self.classes) or 1), np.float32)
        for fold, fitted in zip(self.folds, fits, strict=True):
            scores[fold.test[self._tested]] = fitted.class_scores(x[fold.test])
        return scores

    def _row_scores(self, x: Matrix, y: Array, seed: int) -> Array:
        return self._scored(y, self._cross_fit(x, y, seed)[0])

    def _scored(self, y: Array, predicted: Array) -> Array:
        """Each test corpus by itself, since R² depends on the variance of its labels."""
        y, scores = y[self._tested], np.zeros(len(predicted))
        for keep in by_test_corpus(self.rows.filter(self._tested)).values():
            scores[keep] = self.kind.row_scores(y[keep], predicted[keep])
        return scores

    def _control_labels(self, seed: int) -> Array:
        if "word_type" not in self.rows:
            return shuffled_labels(self.y, seed)
        return control_labels(self.rows["word_type"].to_list(), self.y, self.folds[0].train, seed)

    def _bag_of_words(self) -> Array:
        # Most pairs of forms are new in the test, so two targets need a model, not a list.
        is_one_form = "word_type" in self.rows and not has_two(self.rows)
        texts, predicted = self.rows["bag_of_words"], np.zeros_like(self.y)
        for fold in self.folds:
            predicted[fold.test] = (
                predict_from_form(texts, self.y, fold.train, fold.test)
                if is_one_form
                else predict_from_words(texts, self.y, fold.train, fold.dev, fold.test)
            )
        return self._scored(self.y, predicted[self._tested])
