"""The metrics, finding, table and ROC curve of `--fpr`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from features.messages import counted
from features.study import Study
from probes.shared.classifiers.alarm import Alarm
from probes.shared.classifiers.outcome import Outcome
from probes.shared.display.figures import add_legend, percent_tick
from probes.shared.display.style import COLOURS, COLUMN_WIDTH, GREY, wrapped
from probes.shared.folds import groups_of
from probes.shared.metrics import Metric, decimals, proportion
from probes.shared.result import Result
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.scores import auroc
from probes.shared.statistics.thresholds import Threshold, recall_at, share_above

METRICS = {
    "threshold": Metric("threshold", interval="binomial"),
    "recall": proportion("recall"),
    "false_positive_rate": proportion("false positive rate"),
    "bow_recall": proportion("words alone", baseline_of="recall"),
    "bow_false_positive_rate": proportion("false positive rate of the words alone"),
    "length_recall": proportion("length alone", baseline_of="recall"),
    "length_false_positive_rate": proportion("false positive rate of length alone"),
}
_NAMES = {"": "probe", "bow_": "bag of words", "length_": "length"}  # by their metrics' prefix
_DASHES = {"probe": "-", "bag of words": "--", "length": ":"}


def add_thresholds(result: Result, alarm: Alarm) -> None:
    result.declared |= METRICS
    for layer, threshold in alarm.thresholds.items():
        result.add_metric("threshold", threshold.estimate, layer=layer)


def add_alarm_report(result: Result, study: Study, alarm: Alarm, outcome: Outcome) -> None:
    """Its finding replaces the one on accuracy."""
    tested, best = outcome.tested, outcome.best_layer
    scorers = {
        ("", at): (alarm.thresholds[at], fit.scores[0]) for at, fit in outcome.layers.items()
    }
    scorers |= {(f"{name}_", None): each for name, each in alarm.baselines(tested).items()}
    is_positive = (tested.rows["label"] == alarm.trained.positive).to_numpy()
    groups, lines, curves = groups_of(tested.rows), [], []
    for corpus, keep in tested.by_test_corpus().items():
        positives, negatives = keep & is_positive, keep & ~is_positive
        for (prefix, layer), (threshold, scores) in scorers.items():
            recall = recall_at(threshold, scores[positives], groups[positives])
            reached = share_above(threshold.value, scores[negatives], groups[negatives])
            line: dict[str, Any] = {"tested on": corpus, "scorer": _NAMES[prefix]}
            for name, estimate in (("recall", recall), ("false_positive_rate", reached)):
                result.add_metric(prefix + name, estimate, layer=layer, test_corpus=corpus)
                line[name] = result.row(prefix + name, layer, test_corpus=corpus)
            if prefix or layer == best:
                both = np.stack([-scores, scores], axis=-1)[None, keep]
                lines.append(line | {"auroc": auroc(is_positive[keep].astype(int), both).value})
                curve = _roc(scores[positives], scores[negatives], threshold)
                named = {"test_corpus": pl.lit(corpus, pl.String), "scorer": pl.lit(line["scorer"])}
                curves.append(curve.with_columns(**named))

    title = f"Flagging {alarm.trained.positive!r}{outcome.at_best}"
    count = counted(alarm.negatives.rows.height, "negative")
    set_for = f"set on {count} of {alarm.source} for at most {100 * alarm.rate:g}% false positives"
    found = " ".join(_in_words(result, lines))
    first = next(iter(tested.by_test_corpus()))
    result.set_finding(
        f"{title}, with a threshold {set_for}. {found}", "recall", layer=best, test_corpus=first
    )
    note = f"Each has its own threshold, {set_for}; 95% intervals."
    result.add_table("alarm", title, _cells(result, lines), note=note)
    study.tell(*_exceeded(alarm, lines))
    if (points := pl.concat(curves)).height:
        result.add_figure("roc", partial(_roc_figure, points, alarm.rate, title), points)


def _in_words(result: Result, lines: list[dict[str, Any]]) -> Iterator[str]:
    for corpus in dict.fromkeys(line["tested on"] for line in lines):
        own, *others = (line for line in lines if line["tested on"] == corpus)
        baselines = ", ".join(
            f"{each['scorer']} {result.amount(each['recall'])} "
            f"(false positives {result.amount(each['false_positive_rate'])})"
            for each in others
        )
        yield (
            f"Recall{f' on {corpus}' if corpus else ''}: {result.in_words(own['recall'])}, at a "
            f"false positive rate of {result.in_words(own['false_positive_rate'])}. "
            f"Recall without the model: {baselines}."
        )


def _cells(result: Result, lines: list[dict[str, Any]]) -> pl.DataFrame:
    def cells(line: dict[str, Any]) -> dict[str, str]:
        return {
            "tested on": line["tested on"],
            "scorer": line["scorer"],
            "recall (%)": result.with_interval(line["recall"]),
            "false positives (%)": result.with_interval(line["false_positive_rate"]),
            "AUROC": decimals(None if np.isnan(line["auroc"]) else line["auroc"]),
            "positives": f"{line['recall']['n']:,}",
            "negatives": f"{line['false_positive_rate']['n']:,}",
        }

    table = pl.DataFrame([cells(line) for line in lines])
    return table if table["tested on"].count() else table.drop("tested on")


def _exceeded(alarm: Alarm, lines: list[dict[str, Any]]) -> Iterator[str]:
    for line in lines:
        reached = line["false_positive_rate"]
        if line["scorer"] == "probe" and (reached["low"] or 0) > alarm.rate:
            yield (
                f"The threshold does not hold on {line['tested on'] or 'this text'}: it flags "
                f"{reached['value']:.1%} of the negatives, above the {100 * alarm.rate:g}% that it "
                "was set for. To set it again, give --calibrate-on a corpus of negatives of this "
                "kind."
            )


def _roc(positives: Array, negatives: Array, threshold: Threshold) -> pl.DataFrame:
    """The rates above each negative's score and above the threshold, in rising order."""
    cuts = np.unique(np.append(negatives, [threshold.value, -np.inf]))[::-1]
    cuts = cuts if len(positives) and len(negatives) else cuts[:0]
    recall, false_positive_rate = (
        1 - np.sort(each).searchsorted(cuts, "right") / len(each) for each in (positives, negatives)
    )
    rates = {"false_positive_rate": false_positive_rate, "recall": recall}
    return pl.DataFrame({"score_above": cuts, **rates, "is_threshold": cuts == threshold.value})


