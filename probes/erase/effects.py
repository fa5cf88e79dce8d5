"""The model's behaviour as metrics: untouched, through the lens, erased, and under the control."""

import numpy as np
import polars as pl

from probes import Result
from probes.erase.designs import Design, VerbDesign
from probes.shared.folds import groups_of
from probes.shared.metrics import gain, mean, proportion
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.controls import beyond_controls

METRICS = {
    # What a linear probe reads of the concept.
    "r2": mean("R²", range=(None, 1), chance=0),
    "erased_accuracy": proportion("a probe's accuracy after erasing"),
    "erased_r2": mean("a probe's R² after erasing", range=(None, 1), chance=0),
    "held_out_majority": proportion("majority", baseline_of="erased_accuracy"),
    "left_over": gain("lead of a new probe over the majority"),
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
    scores = _scores(design, rows["nats"].to_numpy())
    result.add_mean(metric_names(design)[role], scores, groups_of(rows), layer=layer)


def add_effect(
    result: Result,
    design: Design,
    layer: int,
    untouched: pl.DataFrame,
    erased: pl.DataFrame,
    controls: list[pl.DataFrame],
) -> None:
    """Each frame has the design's `nats`. The cost is paired: item by item, beyond the controls."""
    keys, names = [design.key, "word_id"], metric_names(design)
    rows = untouched.join(erased, on=keys, how="semi", maintain_order="left")
    nats = np.array(
        [
            rows[keys].join(each, on=keys, maintain_order="left")["nats"]
            for each in (erased, *controls)
        ]
    )
    scores, groups = _scores(design, nats), groups_of(rows)
    result.add_mean(names["erased"], scores[0], groups, layer=layer)
    result.add_mean(names["control"], scores[1:].mean(axis=0), groups, layer=layer)
    if isinstance(design, VerbDesign):
        drops = scores[1:] - scores[0]
        result.add_metric("drop", beyond_controls(drops, groups, of_hits=True), layer=layer)
        # An erased model tends to one form, so the classes can differ a great deal.
        for label in rows["label"].unique().sort():
            own = (rows["label"] == label).to_numpy()
            drop = beyond_controls(drops[:, own], groups[own], of_hits=True)
            result.add_metric("drop", drop, layer=layer, label=label)
    else:
        rise = beyond_controls(scores[0] - scores[1:], groups, of_hits=False)
        result.add_metric("rise", rise, layer=layer)
    shown = rows.rename({"nats": "untouched"}).drop("sort_key", "group")
    shown = shown.with_columns(
        erased=nats[0], control=nats[1:].mean(axis=0), layer=pl.lit(layer, pl.Int32)
    )
    result.add_rows("erasures", shown, design.concept.corpus)


def _scores(design: Design, nats: Array) -> Array:
    return (nats > 0).astype(np.float64) if isinstance(design, VerbDesign) else nats
