"""The one direction along which a patch swaps: what tells a text from its contrast."""

from typing import Literal

import numpy as np
import polars as pl

from features.vectors.reading import Matrix
from probes import Study
from probes.shared.classifiers.fitted import Data
from probes.shared.classifiers.linear import fit_linear
from probes.shared.contrasts.classes import FEWEST_ITEMS, classes_of, training_items
from probes.shared.contrasts.items import SIDES, Items
from probes.shared.folds import groups_of
from probes.shared.statistics.arrays import Array, is_constant

Direction = Literal["mean", "probe", "random"]


def training_words(
    study: Study, items: Items, rows: pl.DataFrame, words: pl.DataFrame
) -> pl.DataFrame:
    """Those words of the training items and their contrasts, with their class as `y`."""
    training = training_items(rows.with_columns(y=classes_of(study, rows)[0]))
    training = training.with_columns(tunes=groups_of(training) % FEWEST_ITEMS == 0)  # the probe
    facts = training.select("y", "tunes", text_id="example_id").join(
        words.rename({"example_id": "text_id"}), on="text_id", maintain_order="left_right"
    )
    sides = (
        items.side(training, side)
        .join(facts, on="text_id", maintain_order="left_right")
        .with_columns(y=pl.col("y") == (side == "text"))
        for side in SIDES
    )
    return pl.concat(sides)


def fit_direction(kind: Direction, x: Matrix, rows: pl.DataFrame, device: str) -> Array | None:
    """From the vectors of `training_words`. None where nothing tells the two classes apart."""
    y, tunes = rows["y"].to_numpy(), rows["tunes"].to_numpy()
    if len(set(y[~tunes])) < 2 or not tunes.any() or is_constant(x):
        return None
    difference = x[y].mean(axis=0, dtype=np.float64) - x[~y].mean(axis=0, dtype=np.float64)
    if np.linalg.norm(difference) <= 1e-5 * np.linalg.norm(x, axis=1).mean():  # only rounding
        return None
    if kind == "mean":
        return np.asarray(difference)
    data = Data(x, y.astype(np.int64))
    return fit_linear(data.take(~tunes), data.take(tunes), 2, device).direction
