"""From a probe's test predictions to metric rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np
import polars as pl

from features.store.corpus import Corpus
from probes.shared.classifiers.fitted import Data, Fitted, validation_score
from probes.shared.folds import groups_of
from probes.shared.result import Result
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, difference_interval, mean_interval
from probes.shared.statistics.scores import r2, r2_shares

Score = Callable[[Array, Array, Array], Estimate]  # labels, predictions by seed, groups

# Kept with each prediction where the rows have them.
PREDICTION_FACTS = ("task", "example_id", "sentence_id", "word_id", "group", "attractors")
LARGE_FIRST_PORTION = 0.05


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
    validation: Array  # (folds, 2) the score on dev, and what breaks its ties
    fitted: Fitted  # of the first seed and fold
    untrained: Array | None = None  # (tested rows,) each one's score
    control: Array | None = None  # likewise
    code: Codelength | None = None


@dataclass(frozen=True)
class Outcome(ABC):
    """Every layer's test predictions. The score is the mean of the tested rows' scores."""

    score: ClassVar[str]
    is_proportion: ClassVar[bool]

    rows: pl.DataFrame  # the tested ones
    y: Array
    classes: tuple[str, ...]
    seeds: list[int]
    layers: dict[Any, LayerFit]
    fold: Array  # which fold tested each row
    bag_of_words: Array | None = None  # each row's score without a model

    @staticmethod
    @abstractmethod
    def row_scores(y: Array, predicted: Array) -> Array:
        """(rows,) each row's part in the score, from predictions (rows,) or (seeds, rows)."""

    @staticmethod
    @abstractmethod
    def dev_score(fitted: Fitted, dev: Data) -> tuple[float, float]:
        """The score on validation data, and what breaks its ties."""

    @abstractmethod
    def _estimates(self, predicted: Array, keep: Array) -> dict[str, Estimate]:
        """The score, and the metrics that go with it, over the rows that `keep` marks."""

    @abstractmethod
    def _as_text(self, predicted: Array) -> pl.Series: ...

    @property
    def best_layer(self) -> Any:
        """Chosen on validation data alone."""
        return self._best(lambda validation: validation.mean(axis=0))

    @property
    def best_predictions(self) -> Array:
        """(seeds, rows): each fold's predictions at the layer that its own dev rows chose."""
        predicted = self.layers[self.best_layer].predicted.copy()
        for layer, fit in self.layers.items():
            chosen = self._chose(layer)
            predicted[:, chosen] = fit.predicted[:, chosen]
        return predicted

    def notices(self, what: str) -> list[str]:
        notices = []
        if self.fold.any() and len(self.layers) > 1:
            notices.append(
                f"With --folds, best_{self.score} scores each fold at the layer that its own "
                f"validation data chose. It can differ from the {self.score} at best_layer."
            )
        if self._groups.max() == 1:
            notices.append(
                f"{what}: only one sentence or group is tested, so there are no intervals. "
                "--folds tests them all."
            )
        code = self.layers[self.best_layer].code
        if code and code.first_portion > LARGE_FIRST_PORTION:
            notices.append(
                f"{what}: training has so few sentences or groups that {code.first_portion:.0%} of "
                "the labels are sent before a probe can be fitted. Whatever the vectors hold, "
                f"compression cannot pass {1 / code.first_portion:.1f}."
            )
        return notices

    def report(
        self,
        result: Result,
        scores: Mapping[str, Score],
        corpus: Corpus | None = None,
        **slices: Any,
    ) -> None:
        """Add the metrics over all tested rows, the best layer, and the predictions.

        Give `corpus` if the tested rows belong to another corpus than the run's.
        """
        everything = np.ones(len(self.y), bool)
        self.report_slice(result, everything, scores, **slices)
        for layer, fit in self.layers.items():
            place = {"layer": layer, **slices}
            result.add_metric(f"dev_{self.score}", fit.validation[:, 0].mean(), **place)
            if len(self.seeds) > 1:
                by_seed = [self.row_scores(self.y, each).mean() for each in fit.predicted]
                result.add_metric(f"{self.score}_sd", float(np.std(by_seed, ddof=1)), **place)
            if code := fit.code:
                result.add_metric("codelength", code.bits, n=code.labels, **place)
                compression = code.uniform_bits / code.bits
                result.add_metric("compression", compression, n=code.labels, **place)
            for seed, predicted in zip(self.seeds, fit.predicted, strict=True):
                predictions = self._predictions(layer, seed, predicted, slices)
                result.add_rows("predictions", predictions, corpus)
        if code := self.layers[self.best_layer].code:
            compression = code.uniform_bits / code.prior_bits
            result.add_metric("prior_compression", compression, n=code.labels, **slices)
        best = self._estimates(self.best_predictions, everything)[self.score]
        result.add_metric("best_layer", self.best_layer, **slices)
        result.add_metric(f"best_{self.score}", best, **slices)

    def report_slice(
        self, result: Result, keep: Array, scores: Mapping[str, Score], **slices: Any
    ) -> None:
        """Add the metrics of the tested rows that `keep` marks, for each layer."""
        y, groups = self.y[keep], self._groups[keep]
        if self.bag_of_words is not None:
            baseline = mean_interval(
                self.bag_of_words[keep], groups, is_proportion=self.is_proportion
            )
            result.add_metric(f"bow_{self.score}", baseline, **slices)
        for layer, fit in self.layers.items():
            estimates = self._estimates(fit.predicted, keep) | self._against_controls(fit, keep)
            for name, score in scores.items():
                estimates[name] = score(y, fit.predicted[:, keep], groups)
            for name, estimate in estimates.items():
                result.add_metric(name, estimate, layer=layer, **slices)

    @cached_property
    def _groups(self) -> Array:
        return groups_of(self.rows)

    def _best(self, score_of: Callable[..., Array]) -> Any:
        return max(self.layers, key=lambda layer: tuple(score_of(self.layers[layer].validation)))

    def _chose(self, layer: int | None) -> Array:
        """Which tested rows lie in a fold whose own validation rows chose this layer.

        One fold's validation rows are other folds' test rows, so a layer that all folds choose
        together has seen the test data.
        """
        folds = range(len(self.layers[layer].validation))
        return np.array([self._best(itemgetter(fold)) == layer for fold in folds])[self.fold]

    def _against_controls(self, fit: LayerFit, keep: Array) -> dict[str, Estimate]:
        """Each control's score, and the probe's lead over it, on the rows that `keep` marks."""
        own, groups = self.row_scores(self.y, fit.predicted), self._groups[keep]

        def lead_over(other: Array) -> Estimate:
            return difference_interval((own - other)[keep], groups, of_hits=self.is_proportion)

        estimates = {}
        controls = (("untrained", "gain", fit.untrained), ("control", "selectivity", fit.control))
        for name, lead, other in controls:
            if other is not None:
                estimates[f"{name}_{self.score}"] = mean_interval(
                    other[keep], groups, is_proportion=self.is_proportion
                )
                estimates[lead] = lead_over(other)
        if self.bag_of_words is not None:
            estimates["gain_over_bow"] = lead_over(self.bag_of_words)
        return estimates

    def _predictions(
        self, layer: int | None, seed: int, predicted: Array, slices: Mapping[str, Any]
    ) -> pl.DataFrame:
        known = [name for name in PREDICTION_FACTS if name in self.rows]
        return self.rows.select(
            *known,
            "label",
            predicted=self._as_text(predicted),
            layer=pl.lit(layer, pl.Int32),
            seed=pl.lit(seed, pl.Int64),
            at_best_layer=self._chose(layer),
        ).with_columns(**{name: pl.lit(value) for name, value in slices.items()})


