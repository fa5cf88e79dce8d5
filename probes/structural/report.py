"""The table and figure of `probe run structural`."""

import polars as pl
from matplotlib.figure import Figure

from features.messages import counted
from probes.shared.display.figures import draw_curves
from probes.shared.display.style import PAGE_WIDTH
from probes.shared.display.tables import decimals, join_notes, percent, with_interval
from probes.shared.result import Result

_HEADINGS = {
    "uuas": "UUAS",
    "distance_spearman": "distance Spearman",
    "root_accuracy": "root accuracy",
    "depth_spearman": "depth Spearman",
}
_IN_PER_CENT = ("uuas", "root_accuracy")


def add_report(result: Result, best_layer: int) -> None:
    """`result` holds the metrics already."""
    _add_table(result, best_layer)
    names = [f"{prefix}{name}" for name in _HEADINGS for prefix in ("", "baseline_")]
    result.add_figure("structure_by_layer", lambda: _curves(result), result.metrics(*names))


def _curves(result: Result) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 2.0))
    for axes, (name, heading) in zip(figure.subplots(1, 4), _HEADINGS.items(), strict=True):
        level = result.metrics(f"baseline_{name}")["value"][0]
        baselines = {} if level is None else {"chain": level}
        draw_curves(axes, result.metrics(name), None, baselines, name in _IN_PER_CENT)
        axes.set_title(heading[0].upper() + heading[1:])
        axes.locator_params(axis="x", nbins=6)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def _add_table(result: Result, best_layer: int) -> None:
    layers = result.metrics("uuas")["layer"].to_list()
    cells = {"layer": [*map(str, layers), "chain"]}
    for name, heading in _HEADINGS.items():
        rows = result.metrics(name, f"baseline_{name}").sort("layer", nulls_last=True)
        cells[heading] = [
            with_interval(row, percent) if name in _IN_PER_CENT else decimals(row["value"])
            for row in rows.iter_rows(named=True)
        ]
    tested, ranked = (result.metrics(name)["n"][0] for name in ("uuas", "depth_spearman"))
    marked = [(layers.index(best_layer), "layer")] if len(layers) > 1 else []
    note = join_notes(
        f"UUAS and root accuracy: in per cent with 95% intervals, on "
        f"{counted(tested, 'test sentence')} without punctuation.",
        f"Spearman: on the {ranked:,} of 5 to 50 words.",
        "* The best layer on validation data." if marked else "",
    )
    title = "Dependency trees from distances and depths"
    result.add_table("structural", title, pl.DataFrame(cells), note=note, marked=marked)
