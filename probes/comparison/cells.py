"""Each run's score in its place in a paper's table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from features import UserError
from probes.comparison.comparing import Comparison
from probes.comparison.curves import narrowed
from probes.running.naming import phrase
from probes.running.parameters import differences_in_words, parameters
from probes.running.stored import StoredRun, slice_names, widest
from probes.shared.metrics import BEST, METRIC_COLUMNS, Metric, Row


@dataclass(frozen=True, eq=False)
class Cell:
    run: StoredRun
    score: Row
    place: dict[str, str]  # in words, for each name of the rows and columns

    @property
    def metric(self) -> Metric:
        return self.run.declared[self.score["metric"]]

    @property
    def slices(self) -> dict[str, Any]:
        return {k: v for k, v in self.score.items() if k not in METRIC_COLUMNS and v is not None}

    def heading(self, names: Sequence[str]) -> str:
        return ", ".join(self.place[name] for name in names)


def cells_of(
    comparison: Comparison, names: Sequence[str], metric: str | None, where: Sequence[str]
) -> list[Cell]:
    """A name is that of an option, or of a slice such as `task`."""
    known = {*comparison.every_parameter[0], *slice_names(comparison.rows)}
    if unknown := [name for name in names if name not in known]:
        choices = ", ".join([*comparison.parameters(), *slice_names(comparison.rows)]) or "nothing"
        raise UserError(
            f"The runs have no option or slice {unknown[0]}. They differ in: {choices}."
        )
    cells: dict[tuple[str, ...], Cell] = {}
    for run, own in zip(comparison.runs, comparison.every_parameter, strict=True):
        slices = [name for name in names if _is_slice(run, name)]
        for score in _scores(run, metric, where, slices):
            place = {
                name: phrase(name, score[name])
                if name in slices
                else comparison.phrase(name, own.get(name))
                for name in names
            }
            cell = Cell(run, score, place)
            if (other := cells.setdefault(tuple(place.values()), cell)) is not cell:
                raise _both_in_one_cell(other, cell)
    return list(cells.values())


def _is_slice(run: StoredRun, name: str) -> bool:
    """`task` is both, where a run takes several. A `label` is the option, and not its classes."""
    return name in slice_names(run.rows) and isinstance(
        parameters(run.record).get(name), list | None
    )


def _scores(
    run: StoredRun, metric: str | None, where: Sequence[str], slices: Sequence[str]
) -> list[dict[str, Any]]:
    """What the run reports; or else the metric, on these slices, at the layer that it reports."""
    reported = run.reported()
    if not reported and not metric:
        raise UserError(f"The run {run.run_id} reports no score. Choose one with --metric.")
    if not (metric or where or slices):
        return reported
    name = (metric or reported[0]["metric"]).removeprefix(BEST)
    rows = narrowed(run.rows, where).filter(pl.col("metric").is_in([BEST + name, name]))
    rows = widest(rows.drop_nulls(slices) if slices else rows)
    # With folds, only `best_…` is free of the layer's choice.
    rows = rows.sort(pl.col("metric") != BEST + name, maintain_order=True)
    found: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in rows.to_dicts():
        layer = run.best_layer(row)
        layer = run.record.score.get("layer") if layer is None else layer
        if row["layer"] in (None, layer):
            at = {"layer": layer} if row["metric"].startswith(BEST) else {}
            found.setdefault(tuple(row[each] for each in slice_names(rows)), row | at)
    if not found:
        raise UserError(
            f"The run {run.run_id} has no {name} at the layer that it reports. Its metrics: "
            f"{', '.join(run.rows['metric'].unique(maintain_order=True))}."
        )
    return list(found.values())


def _both_in_one_cell(first: Cell, second: Cell) -> UserError:
    place = ", ".join(first.place.values())
    if first.run is second.run:
        by = ", ".join(k for k, v in first.slices.items() if v != second.slices.get(k))
        return UserError(
            f"The run {first.run.run_id} has several scores for the cell “{place}”. Add {by} to "
            "--rows or --columns, or choose one with --where."
        )
    how = differences_in_words(Comparison([first.run, second.run]).parameters())
    return UserError(
        f"The runs {first.run.run_id} and {second.run.run_id} are both in the cell “{place}”. They "
        f"differ in {how or 'no option'}. Add an option to --rows or --columns, choose "
        "with --where OPTION=VALUE, or delete a run with `probe runs rm`."
    )
