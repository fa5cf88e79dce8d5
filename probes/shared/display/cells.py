"""Metric rows as the cells of a table."""

from collections.abc import Callable
from typing import Any

from probes.shared.display.tables import percent


def decimals(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def with_interval(row: dict[str, Any], show: Callable[[float | None], str] = percent) -> str:
    """A metric row as `value [low, high]`."""
    interval = "" if row["low"] is None else f" [{show(row['low'])}, {show(row['high'])}]"
    return show(row["value"]) + interval
