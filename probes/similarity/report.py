"""The table and figures of `probe run similarity`."""

from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from probes import Result
from probes.shared.display.figures import heat_map, layer_curves

WIDEST_TABLE = 14  # layers across, on a terminal


def add_report(result: Result, model: str, against: str | None, about: str) -> None:
    """`result` holds the metrics already; `about` says which vectors were compared."""
    cells = result.metrics("debiased_cka")
    rows, columns = (cells[name].unique(maintain_order=True) for name in ("layer", "other_layer"))
    values = cells["value"].to_numpy().reshape(len(rows), len(columns))
    same = cells.filter(pl.col("layer") == pl.col("other_layer"))
    title = f"Similarity of layers (debiased linear CKA), on {about}"

    shown = {str(layer): [f"{v:z.2f}" for v in values[:, at]] for at, layer in enumerate(columns)}
    note = f"Rows are the layers of {model}, and columns those of {against}." if against else ""
    fits = len(columns) <= WIDEST_TABLE
    result.add_table("cka", title, pl.DataFrame({"layer": rows, **shown}), note=note, printed=fits)
    if against or not fits:
        result.add_table("closest_layers", "Layer by layer", _closest(cells, same, bool(against)))

    def draw_map() -> Figure:
        figure = heat_map(
            values,
            result.declaration("debiased_cka"),
            title=title,
            rows=list(rows),
            columns=list(columns),
            y_label=_axis(model),
            x_label=_axis(against or model),
            limits=(0, 1),
        )
        figure.axes[0].invert_yaxis()
        figure.set_figheight(figure.get_figheight() + 0.3)
        return figure

    def draw_curve() -> Figure:
        title = "Similarity of the same layer in both models"
        figure = layer_curves(same, result.declaration("debiased_cka"), title=title)
        figure.axes[0].set_ylim(min(0, np.nanmin(values)), 1.03)
        return figure

    result.add_figure("cka", draw_map, result.metrics("cka", "debiased_cka"))
    if against and same.height > 1:
        result.add_figure("cka_by_layer", draw_curve, same)


def least_alike(result: Result, two_models: bool) -> dict[str, Any]:
    """Of two models, the layer that differs most; of one, the largest step between layers."""
    cells, layer, other = result.metrics("debiased_cka"), pl.col("layer"), pl.col("other_layer")
    if two_models:
        pairs = cells.filter(layer == other)
    else:
        pairs = cells.filter(other > layer).filter(other == other.min().over("layer"))
    return result.pick(pairs if pairs.height else cells, lowest=True)


def add_finding(result: Result, row: dict[str, Any], two_models: bool) -> None:
    """`row` is the one that is `least_alike`."""
    layer, other = row["layer"], row["other_layer"]
    if layer == other and not two_models:
        result.set_finding("One layer has nothing to be compared with. Give more, or --against.")
        return
    if layer == other:
        which = f"The models differ most at layer {layer}"
    else:
        among = "the layers compared" if two_models else "the neighbouring layers"
        which = f"Of {among}, {layer} and {other} differ most"
    text = f"{which}: debiased CKA {result.in_words(row)}, where 1 is the same and 0 unrelated."
    for raw in result.metrics("raw_debiased_cka").to_dicts():
        text += f" With the outliers it is {result.amount(raw)}."
    result.set_finding(text, "debiased_cka", layer=layer, other_layer=other)


def _closest(cells: pl.DataFrame, same: pl.DataFrame, two_models: bool) -> pl.DataFrame:
    others = cells if two_models else cells.filter(pl.col("layer") != pl.col("other_layer"))
    closest = others.group_by("layer", maintain_order=True).agg(
        pl.col("other_layer").sort_by("value").last().alias("closest layer"),
        pl.col("value").max().alias("CKA with the closest"),
    )
    if not two_models:
        return closest
    own = same.select("layer", pl.col("value").alias("CKA with the same layer"))
    return closest.join(own, on="layer", how="left", maintain_order="left").select(
        *own.columns, pl.exclude(own.columns)
    )


def _axis(model: str) -> str:
    return fill(f"Layer of {Path(model).name}", 36)
