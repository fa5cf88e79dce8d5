"""The table and figure of `probe run structural`."""

import polars as pl
from matplotlib.figure import Figure

from features.messages import counted
from probes.shared.display.figures import add_legend, draw_curves
from probes.shared.display.style import PAGE_WIDTH
from probes.shared.display.tables import decimals, in_words, join_notes, percent, with_interval
from probes.shared.result import Result

_HEADINGS = {
    "uuas": "UUAS",
    "distance_spearman": "distance Spearman",
    "root_accuracy": "root accuracy",
    "depth_spearman": "depth Spearman",
}
_TITLE = "Dependency trees from distances and depths"
_IN_PER_CENT = ("uuas", "root_accuracy")


def add_report(result: Result, best_layer: int) -> None:
    """`result` holds the metrics already."""
    _add_table(result, best_layer)
    best, chain = (
        result.metrics(name).row(0, named=True) for name in ("best_uuas", "baseline_uuas")
    )
    result.set_finding(
        f"At layer {best_layer}, the distances give {in_words(best)} of the trees' arcs (UUAS); "
        f"a chain of the words gives {percent(chain['value'])}%.",
        "best_uuas",
    )
    names = [f"{prefix}{name}" for name in _HEADINGS for prefix in ("", "baseline_")]
    result.add_figure("structure_by_layer", lambda: _curves(result), result.metrics(*names))


def _curves(result: Result) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 2.0))
    for axes, (name, heading) in zip(figure.subplots(1, 4), _HEADINGS.items(), strict=True):
        level = result.metrics(f"baseline_{name}")["value"][0]
        baselines = {} if level is None else {"chain of the words": level}
        draw_curves(axes, result.metrics(name), None, baselines, name in _IN_PER_CENT)
        axes.set_title(heading[0].upper() + heading[1:])
        if result.metrics(name).height > 1:
            axes.locator_params(axis="x", nbins=6)
    figure.suptitle(_TITLE, x=0.005, ha="left", size=8.5)
    add_legend(figure)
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
        "chain: each word hangs from the one before it.",
        "* The best layer on validation data." if marked else "",
    )
    result.add_table("structural", _TITLE, pl.DataFrame(cells), note=note, marked=marked)
