"""The table and figures of `probe run similarity`."""

from pathlib import Path
from textwrap import fill

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from probes import Result
from probes.shared.display.figures import heat_map, layer_curves

WIDEST_TABLE = 14  # layers across, on a terminal


def add_report(result: Result, model: str, against: str | None, about: str) -> None:
    """`result` holds the metrics already; `about` says which vectors were compared."""
    cells = result.metrics("cka")
    rows, columns = (cells[name].unique(maintain_order=True) for name in ("layer", "other_layer"))
    values = cells["value"].to_numpy().reshape(len(rows), len(columns))
    same = cells.filter(pl.col("layer") == pl.col("other_layer"))
    title = f"Similarity of layers (linear CKA), on {about}"

    shown = {str(layer): [f"{v:.2f}" for v in values[:, at]] for at, layer in enumerate(columns)}
    note = f"Down: the layers of {model}. Across: those of {against}." if against else ""
    fits = len(columns) <= WIDEST_TABLE
    result.add_table("cka", title, pl.DataFrame({"layer": rows, **shown}), note=note, printed=fits)
    if against or not fits:
        result.add_table("closest_layers", "Layer by layer", _closest(cells, same, bool(against)))

    _state_finding(result, cells, same, bool(against))

    def draw_map() -> Figure:
        figure = heat_map(
            values,
            result.declaration("cka"),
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
        figure = layer_curves(same, result.declaration("cka"), title=title)
        figure.axes[0].set_ylim(min(0, np.min(values)), 1.03)
        return figure

    result.add_figure("cka", draw_map, result.metrics("cka", "debiased_cka"))
    if against and same.height > 1:
        result.add_figure("cka_by_layer", draw_curve, same)


def _state_finding(result: Result, cells: pl.DataFrame, same: pl.DataFrame, two: bool) -> None:
    """Of two models, the layer that differs most; of one, the largest step between layers."""
    if two and same.height:
        pairs, which = same, "The models differ most at layer {layer}"
    else:
        above = cells.filter(pl.col("other_layer") > pl.col("layer"))
        neighbours = above.filter(
            pl.col("other_layer") == pl.col("other_layer").min().over("layer")
        )
        pairs = cells if two or neighbours.is_empty() else neighbours
        among = "the neighbouring layers" if pairs is neighbours else "the layers compared"
        which = f"Of {among}, {{layer}} and {{other_layer}} differ most"
    if (pairs := pairs.drop_nulls("value")).height:
        row = pairs.sort("value").row(0, named=True)
        text = (
            f"{which.format(**row)}: CKA {row['value']:.2f}, where 1 is the same and 0 unrelated."
        )
        result.set_finding(text, "cka", layer=row["layer"], other_layer=row["other_layer"])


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