class Classification(Outcome):
    score = "accuracy"
    is_proportion = True

    @staticmethod
    def row_scores(y: Array, predicted: Array) -> Array:
        """The share of seeds that got each row right."""
        return np.asarray((np.atleast_2d(predicted) == y).mean(axis=0))

    @staticmethod
    def dev_score(fitted: Fitted, dev: Data) -> tuple[float, float]:
        return validation_score(fitted.log_probabilities(dev.x), dev.y)

    def _estimates(self, predicted: Array, keep: Array) -> dict[str, Estimate]:
        y, groups = self.y[keep], self._groups[keep]
        return {
            "accuracy": mean_interval(
                self.row_scores(y, predicted[:, keep]), groups, is_proportion=True
            ),
            # The best that any constant answer does on these very rows.
            "majority": mean_interval(y == np.bincount(y).argmax(), groups, is_proportion=True),
        }

    def _as_text(self, predicted: Array) -> pl.Series:
        return pl.Series(self.classes).gather(predicted)


class Regression(Outcome):
    score = "r2"
    is_proportion = False

    @staticmethod
    def row_scores(y: Array, predicted: Array) -> Array:
        return r2_shares(y, predicted)

    @staticmethod
    def dev_score(fitted: Fitted, dev: Data) -> tuple[float, float]:
        error = float(np.square(fitted.predict(dev.x) - dev.y).mean())
        return (1 - error / dev.y.var() if dev.y.min() < dev.y.max() else -np.inf), -error

    def _estimates(self, predicted: Array, keep: Array) -> dict[str, Estimate]:
        y, guesses, groups = self.y[keep], predicted[:, keep], self._groups[keep]
        errors = np.abs(guesses - y).mean(axis=0)
        return {
            "r2": r2(y, guesses, groups),
            "mae": mean_interval(errors, groups, is_proportion=False),
        }

    def _as_text(self, predicted: Array) -> pl.Series:
        return pl.Series(predicted).cast(pl.String)
