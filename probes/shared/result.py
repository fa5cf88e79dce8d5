"""What a probe gives back: tidy metric rows, each item's score, tables, figures and files."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from features import Corpus, UserError
from features.query.catalogue import RESERVED_VIEWS
from features.store.runs import ITEM_IDS
from probes.shared.display.tables import Table
from probes.shared.metrics import BEST, COMMON, METRIC_COLUMNS, Metric, Row
from probes.shared.statistics.intervals import Estimate, difference_interval, mean_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Slice = str | float | None
_CANDIDATES = "picked from"  # in a row whose interval is corrected for a choice
_FILE_NAME = re.compile(r"\w[\w.-]*")
_KEYS_OF_A_RUN = (
    *("run_id", "probe", "model", "corpus"),
    *("finding", "warnings", "notices", "metrics", "artifacts"),
)


class Result:
    """A probe adds to it. Its attributes are for what publishes it."""

    def __init__(self, declared: Mapping[str, Metric] | None = None) -> None:
        self.declared = {**COMMON, **(declared or {})}
        self.tables: dict[str, Table] = {}
        self.figures: dict[str, tuple[Callable[[], Figure], pl.DataFrame]] = {}
        self.files: dict[str, Callable[[], str | bytes]] = {}
        self.facts: dict[str, Any] = {}
        self.finding = ""
        self.score: dict[str, Any] = {}  # the metric row that the finding rests on
        self.other_corpora: dict[str, tuple[str, str]] = {}  # as in a RunRecord
        self.probes: list[bytes] = []  # the fitted ones, as their files
        self.output = pl.DataFrame()  # the user's own rows, for `Probe.output_file`
        self.item_scores: list[pl.DataFrame] = []
        self._metrics: dict[tuple[Any, ...], dict[str, Any]] = {}
        self._estimates: dict[tuple[Any, ...], Estimate] = {}  # under the same keys
        self._views: dict[str, list[pl.DataFrame]] = {}

    @property
    def views(self) -> dict[str, pl.DataFrame]:
        """The rows that were added to each SQL view."""
        return {
            name: pl.concat(parts, how="diagonal_relaxed") for name, parts in self._views.items()
        }

    @property
    def main_artifact(self) -> str | None:
        """The first page, or else the first figure."""
        pages = [name for name in self.files if name.endswith(".html")]
        return next(iter([*pages, *(f"{name}.png" for name in self.figures)]), None)

    @property
    def printed_tables(self) -> list[str]:
        return [name for name, table in self.tables.items() if table.printed]

    def declaration(self, metric: str) -> Metric:
        """A metric that nobody declared is a plain number, called by its name."""
        name = metric if metric in self.declared else metric.removeprefix(BEST)
        return self.declared.get(name) or Metric(metric.replace("_", " "))

    def add_metric(
        self,
        metric: str,
        value: float | Estimate | None,
        *,
        layer: int | None = None,
        low: float | None = None,
        high: float | None = None,
        n: int | None = None,
        **slices: Slice,
    ) -> None:
        """One row. Metric, layer and slices identify it; None or NaN means undefined."""
        if layer is not None and layer % 1:
            raise UserError(f"A metric's layer is a whole number; got {layer}. Make it a slice.")
        layer = None if layer is None else int(layer)
        key = _key(metric, layer, slices)
        if key in self._metrics:
            raise UserError(f"The metric row {key} was added twice. Tell them apart by a slice.")
        if isinstance(value, Estimate):
            n = value.n
        else:
            value = Estimate(math.nan if value is None else value, low, high, n or 0)
        self._estimates[key] = value
        place = {"metric": metric, "layer": layer, **_given(slices)}
        count = None if n is None else int(n)
        self._metrics[key] = place | self._numbers(metric, value) | {"n": count}

    def add_mean(
        self,
        metric: str,
        values: ArrayLike,
        groups: ArrayLike | None,
        /,
        *,
        layer: int | None = None,
        **slices: Any,
    ) -> None:
        """The mean of the items' `values`, with the interval that the metric declares."""
        declared = self.declaration(metric)
        if declared.interval == "bonett-price":
            estimate = difference_interval(values, groups)
        elif declared.interval == "wilson":
            estimate = mean_interval(values, groups, is_proportion=True)
        else:
            estimate = mean_interval(values, groups, is_proportion=False).within(declared.range)
        self.add_metric(metric, estimate, layer=layer, **slices)

    def add_item_scores(
        self,
        metric: str,
        items: pl.DataFrame,
        scores: ArrayLike,
        *,
        out_of: ArrayLike | None = None,
        layer: int | None = None,
        corpus: Corpus | None = None,
    ) -> None:
        """The score of each tested item, on which `probe compare` pairs two runs.

        The metric is their mean, or with `out_of` the ratio of the two sums. Give `corpus` if the
        items' ids belong to another than the run's.
        """
        if "sentence_id" not in items:
            raise UserError("Item scores need the column sentence_id, by which they are paired.")
        known = items.select(name for name in ITEM_IDS if name in items)
        self.item_scores.append(
            known.with_columns(
                score=np.asarray(scores, np.float64),
                out_of=None if out_of is None else np.asarray(out_of, np.float64),
                metric=pl.lit(metric),
                layer=layer,
                corpus=pl.lit(corpus and corpus.name),
                corpus_hash=pl.lit(corpus and corpus.hash),
            )
        )

    def metrics(self, *names: str) -> pl.DataFrame:
        """The rows so far, of all metrics or of those named."""
        rows = list(self._metrics.values())
        frame = pl.DataFrame(rows, schema_overrides=METRIC_COLUMNS, infer_schema_length=None)
        frame = frame if rows else METRIC_COLUMNS.to_frame()
        numbers = ["value", "low", "high", "n"]
        frame = frame.select(pl.exclude(numbers), *numbers)
        return frame.filter(pl.col("metric").is_in(names)) if names else frame

    def row(self, metric: str, layer: int | None = None, **slices: Slice) -> dict[str, Any]:
        """The one row of a metric at this layer and slice."""
        if (key := _key(metric, layer, slices)) not in self._metrics:
            raise UserError(f"There is no metric row {key}. Add that row first.")
        return dict(self._metrics[key])

    def among(self, row: Row, candidates: int) -> dict[str, Any]:
        """A metric row with its interval widened, as one of several that a finding picks from."""
        widened = self._estimates[_key_of(row)].among(candidates)
        return {**row, **self._numbers(row["metric"], widened), _CANDIDATES: candidates}

    def pick(self, rows: pl.DataFrame, lowest: bool = False) -> dict[str, Any]:
        """The highest of some `metrics` rows, with an interval that allows for that choice.

        It is not needed where other data than the tested ones made the choice.
        """
        ranked = rows.sort("value", descending=not lowest, nulls_last=True, maintain_order=True)
        return self.among(ranked.row(0, named=True), rows.height)

    def cell(self, row: Row) -> str:
        return self.declaration(row["metric"]).cell(row["value"])

    def amount(self, row: Row) -> str:
        return self.declaration(row["metric"]).amount(row["value"])

    def with_interval(self, row: Row) -> str:
        return self.declaration(row["metric"]).with_interval(row)

    def in_words(self, row: Row) -> str:
        estimate, remarks = self._estimates.get(_key_of(row)), []
        if estimate and estimate.groups and estimate.groups < estimate.n:
            remarks.append(f"{estimate.groups:,} independent groups")
        if row.get(_CANDIDATES, 1) > 1:
            remarks.append(f"corrected for picking one of {row[_CANDIDATES]:,}")
        return self.declaration(row["metric"]).in_words(row, *remarks)

    def set_finding(
        self, text: str, metric: str | None = None, *, layer: int | None = None, **slices: Slice
    ) -> None:
        """The answer in one sentence, with its interval and baseline. It is printed first.

        `metric`, `layer` and `slices` name the row that the sentence rests on. MLflow's table
        shows it as the run's score, and its curve over the layers is the run's main one.
        """
        self.score = self.row(metric, layer, **slices) if metric else {}
        self.finding = text

    def add_table(
        self,
        name: str,
        title: str,
        cells: pl.DataFrame,
        *,
        note: str = "",
        marked: Collection[tuple[int, str]] = (),
        printed: bool = True,
    ) -> None:
        """A table for the terminal, also saved as CSV, Markdown and LaTeX."""
        self.tables[_file_name(name)] = Table(title, cells, note, marked, printed)

    def add_figure(
        self, name: str, figure: "Figure | Callable[[], Figure]", numbers: pl.DataFrame
    ) -> None:
        """A figure, saved as PNG and PDF, with the numbers that it shows as CSV.

        A function that makes the figure is called only when the result is published.
        """
        self.figures[_file_name(name)] = (figure if callable(figure) else lambda: figure, numbers)

    def add_file(self, name: str, content: str | bytes | Callable[[], str | bytes]) -> None:
        """Any other artifact. A function is called only when the result is published."""
        self.files[_file_name(name)] = content if callable(content) else lambda: content

    def add_fact(self, name: str, value: Any) -> None:
        """One more top-level key for the object that --json prints. `value` is plain JSON data."""
        if name in _KEYS_OF_A_RUN:
            raise UserError(f"Every run's JSON has the key {name} already. Rename your fact.")
        self.facts[name] = value

    def add_rows(self, view: str, rows: pl.DataFrame, corpus: Corpus | None = None) -> None:
        """Rows for a SQL view, such as `predictions`. It adds run_id, probe, model and corpus.

        Give `corpus` if the rows' ids belong to another corpus than the run's.
        """
        if taken := {"run_id", "probe", "model", "corpus"}.intersection(rows.columns):
            raise UserError(f"The view {view} adds the column {min(taken)} itself. Rename yours.")
        if corpus:
            key = f"{view}/{corpus.name}" if "test_corpus" in rows else view
            self.other_corpora[key] = (corpus.name, corpus.hash)
        if not re.fullmatch(r"[a-z][a-z0-9_]*", view):
            raise UserError(f"A view's name takes a-z, 0-9 and '_'; got {view!r}.")
        if view in RESERVED_VIEWS:
            raise UserError(f"The view {view} is the store's own. Give yours another name.")
        self._views.setdefault(view, []).append(rows)

    def _numbers(self, metric: str, estimate: Estimate) -> dict[str, float | None]:
        shown = estimate.clipped(self.declaration(metric).range)
        return {name: _finite(getattr(shown, name)) for name in ("value", "low", "high")}


def _key_of(row: Row) -> tuple[Any, ...]:
    slices = {name: row[name] for name in row if name not in (*METRIC_COLUMNS, _CANDIDATES)}
    return _key(row["metric"], row.get("layer"), slices)


def _key(metric: str, layer: int | None, slices: Mapping[str, Slice]) -> tuple[Any, ...]:
    return (metric, layer, *sorted(_given(slices).items()))


def _given(slices: Mapping[str, Slice]) -> dict[str, str | float]:
    return {name: _slice(name, value) for name, value in slices.items() if value is not None}


def _slice(name: str, value: str | float) -> str | float:
    if isinstance(value, str):
        return value
    if not math.isfinite(value):
        raise UserError(f"The slice {name} takes text or a finite number; got {value}.")
    # By way of its digits, so that a float32's 0.1 stays 0.1.
    return float(str(value)) if value % 1 else int(value)


def _finite(number: Any) -> float | None:
    return None if number is None or not math.isfinite(number) else float(number)


def _file_name(name: str) -> str:
    if not _FILE_NAME.fullmatch(name):
        raise UserError(
            f"An artifact's name takes letters, digits, '_', '-' and '.'; got {name!r}."
        )
    return name
