"""Running a probe in memory, on vectors of a test's own making that lie in the real store."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from features.building.planning import place
from features.store.shard_format import Rows, write_shard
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
    needs = experiment.needs(study)
    for (name, need), placement in zip(
        needs.items(), place(workspace.store, needs.values()), strict=True
    ):
        placement.register()
        rows = placement.locate(need.rows).drop_nulls("item").unique("item").sort("item")
        for layer in () if need.site == "lens" else need.layers:
            if (vectors := vectors_for(name, rows, layer)) is not None:
                _store(placement, layer, rows["item"].to_numpy(), vectors)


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


def _store(placement, layer, items, vectors):
    feature_set = placement.feature_set
    for block, span in placement.blocks.items():
        stored = placement.stored_items(block, feature_set.shards(layer, block))
        chosen = np.flatnonzero(
            (items >= span.start) & (items < span.stop) & ~np.isin(items, stored)
        )
        if chosen.size:
            columns, values, widths = _rows(
                placement.need, items[chosen], [vectors[i] for i in chosen]
            )
            columns = {name: np.asarray(column, np.int32) for name, column in columns.items()}
            write_shard(
                feature_set.layer_folder(layer), block, Rows(columns, {}), values, widths, "float32"
            )


def _rows(need, items, vectors):
    if need.site == "attention":
        ids = [
            (item, head + 1, word + 1, len(maps[0]))
            for item, maps in zip(items, vectors, strict=True)
            for head, word in np.ndindex(maps.shape[:2])
        ]
        item, head, word_id, widths = np.array(ids).T
        values = np.concatenate([maps.ravel() for maps in vectors])
        return {"item": item, "head": head, "word_id": word_id}, values, widths
    if need.unit == "span":
        columns = {"item": items.repeat(2), "part": np.tile([0, 1], len(items))}
        return columns, np.reshape(vectors, (2 * len(items), -1)), None
    return {"item": items}, np.array(vectors), None
