"""What `probe run classify` adds to its report for single heads, and for a few neurons.

The usual report comes first. It is of each layer's best head, or of the most neurons.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import polars as pl

from features.extraction.components import Component
from features.messages import counted, first_few
from probes import Result, Study
from probes.classify.components import RANDOM_DRAWS, Choice, Chosen, ComponentFit
from probes.classify.neurons import add_neuron_page, neuron_rows
from probes.shared.classifiers.activations import Activations
from probes.shared.classifiers.outcome import Outcome
from probes.shared.display.figures import Panel, curve_panels, head_map
from probes.shared.metrics import mean, proportion

_METRICS = {
    "random_accuracy": proportion("accuracy of random neurons"),
    "random_r2": mean("R² of random neurons"),
}
_MOST_NAMED = 4


def choice_in_words(choice: Choice | None) -> str:
    """For the end of a title."""
    if choice is None:
        return ""
    return f", with {counted(choice.sizes[-1], 'neuron') if choice.sizes else 'one head'}"


def add_component_report(
    result: Result, outcome: Outcome, title: str, study: Study, vectors: Activations
) -> None:
    if vectors.reads["site"] == "head":
        _add_heads(result, outcome, title)
    else:
        _add_neurons(result, outcome, title, study, vectors)


def _add_heads(result: Result, outcome: Outcome, title: str) -> None:
    place, score = _add_variants(result, outcome, "head"), outcome.score
    rows = result.metrics(score).drop_nulls("head").filter(True, **place)
    dev = result.metrics(f"dev_{score}").select("layer", "head", dev="value")
    names = [Component(*each).name("head") for each in rows["layer", "head"].rows()]
    heads = rows.with_columns(name=pl.Series(names)).join(dev, on=["layer", "head"])
    heads = heads.select("name", "layer", "head", "value", "low", "high", "n", "dev")
    heads = heads.sort("layer", "head")

    layer = outcome.best_layer
    variants = _fits(outcome)[layer].variants
    head = max(variants, key=lambda each: tuple(variants[each].validation.mean(axis=0)))
    result.add_metric("best_head", head)
    result.finding += (
        f" The best head on validation data is {Component(layer, head).name('head')} "
        f"(layer {layer}, head {head})."
    )
    declared = result.declaration(score)
    framed = f"{title}\nFramed: the best on validation data"
    draw = partial(head_map, heads, declared, [(layer, head)], title=framed)
    _add_main_figure(result, f"{score}_by_head", draw, heads)
    lines = [
        {name: row[name] for name in ("name", "layer", "head")}
        | {score: declared.with_interval(row), "dev": declared.cell(row["dev"])}
        for row in heads.sort("dev", descending=True, maintain_order=True).to_dicts()
    ]
    result.add_table("heads", f"{title}, the best on dev first", pl.DataFrame(lines), printed=False)


def _add_neurons(
    result: Result, outcome: Outcome, title: str, study: Study, vectors: Activations
) -> None:
    result.declared |= _METRICS
    place, score = _add_variants(result, outcome, "top"), outcome.score
    lines: list[dict[str, Any]] = []
    for layer in outcome.layers:
        result.add_rows("neurons", neuron_rows(study, vectors, _top_neurons(outcome, layer)))
    for size, own in _variants(outcome).items():
        layer, ranked = own.best_layer, _top_neurons(outcome, own.best_layer)
        best = result.row(f"best_{score}", top=size, **place)
        random = result.row(f"random_{score}", layer, top=size, **place)
        listed = first_few([each.name("neuron") for each in ranked[:size]], _MOST_NAMED)
        if not lines:  # the fewest neurons
            result.finding += (
                f" With {counted(size, 'neuron')} of layer {layer} ({listed}): "
                f"{result.in_words(best)}; with as many random ones: {result.amount(random)}."
            )
            add_neuron_page(result, study, vectors, ranked)
        cells = {score: result.with_interval(best), "random ones": result.with_interval(random)}
        lines.append({"neurons": size, "layer": layer, **cells, "names": listed})
    note = (
        f"Each at its best layer on validation data; {RANDOM_DRAWS} random draws. Names count "
        "from 0, as in papers." + (" They are the first fold's." if outcome.fold.any() else "")
    )
    result.add_table("sparse", title, pl.DataFrame(lines), note=note)

    rows = result.metrics(score, f"random_{score}").drop_nulls("top").filter(True, **place)
    kinds = {score: "the top ones", f"random_{score}": "random ones"}
    curves = rows.with_columns(curve=pl.col("metric").replace(kinds))
    panels = [
        Panel(curves.filter(top=size), result.declaration(score), counted(size, "neuron"), {})
        for size in rows["top"].unique().sort()
    ]
    draw = partial(curve_panels, panels, title=title, by="curve")
    _add_main_figure(result, f"{score}_by_top", draw, rows)


def _fits(outcome: Outcome) -> dict[int, ComponentFit]:
    return cast(dict[int, ComponentFit], outcome.layers)


def _top_neurons(outcome: Outcome, layer: int) -> list[Component]:
    """Those of the probe that the run keeps, the best first."""
    fitted = cast(Chosen, outcome.layers[layer].fitted)
    return [Component(layer, number + 1) for number in fitted.components]


def _variants(outcome: Outcome) -> dict[int, Outcome]:
    """An outcome for each head, or for each number of neurons."""
    fits = _fits(outcome)
    return {
        key: replace(outcome, layers={layer: fit.variants[key] for layer, fit in fits.items()})
        for key in fits[outcome.best_layer].variants
    }


def _add_variants(result: Result, outcome: Outcome, slice_name: str) -> dict[str, Any]:
    """Their metric rows. Returns the slice of the first test corpus, which the figures show."""
    score, corpora = outcome.score, outcome.tested.by_test_corpus()
    for key, own in _variants(outcome).items():
        rows: list[tuple[str, int | None, Any]] = []
        place: dict[str, Any] = {slice_name: key}
        for layer, fit in own.layers.items():
            result.add_metric(f"dev_{score}", fit.validation[:, 0].mean(), layer=layer, **place)
            rows.append((score, layer, fit.predicted))
            if random := _fits(outcome)[layer].random.get(key):
                rows.append((f"random_{score}", layer, random.predicted))
        if slice_name == "top":
            rows.append((f"best_{score}", None, own.best_predictions))
        for metric, layer, predicted in rows:
            for corpus, keep in corpora.items():
                estimate = own.estimates(predicted, keep)[score]
                result.add_metric(metric, estimate, layer=layer, test_corpus=corpus, **place)
    first = next(iter(corpora))
    return {"test_corpus": first} if first else {}


def _add_main_figure(
    result: Result, name: str, draw: Callable[..., Any], rows: pl.DataFrame
) -> None:
    result.add_figure(name, draw, rows)
    result.figures = {name: result.figures.pop(name), **result.figures}
