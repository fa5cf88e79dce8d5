"""The table and figures of `probe run agreement`."""

from collections.abc import Callable
from typing import Any

import polars as pl

from features.messages import counted
from probes import Result, Study
from probes.shared.classifiers.report import add_controls_table
from probes.shared.curves import add_curves
from probes.shared.display.tables import join_notes
from probes.shared.folds import Mask
from probes.shared.metrics import percent

SMALL_BUCKET = 30
_COLOUR_ORDER = ("all", *map(str, range(11)))


def add_report(result: Result, best_layer: int, feature: str, as_published: bool) -> None:
    """`result` holds the metrics already."""
    caveat = " (as published)" if as_published else ""
    _add_table(result, best_layer, f"Accuracy (%) on the verb's {feature}, by attractors{caveat}")
    add_controls_table(result)
    large = (pl.col("n") >= SMALL_BUCKET) | (pl.col("attractors") == "all")
    curves, title = _by_bucket(result, "accuracy").filter(large), f"Agreement in {feature}{caveat}"
    majority = dict(_by_bucket(result, "majority")["attractors", "value"].rows())
    one_layer = curves["layer"].n_unique() == 1
    levels = {"majority": majority} if one_layer else {"majority (all)": majority["all"]}
    look = {"by": "attractors", "legend_title": "Attractors", "order": _COLOUR_ORDER}
    add_curves(result, "accuracy_by_layer", curves, "accuracy", title, baselines=levels, **look)
    _add_lens_figure(result, feature)
    best = result.row("best_accuracy")
    result.set_finding(
        f"At layer {best_layer}, a probe predicts the verb's {feature} in {result.in_words(best)} "
        f"of {counted(best['n'], 'test example')}; the majority baseline is "
        f"{percent(majority['all'])}%.",
        "best_accuracy",
    )


def _add_lens_figure(result: Result, feature: str) -> None:
    names = {"accuracy_beside_head": "probe", "lens_accuracy": "lens"}
    rows = pl.concat(_by_bucket(result, metric) for metric in names).filter(attractors="all")
    if rows["metric"].n_unique() == len(names):
        curves = rows.select(
            "layer", "value", "low", "high", "n", curve=pl.col("metric").replace(names)
        )
        title = f"The verb's {feature}: probe and logit lens"
        add_curves(result, "probe_and_lens", curves, "accuracy", title, by="curve")


def tell_of_buckets(study: Study, tested: pl.DataFrame, buckets: dict[int, Mask]) -> None:
    if tested["attractors"].null_count() == tested.height:
        study.tell(
            "This corpus does not count attractors, so only the overall score is given.",
            detail=True,
        )
        return
    sizes = {attractors: int(members.sum()) for attractors, members in buckets.items()}
    usual = sorted(({1: 0, 2: 0} | sizes).items())  # named even if they are empty
    if listed := ", ".join(f"{n} with {count}" for count, n in usual if n < SMALL_BUCKET):
        study.tell(
            f"Few test sentences have these numbers of attractors: {listed}. Scores on under "
            f"{SMALL_BUCKET} sentences are unreliable, and are not drawn."
        )
    if mixed := tested.height - sum(sizes.values()):
        study.tell(
            f"{counted(mixed, 'test example')} counted only in the overall score: not all their "
            "intervening nouns are attractors.",
            detail=True,
        )


def _add_table(result: Result, best_layer: int, title: str) -> None:
    accuracy = _by_bucket(result, "accuracy")
    first = accuracy.filter(pl.col("layer") == pl.col("layer").min())
    lines = [
        _line(str(layer), rows, percent)
        for (layer,), rows in accuracy.group_by("layer", maintain_order=True)
    ]
    best_row = accuracy["layer"].unique(maintain_order=True).index_of(best_layer) or 0
    marked = [(best_row, "layer")] if len(lines) > 1 else []
    best, head = accuracy.filter(layer=best_layer), _by_bucket(result, "lm_accuracy")
    lines += [
        _line("lower 95% bound", best.with_columns(value="low"), percent),
        _line("upper 95% bound", best.with_columns(value="high"), percent),
        _line("majority", _by_bucket(result, "majority").filter(layer=best_layer), percent),
        _line("words from subject", _by_bucket(result, "distance"), "{:.1f}".format),
        _line("test examples", first.with_columns(value="n"), _count),
        _line("output head", head, percent),
    ]
    if head["n"].to_list() != first["n"].to_list():
        beside = _by_bucket(result, "accuracy_beside_head").filter(layer=best_layer)
        lines += [
            _line("probe, same verbs", beside, percent),
            _line("scored by the head", head.with_columns(value="n"), _count),
        ]
    smallest = min([*first["n"], *head["n"]])
    note = join_notes(
        "* The best layer on validation data, to which the bounds belong." if marked else "",
        f"† Under {SMALL_BUCKET} examples." if smallest < SMALL_BUCKET else "",
        "The output head is the model's own choice of form, where each is one token."
        if head.height
        else "",
    )
    cells = pl.DataFrame([line for line in lines if len(line) > 1], schema=list(lines[0]))
    result.add_table("agreement", title, cells, note=note, marked=marked)


def _by_bucket(result: Result, metric: str) -> pl.DataFrame:
    rows = result.metrics(metric)
    bucket = pl.col("attractors") if "attractors" in rows else pl.lit(None)
    return rows.with_columns(attractors=bucket.cast(pl.String).fill_null("all")).sort(
        "layer", maintain_order=True
    )


def _line(name: str, rows: pl.DataFrame, show: Callable[[Any], str]) -> dict[str, str]:
    return {"layer": name} | {
        bucket: show(value) for bucket, value in rows["attractors", "value"].rows()
    }


def _count(n: int) -> str:
    return f"{n:,}†" if n < SMALL_BUCKET else f"{n:,}"
