"""The finding, tables and figure of `probe run steer`."""

import polars as pl

from probes import Result
from probes.shared.curves import add_curves, named_curves
from probes.shared.display.tables import join_notes


def add_finding(result: Result, layer: int, strength: float, is_foregone: bool = False) -> None:
    """Dev chose the layer and strength. The direction must part the tested classes, too."""
    slope, random, lead, separation, wrong = (
        result.row(name, layer)
        for name in ("slope", "random_slope", "beyond_random", "separation", "wrong_way")
    )
    # Of many layers, one's direction may suit the model by chance, on dev and test alike.
    lead = result.among(lead, result.metrics("slope").height)
    slopes = f"{result.in_words(slope)}, and that of random directions {result.amount(random)}"
    if (separation["low"] or 0) <= 0:
        text = (
            f"No steering is shown: at layer {layer} the direction does not clearly separate the "
            f"test classes. Its slope is {slopes}."
        )
    elif min(slope["low"] or 0, lead["low"] or 0) <= 0:
        text = f"No steering beyond chance is shown: at layer {layer} the slope is {slopes}."
    elif is_foregone:
        text = f"After the last layer the slope follows from the answers alone: {slopes}."
    else:
        turned, rise = (result.row(name, layer, strength=strength) for name in ("turned", "rise"))
        text = (
            f"The direction steers the answer at layer {layer}: its slope is {slopes}; "
            f"{result.amount(wrong)} of the items move the wrong way. At strength {strength:g}, "
            f"{result.amount(turned)} of the right answers flip, and the loss on ordinary text "
            f"rises by {result.amount(rise)} per word."
        )
    result.set_finding(text, "slope", layer=layer)


def add_report(result: Result, classes: tuple[str, str], best: int) -> None:
    """`result` holds the metrics already."""
    title, slopes = f"Steering from “{classes[0]}” to “{classes[1]}”", result.metrics("slope")
    layers = slopes["layer"].to_list()
    lines = [
        {
            "layer": str(layer),
            "slope": result.with_interval(result.row("slope", layer)),
            "random": result.cell(result.row("random_slope", layer)),
            "wrong way (%)": result.cell(result.row("wrong_way", layer)),
            "loss": result.cell(result.row("rise", layer, strength=1)),
            "dev": result.cell(result.row("dev_slope", layer)),
        }
        for layer in layers
    ]
    note = join_notes(
        f"Slope: nats of log-odds for each unit of strength, on {slopes['n'][0]:,} test items.",
        "Loss: the rise at strength 1, in nats per word of ordinary text.",
        "* The best layer on validation data, apart from the last." if len(layers) > 1 else "",
    )
    marked = [(layers.index(best), "layer")] if len(layers) > 1 else []
    result.add_table("slopes", title, pl.DataFrame(lines), note=note, marked=marked)

    lines = [
        {
            "strength": f"{strength:g}",
            "turned (%)": result.with_interval(result.row("turned", best, strength=strength)),
            "loss": result.with_interval(result.row("rise", best, strength=strength)),
        }
        for strength in result.metrics("turned")["strength"]
    ]
    note = "Turned: the right answers that flip to the contrast's when steered towards its class."
    result.add_table("strengths", f"Strength at layer {best}", pl.DataFrame(lines), note=note)

    curves = named_curves(result, {"slope": "the direction", "random_slope": "random directions"})
    add_curves(result, "slope_by_layer", curves, "slope", title, by="curve")
