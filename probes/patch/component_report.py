"""The finding, tables and figures of `probe run patch` for single heads or neurons."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from features.extraction.components import Component
from features.messages import counted
from probes import Result
from probes.patch.components import RANDOM_DRAWS
from probes.patch.recovery import describe_untouched
from probes.shared.display.figures import dot_plot, head_map
from probes.shared.display.style import DIVERGING
from probes.shared.display.tables import join_notes

MOST_SHOWN = 20
_WORDS = {
    "last": "the answer's place",
    "changed": "the changed words",
    "between": "the words between",
    "all": "all words",
}


def add_component_report(result: Result, site: str, at: str) -> None:
    """`result` holds the metrics already."""
    title = f"Recovery when one {site} is patched at {_WORDS[at]}"
    exact = _strongest_first(result)
    lines = [
        {
            "name": _name(row, site),
            "layer": row["layer"],
            site: row[site],
            "recovery": result.with_interval(row),
            "attribution": result.cell(_attribution(result, row, site)),
        }
        for row in exact[:MOST_SHOWN]
    ]
    note = join_notes(
        "Recovery is exact, with its own 95% interval. Attribution is its estimate.",
        f"Names count from 0, as in papers; layer and {site} from 1.",
        f"The strongest {MOST_SHOWN} of {len(exact):,}." if len(exact) > MOST_SHOWN else "",
    )
    result.add_table("recovery", title, pl.DataFrame(lines), note=note)
    if site == "head":
        _add_map(result, title)
    else:
        _add_dots(result, exact[:MOST_SHOWN], title)
    if result.metrics("joint_recovery").height:
        _add_joint(result, site, f"Recovery when {site}s are patched together at {_WORDS[at]}")


def add_component_finding(result: Result, site: str, candidates: int) -> None:
    """The same items chose what to patch, so the interval allows for all `candidates`."""
    untouched, can_do_task = describe_untouched(result)
    if not can_do_task:
        result.set_finding(untouched, "lm_accuracy")
        return
    row = result.among(_strongest_first(result)[0], candidates)
    which = f"{_name(row, site)} (layer {row['layer']}, {site} {row[site]})"
    if (row["low"] or 0) > 0:
        what = f"The {site} {which} recovers most"
    elif (row["high"] or 0) < 0:
        what = f"The {site} {which} has the largest effect, and it works against the answer"
    else:
        what = f"These items are too few or too mixed to single out a {site}. The largest effect "
        what += f"is at {which}"
    text = f"{untouched} {what}: {result.in_words(row)}."
    if sizes := result.metrics("joint_recovery").get_column("top", default=pl.Series()).to_list():
        size = max(each for each in sizes if each <= MOST_SHOWN)
        top, random = (result.row(f"{name}_recovery", top=size) for name in ("joint", "random"))
        text += (
            f" On held-out items, patching the top {size} together recovers "
            f"{result.in_words(top)}, and as many random ones {result.amount(random)}."
        )
    result.set_finding(text, "recovery", layer=row["layer"], **{site: row[site]})


def _strongest_first(result: Result) -> list[dict[str, Any]]:
    size = pl.col("value").abs()
    exact = result.metrics("recovery")
    return exact.sort(size, descending=True, nulls_last=True, maintain_order=True).to_dicts()


def _name(row: dict[str, Any], site: str) -> str:
    return Component(row["layer"], row[site]).name(site)


def _attribution(result: Result, row: dict[str, Any], site: str) -> dict[str, Any]:
    return result.row("attribution", row["layer"], **{site: row[site]})


def _add_map(result: Result, title: str) -> None:
    exact = result.metrics("recovery").select("layer", "head", recovery="value")
    heads = result.views["attributions"].join(
        exact, on=["layer", "head"], how="left", maintain_order="left"
    )
    shown, framed = heads.with_columns(value=pl.coalesce("recovery", "attribution")), []
    if exact.height < heads.height:
        title += "\nFramed cells are exact, and the others estimated by attribution"
        framed = exact["layer", "head"].rows()
    values = shown["value"].to_numpy()
    reach = float(np.abs(values[np.isfinite(values)]).max(initial=1e-6))
    look = {"title": title, "limits": (-reach, reach), "colours": DIVERGING}
    draw = partial(head_map, shown, result.declaration("recovery"), framed, **look)
    result.add_figure("recovery", draw, heads)


def _add_dots(result: Result, exact: list[dict[str, Any]], title: str) -> None:
    """A map would need thousands of columns."""
    rows = [*exact, *(_attribution(result, row, "neuron") for row in exact)]
    named = pl.DataFrame([row | {"name": _name(row, "neuron")} for row in rows])
    named = named.select("metric", "name", "layer", "neuron", "value", "low", "high")
    metric = result.declaration("recovery")
    draw = partial(dot_plot, named.rename({"name": "slice"}), metric, title=title, by="metric")
    result.add_figure("recovery", draw, named)


def _add_joint(result: Result, site: str, title: str) -> None:
    names = {"joint_recovery": "the top ones", "random_recovery": "random ones"}
    rows = result.metrics(*names).select("metric", "top", "value", "low", "high", "n")
    lines = [
        {f"{site}s": size}
        | {name: result.with_interval(result.row(m, top=size)) for m, name in names.items()}
        for size in rows["top"].unique(maintain_order=True)
    ]
    note = (
        f"They were chosen by attribution on other items. {counted(rows['n'][0], 'test item')}, "
        f"{RANDOM_DRAWS} random draws; 95% intervals."
    )
    result.add_table("together", title, pl.DataFrame(lines), note=note)
    sizes = pl.Series(counted(size, site) for size in rows["top"])
    drawn = rows.with_columns(pl.col("metric").replace(names), slice=sizes)
    draw = partial(dot_plot, drawn, result.declaration("recovery"), title=title, by="metric")
    result.add_figure("together", draw, rows)
