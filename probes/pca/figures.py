"""The figures of the pca probe."""

from functools import partial
from textwrap import shorten

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from probes.pca.colouring import LENGTH
from probes.pca.exploration import SHARES, Exploration
from probes.shared.display.figures import add_legend, percent_tick
from probes.shared.display.style import (
    COLOURS,
    COLUMN_WIDTH,
    DIVERGING,
    MARKERS,
    PAGE_WIDTH,
    SEQUENTIAL,
    wrapped,
)

_LEADING = 15
_LONGEST_CLASS = 40


def scree(explorations: list[Exploration], title: str) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 2.3))
    each, together = figure.subplots(1, 2, gridspec_kw={"wspace": 0.08})
    for number, found in enumerate(explorations):
        shares = found.shares.every
        if len(explorations) > len(COLOURS):  # too many to name by colour: from dark to light
            colour = to_hex(colormaps[SEQUENTIAL](0.95 * number / len(explorations)))
        else:
            colour = COLOURS[number]
        pcs, marker = np.arange(1, len(shares) + 1), MARKERS[number % len(MARKERS)]
        each.plot(
            pcs[:_LEADING],
            shares[:_LEADING],
            color=colour,
            marker=marker,
            label=found.name,
            gid="named",
        )
        together.plot(pcs, shares.cumsum(), color=colour, marker=marker, markevery=[0])
    each.set(title=title, xlabel="Component", ylabel="Share of the variance", ylim=(0, None))
    each.locator_params(axis="x", integer=True)
    each.yaxis.set_major_formatter(percent_tick)
    together.set(title="Added up", xlabel="Components", xscale="log", ylim=(0, 1.02))
    together.set_yticks([0, *(share / 100 for share in SHARES)], ["0%", *map("{}%".format, SHARES)])
    together.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    for axes in (each, together):
        axes.grid(axis="y")
    add_legend(figure)
    return figure


def correlation_map(found: Exploration, title: str) -> Figure:
    figure = Figure(figsize=(COLUMN_WIDTH, 2.9))
    axes = figure.add_subplot(
        title=wrapped(f"Dimensions of {title}", COLUMN_WIDTH - 0.3), xticks=[], yticks=[]
    )
    image = axes.imshow(found.correlations, cmap=DIVERGING, vmin=-1, vmax=1)
    axes.set_xlabel(f"{len(found.dimensions):,} dimensions, in clustered order")
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label="Spearman correlation", shrink=0.8, ticks=[-1, 0, 1])
    return figure


def coordinates(found: Exploration) -> dict[str, np.ndarray]:
    """Of the sampled vectors, by the name of the axis."""
    axes = {f"PC {pc}": scores for pc, scores in enumerate(found.fit.scores[found.drawn].T, 1)}
    if found.tsne is not None:
        axes |= {"t-SNE 1": found.tsne[:, 0], "t-SNE 2": found.tsne[:, 1]}
    return axes


def scatter(found: Exploration, title: str, x: str, y: str) -> Figure:
    """Along two of the `coordinates`."""
    axis, colouring = coordinates(found), found.colouring
    figure = Figure(figsize=(COLUMN_WIDTH, 2.7))
    axes = figure.add_subplot(title=wrapped(title, COLUMN_WIDTH - 0.3), xlabel=x, ylabel=y)
    dots = partial(
        axes.scatter, axis[x], axis[y], 4 if len(found.drawn) > 200 else 12, linewidths=0
    )
    if not colouring.is_numeric:
        legend, places = colouring.legend()
        dots(c=[legend[place][1] for place in places])
        for name, colour in legend:
            label = shorten(name, _LONGEST_CLASS, placeholder="…") if " " in name else name
            axes.plot([], [], "o", color=colour, markersize=4, label=label, gid="named")
        add_legend(figure, colouring.name)
        return figure
    values = colouring.values.to_numpy()
    if colouring.name == LENGTH and values.min() > 0:
        scale = LogNorm(values.min(), max(values.max(), 2 * values.min()))
        drawn, ticks = dots(c=values, cmap=SEQUENTIAL, norm=scale), LogLocator(subs=(1, 2, 5))
        bar = figure.colorbar(drawn, label="Words in the sentence", ticks=ticks, format="%d")
        bar.minorticks_off()
    else:
        inks = colormaps[SEQUENTIAL].with_extremes(bad="#C8C8C8")
        figure.colorbar(dots(c=values, cmap=inks, plotnonfinite=True), label=colouring.name)
    return figure
