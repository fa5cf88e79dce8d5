"""The finding, table and figure of `probe run erase`, and what could mislead in them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from features.messages import counted, ranges
from features.study import Study
from probes.erase.designs import Design, Forms
from probes.erase.effects import metric_names
from probes.shared.display.figures import add_legend, draw_curves
from probes.shared.display.style import PAGE_WIDTH
from probes.shared.display.tables import decimals, in_words, join_notes, percent, with_interval
from probes.shared.result import Result

# The curves of each panel. Their order decides their colours.
_PANELS = {
    "What a probe can read": ("probe", "probe, after erasing"),
    "What the lens says": ("lens",),
    "What erasing costs": ("model, under the control", "model, after erasing"),
}
_ORDER = (
    *("probe", "model, after erasing", "lens"),
    *("model, under the control", "", "probe, after erasing"),
)


def tell_of_doubts(study: Study, result: Result, design: Design, trained: int) -> None:
    if trained < (width := study.model.info.dim):
        study.tell(
            f"The erasers are fitted on {counted(trained, 'example')}, too few for vectors of "
            f"{width:,} numbers. They erase less from new text, and harm more of what is unrelated."
        )
    read, floor = _reading(result)
    if (left := result.metrics(f"erased_{read}").filter(pl.col("low") > floor)).height:
        study.tell(
            f"The erasure is not complete at layer {ranges(left['layer'].to_list())}: a fresh "
            f"probe still reads some {design.name} from held-out text. There, a small cost does "
            "not show that the model does without it."
        )
    if isinstance(design, Forms) and ((own := _one(result, "lm_accuracy"))["low"] or 0) <= 0.5:
        study.tell(
            f"These verbs do not show that {study.model.name} can do the task: it chooses the "
            f"right form in {in_words(own)}. The cost of erasing then says little."
        )


def add_report(result: Result, design: Design) -> None:
    """`result` holds the metrics already."""
    names, (read, floor) = metric_names(design), _reading(result)
    metrics = {
        "probe": read,
        "probe, after erasing": f"erased_{read}",
        "lens": names["lens"],
        "model, after erasing": names["erased"],
        "model, under the control": names["control"],
    }
    curves = pl.concat(
        result.metrics(metric).select("layer", "value", "low", "high", "n", curve=pl.lit(curve))
        for curve, metric in metrics.items()
    )
    costs, untouched = result.metrics(names["cost"]), _one(result, names["untouched"])
    costs = costs.filter(pl.col("label").is_null()) if "label" in costs else costs
    where = " at the subject" if design.concept.unit == "context" else ""
    title, are_forms = f"Erasing {design.name}{where}", isinstance(design, Forms)
    levels = {"majority": floor} if read == "accuracy" else {}
    levels["model, untouched"] = untouched["value"]
    _add_table(result, title, curves, costs, levels, are_forms)
    result.add_figure("erasure", partial(_panels, title, curves, levels, are_forms), curves)
    _add_finding(result, title, untouched, costs, are_forms)


def _reading(result: Result) -> tuple[str, float]:
    """The probe's metric, and what a constant answer gets."""
    majority = result.metrics("majority")
    return ("accuracy", majority["value"][0]) if majority.height else ("r2", 0.0)


def _one(result: Result, metric: str) -> dict[str, Any]:
    return result.metrics(metric).row(0, named=True)


def _add_finding(
    result: Result, title: str, untouched: dict[str, Any], costs: pl.DataFrame, are_forms: bool
) -> None:
    most = costs.sort("value", descending=True, maintain_order=True).row(0, named=True)
    show, unit = (percent, "points") if are_forms else (decimals, "nats a word")
    cost = f"{show(most['value'])} {unit} beyond the control"
    cost += f" (95% interval {show(most['low'])} to {show(most['high'])})"
    own = (
        f"chooses the right form for {in_words(untouched)} of {counted(untouched['n'], 'verb')}"
        if are_forms
        else f"has a loss of {decimals(untouched['value'])} on {counted(untouched['n'], 'word')}"
    )
    verb = "costs" if costs.height == 1 else "costs most"
    result.set_finding(
        f"Untouched, the model {own}. {title} {verb} at layer {most['layer']}: {cost}.",
        most["metric"],
        layer=most["layer"],
    )


def _add_table(
    result: Result,
    title: str,
    curves: pl.DataFrame,
    costs: pl.DataFrame,
    levels: dict[str, float],
    are_forms: bool,
) -> None:
    of_model: Callable[[float | None], str] = percent if are_forms else decimals
    of_probe: Callable[[float | None], str] = percent if "majority" in levels else decimals
    headings = {
        "probe": ("probe", of_probe),
        "probe, after erasing": ("left", of_probe),
        "lens": ("lens", of_model),
        "model, after erasing": ("erased", of_model),
        "model, under the control": ("control", of_model),
    }
    columns = {
        heading: list(map(show, values))
        for curve, (heading, show) in headings.items()
        if (values := curves.filter(curve=curve)["value"].to_list())
    }
    cost = [with_interval(row, of_model) for row in costs.iter_rows(named=True)]
    cells = pl.DataFrame({"layer": costs["layer"], **columns, costs["metric"][0]: cost})
    read = "accuracy (%)" if "majority" in levels else "R²"
    said = "accuracy (%)" if are_forms else "loss (nats a word)"
    note = join_notes(
        f"Probe and left: a linear probe's {read}, before erasing and after.",
        f"The majority gets {percent(levels['majority'])}." if "majority" in levels else "",
        f"The others: the model's {said}, which is {of_model(levels['model, untouched'])}",
        "untouched. The control erases shuffled labels.",
    )
    result.add_table("erasure", title, cells, note=note)


def _panels(title: str, curves: pl.DataFrame, levels: dict[str, float], are_forms: bool) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 2.4))
    figure.suptitle(title, x=0.0, ha="left", fontsize=9)
    panels = {name: own for name, own in _PANELS.items() if own[0] in curves["curve"]}
    every = figure.subplots(1, len(panels), sharey=are_forms)
    for axes, (name, own) in zip(every, panels.items(), strict=True):
        of_probe = "probe" in own
        level = "majority" if of_probe else "model, untouched"
        in_percent = level in levels if of_probe else are_forms
        rows = pl.concat(curves.filter(curve=curve) for curve in own)
        baselines = {level: levels[level]} if level in levels else {}
        draw_curves(axes, rows, "curve", baselines, in_percent, _ORDER)
        axes.set_title(name)
        if of_probe:
            axes.set_ylabel("Accuracy" if in_percent else "R²")
            for line in axes.lines:
                line.set_linestyle(":" if line.get_label() == level else line.get_linestyle())
        elif not are_forms:
            axes.set_ylabel("Loss (nats a word)")
    add_legend(figure)
    return figure
