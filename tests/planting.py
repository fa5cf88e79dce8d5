"""Running a probe in memory, on vectors of a test's own making that lie in the real store."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from features.building.passes import store_block
from features.building.planning import plan
from features.building.wanted import wanted_by
from features.extraction.requests import Extracted
from probes.running.computing import compute, configure
from probes.shared.result import Result


@dataclass
class Computed:
    metrics: pl.DataFrame
    notices: list[str]
    tables: dict  # by name; each has .title, .cells, .note and .marked
    views: dict[str, pl.DataFrame]  # the rows of `predictions` and the like, without run_id
    result: Result  # also has .facts, .files (name: function) and .figures (function, numbers)


def computed(workspace, probe, **options):
    """Like `probes.run`, but nothing is drawn, tracked or stored, apart from features."""
    experiment, study = configure(probe, workspace.store, options)
    result = compute(experiment, study, experiment.needs(study))
    return Computed(result.metrics(), study.notices, result.tables, result.views, result)


def planned(workspace, probe, **options):
    """What a run would read, by name, and its notices as one text. No vector is built."""
    experiment, study = configure(probe, workspace.store, options)
    return experiment.needs(study), " ".join(study.notices)


def plant(workspace, probe, vectors_for, **options):
    """Store `vectors_for(name, rows, layer)` for each need of a probe run with `options`.

    It returns (rows, dim); for spans (rows, 2 * dim); for attention a list of (heads, words,
    words); or None, to leave that need to the model.
    """
    experiment, study = configure(probe, workspace.store, options)
    for name, need in experiment.needs(study).items():
        if need.site != "lens":
            plant_need(workspace, need, partial(vectors_for, name))


def plant_need(workspace, need, vectors_for):
    """Store `vectors_for(rows, layer)` for the need's items that are missing."""
    keys = pl.Series("key", [item.key for item in need.items])
    read = need.positions.with_columns(keys).unique("key", keep="first", maintain_order=True)
    rows, number = need.rows[read["row"]], {key: at for at, key in enumerate(read["key"])}
    if need.unit == "root":
        rows = rows.with_columns(read["word_id"])
    (wanted,) = wanted_by(workspace.store, [need])
    for layer in need.layers:
        if (vectors := vectors_for(rows, layer)) is None:
            continue
        for block in plan([replace(wanted, layers=(layer,))]):
            for part in block.parts:
                own = [vectors[number[key]] for key in part.items]
                store_block(part, list(part.items.values()), _extracted(need, layer, own))


def noise(seed, rows, dim=32):
    return np.random.default_rng(seed).normal(size=(rows.height, dim)).astype(np.float32)


def signal_at(planted_layer, column="label", strength=4.0, dim=32):
    """Noise at every layer; at one, each value of `column` also has a direction of its own."""

    def vectors_for(name, rows, layer):
        if layer is None:
            return None
        vectors = noise([layer, len(name)], rows, dim)
        if layer == planted_layer and "untrained" not in name:
            labels = rows.select(pl.col(column).rank("dense")).to_series().to_numpy()
            vectors += (
                strength * np.random.default_rng(0).normal(size=(labels.max() + 1, dim))[labels]
            )
        return vectors

    return vectors_for


def metric(run, name, **place):
    """The one row of a metric, as a dict. Slices that are not given must be null."""
    slices = set(run.metrics.columns) - {"metric", "value", "low", "high", "n"}
    wanted = [pl.col(column).eq_missing(place.get(column)) for column in slices | set(place)]
    return run.metrics.filter(pl.col("metric") == name, *wanted).row(0, named=True)


def mentions(messages, *facts):
    """Whether one of the messages holds all the facts, however it is worded around them."""
    return any(all(fact in message for fact in facts) for message in messages)


def _extracted(need, layer, vectors):
    readings, columns, widths = np.arange(len(vectors), dtype=np.int32), {}, None
    if need.site == "attention":
        ids = [
            (reading, head + 1, word + 1, len(maps[0]))
            for reading, maps in enumerate(vectors)
            for head, word in np.ndindex(maps.shape[:2])
        ]
        readings, columns["head"], columns["word_id"], widths = np.array(ids, np.int32).T.copy()
        vectors = np.concatenate([maps.ravel() for maps in vectors])
    elif need.unit == "span":
        readings, columns["part"] = readings.repeat(2), np.tile(np.int32([0, 1]), len(vectors))
        vectors = np.reshape(vectors, (len(readings), -1))
    return Extracted(readings, {layer: np.array(vectors)}, columns, widths)
