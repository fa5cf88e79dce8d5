"""The figures of the pca probe."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from probes.pca.exploration import SHARES, Exploration
from probes.shared.display.style import (
    COLOURS,
    COLUMN_WIDTH,
    DIVERGING,
    MARKERS,
    PAGE_WIDTH,
    SEQUENTIAL,
)

_LEADING = 15


def scree(explorations: list[Exploration], title: str) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 2.4))
    each, together = figure.subplots(1, 2, gridspec_kw={"wspace": 0.08})
    for number, found in enumerate(explorations):
        shares, colour = found.fit.shares, COLOURS[number % len(COLOURS)]
        pcs, marker = np.arange(1, len(shares) + 1), MARKERS[number % len(MARKERS)]
        each.plot(pcs[:_LEADING], shares[:_LEADING], color=colour, marker=marker, label=found.name)
        together.plot(pcs, shares.cumsum(), color=colour, marker=marker, markevery=[0])
    each.set(title=title, xlabel="Component", ylabel="Share of the variance", ylim=(0, None))
    each.locator_params(axis="x", integer=True)
    each.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    together.set(title="Added up", xlabel="Components", xscale="log", ylim=(0, 1.02))
    together.set_yticks([0, *(share / 100 for share in SHARES)], ["0%", *map("{}%".format, SHARES)])
    together.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    for axes in (each, together):
        axes.grid(axis="y")
    figure.legend(loc="outside right center")
    return figure


def neuron_map(found: Exploration, title: str) -> Figure:
    figure = Figure(figsize=(COLUMN_WIDTH, 2.9))
    axes = figure.add_subplot(title=f"Neurons of {title}", xticks=[], yticks=[])
    image = axes.imshow(found.correlations, cmap=DIVERGING, vmin=-1, vmax=1)
    axes.set_xlabel(f"{len(found.neurons):,} neurons, in clustered order")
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
    """Along two of the `coordinates`, coloured by sentence length."""
    axis = coordinates(found)
    figure = Figure(figsize=(COLUMN_WIDTH, 2.7))
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y)
    lengths = found.rows["length"].to_numpy()[found.drawn]
    scale = LogNorm(lengths.min(), max(lengths.max(), 2 * lengths.min()))
    size = 4 if len(lengths) > 200 else 12
    dots = axes.scatter(axis[x], axis[y], size, lengths, cmap=SEQUENTIAL, norm=scale, linewidths=0)
    ticks = LogLocator(subs=(1, 2, 5))
    figure.colorbar(dots, label="Words in the sentence", ticks=ticks, format="%d").minorticks_off()
    return figure
