"""The model's behaviour as metrics: untouched, through the lens, erased, and under the control."""

import polars as pl

from probes.erase.designs import Design, VerbDesign
from probes.shared.folds import groups_of
from probes.shared.result import Result
from probes.shared.statistics.intervals import Estimate, difference_interval, mean_interval

_OF_FORMS = {
    "untouched": "lm_accuracy",
    "lens": "lens_accuracy",
    "erased": "erased_lm_accuracy",
    "control": "control_lm_accuracy",
    "cost": "drop",
}
_OF_LOSS = {
    "untouched": "loss",
    "lens": "lens_loss",
    "erased": "erased_loss",
    "control": "control_loss",
    "cost": "rise",
}


def metric_names(design: Design) -> dict[str, str]:
    return _OF_FORMS if isinstance(design, VerbDesign) else _OF_LOSS


def add_score(
    result: Result, design: Design, role: str, rows: pl.DataFrame, layer: int | None = None
) -> None:
    are_forms = isinstance(design, VerbDesign)
    values = rows["nats"] > 0 if are_forms else rows["nats"]
    mean = mean_interval(values, groups_of(rows), is_proportion=are_forms)
    result.add_metric(metric_names(design)[role], mean, layer=layer)


def add_effect(
    result: Result,
    design: Design,
    layer: int,
    untouched: pl.DataFrame,
    erased: pl.DataFrame,
    control: pl.DataFrame,
) -> None:
    """Each frame has the design's `nats`. The cost is paired: item by item, beyond the control."""
    keys, rows = [design.key, "word_id"], untouched.rename({"nats": "untouched"})
    for role, other in {"erased": erased, "control": control}.items():
        rows = rows.join(other.select(*keys, **{role: "nats"}), on=keys, maintain_order="left")
        add_score(result, design, role, rows.rename({role: "nats"}), layer)
    if isinstance(design, VerbDesign):
        result.add_metric("drop", _drop(rows), layer=layer)
        # An erased model tends to one form, so the classes can differ a great deal.
        for (label,), own in rows.sort("label").group_by("label", maintain_order=True):
            result.add_metric("drop", _drop(own), layer=layer, label=label)
    else:
        rise = difference_interval(rows["erased"] - rows["control"], groups_of(rows), of_hits=False)
        result.add_metric("rise", rise, layer=layer)
    shown = rows.drop("sort_key", "group").with_columns(layer=pl.lit(layer, pl.Int32))
    result.add_rows("erasures", shown, design.concept.corpus)


def _drop(rows: pl.DataFrame) -> Estimate:
    control, erased = ((rows[role] > 0).cast(pl.Float64) for role in ("control", "erased"))
    return difference_interval(control - erased, groups_of(rows))
