"""The table and heat map of `probe run patch`."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from probes import Result
from probes.shared.display.figures import heat_map
from probes.shared.display.style import DIVERGING
from probes.shared.display.tables import join_notes

_MOST_PRINTED = 12  # positions
_ROLES = {"changed": "changed words", "between": "words between", "last": "last word"}
_DIRECTIONS = {"mean": "the difference of the means", "probe": "a probe's direction"}


def add_report(result: Result, example: dict[str, Any], site: str, direction: str | None) -> None:
    """`result` holds the metrics already. The `example` is an item whose words name the columns."""
    measured = result.metrics("recovery")
    recovery = measured.rename({"role": "position"}, strict=False)
    layers, positions = (
        recovery[name].unique(maintain_order=True) for name in ("layer", "position")
    )
    names = {position: position_name(position, example) for position in positions}
    values = recovery["value"].to_numpy().reshape(len(layers), len(positions))
    title = f"Recovery when {'the feed-forward output' if site == 'ff' else 'a vector'} is patched"
    if direction:
        title += f" along {_DIRECTIONS.get(direction, 'a random direction')}"

    columns = {
        name if isinstance(position, str) else f"{position} {name}": column.round(3) + 0.0
        for (position, name), column in zip(names.items(), values.T, strict=True)
    }
    note = join_notes(
        "At 0 the answer does not move. At 1 it moves all the way to the contrast's.",
        "" if "last" in names else "The words are those of one item.",
        "– No direction tells the classes apart." if direction and np.isnan(values).any() else "",
    )
    cells = pl.DataFrame({"layer": layers, **columns}, nan_to_null=True)
    result.add_table("recovery", title, cells, note=note, printed=len(names) <= _MOST_PRINTED)
    draw = partial(
        heat_map,
        values[::-1].round(2) + 0.0,  # without a negative zero
        result.declaration("recovery"),
        title=title,
        rows=layers.reverse().to_list(),
        columns=list(names.values()),
        y_label="Layer",
        x_label="",
        limits=(-1, 1),
        colours=DIVERGING,
    )
    result.add_figure("recovery", draw, measured)


def position_name(position: int | str, example: dict[str, Any]) -> str:
    if isinstance(position, str):
        return _ROLES[position]
    words = (example[side][position - 1] for side in ("words", "contrast_words"))
    return "/".join(dict.fromkeys(words))