def _roc_figure(points: pl.DataFrame, rate: float, title: str) -> Figure:
    figure, rates = Figure(figsize=(COLUMN_WIDTH, 2.5)), points["false_positive_rate"].to_numpy()
    axes = figure.add_subplot(xscale="log", xlabel="False positive rate", ylabel="Recall")
    axes.set_title(wrapped(f"{title} (● threshold)", COLUMN_WIDTH))
    left = min(rate, rates[rates > 0].min()) / 2  # stands for none, which the axis cannot show
    corpora = points["test_corpus"].unique(maintain_order=True).to_list()
    for curve in points.partition_by("test_corpus", "scorer"):
        corpus, scorer = curve["test_corpus", "scorer"].row(0)
        number = corpora.index(corpus) if len(corpora) > 1 else list(_DASHES).index(scorer)
        look: dict[str, Any] = {"color": COLOURS[number % len(COLOURS)], "ls": _DASHES[scorer]}
        x, y = curve["false_positive_rate"].to_numpy().clip(left), curve["recall"].to_numpy()
        label = f"{scorer} on {corpus}" if len(corpora) > 1 else scorer
        axes.step(x, y, where="post", label=label, gid="named", **look)
        dot = curve["is_threshold"].to_numpy()
        axes.plot(x[dot], y[dot], "o", color=look["color"], markersize=4, clip_on=False)
    chance = np.geomspace(left, 1)
    axes.plot(chance, chance, color=GREY, linewidth=0.6, label="chance", gid="named")
    axes.axvline(rate, color=GREY, ls="-.", lw=0.6, label=f"{100 * rate:g}%", gid="named")
    axes.set(xlim=(left, 1), ylim=(-0.02, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(percent_tick)
    add_legend(figure)
    return figure
