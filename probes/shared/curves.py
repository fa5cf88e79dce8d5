"""A result's metrics as curves over the layers."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import polars as pl

from probes.shared.display.figures import layer_curves
from probes.shared.result import Result


def named_curves(result: Result, names: Mapping[str, str]) -> pl.DataFrame:
    """The rows of these metrics in turn, each with its name in the column `curve`."""
    return pl.concat(result.metrics(m).with_columns(curve=pl.lit(names[m])) for m in names)


def add_curves(
    result: Result, name: str, rows: pl.DataFrame, metric: str, title: str, **look: Any
) -> None:
    """The figure `name`, on the scale of `metric`. `look` is for `layer_curves`."""
    draw = partial(layer_curves, rows, result.declaration(metric), title=title, **look)
    result.add_figure(name, draw, rows)
