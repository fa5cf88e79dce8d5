"""What a probe can read beside what the model would say, layer by layer."""

from functools import partial

import polars as pl

from features.vectors.reading import Vectors
from probes.shared.display.figures import layer_curves
from probes.shared.folds import groups_of
from probes.shared.result import Result
from probes.shared.statistics.intervals import mean_interval


def add_lens_figure(result: Result, lens: Vectors, feature: str) -> None:
    """On the tested examples that the lens can score, so that both curves have the same items."""
    tested = result.views["predictions"].group_by("layer", "example_id")
    probed = tested.agg(probe=(pl.col("label") == pl.col("predicted")).mean())
    points = []
    for layer in lens.layers:
        rows = lens.rows.with_columns(lens=lens.margins(layer) > 0).join(
            probed.filter(layer=layer), on="example_id", maintain_order="left"
        )
        for name in ("probe", "lens") if rows.height else ():
            mean = mean_interval(rows[name].to_numpy(), groups_of(rows), is_proportion=True)
            numbers = {"value": mean.value, "low": mean.low, "high": mean.high, "n": mean.n}
            points.append({"curve": name, "layer": layer, **numbers})
    if points:
        curves = pl.DataFrame(points).cast({"low": pl.Float64, "high": pl.Float64})
        title = f"The verb's {feature}: probe and logit lens"
        draw = partial(
            layer_curves, curves, title=title, y_label="Accuracy", by="curve", percent=True
        )
        result.add_figure("probe_and_lens", draw, curves)
