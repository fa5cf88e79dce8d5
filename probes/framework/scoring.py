"""From a classifier's test predictions to metric rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from probes.fitting.fitted import Array, Fitted
from probes.fitting.intervals import Estimate, mean_interval
from probes.framework.folds import groups_of
from probes.framework.result import Result

Score = Callable[[Array, Array, Array], Estimate]  # labels, predictions by seed, groups


@dataclass
class LayerFit:
    predicted: Array  # (seeds, tested rows) class indices
    validation: Array  # accuracy and log likelihood on dev
    fitted: Fitted  # of the first seed and fold
    untrained: Array | None = None  # (tested rows,) the share of seeds that got each right
    control: Array | None = None  # likewise
    code: tuple[float, int] | None = None  # bits, and the number of labels sent


@dataclass(frozen=True)
class Classification:
    rows: pl.DataFrame  # the tested ones
    y: Array
    classes: tuple[str, ...]
    seeds: list[int]
    layers: dict[Any, LayerFit]

    @property
    def best_layer(self) -> Any:
        """Chosen on validation data alone."""
        return max(self.layers, key=lambda layer: tuple(self.layers[layer].validation))

    def hits(self, layer: int | None) -> Array:
        """For each tested row, the share of seeds that got it right."""
        hits: Array = (self.layers[layer].predicted == self.y).mean(axis=0)
        return hits

    def report(self, result: Result, scores: Mapping[str, Score], **slices: Any) -> None:
        """Add the metrics over all tested rows, the best layer, and the predictions."""
        self.report_slice(result, np.ones(len(self.y), bool), scores, **slices)
        for layer, fit in self.layers.items():
            result.add_metric("dev_accuracy", fit.validation[0], layer=layer, **slices)
            if fit.code:
                bits, sent = fit.code
                compression = sent * np.log2(len(self.classes)) / bits
                result.add_metric("codelength", bits, layer=layer, n=sent, **slices)
                result.add_metric("compression", compression, layer=layer, n=sent, **slices)
            for seed, predicted in zip(self.seeds, fit.predicted, strict=False):
                result.add_rows("predictions", self._predictions(layer, seed, predicted, slices))
        best = mean_interval(self.hits(self.best_layer), groups_of(self.rows))
        result.add_metric("best_layer", self.best_layer, **slices)
        result.add_metric("best_accuracy", best, **slices)

    def report_slice(
        self, result: Result, keep: Array, scores: Mapping[str, Score], **slices: Any
    ) -> None:
        """Add the metrics of the tested rows that `keep` marks, for each layer."""
        y, groups = self.y[keep], groups_of(self.rows)[keep]
        majority = mean_interval(y == np.bincount(y).argmax(), groups)
        for layer, fit in self.layers.items():
            hits = self.hits(layer)[keep]
            values = {"accuracy": hits}
            if fit.untrained is not None:
                untrained = fit.untrained[keep]
                values |= {"untrained_accuracy": untrained, "gain": hits - untrained}
            if fit.control is not None:
                control = fit.control[keep]
                values |= {"control_accuracy": control, "selectivity": hits - control}
            estimates = {name: mean_interval(each, groups) for name, each in values.items()}
            for name, score in scores.items():
                estimates[name] = score(y, fit.predicted[:, keep], groups)
            for name, estimate in {**estimates, "majority": majority}.items():
                result.add_metric(name, estimate, layer=layer, **slices)

    def _predictions(
        self, layer: int | None, seed: int, predicted: Array, slices: Mapping[str, Any]
    ) -> pl.DataFrame:
        known = [name for name in PREDICTION_FACTS if name in self.rows]
        return self.rows.select(
            *known,
            "label",
            predicted=pl.Series(self.classes).gather(predicted),
            layer=pl.lit(layer, pl.Int32),
            seed=pl.lit(seed, pl.Int64),
        ).with_columns(**{name: pl.lit(value) for name, value in slices.items()})


# Kept with each prediction where the rows have them.
PREDICTION_FACTS = ("task", "example_id", "sentence_id", "word_id", "group", "attractors")
