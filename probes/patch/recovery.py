"""Recovery's interval, and what a run may claim from it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from features.messages import counted
from probes import Result
from probes.patch.report import position_name
from probes.shared.contrasts.items import as_slice
from probes.shared.folds import groups_of
from probes.shared.statistics.intervals import Estimate, estimate_of, fewest_draws, ratio_interval

HALF = 0.5


def recovery_interval(recovered: ArrayLike, gaps: ArrayLike, groups: ArrayLike) -> Estimate:
    """Where few items carry the effect, a small sample may have none of them, and no variance.

    So the variance counts two more items that move by their whole gap, and two that do not move,
    as Agresti and Coull do for a proportion.
    """
    ratio = ratio_interval(recovered, gaps, groups, is_proportion=False)
    if ratio.spread is None or ratio.groups is None:
        return ratio
    size = min(abs(ratio.value), 1)
    unseen = 2 * (1 - size) ** 2 + 2 * size**2
    spread = ratio.spread.plus(unseen / fewest_draws(np.abs(gaps), groups) ** 2)
    spread = replace(spread, draws=min(spread.draws, ratio.groups))
    return estimate_of(ratio.value, spread, ratio.n, ratio.groups)


def add_untouched(result: Result, items: pl.DataFrame) -> None:
    """Whether the model can do the task, from its margins on the texts and on the contrasts."""
    groups, hits = groups_of(items), pl.concat([items["own"], items["other"]]) > 0
    result.add_mean("lm_accuracy", hits, np.tile(groups, 2))
    result.add_mean("gap", items["gap"], groups)


def describe_untouched(result: Result) -> tuple[str, bool]:
    """How a finding begins, and whether the model can do the task. If not, it ends there."""
    accuracy = result.row("lm_accuracy")
    text = (
        f"Unedited, the model prefers the right answer in {result.in_words(accuracy)} of "
        f"{counted(accuracy['n'], 'text')}."
    )
    if (accuracy["low"] or 0) > HALF and (result.row("gap")["low"] or 0) > 0:
        return text, True
    doubt = "That does not show that it can do the task, so recovery means nothing here."
    return f"{text} {doubt}", False


def add_finding(result: Result, example: dict[str, Any], foregone: Collection[int]) -> None:
    """It cites none of the `foregone` layers."""
    untouched, can_do_task = describe_untouched(result)
    patches = result.metrics("recovery").drop_nulls("value")
    patches = patches.filter(~pl.col("layer").is_in(foregone))
    if not can_do_task:
        result.set_finding(untouched, "lm_accuracy")
    elif patches.is_empty():
        text = " These patches recover all or nothing by construction." if foregone else ""
        result.set_finding(untouched + text, "lm_accuracy")
    else:
        what, row = _best_patch(result, patches, example)
        text = f"{untouched} {what}: {result.in_words(row)}."
        result.set_finding(text, "recovery", layer=row["layer"], **as_slice(_position(row)))


def _best_patch(
    result: Result, patches: pl.DataFrame, example: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    at_answer = [row for row in patches.to_dicts() if _position(row) in ("last", example["last"])]
    for row in (result.among(each, len(at_answer)) for each in at_answer):
        if (row["low"] or 0) > HALF:
            what = "is the first where a patch at the answer's place clearly recovers over half"
            return f"Layer {row['layer']} {what}", row
    row = result.pick(patches)
    place = f"at layer {row['layer']}, at “{position_name(_position(row), example)}”"
    if (row["low"] or 0) > 0:
        return f"A patch recovers most {place}", row
    return f"No patch clearly recovers anything. The highest value is {place}", row


def _position(row: dict[str, Any]) -> int | str:
    return row["role"] if "role" in row else row["position"]  # type: ignore[no-any-return]
