"""The finding, table and figure of `probe run erase`, and what could mislead in them."""

from functools import partial
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from features.messages import counted, ranges
from features.study import Study
from probes.erase.designs import Design, VerbDesign
from probes.erase.effects import metric_names
from probes.shared.display.figures import add_legend, draw_curves
from probes.shared.display.style import GREY, PAGE_WIDTH
from probes.shared.display.tables import decimals, in_words, percent, with_interval
from probes.shared.result import Result

_ERASED, _CONTROL = "model, after erasing", "model, under the control"
_RISE = "rise beyond the control"
_COLOUR_ORDER = ("probe", _ERASED, "lens", _CONTROL)


def tell_of_doubts(study: Study, result: Result, design: Design, trained: int) -> None:
    if trained < (width := study.model.info.dim):
        study.tell(
            f"The erasers are fitted on {counted(trained, 'example')}, too few for vectors of "
            f"{width:,} numbers. They erase less from new text, and harm more of what is unrelated."
        )
    floor = result.metrics("held_out_majority")["high"].sum()  # for R², zero
    left = result.metrics("erased_accuracy", "erased_r2").filter(pl.col("low") > floor)
    if left.height:
        study.tell(
            f"The erasure is not complete at layer {ranges(left['layer'].to_list())}: a fresh "
            f"probe still reads some {design.dataset.name} from held-out text. There, a small "
            "cost does not show that the model does without it."
        )
    if isinstance(design, VerbDesign) and ((own := _one(result, "lm_accuracy"))["low"] or 0) <= 0.5:
        study.tell(
            f"These verbs do not show that {study.model.name} can do the task: it chooses the "
            f"right form in {in_words(own)}. The cost of erasing then says little."
        )


def add_report(result: Result, design: Design) -> None:
    """`result` holds the metrics already."""
    names, majority = metric_names(design), result.metrics("majority")["value"]
    read = "accuracy" if majority.len() else "r2"
    metrics = {
        "probe": read,
        "lens": names["lens"],
        _ERASED: names["erased"],
        _CONTROL: names["control"],
        _RISE: "rise",
    }
    curves = pl.concat(
        result.metrics(metric).select("layer", "value", "low", "high", "n", curve=pl.lit(curve))
        for curve, metric in metrics.items()
    )
    costs, untouched = result.metrics(names["cost"]), _one(result, names["untouched"])
    costs = costs.filter(pl.col("label").is_null()) if "label" in costs else costs
    where = " at the subject" if design.concept.unit == "context" else ""
    title, are_forms = f"Erasing {design.dataset.name}{where}", isinstance(design, VerbDesign)
    levels = {"majority": majority[0]} if majority.len() else {}
    levels["model, untouched"] = untouched["value"]
    _add_table(result, title, curves, costs, levels, are_forms)
    result.add_figure("erasure", partial(_panels, title, curves, levels, are_forms), curves)
    _add_finding(result, title, untouched, costs, are_forms)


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
    if (costs["low"] > 0).any():
        verdict = "costs" if costs.height == 1 else "costs most"
    else:
        verdict = "cannot be told from the control" + ". It costs most" * (costs.height > 1)
    result.set_finding(
        f"Untouched, the model {own}. {title} {verdict} at layer {most['layer']}: {cost}.",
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
    of_classes = "majority" in levels
    of_model, of_probe = (percent if each else decimals for each in (are_forms, of_classes))

    def column(curve: str) -> list[float]:
        return curves.filter(curve=curve)["value"].to_list()

    left = result.metrics("erased_accuracy", "erased_r2")["value"]
    columns = {
        "layer": costs["layer"].to_list(),
        "probe": list(map(of_probe, column("probe"))),
        "lens": list(map(of_model, column("lens"))),
        "erased": list(map(of_model, column(_ERASED))),
        "control": list(map(of_model, column(_CONTROL))),
        costs["metric"][0]: [with_interval(row, of_model) for row in costs.iter_rows(named=True)],
        "check": list(map(of_probe, left)),
    }
    cells = pl.DataFrame({heading: cells for heading, cells in columns.items() if cells})
    majorities = [
        f" (majority {percent(_one(result, name)['value'])})" if of_classes else ""
        for name in ("majority", "held_out_majority")
    ]
    note = (
        f"Probe: a linear probe's {'accuracy in %' if of_classes else 'R²'}{majorities[0]}. "
        "Lens, erased, control: the model's "
        f"{'accuracy in %' if are_forms else 'loss in nats a word, over all words'} "
        f"({of_model(levels['model, untouched'])} untouched); the control erases shuffled labels. "
        f"Check: a fresh probe on held-out erased vectors{majorities[1]}."
    )
    result.add_table("erasure", title, cells, note=note)


def _panels(title: str, curves: pl.DataFrame, levels: dict[str, float], are_forms: bool) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 2.4))
    figure.suptitle(title, x=0.005, ha="left", fontsize=9)
    # Losses differ far more between texts than by erasing, so only their paired rise is legible.
    panels = {
        "What a probe can read": (["probe"], "majority"),
        "What the lens says": (["lens"], "model, untouched"),
        "What erasing costs": ([_CONTROL, _ERASED], "model, untouched")
        if are_forms
        else ([_RISE], ""),
    }
    panels = {name: own for name, own in panels.items() if own[0][0] in curves["curve"]}
    order = _COLOUR_ORDER if are_forms else ("probe", _RISE, "lens")
    every = figure.subplots(1, len(panels), sharey=are_forms)
    for axes, (name, (own, level)) in zip(every, panels.items(), strict=True):
        of_probe = "probe" in own
        in_percent = level in levels if of_probe else are_forms
        rows = pl.concat(curves.filter(curve=curve) for curve in own)
        baselines = {level: levels[level]} if level in levels else {}
        draw_curves(axes, rows, "curve", baselines, in_percent, order)
        axes.set_title(name)
        if of_probe:
            axes.set_ylabel("Accuracy" if in_percent else "R²")
        elif _RISE in own:
            axes.axhline(0, color=GREY, linewidth=0.6)
            axes.set_ylabel("Rise in loss (nats a word)")
        elif not are_forms:
            axes.set_ylabel("Loss (nats a word)")
    add_legend(figure)
    return figure
