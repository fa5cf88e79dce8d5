"""One sentence's attention tree: as a table, an arc diagram, an attention map and CoNLL-U."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path

from probes import Result
from probes.shared.display.figures import heat_map
from probes.shared.display.style import COLOURS, COLUMN_WIDTH, GREY
from probes.shared.metrics import Metric
from probes.shared.statistics.arrays import Array

_LETTER_WIDTH, _GAP, _LEVEL_HEIGHT = 0.07, 0.2, 0.2  # inches


def add_tree(
    result: Result,
    words: list[str],
    heads: Array,
    attention: Array,
    *,
    layer: int,
    head: int,
    weights: str,
) -> None:
    """`heads` (words,) counts from 1, with 0 for the root; `attention` is (words, words)."""
    place, ids = f"layer {layer}, head {head}", np.arange(1, len(words) + 1)
    arcs = pl.DataFrame(
        {
            "word_id": pl.Series(ids, dtype=pl.Int32),
            "form": words,
            "parent": pl.Series(heads, dtype=pl.Int32),
            "attention": np.where(heads > 0, attention[ids - 1, heads - 1], np.nan),
        },
        nan_to_null=True,
    )
    result.add_rows(
        "arcs", arcs.select(pl.lit(layer).alias("layer"), pl.lit(head).alias("head"), pl.all())
    )
    title = f"The tree of {place} ({weights} attention)"
    parents = pl.Series("parent's form", [words[at - 1] if at else "(root)" for at in heads])
    cells = arcs.rename({"word_id": "id", "form": "word"}).insert_column(3, parents)
    result.add_table("tree", title, cells, note=f"Parents in order: {' '.join(map(str, heads))}")
    root = words[heads.argmin()]
    text = f"The best tree of {place} has the root {root!r}. One sentence is no evidence."
    result.set_finding(text, "tree_weight", layer=layer, head=head)
    result.add_figure("arc_diagram", lambda: _arc_diagram(arcs, title), arcs)
    result.add_file("tree.conllu", _conllu(words, heads, place))

    draw = partial(
        heat_map,
        attention,
        Metric("attention"),
        title=f"Attention of {place}; framed: the tree",
        rows=words,
        columns=words,
        y_label="Attending word",
        x_label="Attended word",
        marked=[(word, parent - 1) for word, parent in enumerate(heads) if parent],
        limits=(0, float(attention.max()) or 1),
    )
    numbers = {
        "word_id": ids.repeat(len(ids)),
        "attended_word_id": np.tile(ids, len(ids)),
        "attention": attention.ravel(),
    }
    result.add_figure("attention_map", draw, pl.DataFrame(numbers))


def _conllu(words: list[str], heads: Array, place: str) -> str:
    lines = [f"# text = {' '.join(words)}", f"# attention = {place}"] + [
        f"{number}\t{word}\t_\t_\t_\t_\t{parent}\t{'dep' if parent else 'root'}\t_\t_"
        for number, (word, parent) in enumerate(zip(words, heads, strict=True), start=1)
    ]
    return "\n".join(lines) + "\n\n"


def _arc_diagram(arcs: pl.DataFrame, title: str) -> Figure:
    """Arrows point from parent to dependent, as in Universal Dependencies. The unit is the inch."""
    widths = np.array([_LETTER_WIDTH * len(form) + _GAP for form in arcs["form"]])
    centres, levels = widths.cumsum() - widths / 2, _levels(arcs["parent"].to_list())
    top = _LEVEL_HEIGHT * (max(levels.values(), default=0) + 0.6)
    width = max(COLUMN_WIDTH, widths.sum())
    figure = Figure(figsize=(width, top + 0.7))
    axes = figure.add_subplot(title=title, xlim=(0, width), ylim=(-0.2, top + 0.15))
    axes.set_axis_off()
    backing = {"facecolor": "white", "linewidth": 0, "pad": 0.3}  # other arcs pass behind a label
    label: dict[str, Any] = {"ha": "center", "fontsize": 6, "color": GREY, "bbox": backing}
    for word, (_, form, parent, attention) in enumerate(arcs.rows()):
        end = centres[word]
        axes.text(end, -0.13, form, ha="center", va="baseline", fontsize=9)
        if parent:
            start = centres[parent - 1] + 0.05 * np.sign(end - centres[parent - 1])
            height = _LEVEL_HEIGHT * levels[word]
            # A Bézier curve rises to three quarters of its handles' height.
            corners = [(start, 0), (start, height / 0.75), (end, height / 0.75), (end, 0)]
            path = Path(corners, [Path.MOVETO, *[Path.CURVE4] * 3])
            axes.text((start + end) / 2, height + 0.015, f"{attention:.3f}", va="bottom", **label)
        else:
            path = Path([(end, top), (end, 0)])
            axes.text(end, top + 0.015, "root", va="bottom", **label)
        colour = COLOURS[0] if parent else GREY
        axes.add_patch(
            FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=7, color=colour, lw=0.9)
        )
    return figure


def _levels(heads: list[int]) -> dict[int, int]:
    """How high each dependent's arc is drawn: above every shorter arc that it overlaps."""
    spans = {word: sorted((word, parent - 1)) for word, parent in enumerate(heads) if parent}
    levels: dict[int, int] = {}
    skyline = np.zeros(len(heads), int)  # over the gap after each word
    for word, (left, right) in sorted(spans.items(), key=lambda arc: arc[1][1] - arc[1][0]):
        skyline[left:right] = levels[word] = int(skyline[left:right].max()) + 1
    return levels
