"""Directions to steer along. Each is as long as the distance between its two classes."""

from dataclasses import dataclass, replace
from io import BytesIO
from typing import Self

import numpy as np
import polars as pl

from features import UserError
from features.messages import ranges
from features.store.frames import read_frame
from features.store.layout import Store
from features.store.runs import RunRecord, find_run, stored_runs
from features.study import Study
from probes.shared.classifiers.keeping import stored_probe
from probes.shared.labels.positive import positive_of
from probes.shared.statistics.arrays import Array

FILE = "directions.parquet"  # among the artifacts of a run of steer


@dataclass(frozen=True)
class Directions:
    by_layer: dict[int, Array]
    classes: tuple[str, ...]  # they lead from the first to the second
    best_layer: int

    def at(self, layer: int) -> Array:
        if layer not in self.by_layer:
            raise UserError(
                "The run has a direction that separates its classes at layer "
                f"{ranges(list(self.by_layer))}, and not at {layer}. Choose another --layer."
            )
        return self.by_layer[layer]

    def towards(self, positive: str | None) -> Self:
        if positive_of(self.classes, positive, None) == self.classes[0]:
            turned = {layer: -vector for layer, vector in self.by_layer.items()}
            return replace(self, by_layer=turned, classes=self.classes[::-1])
        return self

    def to_bytes(self) -> bytes:
        rows = [
            (layer, layer == self.best_layer, *self.classes, vector.tolist())
            for layer, vector in self.by_layer.items()
        ]
        names = ["layer", "is_best", "negative", "positive", "vector"]
        pl.DataFrame(rows, names, orient="row").write_parquet(file := BytesIO())
        return file.getvalue()


def random_like(vector: Array, seed: int, layer: int, count: int = 1) -> Array:
    """(count, dim), each of the same length."""
    drawn = np.random.default_rng([seed, layer]).normal(size=(count, len(vector)))
    return np.asarray(drawn * np.linalg.norm(vector) / np.linalg.norm(drawn, axis=1, keepdims=True))


def directions_of_run(study: Study, run: str) -> Directions:
    """Those of a run of steer, or of a linear probe's."""
    store, model = study.store, study.model
    record = find_run(stored_runs(store), run)
    study.used["from_run"] = record.run_id  # a name stands for its latest run
    if record.outdated:
        raise UserError(f"The run {record.run_id} cannot steer. {record.outdated}")
    if record.revision != model.revision:
        raise UserError(
            f"The run {record.run_id} is of {record.model}, and {model.name} has other weights. "
            "Its direction means nothing there: give --model the same weights."
        )
    if not (path := record.folder(store) / "artifacts" / FILE).exists():
        return _of_probes(store, record)
    rows = read_frame(path)
    by_layer = {layer: np.array(vector) for layer, vector in rows["layer", "vector"].rows()}
    best = rows.filter("is_best")
    return Directions(by_layer, best["negative", "positive"].row(0), best["layer"].item())


def _of_probes(store: Store, record: RunRecord) -> Directions:
    """A probe's weights have a length of their own, which its test scores convert."""
    best = stored_probe(store, record, None, None)
    is_one_vector = len(best.scaler.mean) == best.reads["dim"]  # a span or an arc has two
    if len(best.classes) != 2 or best.reads["site"] != "hidden" or not is_one_vector:
        raise UserError(
            f"The run {record.run_id} has no single direction to steer along. That needs two "
            "classes, read from one vector of the site hidden."
        )
    tested = record.view(store, "predictions").filter(pl.col("fold").fill_null(1) == 1)
    first, second = (pl.col("score").filter(label=each).mean() for each in best.classes)
    gaps = tested.group_by("layer").agg(gap=second - first)
    by_layer = {}
    for layer, gap in gaps.filter(pl.col("gap") > 0).sort("layer").rows():
        weights = stored_probe(store, record, layer, None).direction.astype(np.float64)
        by_layer[layer] = weights * gap / (weights @ weights)
    return Directions(by_layer, best.classes, best.reads["layer"])
