"""The figures that several probes share: curves over layers (bars at one), dots and heat maps."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from textwrap import fill
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from probes.shared.display.style import (
    COLOURS,
    COLUMN_WIDTH,
    GREY,
    LETTERS_AN_INCH,
    MARKERS,
    PAGE_WIDTH,
    SEQUENTIAL,
    wrapped,
)
from probes.shared.metrics import Metric

# A level for all series, or each series' own.
Baselines = Mapping[str, float | Mapping[str, float]]

_BASELINE_DASHES = ("--", "-.", ":")  # but the majority is always dotted
_MOST_MARKERS = 16  # on one curve
_PANELS_A_ROW = 4


@dataclass(frozen=True)
class Panel:
    rows: pl.DataFrame  # layer, value, low, high
    metric: Metric
    title: str
    baselines: Baselines


def layer_curves(
    rows: pl.DataFrame,
    metric: Metric,
    *,
    title: str,
    by: str | None = None,
    legend_title: str | None = None,
    baselines: Baselines | None = None,
    order: Sequence[str] = (),
) -> Figure:
    """A curve of `value` over `layer`, with `low` to `high` as a band, for each value of `by`.

    `order` lists every series that a run could have, so that each always gets the same colour.
    """
    figure = Figure(figsize=(COLUMN_WIDTH, 2.3))
    axes = figure.add_subplot(title=wrapped(title, COLUMN_WIDTH), ylabel=metric.axis_label)
    if baselines is None:
        baselines = {} if metric.chance is None else {"chance": metric.chance}
    _draw_curves(axes, rows, by, baselines, metric.in_percent, order)
    if legend_title and axes.containers:  # the bars are named below them
        axes.set_xlabel(f"{legend_title} ({axes.get_xlabel().lower()})")
        legend_title = None
    if by or baselines:
        add_legend(figure, legend_title)
    return figure


def curve_panels(
    panels: Sequence[Panel],
    *,
    title: str,
    by: str | None = None,
    order: Sequence[str] = (),
    own_scales: bool = False,
    same_layers: bool = False,
) -> Figure:
    """Several `layer_curves` with one legend. Those of one metric share a scale, by default."""
    lines = math.ceil(len(panels) / _PANELS_A_ROW)
    columns = math.ceil(len(panels) / lines)
    width = COLUMN_WIDTH if columns == 1 else PAGE_WIDTH
    figure = Figure(figsize=(width, 0.4 + 1.8 * lines))
    figure.suptitle(wrapped(title, width + 0.3), x=0.005, ha="left", size=8.5)
    scales: dict[Metric, Axes] = {}
    for index, panel in enumerate(panels):
        shared = None if own_scales else scales.get(panel.metric)
        axes = scales[panel.metric] = figure.add_subplot(lines, columns, index + 1, sharey=shared)
        axes.set_title(wrapped(panel.title, width / columns + 0.3), size=7.5)
        if index % columns == 0 or panel.metric != panels[index - 1].metric:
            axes.set_ylabel(fill(panel.metric.axis_label, 26))
        alike = [] if own_scales else [each for each in panels if each.metric == panel.metric]
        beside = [value for each in alike for value in each.rows["value"].drop_nulls()]
        _draw_curves(axes, panel.rows, by, panel.baselines, panel.metric.in_percent, order, beside)
        if columns > 2 and not axes.containers:
            axes.locator_params(axis="x", nbins=6)
    if same_layers and not any(axes.containers for axes in figure.axes):
        limits = [end for axes in figure.axes for end in axes.get_xlim()]
        for axes in figure.axes:
            axes.set_xlim(min(limits), max(limits))
    add_legend(figure)
    return figure


def _draw_curves(
    axes: Axes,
    rows: pl.DataFrame,
    by: str | None,
    baselines: Baselines,
    percent: bool,
    order: Sequence[str],
    beside: Sequence[float] = (),  # the values of the panels that share its scale
) -> None:
    rows = rows.drop_nulls("layer").with_columns(pl.col("value", "low", "high").cast(float))
    parts = rows.partition_by(by, maintain_order=True) if by else [rows]
    series = {str(part[by][0]) if by else "probe": part.sort("layer") for part in parts}
    known = list(dict.fromkeys([*order, *series]))
    places = {name: known.index(name) for name in series}
    as_bars = rows["layer"].n_unique() == 1
    (_draw_bars if as_bars else _draw_lines)(axes, series, places)
    every = {n: each if isinstance(each, Mapping) else {"": each} for n, each in baselines.items()}
    far = {} if as_bars else _far_below(every, [*rows["value"].drop_nulls(), *beside])
    if far:
        named = (f"{n} {level:.1%}" if percent else f"{n} {level:.3g}" for n, level in far.items())
        axes.margins(y=0.14)
        place = {"xy": (1, 0.015), "xycoords": "axes fraction", "ha": "right", "va": "bottom"}
        axes.annotate(f"↓ {', '.join(named)}", color=GREY, size=7, **place)  # type: ignore[arg-type]
    others = cycle(_BASELINE_DASHES)
    for label, own in every.items():
        dashes = ":" if label == "majority" else next(others)
        if label in far:
            continue
        look: dict[str, Any] = {"linestyle": dashes, "linewidth": 0.9}
        if len({round(level, 6) for level in own.values()}) == 1:
            axes.axhline(min(own.values()), color=GREY, label=label, gid="named", **look)
            continue
        axes.plot([], [], color="black" if as_bars else GREY, label=label, gid="named", **look)
        for at, name in enumerate(series):
            if name in own and as_bars:
                axes.plot([at - 0.45, at + 0.45], [own[name]] * 2, color="black", **look)
            elif name in own:
                axes.axhline(own[name], color=_colour(places[name]), **look)
    axes.grid(axis="y")
    axes.set_axisbelow(True)
    if percent:
        axes.yaxis.set_major_formatter(percent_tick)


def add_legend(figure: Figure, title: str | None = None) -> None:
    """One below all panels, for the lines whose gid is "named". The figure grows by its height."""
    # By gid, since matplotlib's own choice hides a label that starts with an underscore.
    lines = (line for axes in figure.axes for line in axes.lines if line.get_gid() == "named")
    room = round(LETTERS_AN_INCH * figure.get_figwidth())
    named = {fill(str(line.get_label()), room - 7): line for line in lines}
    if not named:
        return
    rows = math.ceil(len(named) / max(1, min(8, room // (max(map(len, named)) + 5))))
    wraps = sum(label.count("\n") for label in named)
    figure.set_figheight(figure.get_figheight() + 0.15 * (rows + wraps + bool(title)))
    figure.legend(
        named.values(),
        named,
        title=title,
        loc="outside lower center",
        ncols=math.ceil(len(named) / rows),
        columnspacing=1.0,
        handlelength=1.6,
        handletextpad=0.5,
    )


def dot_plot(rows: pl.DataFrame, metric: Metric, *, title: str, by: str | None = None) -> Figure:
    """A line for each `slice`, with a dot and its interval for each value of `by`."""
    slices = rows["slice"].unique(maintain_order=True).to_list()
    series = rows.partition_by(by) if by else [rows]
    width = max(COLUMN_WIDTH, 2.4 + 0.055 * max(map(len, slices)))
    figure = Figure(figsize=(width, 1 + (0.06 + 0.06 * len(series)) * max(3, len(slices))))
    axes = figure.add_subplot(title=wrapped(title, COLUMN_WIDTH), xlabel=metric.axis_label)
    for number, own in enumerate(series):
        shift = 0.7 * ((number + 0.5) / len(series) - 0.5)
        places = [slices.index(name) + shift for name in own["slice"]]
        colour, marker = _colour(number), MARKERS[number % len(MARKERS)]
        named: dict[str, Any] = {"label": own[by][0], "gid": "named"} if by else {}
        axes.hlines(places, own["low"].to_numpy(), own["high"].to_numpy(), colour, alpha=0.6)
        axes.plot(own["value"].to_numpy(), places, marker, color=colour, **named)
    if metric.chance is not None:
        axes.axvline(metric.chance, color=GREY, ls="--", lw=0.9, label="chance", gid="named")
    if metric.in_percent:
        axes.xaxis.set_major_formatter(percent_tick)
    axes.set_yticks(range(len(slices)), slices)
    axes.set_ylim(len(slices) - 0.5, -0.5)
    axes.grid(axis="x")
    add_legend(figure)
    return figure


def heat_map(
    values: NDArray[np.floating[Any]],
    metric: Metric,
    *,
    title: str,
    rows: Sequence[object],
    columns: Sequence[object],
    y_label: str,
    x_label: str,
    with_numbers: bool = True,
    marked: Collection[tuple[int, int]] = (),
    limits: tuple[float, float] | None = None,
    colours: str = SEQUENTIAL,
) -> Figure:
    """`values` is (rows, columns); NaN stays blank, and `marked` cells get a frame."""
    width = min(PAGE_WIDTH, max(COLUMN_WIDTH, 1.5 + 0.27 * len(columns)))
    figure = Figure(figsize=(width, min(9.0, max(2.3, 1.2 + 0.2 * len(rows)))))
    axes = figure.add_subplot(title=wrapped(title, width - 0.3), xlabel=x_label, ylabel=y_label)
    scale = 100 if metric.in_percent else 1
    values, (low, high) = scale * values, scale * np.array(limits) if limits else (None, None)
    image = axes.imshow(values, cmap=colours, vmin=low, vmax=high, aspect="auto")
    figure.colorbar(image, label=metric.heading, fraction=0.05, pad=0.02)
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    long_names = max(len(str(name)) for name in columns) > 3
    across, down = (1 if long_names else math.ceil(len(columns) / 33)), math.ceil(len(rows) / 70)
    names = map(str, columns[::across])
    axes.set_xticks(range(0, len(columns), across), names, **(slanted if long_names else {}))
    axes.set_yticks(range(0, len(rows), down), map(str, rows[::down]))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if with_numbers and len(columns) <= 25:
        digits = 2 if scale == 1 else 1 if len(columns) <= 10 else 0
        for row, column in np.argwhere(np.isfinite(values)):
            red, green, blue, _ = colormaps[colours](image.norm(values[row, column]))
            ink = "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 0.5 else "white"
            text = f"{values[row, column]:z.{digits}f}"
            axes.text(column, row, text, ha="center", va="center", color=ink, fontsize=6)
    for row, column in marked:
        corner = (column - 0.5, row - 0.5)
        axes.add_patch(Rectangle(corner, 1, 1, fill=False, color="black", lw=1.1, clip_on=False))
    return figure


def grid_map(grid: pl.DataFrame, metric: Metric, **look: Any) -> Figure:
    """A `heat_map` of a pivoted table, whose first column names the rows."""
    rows, *columns = grid
    values = np.column_stack([column.to_numpy() for column in columns])
    return heat_map(values, metric, rows=rows.to_list(), columns=grid.columns[1:], **look)


def head_map(
    heads: pl.DataFrame, metric: Metric, framed: Collection[tuple[int, int]], **look: Any
) -> Figure:
    """Of rows with a `layer`, a `head` and a `value`. `framed` has some layers and heads."""
    grid = heads.sort("head").pivot("head", index="layer", values="value")
    grid = grid.sort("layer", descending=True)
    marked = [(grid["layer"].index_of(layer), head - 1) for layer, head in framed]
    labels = {"y_label": "Layer (from 1)", "x_label": "Head (from 1)"}
    return grid_map(grid, metric, marked=marked, **labels, **look)


def _far_below(
    baselines: Mapping[str, Mapping[str, float]], values: Sequence[float]
) -> dict[str, float]:
    """The weaker baselines that would flatten the curves. They are named, and not drawn."""
    levels = {name: max(own.values()) for name, own in baselines.items() if own}
    if len(levels) < 2:
        return {}
    seen = [*values, max(levels.values())]
    floor = min(seen) - 2 * (max(seen) - min(seen))
    return {name: level for name, level in levels.items() if level < floor}


def _draw_lines(axes: Axes, series: Mapping[str, pl.DataFrame], places: Mapping[str, int]) -> None:
    for name, curve in series.items():
        layer, value, low, high = (curve[c].to_numpy() for c in ("layer", "value", "low", "high"))
        colour, marker = _colour(places[name]), MARKERS[places[name] % len(MARKERS)]
        every = math.ceil(len(layer) / _MOST_MARKERS) or 1
        axes.plot(
            layer, value, color=colour, marker=marker, markevery=every, label=name, gid="named"
        )
        if len(layer) == 1:
            axes.vlines(layer, low, high, color=colour, alpha=0.5, linewidth=2)
        else:
            axes.fill_between(layer, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set_xlabel("Layer")
    axes.xaxis.set_major_locator(MaxNLocator(13, steps=[1, 2, 4, 5, 10], integer=True))


def _draw_bars(axes: Axes, series: Mapping[str, pl.DataFrame], places: Mapping[str, int]) -> None:
    rows = pl.concat(series.values())
    at, colours = range(rows.height), [_colour(places[name]) for name in series]
    axes.bar(at, rows["value"].to_numpy(), 0.7, color=colours)
    axes.vlines(at, rows["low"].to_numpy(), rows["high"].to_numpy(), color="black", linewidth=1.2)
    inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    room = max(3, int(LETTERS_AN_INCH * inches / max(rows.height, 2)))
    names = [fill(name, room, break_long_words=False) for name in series]
    if any(len(line) > room for name in names for line in name.split("\n")):
        axes.set_xticks(at, series, rotation=35, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(at, names)
    margin = max(0.6, (4 - rows.height) / 2)  # so that a lone bar is no wall
    axes.set(xlabel=f"Layer {rows['layer'][0]:g}", xlim=(-margin, rows.height - 1 + margin))
    axes.tick_params(axis="x", length=0)


def percent_tick(share: float, _position: float) -> str:
    return f"{round(100 * share, 6):g}%".replace("-", "−")


def _colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]
