"""The table of the controls that a classifying probe was asked for."""

import polars as pl

from probes.framework.result import Result
from probes.reporting.tables import percent

_IN_PER_CENT = ("accuracy", "control_accuracy", "selectivity", "untrained_accuracy", "gain")
_OF_THE_CODE = {"codelength": "{:,.0f}", "compression": "{:.2f}"}


def add_controls_table(result: Result, printed: bool = True) -> None:
    """A row per layer (and task), over all tested examples. Without controls, nothing."""
    rows = result.metrics(*_IN_PER_CENT, *_OF_THE_CODE)
    if rows["metric"].n_unique() == 1:
        return
    if "attractors" in rows:
        rows = rows.filter(pl.col("attractors").is_null())
    keys = [name for name in ("task", "layer") if name in rows]
    lines: dict[tuple[object, ...], dict[str, object]] = {}
    for row in rows.iter_rows(named=True):
        metric, value = row["metric"], row["value"]
        cell = _OF_THE_CODE[metric].format(value) if metric in _OF_THE_CODE else percent(value)
        if metric in ("selectivity", "gain"):
            cell += f" [{percent(row['low'])}, {percent(row['high'])}]"
        place = {key: row[key] for key in keys}
        lines.setdefault(tuple(place.values()), place)[metric.removesuffix("_accuracy")] = cell
    result.add_table(
        "controls",
        "Controls",
        pl.DataFrame(list(lines.values())),
        note="Accuracies in per cent, differences with paired 95% intervals, codelength in bits.",
        printed=printed,
    )
