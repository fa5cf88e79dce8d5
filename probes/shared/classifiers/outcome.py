"""From a probe's test predictions to metric rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from features import Corpus
from probes.shared.classifiers.controls import Codelength
from probes.shared.classifiers.fitted import Fitted
from probes.shared.classifiers.keeping import splits_file, weight_rows
from probes.shared.folds import Mask, groups_of
from probes.shared.labels.dataset import Dataset
from probes.shared.metrics import AT_BEST_LAYER, COMMON, Metric, gain, mean, proportion
from probes.shared.result import Result
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, difference_interval, mean_interval
from probes.shared.statistics.scores import auroc, r2, r2_shares

Score = Callable[[Array, Array, Array], Estimate]  # labels, predictions by seed, groups

# Kept with each prediction.
PREDICTION_FACTS = (
    *("task", "example_id", "sentence_id", "word_id", "second_word_id", "group", "attractors"),
)
LARGE_FIRST_PORTION = 0.05

# Beside the common ones: accuracy, majority, auroc and r2.
_CLASSIFICATION = {
    "dev_accuracy": proportion("accuracy on dev", interval=None),
    "accuracy_sd": Metric("standard deviation of accuracy", "points", (0, 1)),
    "macro_f1": proportion("macro F1", interval="jackknife"),
    "balanced_accuracy": proportion("balanced accuracy", interval="jackknife"),
    "bow_accuracy": proportion("words alone", baseline_of="accuracy"),
    "log_probability_accuracy": proportion("log-probability alone", baseline_of="accuracy"),
    "log_probability_auroc": replace(
        COMMON["auroc"], words="log-probability alone", baseline_of="auroc"
    ),
    "gain_over_log_probability": gain("gain over the log-probability alone"),
    "length_accuracy": proportion("length alone", baseline_of="accuracy"),
    "length_auroc": replace(COMMON["auroc"], words="length alone", baseline_of="auroc"),
    "gain_over_length": gain("gain over length alone"),
    "control_accuracy": proportion("accuracy on the control task"),
    "untrained_accuracy": proportion("accuracy of the untrained model"),
    "gain_over_bow": gain("gain over the words alone"),
    "selectivity": gain("selectivity", featured=True),
    "gain": gain("gain over the untrained model"),
    "codelength": Metric("codelength", "bits", (0, None)),
}
_REGRESSION = {
    "dev_r2": Metric("R² on dev", range=(None, 1)),
    "mae": mean("absolute error", range=(0, None), paired_at=AT_BEST_LAYER),
    "bow_r2": mean("words alone", baseline_of="r2"),
    "log_probability_r2": mean("log-probability alone", baseline_of="r2"),
    "gain_over_log_probability": mean("gain over the log-probability alone"),
    "control_r2": mean("R² on the control task"),
    "untrained_r2": mean("R² of the untrained model"),
    "gain_over_bow": mean("gain over the words alone"),
    "selectivity": mean("selectivity", featured=True),
    "gain": mean("gain over the untrained model"),
}


@dataclass
class LayerFit:
    predicted: Array  # (seeds, tested rows) class indices, or numbers
    scores: Array  # (seeds, tested rows)
    class_scores: Array | None  # (seeds, tested rows, classes), where AUROC is wanted
    validation: Array  # (folds, 2) the score on dev, and what breaks its ties
    fitted: Fitted  # of the first seed and fold
    untrained: Array | None = None  # (seeds, tested rows) each one's score
    control: Array | None = None  # likewise
    code: Codelength | None = None


@dataclass(frozen=True)
class Outcome:
    """Every layer's test predictions. The score is the mean of the tested rows' scores."""

    tested: Dataset
    y: Array
    classes: tuple[str, ...]  # none for a regression
    seeds: list[int]
    layers: dict[Any, LayerFit]
    fold: Array  # which fold tested each row
    chosen_by: Mapping[Any, Array] | None = field(default=None, kw_only=True)  # see `_best`
    bag_of_words: Array | None = None  # each row's score without a model
    alone: Mapping[str, LayerFit] = field(default_factory=dict)  # fits on one number, by its name
    splits: bytes = b""  # as their file

    @property
    def score(self) -> str:
        return "accuracy" if self.classes else "r2"

    @property
    def best_layer(self) -> Any:
        """Chosen on validation data alone."""
        return self._best(lambda validation: validation.mean(axis=0))

    @property
    def at_best(self) -> str:
        """For the end of a phrase. The pooler has no layer."""
        return "" if self.best_layer is None else f" at layer {self.best_layer}"

    @property
    def best_predictions(self) -> Array:
        """(seeds, rows): each fold's predictions at the layer that its own dev rows chose."""
        predicted = self.layers[self.best_layer].predicted.copy()
        for layer, fit in self.layers.items():
            chosen = self._chose(layer)
            predicted[:, chosen] = fit.predicted[:, chosen]
        return predicted

    def notices(self, what: str) -> list[str]:
        """What could change how the scores are read."""
        notices = [
            f"{what}{f' on {name}' if name else ''}: {notice}"
            for name, keep in self.tested.by_test_corpus().items()
            for notice in self._notices_on(keep)
        ]
        code = self.layers[self.best_layer].code
        if code and code.first_portion > LARGE_FIRST_PORTION:
            notices.append(
                f"{what}: training has so few sentences or groups that {code.first_portion:.0%} of "
                "the labels are sent before a probe can be fitted. Whatever the vectors hold, "
                f"compression cannot pass {1 / code.first_portion:.1f}."
            )
        return notices

    def accuracy_of(self, layer: int, keep: Mask) -> Estimate:
        return self._mean(self._scores(self.layers[layer].predicted), keep)

    def layers_of_one_answer(self, keep: Mask) -> list[Any]:
        """Those at which every prediction for these rows is one class."""
        if not self.classes or keep.sum() < 2:
            return []
        return [layer for layer, fit in self.layers.items() if not np.ptp(fit.predicted[:, keep])]

    def _notices_on(self, keep: Mask) -> Iterator[str]:
        best, fit = self.best_layer, self.layers[self.best_layer]
        if not np.ptp(self._groups[keep]):
            yield (
                "only one sentence or group is tested, so there are no intervals. "
                "Use more data, or train with --folds, which tests them all."
            )
        if best in self.layers_of_one_answer(keep):
            only = self.classes[fit.predicted[0, keep][0]]
            yield (
                f"every prediction{self.at_best} is {only!r}, so accuracy is only that class's "
                "share. AUROC tells whether the scores still order the classes."
            )
        if fit.class_scores is not None:
            area = self._auroc(fit.class_scores, keep)
            if area.high is not None and area.high < 0.5:
                yield (
                    f"AUROC{self.at_best} is {area.value:.2f}, below chance: the probe ranks the "
                    "classes in reverse order."
                )

    def report(self, result: Result, scores: Mapping[str, Score], **slices: Any) -> None:
        """Add the metrics, the best layer, the predictions and the fitted probes."""
        for name, keep in self.tested.by_test_corpus().items():
            place = slices | {"test_corpus": name} if name else slices
            self.report_slice(result, keep, scores, **place)
            self._report_test(result, keep, place)
        for layer, fit in self.layers.items():
            place = {"layer": layer, **slices}
            result.add_metric(f"dev_{self.score}", fit.validation[:, 0].mean(), **place)
            if code := fit.code:
                result.add_metric("codelength", code.bits, n=code.labels, **place)
                compression = code.uniform_bits / code.bits
                result.add_metric("compression", compression, n=code.labels, **place)
            result.probes.append(fit.fitted.to_bytes())
            if fit.fitted.is_linear:
                result.add_rows("probe_weights", weight_rows(fit.fitted))
        if code := self.layers[self.best_layer].code:
            compression = code.uniform_bits / code.prior_bits
            result.add_metric("prior_compression", compression, n=code.labels, **slices)
        result.add_file(splits_file(slices.get("task")), self.splits)
        result.add_metric("best_layer", self.best_layer, **slices)

    def _report_test(self, result: Result, keep: Mask, slices: Mapping[str, Any]) -> None:
        corpus = self.tested.test_corpora.get(slices.get("test_corpus", ""))
        for layer, fit in self.layers.items():
            if len(self.seeds) > 1:
                by_seed = [row_scores(self.y[keep], each[keep]).mean() for each in fit.predicted]
                deviation = float(np.std(by_seed, ddof=1))
                result.add_metric(f"{self.score}_sd", deviation, layer=layer, **slices)
            for index in range(len(self.seeds)):
                predictions = self._predictions(layer, index, slices).filter(keep)
                result.add_rows("predictions", predictions, corpus)
        best = self.estimates(self.best_predictions, keep)[self.score]
        result.add_metric(f"best_{self.score}", best, **slices)
        self.report_items(result, keep, corpus)

    def report_items(self, result: Result, keep: Mask, corpus: Corpus | None = None) -> None:
        """Add the score of each row that `keep` marks, at the layer that its fold chose."""
        metric, scores = "accuracy" if self.classes else "mae", self._scores(self.best_predictions)
        rows = self.tested.rows.filter(keep)
        for index, own in enumerate(scores[:, keep]):
            items = rows.with_columns(seed=self.seeds[index] if len(scores) > 1 else None)
            result.add_item_scores(metric, items, own, layer=self.best_layer, corpus=corpus)

    def report_slice(
        self, result: Result, keep: Mask, scores: Mapping[str, Score], **slices: Any
    ) -> None:
        """Add the metrics of the tested rows that `keep` marks, for each layer."""
        result.declared |= _CLASSIFICATION if self.classes else _REGRESSION
        if self.bag_of_words is not None:
            words_alone = self._control_score(self.bag_of_words[None], keep)
            result.add_metric(f"bow_{self.score}", words_alone, **slices)
        for name, alone in self.alone.items():
            own = self.estimates(alone.predicted, keep)[self.score]
            result.add_metric(f"{name}_{self.score}", own, **slices)
            if alone.class_scores is not None:
                area = self._auroc(alone.class_scores, keep)
                result.add_metric(f"{name}_auroc", area, **slices)
        for layer, fit in self.layers.items():
            estimates = self.estimates(fit.predicted, keep) | self._against_controls(fit, keep)
            if fit.class_scores is not None:
                estimates["auroc"] = self._auroc(fit.class_scores, keep)
            for name, score in scores.items():
                estimates[name] = self._scored(score, fit.predicted, keep)
            for name, estimate in estimates.items():
                result.add_metric(name, estimate, layer=layer, **slices)

    @cached_property
    def _groups(self) -> Array:
        return groups_of(self.tested.rows)

    def _of_fits(self, score: Callable[[Array], Estimate], by_seed: Array) -> Estimate:
        """The `score` of all seeds together. Its interval allows for the folds and the seeds."""
        estimate = score(by_seed).cross_validated() if self.fold.any() else score(by_seed)
        if len(by_seed) == 1:
            return estimate
        return estimate.with_seeds([score(each[None]).value for each in by_seed])

    def _scored(self, score: Score, by_seed: Array, keep: Mask) -> Estimate:
        y, groups = self.y[keep], self._groups[keep]
        return self._of_fits(lambda each: score(y, each, groups), by_seed[:, keep])

    def _mean(self, scores: Array, keep: Mask) -> Estimate:
        """`scores` is (seeds, tested rows)."""
        mean = partial(mean_interval, groups=self._groups[keep], is_proportion=bool(self.classes))
        return self._of_fits(lambda each: mean(each.mean(axis=0)), scores[:, keep])

    def _control_score(self, scores: Array, keep: Mask) -> Estimate:
        """From each row's hit, or its share of R²."""
        mean = self._mean(scores, keep)
        return mean if self.classes else mean.within((None, 1))

    def _scores(self, predicted: Array) -> Array:
        """Whether each prediction is right, or its absolute error."""
        return np.asarray(predicted == self.y if self.classes else np.abs(predicted - self.y))

    def estimates(self, predicted: Array, keep: Mask) -> dict[str, Estimate]:
        """The score, and the metric that goes with it, over the rows that `keep` marks."""
        y, mean = self.y[keep], self._mean(self._scores(predicted), keep)
        if not self.classes:
            return {"r2": self._scored(r2, predicted, keep), "mae": mean.within((0, None))}
        # The best that any constant answer does on these very rows.
        is_commonest = y == np.bincount(y).argmax()
        majority = mean_interval(is_commonest, self._groups[keep], is_proportion=True)
        return {"accuracy": mean, "majority": majority}

    def _auroc(self, class_scores: Array, keep: Mask) -> Estimate:
        return self._scored(partial(auroc, folds=self.fold[keep]), class_scores, keep)

    def _best(self, score_of: Callable[..., Array]) -> Any:
        """By its own validation scores, unless it shares its layer with other labels."""
        scores = self.chosen_by or {layer: fit.validation for layer, fit in self.layers.items()}
        return max(scores, key=lambda layer: tuple(score_of(scores[layer])))

    def _chose(self, layer: int | None) -> Array:
        """Which tested rows lie in a fold whose own validation rows chose this layer.

        One fold's validation rows are other folds' test rows, so a layer that all folds choose
        together has seen the test data.
        """
        folds = range(len(self.layers[layer].validation))
        return np.array([self._best(itemgetter(fold)) == layer for fold in folds])[self.fold]

    def _against_controls(self, fit: LayerFit, keep: Mask) -> dict[str, Estimate]:
        """Each control's score, and the probe's lead over it, on the rows that `keep` marks."""
        own = np.array([row_scores(self.y[keep], each) for each in fit.predicted[:, keep]])
        paired = partial(difference_interval, groups=self._groups[keep], of_hits=bool(self.classes))

        def lead_over(other: Array) -> Estimate:
            return self._of_fits(lambda each: paired(each.mean(axis=0)), own - other[:, keep])

        estimates = {}
        controls = (("untrained", "gain", fit.untrained), ("control", "selectivity", fit.control))
        for name, lead, other in controls:
            if other is not None:
                estimates[f"{name}_{self.score}"] = self._control_score(other, keep)
                estimates[lead] = lead_over(other)
        if self.bag_of_words is not None:
            estimates["gain_over_bow"] = lead_over(self.bag_of_words[None])
        for name, alone in self.alone.items():
            estimates[f"gain_over_{name}"] = lead_over(row_scores(self.y, alone.predicted)[None])
        return estimates

    def _predictions(
        self, layer: int | None, index: int, slices: Mapping[str, Any]
    ) -> pl.DataFrame:
        """With the seed at `index`."""
        fit = self.layers[layer]
        return self.tested.rows.select(
            *PREDICTION_FACTS,
            "label",
            predicted=as_labels(fit.predicted[index], self.classes),
            score=pl.Series(fit.scores[index], dtype=pl.Float64),
            flagged=fit.fitted.flagged(fit.scores[index]),
            layer=pl.lit(layer, pl.Int32),
            seed=pl.lit(self.seeds[index], pl.Int64),
            fold=pl.lit(pl.Series(self.fold + 1) if self.fold.any() else None).cast(pl.Int32),
            at_best_layer=self._chose(layer),
        ).with_columns(**{name: pl.lit(value) for name, value in slices.items()})


def row_scores(y: Array, predicted: Array) -> Array:
    """Each row's part in R², or the share of seeds that got its class right.

    `predicted` is (rows,) or (seeds, rows).
    """
    if y.dtype.kind == "f":
        return r2_shares(y, predicted)
    return np.asarray((np.atleast_2d(predicted) == y).mean(axis=0))


def as_labels(predicted: Array, classes: tuple[str, ...]) -> pl.Series:
    return pl.Series(classes).gather(predicted) if classes else pl.Series(predicted).cast(pl.String)
