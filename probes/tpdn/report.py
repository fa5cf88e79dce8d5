"""Role schemes by layer: the tables and figures of the tensor product decomposition."""

from collections.abc import Callable
from typing import Any

import polars as pl

from probes import Result
from probes.shared.curves import add_curves
from probes.shared.display.tables import join_notes
from probes.shared.metrics import percent
from probes.tpdn.roles import SCHEMES

_SHORT = {"left-to-right": "L to R", "right-to-left": "R to L", "bag-of-words": "bag"}


def add_role_schemes(result: Result, fit: str, seeds: int) -> None:
    method = "kernel ridge" if fit == "ridge" else "the network"
    if seeds > 1:
        method += f" ({seeds} seeds)"
    _add_errors(result, fit, method)
    _add_explained(result, fit, method)
    r2 = result.metrics("r2").select("layer", "scheme", "value", "low", "high", "n")
    title = f"Variance explained by role schemes, fitted by {method}"
    look = {"by": "scheme", "baselines": {"training mean": 0}, "order": SCHEMES}
    add_curves(result, f"r2_by_layer_{fit}", r2, "r2", title, **look)
    _state_finding(result)


def _state_finding(result: Result) -> None:
    """About the last layer, since no validation chooses one."""
    best = result.pick(result.metrics("r2").filter(pl.col("layer") == pl.col("layer").max()))
    layer, scheme = best["layer"], best["scheme"]
    text = f"At layer {layer}, {scheme} roles explain {result.in_words(best)} of the variance"
    for lead in result.metrics("lead").filter(layer=layer).to_dicts():
        clear = f"{result.amount(lead)} more than the next scheme"
        text += f": {clear if _is_clear(lead) else 'not clearly more than the next scheme'}"
    result.set_finding(f"{text}.", "r2", layer=layer, scheme=scheme)


def _add_errors(result: Result, fit: str, method: str) -> None:
    # Raw errors differ by orders of magnitude between models, so they are shown to 4 digits.
    def show(error: float) -> str:
        return f"{1000 * error:#.4g}" if error < 1 else f"{1000 * error:,.0f}"

    lines, marked = _by_layer(result, "mse", show)
    for line, error in zip(lines, result.metrics("baseline_mse")["value"], strict=True):
        line["mean"] = show(error)
    title = f"Mean squared error × 1000 on test sentences, fitted by {method}"
    note = join_notes("* The best scheme." if marked else "", "mean: predicting the training mean.")
    result.add_table(
        f"mse_{fit}", title, pl.DataFrame(lines), note=note, marked=marked, printed=False
    )


def _add_explained(result: Result, fit: str, method: str) -> None:
    lines, marked = _by_layer(result, "r2", percent)
    leads = result.metrics("lead").rows(named=True)
    for line, lead in zip(lines, leads, strict=False):
        line["lead [95%]"] = result.with_interval(lead) + ("" if _is_clear(lead) else "†")
    unseen = result.metrics("unseen_roles")["scheme", "value"].rows()
    lines.append(
        {"layer": "unseen roles"} | {_SHORT.get(name, name): percent(v) for name, v in unseen}
    )
    unclear = "† The paired interval includes zero: too little data to name a winner."
    note = join_notes(
        "* The best scheme; lead: its advantage over the next." if leads else "",
        "" if all(map(_is_clear, leads)) else unclear,
        "unseen roles: the share of test tokens whose role no training token has.",
    )
    title = f"Variance explained (R², %) on test sentences, fitted by {method}"
    cells = pl.DataFrame(lines).fill_null("")
    result.add_table(f"r2_{fit}", title, cells, note=note, marked=marked)


def _by_layer(
    result: Result, metric: str, show: Callable[[Any], str]
) -> tuple[list[dict[str, str]], list[tuple[int, str]]]:
    """A line for each layer with a cell for each scheme, and the winners' cells."""
    lines = [
        {"layer": str(layer)}
        | {_SHORT.get(name, name): show(value) for name, value in rows["scheme", "value"].rows()}
        for (layer,), rows in result.metrics(metric).group_by("layer", maintain_order=True)
    ]
    winners = result.metrics("lead")["scheme"]
    return lines, [(row, _SHORT.get(name, name)) for row, name in enumerate(winners)]


def _is_clear(lead: dict[str, Any]) -> bool:
    return lead["low"] is not None and lead["low"] > 0
