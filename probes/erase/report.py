"""The finding, table and figure of `probe run erase`, and what could mislead in them."""

from functools import partial
from typing import Any

import polars as pl

from features.messages import counted, ranges
from probes import Result, Study
from probes.erase.designs import Design, VerbDesign
from probes.erase.effects import metric_names
from probes.shared.display.figures import Panel, curve_panels

_ERASED, _CONTROL = "model, after erasing", "model, under the control"
_RISE = "rise beyond the control"
_COLOUR_ORDER = ("probe", _ERASED, "lens", _CONTROL)


def tell_of_doubts(study: Study, result: Result, design: Design, trained: int) -> None:
    if trained < (width := study.model.info.dim):
        study.tell(
            f"The erasers are fitted on {counted(trained, 'example')}, too few for {width:,} "
            "dimensions. They erase less from new text, and harm more of what is unrelated."
        )
    if left := incomplete_layers(result):
        study.tell(
            f"The erasure is not complete at layer {ranges(left)}: a new probe can still read "
            f"{design.dataset.name} from held-out text. There, a small cost does not show that "
            "the model does without it."
        )


def incomplete_layers(result: Result) -> list[int]:
    """Those at which a fresh probe beats the best constant answer, in a paired test."""
    leads = result.metrics("left_over", "erased_r2").to_dicts()
    return [row["layer"] for row in leads if (result.among(row, len(leads))["low"] or 0) > 0]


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
    costs, untouched = result.metrics(names["cost"]), result.row(names["untouched"])
    costs = costs.filter(pl.col("label").is_null()) if "label" in costs else costs
    where = " at the subject" if design.concept.unit == "context" else ""
    title, are_forms = f"Erasing {design.dataset.name}{where}", isinstance(design, VerbDesign)
    _add_table(result, title, metrics, costs, untouched, are_forms)
    panels = _panels(result, metrics, curves, untouched, are_forms)
    order = _COLOUR_ORDER if are_forms else ("probe", _RISE, "lens")
    draw = partial(curve_panels, panels, title=title, by="curve", order=order)
    result.add_figure("erasure", draw, curves)
    add_finding(result, title, untouched, costs, are_forms)


def add_finding(
    result: Result, title: str, untouched: dict[str, Any], costs: pl.DataFrame, are_forms: bool
) -> None:
    if are_forms:
        verbs = counted(untouched["n"], "verb")
        own = f"chooses the right form for {result.in_words(untouched)} of {verbs}"
    else:
        words = counted(untouched["n"], "word")
        own = (
            f"has a mean loss of {result.amount(untouched)} on the {words} that erasing can affect"
        )
    if are_forms and (untouched["low"] or 0) <= 0.5:
        text = f"Unedited, the model {own}. That may be chance, so erasing shows nothing."
        result.set_finding(text, "lm_accuracy")
        return
    most = result.pick(costs)
    if (most["low"] or 0) > 0:
        verdict = "costs" if costs.height == 1 else "costs most"
    else:
        verdict = "does not clearly cost more than the control. The largest difference is"
    result.set_finding(
        f"Unedited, the model {own}. {title} {verdict} at layer {most['layer']}: "
        f"{result.in_words(most)} beyond the control.",
        most["metric"],
        layer=most["layer"],
    )


def _add_table(
    result: Result,
    title: str,
    metrics: dict[str, str],
    costs: pl.DataFrame,
    untouched: dict[str, Any],
    are_forms: bool,
) -> None:
    def column(*names: str) -> list[str]:
        return [result.cell(row) for row in result.metrics(*names).to_dicts()]

    of_classes = metrics["probe"] == "accuracy"
    columns = {
        "layer": costs["layer"].to_list(),
        "probe": column(metrics["probe"]),
        "lens": column(metrics["lens"]),
        "erased": column(metrics[_ERASED]),
        "control": column(metrics[_CONTROL]),
        costs["metric"][0]: [result.with_interval(row) for row in costs.to_dicts()],
        "check": column("erased_accuracy", "erased_r2"),
    }
    cells = pl.DataFrame({heading: cells for heading, cells in columns.items() if cells})
    majorities = [
        f" (majority {result.cell(result.row(name))})" if of_classes else ""
        for name in ("majority", "held_out_majority")
    ]
    note = (
        f"Probe: a linear probe's {'accuracy in %' if of_classes else 'R²'} before erasing"
        f"{majorities[0]}. Lens, erased and control: the model's own "
        f"{'accuracy in %' if are_forms else 'loss in nats per word, at the affected words'} "
        f"({result.cell(untouched)} unedited), through the logit lens, after erasing, and after "
        "erasing shuffled labels instead. Check: a new probe on the erased vectors"
        f"{majorities[1]}."
    )
    result.add_table("erasure", title, cells, note=note)


def _panels(
    result: Result,
    metrics: dict[str, str],
    curves: pl.DataFrame,
    untouched: dict[str, Any],
    are_forms: bool,
) -> list[Panel]:
    def panel(title: str, metric: str, levels: dict[str, float], *names: str) -> Panel:
        rows = pl.concat(curves.filter(curve=name) for name in names)
        return Panel(rows, result.declaration(metric), title, levels)

    majority = dict(result.metrics("majority")["metric", "value"].rows())
    own = {"model, unedited": untouched["value"]}
    # Losses differ far more between texts than by erasing, so only their paired rise is legible.
    panels = [
        panel("What a probe can read", metrics["probe"], majority, "probe"),
        panel("What the lens says", "accuracy" if are_forms else "loss", own, "lens"),
        panel("What erasing costs", "accuracy", own, _CONTROL, _ERASED)
        if are_forms
        else panel("What erasing costs", "rise", {"no cost": 0}, _RISE),
    ]
    return [each for each in panels if each.rows.height]
