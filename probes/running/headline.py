"""Which of a stored run's metric rows are its answer: its scores, and its main curves."""

from typing import Any

import polars as pl

from features.store.runs import RunRecord
from probes.shared.result import METRIC_COLUMNS


def slice_names(rows: pl.DataFrame) -> list[str]:
    return [name for name in rows.columns if name not in (*METRIC_COLUMNS, "run")]


def widest(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that cover everything or, where there are none, those with the fewest slices."""
    given = (pl.col(name).is_not_null() for name in slice_names(rows))
    depth = pl.sum_horizontal(pl.lit(0), *given)
    return rows.filter(depth == depth.min()) if rows.height else rows


def main_metric(record: RunRecord, results: pl.DataFrame) -> str | None:
    """Of those by layer: the one that the finding rests on, or else the first."""
    by_layer = results.drop_nulls("layer")["metric"]
    named = record.score.get("metric", "").removeprefix("best_")
    return named if named in by_layer else next(iter(by_layer), None)


def main_curves(record: RunRecord, results: pl.DataFrame) -> pl.DataFrame:
    """A row of each curve of the main metric, that of the finding first."""
    rows = results.drop_nulls("layer").filter(metric=main_metric(record, results) or "")
    own = {name: record.score[name] for name in slice_names(rows) if name in record.score}
    named = rows.filter(**own) if own else rows.clear()
    curves = pl.concat([widest(named), widest(rows)])
    return curves.unique(["metric", *slice_names(rows)], keep="first", maintain_order=True)


def scores(record: RunRecord, results: pl.DataFrame) -> list[dict[str, Any]]:
    """Rows without a layer, for a table of runs. MLflow would show a curve's last point there."""
    plain, best = results.filter(pl.col("layer").is_null()), "best_"
    layer = widest(plain.filter(metric="best_layer"))
    rows = widest(plain.filter(metric=f"{best}{main_metric(record, results)}")).to_dicts()
    if record.score and not record.score["metric"].startswith(best):
        own = {name: value for name, value in record.score.items() if name in results}
        if own["layer"] is None:
            rows = [own, *rows]
        elif not rows:
            rows = [{"metric": "score", "layer": None, "value": own["value"]}]
            if layer.is_empty():
                rows.insert(0, {"metric": "score_layer", "layer": None, "value": own["layer"]})
    return [*layer.to_dicts(), *rows] if layer.height == 1 else rows
