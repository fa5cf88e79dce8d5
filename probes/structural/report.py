"""The table and figure of `probe run structural`."""

from collections.abc import Mapping
from functools import partial

import polars as pl

from features.messages import counted
from probes import Result
from probes.shared.display.figures import Panel, curve_panels
from probes.shared.display.tables import join_notes
from probes.shared.metrics import Metric

_TITLE = "Dependency trees from distances and depths"


def add_report(result: Result, scores: Mapping[str, Metric], best_layer: int) -> None:
    """`result` holds the metrics already. Each of the `scores` gets a column and a panel."""
    _add_table(result, scores, best_layer)
    result.set_finding(
        f"At layer {best_layer}, the probe finds {result.in_words(result.row('best_uuas'))} of "
        "the gold arcs (UUAS); linking neighbouring words finds "
        f"{result.amount(result.row('baseline_uuas'))}. The difference is "
        f"{result.in_words(result.row('best_uuas_gain'))}.",
        "best_uuas",
    )
    panels = []
    for name, metric in scores.items():
        level = result.row(f"baseline_{name}")["value"]
        baselines = {} if level is None else {"chain of the words": level}
        panels.append(Panel(result.metrics(name), metric, "", baselines))
    numbers = result.metrics(*scores, *(f"baseline_{name}" for name in scores))
    result.add_figure("structure_by_layer", partial(curve_panels, panels, title=_TITLE), numbers)


def _add_table(result: Result, scores: Mapping[str, Metric], best_layer: int) -> None:
    layers = result.metrics("uuas")["layer"].to_list()
    cells = {"layer": [*map(str, layers), "chain"]}
    for name, metric in scores.items():
        rows = result.metrics(name, f"baseline_{name}").sort("layer", nulls_last=True)
        show = result.with_interval if metric.in_percent else result.cell
        cells[metric.words] = [show(row) for row in rows.to_dicts()]
    tested, ranked = (result.metrics(name)["n"][0] for name in ("uuas", "depth_spearman"))
    marked = [(layers.index(best_layer), "layer")] if len(layers) > 1 else []
    note = join_notes(
        f"UUAS and root accuracy: in per cent with 95% intervals, on "
        f"{counted(tested, 'test sentence')} without punctuation.",
        f"Spearman: on the {ranked:,} of 5 to 50 words.",
        "chain: each word depends on the one before it.",
        "* The best layer on validation data." if marked else "",
    )
    result.add_table("structural", _TITLE, pl.DataFrame(cells), note=note, marked=marked)
