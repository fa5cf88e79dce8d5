"""From a probe's test predictions to metric rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from probes.shared.classifiers.controls import Codelength
from probes.shared.classifiers.fitted import Data, Fitted, validation_score
from probes.shared.classifiers.keeping import weight_rows
from probes.shared.folds import groups_of
from probes.shared.labels.dataset import Dataset
from probes.shared.result import Result
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.auroc import auroc
from probes.shared.statistics.intervals import Estimate, difference_interval, mean_interval
from probes.shared.statistics.scores import r2, r2_shares

Score = Callable[[Array, Array, Array], Estimate]  # labels, predictions by seed, groups

# Kept with each prediction.
PREDICTION_FACTS = (
    *("task", "example_id", "sentence_id", "word_id", "second_word_id", "group", "attractors"),
)
LARGE_FIRST_PORTION = 0.05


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


@dataclass(frozen=True)
class Outcome(ABC):
    """Every layer's test predictions. The score is the mean of the tested rows' scores."""

    score: ClassVar[str]
    is_proportion: ClassVar[bool]

    tested: Dataset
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

    @cached_property
    def parts(self) -> dict[str | None, Self]:
        """The outcome on each test corpus; without transfer, this one under None."""
        return {
            name: replace(
                self,
                tested=self.tested.where(keep),
                y=self.y[keep],
                layers={layer: fit.of_rows(keep) for layer, fit in self.layers.items()},
                fold=self.fold[keep],
                bag_of_words=None if self.bag_of_words is None else self.bag_of_words[keep],
            )
            if name
            else self
            for name, keep in self.tested.by_test_corpus().items()
        }

    def notices(self, what: str) -> list[str]:
        """What could change how the scores are read."""
        notices = [
            f"{what}{f' on {name}' if name else ''}: {notice}"
            for name, part in self.parts.items()
            for notice in part._notices_on_the_test()
        ]
        code = self.layers[self.best_layer].code
        if code and code.first_portion > LARGE_FIRST_PORTION:
            notices.append(
                f"{what}: training has so few sentences or groups that {code.first_portion:.0%} of "
                "the labels are sent before a probe can be fitted. Whatever the vectors hold, "
                f"compression cannot pass {1 / code.first_portion:.1f}."
            )
        return notices

    def layers_of_one_answer(self) -> list[Any]:
        """Those at which every prediction is one class."""
        if not self.classes or len(self.y) < 2:
            return []
        return [layer for layer, fit in self.layers.items() if not np.ptp(fit.predicted)]

    def _notices_on_the_test(self) -> Iterator[str]:
        best, fit = self.best_layer, self.layers[self.best_layer]
        at = "" if best is None else f" at layer {best}"
        if self._groups.max() == 1:
            yield (
                "only one sentence or group is tested, so there are no intervals. "
                "--folds tests them all."
            )
        if best in self.layers_of_one_answer():
            yield (
                f"every prediction{at} is {self.classes[fit.predicted[0, 0]]!r}, so accuracy is "
                "only that class's share. AUROC tells whether the scores still order the classes."
            )
        if fit.class_scores is not None:
            area = self._auroc(fit.class_scores, np.ones(len(self.y), bool))
            if area.high is not None and area.high < 0.5:
                yield (
                    f"AUROC{at} is {area.value:.2f}, below chance: the probe orders the classes, "
                    "but inverted."
                )

    def report(self, result: Result, scores: Mapping[str, Score], **slices: Any) -> None:
        """Add the metrics, the best layer, the predictions and the fitted probes."""
        for name, part in self.parts.items():
            part._report_test(result, scores, slices | {"test_corpus": name} if name else slices)
        for layer, fit in self.layers.items():
            place = {"layer": layer, **slices}
            result.add_metric(f"dev_{self.score}", fit.validation[:, 0].mean(), **place)
            if code := fit.code:
                result.add_metric("codelength", code.bits, n=code.labels, **place)
                compression = code.uniform_bits / code.bits
                result.add_metric("compression", compression, n=code.labels, **place)
            result.probes.append(fit.fitted)
            if fit.fitted.is_linear:
                result.add_rows("probe_weights", weight_rows(fit.fitted))
        if code := self.layers[self.best_layer].code:
            compression = code.uniform_bits / code.prior_bits
            result.add_metric("prior_compression", compression, n=code.labels, **slices)
        result.add_metric("best_layer", self.best_layer, **slices)

    def _report_test(
        self, result: Result, scores: Mapping[str, Score], slices: Mapping[str, Any]
    ) -> None:
        corpus = self.tested.test_corpora.get(slices.get("test_corpus", ""))
        everything = np.ones(len(self.y), bool)
        self.report_slice(result, everything, scores, **slices)
        for layer, fit in self.layers.items():
            if len(self.seeds) > 1:
                by_seed = [self.row_scores(self.y, each).mean() for each in fit.predicted]
                deviation = float(np.std(by_seed, ddof=1))
                result.add_metric(f"{self.score}_sd", deviation, layer=layer, **slices)
            for index in range(len(self.seeds)):
                result.add_rows("predictions", self._predictions(layer, index, slices), corpus)
        best = self._estimates(self.best_predictions, everything)[self.score]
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
            if fit.class_scores is not None:
                estimates["auroc"] = self._auroc(fit.class_scores, keep)
            for name, score in scores.items():
                estimates[name] = score(y, fit.predicted[:, keep], groups)
            for name, estimate in estimates.items():
                result.add_metric(name, estimate, layer=layer, **slices)

    @cached_property
    def _groups(self) -> Array:
        return groups_of(self.tested.rows)

    def _auroc(self, class_scores: Array, keep: Array) -> Estimate:
        return auroc(self.y[keep], class_scores[:, keep], self._groups[keep], self.fold[keep])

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
        self, layer: int | None, index: int, slices: Mapping[str, Any]
    ) -> pl.DataFrame:
        """With the seed at `index`."""
        fit = self.layers[layer]
        return self.tested.rows.select(
            *PREDICTION_FACTS,
            "label",
            predicted=self._as_text(fit.predicted[index]),
            score=pl.Series(fit.scores[index], dtype=pl.Float64),
            layer=pl.lit(layer, pl.Int32),
            seed=pl.lit(self.seeds[index], pl.Int64),
            fold=pl.lit(pl.Series(self.fold + 1) if self.fold.any() else None).cast(pl.Int32),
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
