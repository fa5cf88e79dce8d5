"""The model's behaviour as metrics: untouched, through the lens, erased, and under the control."""

import polars as pl

from probes import Result
from probes.erase.designs import Design, VerbDesign
from probes.shared.folds import groups_of
from probes.shared.metrics import gain, mean, proportion

METRICS = {
    # What a linear probe reads of the concept.
    "r2": mean("R²", range=(None, 1), chance=0),
    "erased_accuracy": proportion("a probe's accuracy after erasing"),
    "erased_r2": mean("a probe's R² after erasing", range=(None, 1), chance=0),
    "held_out_majority": proportion("majority", baseline_of="erased_accuracy"),
    # The model's choice of a verb's form.
    "erased_lm_accuracy": proportion("the model's accuracy after erasing"),
    "control_lm_accuracy": proportion("the model's accuracy under the control"),
    "drop": gain("drop in accuracy beyond the control"),
    # The model's loss on each word.
    "loss": mean("loss", "nats"),
    "lens_loss": mean("loss through the lens", "nats"),
    "erased_loss": mean("loss after erasing", "nats"),
    "control_loss": mean("loss under the control", "nats"),
    "rise": mean("rise in loss beyond the control", "nats"),
}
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
    values = rows["nats"] > 0 if isinstance(design, VerbDesign) else rows["nats"]
    result.add_mean(metric_names(design)[role], values, groups_of(rows), layer=layer)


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
        result.add_mean("drop", _drops(rows), groups_of(rows), layer=layer)
        # An erased model tends to one form, so the classes can differ a great deal.
        for (label,), own in rows.sort("label").group_by("label", maintain_order=True):
            result.add_mean("drop", _drops(own), groups_of(own), layer=layer, label=label)
    else:
        result.add_mean("rise", rows["erased"] - rows["control"], groups_of(rows), layer=layer)
    shown = rows.drop("sort_key", "group").with_columns(layer=pl.lit(layer, pl.Int32))
    result.add_rows("erasures", shown, design.concept.corpus)


def _drops(rows: pl.DataFrame) -> pl.Series:
    control, erased = ((rows[role] > 0).cast(pl.Float64) for role in ("control", "erased"))
    return control - erased
