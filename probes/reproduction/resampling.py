"""Accuracy and NMI under resampling, computed from the experiments' stored rows."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, unit_indices, unit_sums
from probes.spans.clustering import nmi

RESAMPLES = 1000


def bootstrap_sums(values: Any, groups: Array) -> Array:
    """The sum of all `values` in the first row, then the sum in each resample of whole groups.

    The same groups give the same draws, so results pair up.
    """
    by_unit = unit_sums(values, unit_indices(groups, len(groups)))
    count = len(by_unit)
    drawn = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    times = [np.ones(count), *(np.bincount(row, minlength=count) for row in drawn)]
    return np.asarray(np.array(times) @ by_unit)


def hits_by_layer(predictions: pl.DataFrame) -> tuple[Array, list[int], Array]:
    """Each example's group, the layers, and (examples, layers) how often it was right."""
    right = predictions.with_columns(right=(pl.col("label") == pl.col("predicted")).cast(float))
    wide = right.pivot(
        "layer", index=["example_id", "group"], values="right", aggregate_function="mean"
    )
    return wide["group"].to_numpy(), list(map(int, wide.columns[2:])), wide[:, 2:].to_numpy()


def resampled_accuracy(predictions: pl.DataFrame) -> tuple[Array, Array]:
    """The layers, and (1 + resamples, layers) their accuracy; the first row is the data's own."""
    groups, layers, hits = hits_by_layer(predictions)
    sums = bootstrap_sums(np.column_stack([hits, np.ones(len(hits))]), groups)
    return np.array(layers), sums[:, :-1] / sums[:, -1:]


def resampled_nmi(clusters: pl.DataFrame) -> Array:
    """(1 + resamples,) one layer's mean NMI. Groups are resampled, and the k-means seeds too."""
    scores = []
    for rows in clusters.partition_by("seed"):
        labels, found = (
            rows[name].rank("dense").to_numpy().astype(int) - 1 for name in ("label", "cluster")
        )
        sums = partial(bootstrap_sums, groups=rows["group"].to_numpy())
        scores.append(nmi(labels, found, sums))
    by_seed = np.array(scores)
    seeds = np.random.default_rng(clusters["layer"][0]).integers(len(scores), size=by_seed.shape)
    seeds[:, 0] = range(len(scores))
    return np.asarray(np.take_along_axis(by_seed, seeds, axis=0).mean(axis=0))


def from_resamples(values: Array, n: int) -> Estimate:
    """Resampling inflates NMI, so the resamples give the interval's width, not its place."""
    margin = 1.96 * float(values[1:].std())
    return Estimate(float(values[0]), values[0] - margin, values[0] + margin, n)
