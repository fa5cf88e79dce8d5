"""The one direction along which a patch swaps: what tells a text from its contrast."""

from typing import Literal

import numpy as np
import polars as pl

from features import UserError
from features.vectors.reading import Matrix
from probes import Study
from probes.patch.items import SIDES, Items
from probes.shared.classifiers.fitted import Data
from probes.shared.classifiers.linear import fit_linear
from probes.shared.folds import groups_of
from probes.shared.statistics.arrays import Array, is_constant

Direction = Literal["mean", "probe", "random"]
FEWEST_ITEMS = 5  # to fit on; one in so many tunes the probe


def held_out(rows: pl.DataFrame) -> pl.DataFrame:
    """The items outside the training split that share no text with it."""
    training = rows.filter(split="train")
    known = pl.concat([training[side] for side in SIDES]).implode()
    return rows.filter(~pl.any_horizontal(pl.col(*SIDES).is_in(known)))


def training_words(
    study: Study, items: Items, rows: pl.DataFrame, words: pl.DataFrame
) -> pl.DataFrame:
    """Those words of the training items and their contrasts, with their class as `y`."""
    training = rows.with_columns(y=_classes(study, rows)).filter(split="train")
    if training["group"].n_unique() < FEWEST_ITEMS:
        raise UserError(
            f"--direction needs {FEWEST_ITEMS} training items, and there are {training.height}. "
            "Use more rows, or a larger --limit."
        )
    training = training.with_columns(tunes=groups_of(training) % FEWEST_ITEMS == 0)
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


def _classes(study: Study, rows: pl.DataFrame) -> pl.Series:
    """Which of two classes each text is in. Its contrast is in the other."""
    labels = rows["label"].str.strip_chars()
    if (labels != "").any():
        if labels.n_unique() > 2 or (labels == "").any():
            raise UserError("--direction needs two classes: give each row one of two labels.")
        return labels == labels.min()
    own, other = (rows[name].str.strip_chars() for name in SIDES.values())
    if pl.concat([own, other]).n_unique() == 2:
        return own == own.min()
    if own.is_in(other.implode()).any():
        raise UserError(
            "--direction needs two classes, and the answers do not tell which texts belong "
            "together. Add a column label with each text's class, such as singular or plural."
        )
    study.tell(
        "The direction leads from the contrasts to the texts, as the table has no column label. "
        "If the texts are not all of one class, such as singular, add that column."
    )
    return pl.repeat(True, rows.height, eager=True)
