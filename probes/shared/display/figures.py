"""The figures that several probes share: curves over layers, and heat maps."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from probes.shared.display.style import COLOURS, COLUMN_WIDTH, GREY, MARKERS, PAGE_WIDTH, SEQUENTIAL

_BASELINE_DASHES = ("--", ":", "-.")


def layer_curves(
    rows: pl.DataFrame,
    *,
    title: str,
    y_label: str,
    by: str | None = None,
    legend_title: str | None = None,
    baselines: Mapping[str, float] | None = None,
    percent: bool = False,
) -> Figure:
    """A curve of `value` over `layer`, with `low` to `high` as a band, for each value of `by`."""
    figure = Figure(figsize=(COLUMN_WIDTH, 2.3))
    axes = figure.add_subplot(title=title, ylabel=y_label)
    draw_curves(axes, rows, by, baselines or {}, percent)
    handles = [line for line in axes.lines if line.get_gid() == "curve" or baselines]
    if by or baselines:
        # Given outright, since matplotlib hides a label that starts with an underscore.
        labels = [str(line.get_label()) for line in handles]
        longest = max(map(len, labels), default=1)
        columns = max(1, min(len(labels), 6, 60 // (longest + 7)))
        lines = math.ceil(len(labels) / columns) + (1 if legend_title else 0)
        figure.set_figheight(2.3 + 0.15 * lines)
        figure.legend(
            handles,
            labels,
            title=legend_title,
            loc="outside lower center",
            ncols=columns,
            columnspacing=1.0,
            handlelength=1.6,
            handletextpad=0.5,
        )
    return figure


def draw_curves(
    axes: Axes, rows: pl.DataFrame, by: str | None, baselines: Mapping[str, float], percent: bool
) -> None:
    """`layer_curves` on given axes, for figures of several panels."""
    curves = rows.partition_by(by, maintain_order=True) if by else [rows]
    for number, unsorted in enumerate(curves):
        curve = unsorted.drop_nulls("layer").sort("layer")
        layer, value, low, high = (curve[c].to_numpy() for c in ("layer", "value", "low", "high"))
        colour, marker = COLOURS[number % len(COLOURS)], MARKERS[number % len(MARKERS)]
        label = str(unsorted[by][0]) if by else "probe"
        axes.plot(layer, value, color=colour, marker=marker, label=label, gid="curve")
        if len(layer) == 1:
            axes.vlines(layer, low, high, color=colour, alpha=0.5, linewidth=2)
        else:
            axes.fill_between(layer, low, high, color=colour, alpha=0.15, linewidth=0)
    for number, (label, level) in enumerate(baselines.items()):
        dashes = _BASELINE_DASHES[number % len(_BASELINE_DASHES)]
        axes.axhline(level, color=GREY, linestyle=dashes, linewidth=0.9, label=label)
    axes.set_xlabel("Layer")
    axes.xaxis.set_major_locator(MaxNLocator(13, integer=True, min_n_ticks=1))
    axes.grid(axis="y")
    if percent:
        axes.yaxis.set_major_formatter(
            lambda share, _: f"{round(100 * share, 6):g}%".replace("-", "−")
        )


def heat_map(
    values: NDArray[np.floating[Any]],
    *,
    title: str,
    rows: Sequence[object],
    columns: Sequence[object],
    y_label: str,
    x_label: str,
    value_label: str,
    cell_format: str | None = "{:.2f}",
    marked: Collection[tuple[int, int]] = (),
    limits: tuple[float, float] | None = None,
    colours: str = SEQUENTIAL,
) -> Figure:
    """`values` is (rows, columns); NaN stays blank, and `marked` cells get a frame."""
    width = min(PAGE_WIDTH, max(COLUMN_WIDTH, 1.5 + 0.27 * len(columns)))
    figure = Figure(figsize=(width, min(9.0, max(2.3, 1.2 + 0.2 * len(rows)))))
    axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
    low, high = limits or (None, None)
    image = axes.imshow(values, cmap=colours, vmin=low, vmax=high, aspect="auto")
    figure.colorbar(image, label=value_label, fraction=0.05, pad=0.02)
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    long_names = max(len(str(name)) for name in columns) > 3
    axes.set_xticks(range(len(columns)), map(str, columns), **(slanted if long_names else {}))
    axes.set_yticks(range(len(rows)), map(str, rows))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if cell_format and len(columns) <= 25:
        for row, column in np.argwhere(np.isfinite(values)):
            red, green, blue, _ = colormaps[colours](image.norm(values[row, column]))
            ink = "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 0.5 else "white"
            text = cell_format.format(values[row, column])
            axes.text(column, row, text, ha="center", va="center", color=ink, fontsize=6)
    for row, column in marked:
        corner = (column - 0.5, row - 0.5)
        axes.add_patch(Rectangle(corner, 1, 1, fill=False, color=COLOURS[1], lw=1.4, clip_on=False))
    return figure
