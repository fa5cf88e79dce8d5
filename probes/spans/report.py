"""The tables and figures of phrase clustering."""

import math
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from features.corpora.iob import OUTSIDE
from features.messages import counted
from probes import Result
from probes.shared.display.figures import add_legend, layer_curves
from probes.shared.display.style import COLOURS, COLUMN_WIDTH, PAGE_WIDTH
from probes.shared.display.tables import Table, join_notes
from probes.shared.metrics import decimals

_NAMED_TYPES = 8  # more colours than these cannot be told apart as small dots
_UNLABELLED, _RARE = ("no label", "#B8B8B8"), ("rarer types", "#000000")
_PANELS_A_ROW = 4


def add_nmi_report(
    result: Result, spans: pl.DataFrame, task: str, clusters: int, seeds: int
) -> None:
    """NMI by layer as a table and a figure, and how many spans there are of each type."""
    rows = result.metrics("nmi")
    deviations, shuffled = (result.metrics(name)["value"] for name in ("nmi_sd", "shuffled_nmi"))
    cells = {
        "layer": rows["layer"],
        "NMI": list(map(result.with_interval, rows.to_dicts())),
        "sd of seeds": list(map(decimals, deviations)),
        "shuffled": list(map(decimals, shuffled)),
    }
    lexical = rows.filter(layer=0)["value"]
    marked = [(rows["value"].arg_max() or 0, "NMI")] if rows.height > 1 else []
    note = join_notes(
        f"{counted(spans.height, 'span')} of {spans['label'].n_unique()} types;",
        f"k = {clusters}; {counted(seeds, 'seed')}.",
        "* The best layer." if marked else "",
        "Layer 0 is the lexical baseline." if len(lexical) else "",
        "Shuffled labels give the chance level.",
    )
    title = f"Clusters of {task} against their types"
    numbers = rows.select(
        "layer", NMI="value", sd=deviations, low="low", high="high", shuffled=shuffled
    )
    result.tables["nmi"] = Table(title, pl.DataFrame(cells), note, marked, unscaled=numbers)
    result.add_table("types", "Spans by type", _counts(spans), printed=False)

    baselines = {"layer 0": lexical[0]} if len(lexical) and rows.height > 1 else {}
    baselines["shuffled labels"] = shuffled.mean()
    curve = rows.with_columns(curve=pl.lit("k-means"))

    def draw() -> Figure:
        figure = layer_curves(
            curve, result.declaration("nmi"), title=title, by="curve", baselines=baselines
        )
        figure.axes[0].set_ylim(bottom=0)
        return figure

    result.add_figure("nmi_by_layer", draw, rows)


def add_finding(result: Result, best: dict[str, Any], task: str) -> None:
    """`best` is the row of the layer with the highest NMI."""
    layer = best["layer"]
    beyond_chance = result.among(result.row("debiased_nmi", layer), result.metrics("nmi").height)
    if (beyond_chance["low"] or 0) > 0:
        text = f"At layer {layer}, the clusters match the types of {task} with an NMI of"
    else:
        text = f"No layer's clusters match the types of {task} beyond chance. "
        text += f"Layer {layer} has an NMI of"
    text += f" {result.in_words(best)}"
    for raw in result.metrics("raw_nmi").to_dicts():
        text += f", or {result.amount(raw)} with the outliers"
    shuffled = result.amount(result.row("shuffled_nmi", layer))
    result.set_finding(f"{text}; shuffled labels get {shuffled}.", "best_nmi")


def tsne_panels(points: pl.DataFrame, task: str, whole_task: pl.DataFrame) -> Figure:
    """A panel for each layer of `points` (layer, label, x, y), with one legend.

    The colours go by all the corpus's spans, so that a type has the same in every run.
    """
    panels = points.partition_by("layer", maintain_order=True)
    colours, legend = _colours(panels[0], whole_task)
    columns, rows = min(len(panels), _PANELS_A_ROW), math.ceil(len(panels) / _PANELS_A_ROW)
    width = COLUMN_WIDTH if columns == 1 else PAGE_WIDTH
    figure = Figure(figsize=(width, rows * (width / columns + 0.15) + 0.35))
    figure.suptitle(f"t-SNE of {task}, by type", x=0.005, ha="left", size=8.5)
    size = min(12, 16_000 / columns / panels[0].height)
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number, xticks=[], yticks=[], box_aspect=1)
        axes.set_title(f"Layer {panel['layer'][0]}", size=8)
        axes.spines[:].set(visible=True, color="#CCCCCC")
        # In the order of the draw, so that no type covers another.
        inks = [colours[label] for label in panel["label"]]
        axes.scatter(panel["x"], panel["y"], s=size, c=inks, linewidths=0)
    for name, ink in legend:
        axes.plot([], [], "o", color=ink, markersize=4, label=name, gid="named")
    add_legend(figure)
    return figure


def _colours(
    spans: pl.DataFrame, whole_task: pl.DataFrame
) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """Each label's colour, and the legend's names and colours."""
    labels = set(spans["label"])
    types = [label for label in _counts(whole_task)["type"] if label != OUTSIDE]
    named = dict(zip(types[:_NAMED_TYPES], COLOURS, strict=False))
    legend = [(label, colour) for label, colour in named.items() if label in labels]
    if labels - {*named, OUTSIDE}:
        legend.append(_RARE)
    if OUTSIDE in labels:
        legend.append(_UNLABELLED)
    return dict.fromkeys(labels, _RARE[1]) | named | {OUTSIDE: _UNLABELLED[1]}, legend


def _counts(spans: pl.DataFrame) -> pl.DataFrame:
    counts = spans.group_by(type="label").len("spans")
    return counts.sort("spans", "type", descending=[True, False])
