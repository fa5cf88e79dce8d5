"""What a metric is. Findings, tables, MLflow and `probe compare` take all they know from here."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import polars as pl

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
Interval = Literal["wilson", "bonett-price", "student", "jackknife", "binomial", "seeds"]
Row = Mapping[str, Any]  # metric, layer, the slices, value, low, high, n

# `best_X` is the metric X at the layer `best_layer`, and shares its declaration.
BEST, BEST_LAYER = "best_", "best_layer"


def slice_text(value: str | float) -> str:
    """1 is "1", also where 0.5 has made its column one of floats."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def percent(value: float | None) -> str:
    """A proportion as a table cell, in per cent."""
    return "–" if value is None or value != value else f"{100 * value:.1f}"


def decimals(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


@dataclass(frozen=True)
class Metric:
    words: str  # its name within a sentence: "accuracy", "UUAS"
    unit: str = ""  # "%" and "points" are stored as proportions, and shown times 100
    range: tuple[float | None, float | None] = (None, None)
    # How `low` and `high` come about. "seeds" is the range over the seeds; the rest cover 95%.
    interval: Interval | None = None
    chance: float | None = None  # what a guess scores, where that is the same on any data
    baseline_of: str | None = None  # the metric under whose curve it is drawn as a level
    featured: bool = False  # whether `probe compare` draws it beside the run's main metric
    paired_at: str = ""  # for a paired test's note: at which layer the items are scored

    @classmethod
    def read(cls, fields: Mapping[str, Any]) -> Self:
        """From a run's record, where JSON has made a list of the range."""
        return cls(**{**fields, "range": tuple(fields.get("range", cls.range))})

    @property
    def in_percent(self) -> bool:
        return self.unit in ("%", "points")

    @property
    def title(self) -> str:
        return self.words[:1].upper() + self.words[1:]

    @property
    def heading(self) -> str:
        """`Accuracy (%)`."""
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def axis_label(self) -> str:
        """An axis in per cent says so at its ticks."""
        return self.title if self.in_percent else self.heading

    def cell(self, value: float | None) -> str:
        """`81.2`."""
        return percent(value) if self.in_percent else decimals(value)

    def with_interval(self, row: Row) -> str:
        """`81.2 [80.1, 82.3]`."""
        value = self.cell(row["value"])
        return value if row["low"] is None else f"{value} [{', '.join(self._ends(row))}]"

    def amount(self, value: float | None) -> str:
        """`81.2%`, `2.0 points`, `0.914`."""
        if value is None:
            return "undefined"
        space = "" if self.unit in ("", "%") else " "
        return self.cell(value) + space + self.unit

    def in_words(self, row: Row, *remarks: str) -> str:
        """`81.2% (95% interval 80.1 to 82.3)`, with any `remarks` on the interval."""
        amount = self.amount(row["value"])
        if row["low"] is None:
            return amount
        ends = " to ".join(self._ends(row))
        if self.interval == "seeds":
            return f"{amount} ({ends} over the seeds)"
        return f"{amount} ({'; '.join([f'95% interval {ends}', *remarks])})"

    def _ends(self, row: Row) -> tuple[str, str]:
        """An end that stops short of 100% or of zero is not rounded to it."""
        low, high = self.cell(row["low"]), self.cell(row["high"])
        if self.unit == "%" and low == "0.0" and row["low"] > 0:
            low = "<0.1"
        if self.unit == "%" and high == "100.0" and row["high"] < 1:
            high = ">99.9"
        return low, high


# The usual kinds. A `gain` is the paired difference of two proportions.
proportion = partial(Metric, unit="%", range=(0, 1), interval="wilson")
gain = partial(Metric, unit="points", range=(-1, 1), interval="bonett-price")
mean = partial(Metric, interval="student")
correlation = partial(Metric, range=(-1, 1), interval="jackknife")

AT_BEST_LAYER = "Each run, or each of its folds, at the layer that validation chose."

# These names mean the same in every probe, a user's too, unless it declares them otherwise.
COMMON = {
    "accuracy": proportion("accuracy", paired_at=AT_BEST_LAYER),
    "majority": proportion("majority", baseline_of="accuracy"),
    "auroc": Metric("AUROC", range=(0, 1), interval="jackknife", chance=0.5),
    "r2": Metric("R²", range=(None, 1), interval="jackknife", chance=0),
    "lm_accuracy": proportion("the model's own accuracy"),
    "lens_accuracy": proportion("accuracy through the lens"),
}
