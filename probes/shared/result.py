"""What a probe gives back: tidy metric rows, tables, figures and files."""

import math
import re
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import polars as pl

from features.errors import UserError
from probes.shared.display.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from features.store.corpus import Corpus
    from probes.shared.classifiers.fitted import Fitted
    from probes.shared.statistics.intervals import Estimate

METRIC_COLUMNS = pl.Schema(
    {
        "metric": pl.String,
        "layer": pl.Int32,
        "value": pl.Float64,
        "low": pl.Float64,
        "high": pl.Float64,
        "n": pl.Int64,
    }
)
_FILE_NAME = re.compile(r"\w[\w.-]*")
# The built-in views that no probe adds rows to.
_VIEWS_OF_THE_STORE = (
    *("sentences", "words", "cells", "examples", "left_out"),
    *("feature_sets", "activations", "labelled_activations", "token_scores"),
    *("runs", "results", "errors"),
)
_KEYS_OF_A_RUN = (
    *("run_id", "probe", "model", "corpus"),
    *("finding", "warnings", "notices", "metrics", "artifacts"),
)


class Result:
    """A probe adds to it. Its attributes are for what publishes it."""

    def __init__(self) -> None:
        self.tables: dict[str, Table] = {}
        self.figures: dict[str, tuple[Callable[[], Figure], pl.DataFrame]] = {}
        self.files: dict[str, Callable[[], str | bytes]] = {}
        self.facts: dict[str, Any] = {}
        self.finding = ""
        self.score: dict[str, Any] = {}  # the metric row that the finding rests on
        self.other_corpora: dict[str, tuple[str, str]] = {}  # as in a RunRecord
        self.probes: list[Fitted] = []
        self._metrics: dict[tuple[Any, ...], dict[str, Any]] = {}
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

    def add_metric(
        self,
        metric: str,
        value: "float | Estimate | None",
        *,
        layer: int | None = None,
        low: float | None = None,
        high: float | None = None,
        n: int | None = None,
        **slices: str | float | None,
    ) -> None:
        """One row. Metric, layer and slices identify it; None or NaN means undefined."""
        if value is not None and hasattr(value, "low"):
            value, low, high, n = value.value, value.low, value.high, value.n  # type: ignore[union-attr]
        if layer is not None and layer % 1:
            raise UserError(f"A metric's layer is a whole number; got {layer}. Make it a slice.")
        layer = None if layer is None else int(layer)
        given = {name: _slice(name, part) for name, part in slices.items() if part is not None}
        key = (metric, layer, *sorted(given.items()))
        if key in self._metrics:
            raise UserError(f"The metric row {key} was added twice. Tell them apart by a slice.")
        numbers = {"value": _finite(value), "low": _finite(low), "high": _finite(high)}
        count = None if n is None else int(n)
        self._metrics[key] = {"metric": metric, "layer": layer, **given, **numbers, "n": count}

    def metrics(self, *names: str) -> pl.DataFrame:
        """The rows so far, of all metrics or of those named."""
        rows = list(self._metrics.values())
        frame = pl.DataFrame(rows, schema_overrides=METRIC_COLUMNS, infer_schema_length=None)
        frame = frame if rows else METRIC_COLUMNS.to_frame()
        numbers = ["value", "low", "high", "n"]
        frame = frame.select(pl.exclude(numbers), *numbers)
        return frame.filter(pl.col("metric").is_in(names)) if names else frame

    def set_finding(
        self,
        text: str,
        metric: str | None = None,
        *,
        layer: int | None = None,
        **slices: str | float | None,
    ) -> None:
        """The answer in one sentence, with its interval and baseline. It is printed first.

        `metric`, `layer` and `slices` name the row that the sentence rests on. MLflow's table
        shows it as the run's score, and its curve over the layers is the run's main one.
        """
        given = {name: _slice(name, part) for name, part in slices.items() if part is not None}
        key = (metric, layer, *sorted(given.items()))
        if metric is not None and key not in self._metrics:
            raise UserError(f"The finding rests on the metric row {key}. Add that row first.")
        self.finding = text
        self.score = dict(self._metrics[key]) if metric else {}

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

    def add_rows(self, view: str, rows: pl.DataFrame, corpus: "Corpus | None" = None) -> None:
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
        if view in _VIEWS_OF_THE_STORE:
            raise UserError(f"The view {view} is the store's own. Give yours another name.")
        self._views.setdefault(view, []).append(rows)


def slice_text(value: str | float) -> str:
    """1 is "1", also where 0.5 has made its column one of floats."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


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
