"""What adding a vector at the answer's place does to the answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import polars as pl

from probes import Edit, Result, Study
from probes.shared.contrasts.answers import answers, margins
from probes.shared.contrasts.items import Items
from probes.shared.metrics import AT_BEST_LAYER, Metric, mean, proportion
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.controls import beyond_controls
from probes.shared.statistics.intervals import mean_interval

METRICS = {
    "slope": mean("slope", "nats", paired_at=AT_BEST_LAYER),
    "dev_slope": Metric("slope on dev", "nats"),
    "random_slope": mean("slope of random directions", "nats"),
    "beyond_random": mean("slope beyond the random directions", "nats"),
    "wrong_way": proportion("share that moves the wrong way"),
    "length": Metric("length of the direction", range=(0, None)),
    "separation": mean("distance of the tested classes"),
    "turned": proportion("share of the right answers that flip"),
    "rise": mean("rise in loss", "nats"),
}
_WAYS = {"less": -1, "more": 1}

Key = TypeVar("Key")


@dataclass(frozen=True)
class Push:
    """A vector that is added to some items, each with its `sign`, and taken away from them."""

    rows: pl.DataFrame
    layer: int
    vector: Array


def pushed(study: Study, items: Items, pushes: Mapping[Key, Push]) -> dict[Key, pl.DataFrame]:
    """Each one's rows, with the log-odds of the second class's answer: `less` and `more`."""
    needs = {
        f"{key} {name}": answers(
            study, items, push.rows, edit=Edit(push.layer, "target", add=sign * push.vector)
        )
        for key, push in pushes.items()
        for name, sign in _WAYS.items()
    }
    found, frames = study.vectors(needs), {}
    for key, push in pushes.items():
        rows = push.rows
        for name in _WAYS:
            rows = rows.join(
                margins(found[f"{key} {name}"], name), "text_id", maintain_order="left"
            )
        frames[key] = rows.with_columns(pl.col(*_WAYS) * pl.col("sign"))
    return frames


def slopes_of(rows: pl.DataFrame) -> Array:
    return ((rows["more"] - rows["less"]) / 2).to_numpy()


def with_turns(rows: pl.DataFrame) -> pl.DataFrame:
    """The items that the model gets right, and whether a push to the other class turns them."""
    turned = pl.when(pl.col("sign") > 0).then(pl.col("less") < 0).otherwise(pl.col("more") > 0)
    return rows.filter(pl.col("own") > 0).with_columns(turned=turned)


def add_slopes(result: Result, layer: int, slopes: Array, gaps: Array, groups: Array) -> None:
    """`slopes` is (directions, items), with the random ones last. `gaps` are in strengths."""
    own, random = slopes[0], slopes[1:]
    control = mean_interval(random.mean(axis=0), groups, is_proportion=False)
    result.add_mean("slope", own, groups, layer=layer)
    result.add_metric("random_slope", control.with_seeds(random.mean(axis=1)), layer=layer)
    lead = beyond_controls(own - random, groups, of_hits=False)
    result.add_metric("beyond_random", lead, layer=layer)
    result.add_mean("wrong_way", own < 0, groups, layer=layer)
    result.add_mean("separation", gaps, groups, layer=layer)
