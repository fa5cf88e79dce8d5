"""The table and figures of `probe run classify` with several test corpora."""

from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from probes.shared.classifiers.outcome import Outcome
from probes.shared.classifiers.report import add_controls_table
from probes.shared.display.figures import layer_curves
from probes.shared.display.tables import decimals, in_words, percent, with_interval
from probes.shared.result import Result

_NAMES = {"accuracy": "Accuracy", "auroc": "AUROC", "r2": "R²"}


def add_transfer_report(result: Result, outcome: Outcome, title: str) -> None:
    """`result` holds the outcome's metrics already."""
    score, best = outcome.score, outcome.best_layer
    at_best = result.metrics().filter(pl.col("layer").eq_missing(best) | pl.col("layer").is_null())
    corpora = {
        name: {row["metric"]: row for row in rows.iter_rows(named=True)}
        for (name,), rows in at_best.drop_nulls("test_corpus").group_by(
            "test_corpus", maintain_order=True
        )
    }
    at = "" if best is None else f" at layer {best}"
    scores = (
        f"{in_words(rows[score], bool(outcome.classes))} on {name}"
        for name, rows in corpora.items()
    )
    result.set_finding(
        f"{_NAMES[score]}{at}: {'; '.join(scores)}.",
        score,
        layer=best,
        test_corpus=next(iter(corpora)),
    )
    result.add_table(
        "scores",
        title,
        pl.DataFrame([_line(name, rows, outcome) for name, rows in corpora.items()]),
        note=f"One fit{at}, which validation data chose; 95% intervals.",
    )
    add_controls_table(result)
    for metric in (score, "auroc") if best is not None else ():
        if (curves := result.metrics(metric))["value"].count():
            _add_curves(result, curves, title)


def _line(name: str, rows: dict[str, dict[str, Any]], outcome: Outcome) -> dict[str, str]:
    score = outcome.score
    show: Callable[[float | None], str] = percent if outcome.classes else decimals
    line = {"tested on": name, "n": f"{rows[score]['n']:,}"}
    line["accuracy (%)" if outcome.classes else "R²"] = with_interval(rows[score], show)
    if "auroc" in rows:
        line["AUROC"] = with_interval(rows["auroc"], decimals)
    if "majority" in rows:
        line["majority"] = show(rows["majority"]["value"])
    words = "word form" if "word_type" in outcome.rows else "bag of words"
    return line | {words: show(rows[f"bow_{score}"]["value"])}


def _add_curves(result: Result, curves: pl.DataFrame, title: str) -> None:
    metric = curves["metric"][0]
    draw = partial(
        layer_curves,
        curves,
        title=title,
        y_label=_NAMES[metric],
        by="test_corpus",
        legend_title="Tested on",
        baselines={"chance": 0.5} if metric == "auroc" else {},
        percent=metric == "accuracy",
        order=sorted(curves["test_corpus"].unique()),
    )
    result.add_figure(f"{metric}_by_layer", draw, curves)
