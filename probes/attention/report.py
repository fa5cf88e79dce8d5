"""How every attention head does on a treebank: tables and heat maps."""

from functools import partial
from typing import Any

import polars as pl

from probes import Result
from probes.shared.display.figures import grid_map
from probes.shared.display.tables import join_notes
from probes.shared.metrics import percent

DIRECTIONS = ("to-parent", "to-dependent")
_NAMES = {"uuas": "Undirected attachment", "uas": "Directed attachment"}


def add_head_scores(result: Result, weights: str) -> None:
    for metric in _NAMES:
        _add_grid(result, metric, weights)
    scores = result.metrics("uas", "uuas", "baseline_uas", "baseline_uuas")
    heads = scores.filter(metric="uuas")
    best = heads.sort("value", descending=True, maintain_order=True)[:3]
    trees = {
        f"layer {layer}, head {head}": scores.filter(layer=layer, head=head)
        for layer, head in best["layer", "head"].rows()
    } | {
        str(name): rows
        for (name,), rows in scores.drop_nulls("scheme").group_by("scheme", maintain_order=True)
    }
    lines = []
    for name, rows in trees.items():
        candidates = heads.height if rows["head"].count() else 1
        uas, uuas = (result.with_interval(result.among(row, candidates)) for row in rows.to_dicts())
        lines.append({"trees of": name, "UUAS": uuas, "UAS": uas})
    result.add_table(
        "baselines",
        "The three highest heads and the baselines (%, with 95% intervals)",
        pl.DataFrame(lines),
        note=f"The heads' intervals are corrected for picking among {heads.height:,}.",
    )
    _state_finding(result, result.pick(heads))


def add_relations(result: Result) -> None:
    chosen = result.metrics("relation_accuracy")
    if chosen.is_empty():
        return
    others = result.metrics("relation_gain", "offset", "offset_accuracy")
    lines: list[dict[str, object]] = []
    marked = []
    for row in chosen.sort("n", descending=True, maintain_order=True).iter_rows(named=True):
        gain, offset, baseline = others.filter(relation=row["relation"]).iter_rows(named=True)
        if (result.among(gain, chosen.height)["low"] or 0) > 0:
            marked.append((len(lines), "head %"))
        lines.append(
            {
                "relation": row["relation"],
                "arcs": f"{row['n']:,}",
                "layer": row["layer"],
                "head": row["head"],
                "looks": row["direction"].replace("-", " "),
                "head %": result.cell(row),
                "offset": f"{offset['value']:+.0f}",
                "offset %": result.cell(baseline),
                "gain": result.with_interval(gain),
            }
        )
    result.add_table(
        "relations",
        "Each relation's best head and best fixed offset: chosen on train, scored on dev and test",
        pl.DataFrame(lines),
        note=join_notes(
            "A head is right if a word attends most to its gold parent or dependent.",
            "* Above the offset, after correcting for the number of relations." if marked else "",
        ),
        marked=marked,
        printed=False,
    )


def _state_finding(result: Result, highest: dict[str, Any]) -> None:
    """Of the head that the train split chose or, without such a split, of the highest."""
    chosen = result.metrics("best_layer", "best_head", "best_uuas", "best_uuas_gain").to_dicts()
    if chosen:
        layer, head, score, gain = chosen
        place = f"Layer {layer['value']:.0f}, head {head['value']:.0f}"
        level = percent(score["value"] - gain["value"])
        against = f"{gain['scheme']} finds {level}%. The difference is {result.in_words(gain)}"
    else:
        place, score = f"Layer {highest['layer']}, head {highest['head']}", highest
        baseline = result.pick(result.metrics("baseline_uuas"))
        against = f"{baseline['scheme']} finds {result.in_words(baseline)}"
    result.set_finding(
        f"{place} finds {result.in_words(score)} of the {'held-out ' if chosen else ''}arcs "
        f"(UUAS); the baseline {against}.",
        score["metric"],
        layer=score["layer"],
        head=score["head"],
    )


def _add_grid(result: Result, metric: str, weights: str) -> None:
    rows = result.metrics(metric).select("layer", "head", "value", "low", "high", "n")
    grid = rows.pivot("head", index="layer", values="value")
    values = grid.drop("layer").to_numpy()
    row, column = divmod(int(values.argmax()), values.shape[1])
    title = f"{_NAMES[metric]} ({metric.upper()}, %) by layer and head, from {weights} attention"
    result.add_table(
        metric,
        title,
        grid.with_columns(pl.exclude("layer").map_elements(percent, pl.String)),
        note="* The highest.",
        marked=[(row, grid.columns[column + 1])],
        printed=metric == "uuas",
    )
    baselines = result.metrics(f"baseline_{metric}")["scheme", "value"].rows()
    listed = ", ".join(f"{name} {percent(value)}" for name, value in baselines)
    draw = partial(
        grid_map,
        grid,
        result.declaration(metric),
        title=f"{_NAMES[metric]} of each head's trees\nBaselines: {listed}",
        y_label="Layer",
        x_label="Head",
        marked=[(row, column)],
    )
    result.add_figure(f"{metric}_by_head", draw, rows)
