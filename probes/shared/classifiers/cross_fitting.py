"""One dataset, fitted fold by fold: the probe itself and each of its controls."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, TypeVar

import numpy as np

from features.vectors.reading import Matrix
from probes.shared.classifiers.bag_of_words import predict_from_form, predict_from_words
from probes.shared.classifiers.controls import (
    Codelength,
    control_labels,
    first_portion,
    online_codelength,
    shuffled_labels,
)
from probes.shared.classifiers.fitted import Data, Fitted, prediction_scores, validation_score
from probes.shared.classifiers.keeping import splits_of
from probes.shared.classifiers.linear import fit_linear, fit_ridge
from probes.shared.classifiers.mass_mean import fit_mass_mean
from probes.shared.classifiers.outcome import LayerFit, Outcome, row_scores
from probes.shared.classifiers.token_fitting import fit_on_tokens
from probes.shared.folds import Fold, Mask, groups_of
from probes.shared.labels.dataset import Dataset
from probes.shared.labels.replies import reply_log_probabilities
from probes.shared.labels.units import word_types, words_seen
from probes.shared.statistics.arrays import Array

Classifier = Literal["linear", "mlp", "mass-mean"]
Learner = Callable[[Data, Data], Fitted]  # fits a probe to training and validation data
F = TypeVar("F", bound=Fitted)
# AUROC needs every class's score of every example, at every layer.
MOST_CLASSES_FOR_AUROC = 100


@dataclass(frozen=True)
class CrossFitting:
    dataset: Dataset
    folds: Sequence[Fold]
    device: str
    classifier: Classifier = "linear"  # numbers always get ridge regression
    wide_grid: bool = False

    def fit_layer(self, x: Matrix, seeds: Sequence[int]) -> LayerFit:
        y, classes = self.dataset.y, len(self.dataset.classes)
        return self.test(x, [self.fit_folds(self.learner(classes, seed), x, y) for seed in seeds])

    def fit_folds(self, learner: Callable[[Data, Data], F], x: Matrix, y: Array) -> list[F]:
        data = Data(x, y)
        return [learner(data.for_one_fit(fold.train), data.take(fold.dev)) for fold in self.folds]

    def test(self, x: Matrix, fits: Sequence[Sequence[Fitted]]) -> LayerFit:
        """`fits` has a probe for each seed and fold."""
        data = Data(x, self.dataset.y)
        validation = [
            [dev_score(fit, data.take(fold.dev)) for fold, fit in zip(self.folds, own, strict=True)]
            for own in fits
        ]
        scores = np.array([self._class_scores(x, of_seed) for of_seed in fits])
        return LayerFit(
            np.array([self._predicted(x, of_seed) for of_seed in fits]),
            prediction_scores(scores, self.dataset.positive),
            scores if 0 < len(self.dataset.classes) <= MOST_CLASSES_FOR_AUROC else None,
            np.mean(validation, axis=0),
            replace(fits[0][0], classes=self.dataset.classes, positive=self.dataset.positive),
        )

    def control(self, x: Matrix, seeds: Sequence[int]) -> Array:
        """(seeds, tested rows): each one's score on the control task."""
        return np.array([self._scores_of(x, self._control_labels(seed), seed) for seed in seeds])

    def scores_on(self, matrices: Iterable[Matrix], seeds: Sequence[int]) -> Array:
        """(seeds, tested rows): each one's score, with a matrix for each seed."""
        pairs = zip(matrices, seeds, strict=True)
        return np.array([self._scores_of(x, self.dataset.y, seed) for x, seed in pairs])

    def codelength(self, x: Matrix, seeds: Sequence[int]) -> Codelength:
        """The cost of sending the first fold's training labels."""
        train = self.folds[0].train
        # A class that is never sent must not make the uniform code look worse.
        _, y, counts = np.unique(self.dataset.y[train], return_inverse=True, return_counts=True)
        sent, groups, classes = Data(x[train], y), groups_of(self.dataset.rows)[train], len(counts)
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

    def outcome(
        self, layers: dict[Any, LayerFit], seeds: Sequence[int], with_baseline: bool
    ) -> Outcome:
        tested = self._tested
        return Outcome(
            self.dataset.where(tested),
            self.dataset.y[tested],
            self.dataset.classes,
            list(seeds),
            layers,
            fold=np.argmax([fold.test for fold in self.folds], axis=0)[tested],
            bag_of_words=self._bag_of_words() if with_baseline else None,
            alone=self._alone() if with_baseline else {},
            splits=splits_of(self.dataset, self.folds[0]),
        )

    def learner(self, classes: int, seed: int) -> Learner:
        fit = self._classifier(classes, seed)
        return partial(fit_on_tokens, fit) if self.dataset.unit == "subword" else fit

    def _classifier(self, classes: int, seed: int) -> Learner:
        if self.dataset.is_numeric:
            return fit_ridge
        if self.classifier == "linear":
            return partial(fit_linear, classes=classes, device=self.device)
        if self.classifier == "mass-mean":
            return partial(fit_mass_mean, classes=classes)
        from probes.shared.classifiers.mlp import fit_mlp  # it imports torch, which is slow

        return partial(
            fit_mlp, classes=classes, seed=seed, wide_grid=self.wide_grid, device=self.device
        )

    @cached_property
    def _tested(self) -> Mask:
        return np.asarray(np.any([fold.test for fold in self.folds], axis=0))

    def _predicted(self, x: Matrix, fits: Sequence[Fitted]) -> Array:
        predicted = np.zeros_like(self.dataset.y)
        for fold, fitted in zip(self.folds, fits, strict=True):
            predicted[fold.test] = fitted.predict(x[fold.test])
        return np.asarray(predicted[self._tested])

    def _class_scores(self, x: Matrix, fits: Sequence[Fitted]) -> Array:
        scores = np.zeros((self._tested.sum(), len(self.dataset.classes) or 1), np.float32)
        for fold, fitted in zip(self.folds, fits, strict=True):
            scores[fold.test[self._tested]] = fitted.class_scores(x[fold.test])
        return scores

    def _scores_of(self, x: Matrix, y: Array, seed: int) -> Array:
        fits = self.fit_folds(self.learner(len(self.dataset.classes), seed), x, y)
        return self._scored(y, self._predicted(x, fits))

    def _scored(self, y: Array, predicted: Array) -> Array:
        """Each test corpus by itself, since R² depends on the variance of its labels."""
        y, scores = y[self._tested], np.zeros(len(predicted))
        for keep in self.dataset.where(self._tested).by_test_corpus().values():
            scores[keep] = row_scores(y[keep], predicted[keep])
        return scores

    def _control_labels(self, seed: int) -> Array:
        if self.dataset.unit != "word":
            return shuffled_labels(self.dataset.y, seed)
        return control_labels(self._word_types, self.dataset.y, self.folds[0].train, seed)

    @cached_property
    def _word_types(self) -> list[str]:
        return word_types(self.dataset).to_list()

    def _alone(self) -> dict[str, LayerFit]:
        """What a linear fit reads from one number that might explain the probe's score."""
        numbers = {"log_probability": reply_log_probabilities(self.dataset)}
        if self.dataset.aggregate == "max":  # a longer text has more chances of a high score
            numbers["length"] = np.log(
                self.dataset.rows.select("tokens").to_numpy(), dtype=np.float32
            )
        plain = CrossFitting(replace(self.dataset, unit=None), self.folds, "cpu")
        return {name: plain.fit_layer(x, [0]) for name, x in numbers.items() if x is not None}

    def _bag_of_words(self) -> Array:
        # Most pairs of forms are new in the test, so two targets need a model, not a list.
        is_one_form = self.dataset.unit == "word" and not self.dataset.has_two_targets
        texts, y = words_seen(self.dataset), self.dataset.y
        predicted = np.zeros_like(y)
        for fold in self.folds:
            predicted[fold.test] = (
                predict_from_form(texts, y, fold.train, fold.test)
                if is_one_form
                else predict_from_words(texts, y, fold.train, fold.dev, fold.test)
            )
        return self._scored(y, predicted[self._tested])


def dev_score(fitted: Fitted, dev: Data) -> tuple[float, float]:
    """The score on validation data, and what breaks its ties."""
    if not fitted.regression:
        return validation_score(fitted.log_probabilities(dev.x), dev.y)
    error = float(np.square(fitted.predict(dev.x) - dev.y).mean())
    return (1 - error / dev.y.var() if dev.y.min() < dev.y.max() else -np.inf), -error
