"""The tables and figures of `probe run classify`."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from features.extraction.components import Component
from features.messages import counted, shortened
from probes import Result
from probes.shared.classifiers.outcome import Outcome
from probes.shared.classifiers.report import add_controls_table
from probes.shared.curves import add_curves, named_curves
from probes.shared.display.figures import heat_map
from probes.shared.display.tables import join_notes
from probes.shared.metrics import percent, proportion
from probes.shared.statistics.arrays import Array

CLASSES_SHOWN = 20
NEURONS_SHOWN = 10
_LONGEST_NAME = 18
_ALONE = {"log-probability": "log_probability", "length": "length"}  # and their metrics' names


def add_report(result: Result, outcome: Outcome, title: str) -> None:
    """`result` holds the outcome's metrics already."""
    _add_scores(result, outcome, title)
    add_controls_table(result)
    if outcome.best_layer is not None:
        _add_curves(result, outcome, title)
    if outcome.classes:
        _add_classes(result, outcome)
    _add_neurons(result, outcome)
    _state_finding(result, outcome, title)


def _add_scores(result: Result, outcome: Outcome, title: str) -> None:
    score, lines = outcome.score, []
    second, heading = ("macro_f1", "macro F1") if outcome.classes else ("mae", "mean abs. error")

    def line(name: str, row: dict[str, Any], **cells: str) -> dict[str, str]:
        return {"layer": name, score: result.with_interval(row), heading: "", "dev": ""} | cells

    for layer in outcome.layers:
        main, other, dev = (_row(result, name, layer) for name in (score, second, f"dev_{score}"))
        cells = {heading: result.cell(other), "dev": result.cell(dev)}
        if not result.metrics("auroc").is_empty():
            cells["AUROC"] = result.with_interval(_row(result, "auroc", layer))
        lines.append(line("pooler" if layer is None else str(layer), main, **cells))
    several = len(lines) > 1
    if several and outcome.fold.any():
        lines.append(line("each fold's best", _row(result, f"best_{score}")))
    for name, row in _baselines(result, outcome).items():
        lines.append(line(name, row))
        if name in _ALONE and "AUROC" in lines[0]:
            lines[-1]["AUROC"] = result.with_interval(_row(result, f"{_ALONE[name]}_auroc"))
    note = join_notes(
        f"{counted(len(outcome.y), 'test example')}; 95% intervals.",
        "* The best layer on validation data." if several else "",
    )
    marked = [(list(outcome.layers).index(outcome.best_layer), "layer")] if several else []
    title = f"{title}: {'accuracy (%)' if outcome.classes else 'regression'}"
    result.add_table("scores", title, pl.DataFrame(lines).fill_null(""), note=note, marked=marked)


def _state_finding(result: Result, outcome: Outcome, title: str) -> None:
    best, baselines = _row(result, f"best_{outcome.score}"), _baselines(result, outcome)
    levels = ", ".join(f"{name} {result.amount(row)}" for name, row in baselines.items())
    area = ""
    if "test_corpus" in best and not result.metrics("auroc").is_empty():
        area = f" AUROC: {result.in_words(_row(result, 'auroc', outcome.best_layer))}."
    where = outcome.at_best
    if outcome.fold.any() and len(outcome.layers) > 1:
        where = f", each fold at its own best layer (over all folds, {outcome.best_layer} is best)"
    result.set_finding(
        f"{title}: {result.declaration(outcome.score).words} {result.in_words(best)}"
        f"{where}; baselines: {levels}.{area}",
        best["metric"],
        test_corpus=best.get("test_corpus"),
    )


def _baselines(result: Result, outcome: Outcome) -> dict[str, dict[str, Any]]:
    """Each one's metric row, by its name in the table and the figure."""
    rows = {_baseline_name(outcome): _row(result, f"bow_{outcome.score}")}
    for words, name in _ALONE.items():
        if name in outcome.alone:
            rows[words] = _row(result, f"{name}_{outcome.score}")
    if outcome.classes:
        rows["majority"] = _row(result, "majority", outcome.best_layer)
    return rows


def _add_curves(result: Result, outcome: Outcome, title: str) -> None:
    score, levels = outcome.score, _baselines(result, outcome)
    names = {score: "probe", f"untrained_{score}": "untrained", f"control_{score}": "control task"}
    known = {name: row["value"] for name, row in levels.items() if row["value"] is not None}
    look = {"by": "curve", "baselines": known, "order": list(names.values())}
    add_curves(result, f"{score}_by_layer", named_curves(result, names), score, title, **look)


def _add_classes(result: Result, outcome: Outcome) -> None:
    """At the best layer, with the first seed."""
    names = pl.Series(outcome.classes)
    predicted = outcome.layers[outcome.best_layer].predicted[0]
    pairs = pl.DataFrame({"label": names.gather(outcome.y), "predicted": names.gather(predicted)})
    confusion = (
        pairs.group_by("label", "predicted")
        .agg(n=pl.len())
        .with_columns(of=pl.col("n").sum().over("label"))
        .sort("of", "label", "n", "predicted", descending=[True, False, True, False])
    )
    labels = confusion["label"].unique(maintain_order=True).to_list()
    shown, guesses = labels[:CLASSES_SHOWN], dict(pairs["predicted"].value_counts().rows())
    lines = [_class_line(confusion.filter(label=label), guesses.get(label, 0)) for label in shown]
    note = f"The {len(shown)} commonest of {len(labels):,}." if len(shown) < len(labels) else ""
    result.add_table(
        "classes", f"Classes (%){outcome.at_best}", pl.DataFrame(lines), note=note, printed=False
    )

    shares = np.zeros((len(shown), len(shown) + 1))
    for label, guess, n, of in confusion.filter(pl.col("label").is_in(shown)).rows():
        shares[shown.index(label), shown.index(guess) if guess in shown else -1] += n / of
    short = [shortened(name, _LONGEST_NAME) for name in shown]
    columns = [*short, "(other)"] if shares[:, -1].any() else short
    draw = partial(
        heat_map,
        np.where(shares == 0, np.nan, shares)[:, : len(columns)],
        proportion("share of the label's examples"),
        title=f"Confusion{outcome.at_best}",
        rows=short,
        columns=columns,
        y_label="Label",
        x_label="Predicted",
        limits=(0, 1),
        colours="Blues",
    )
    result.add_figure("confusion", draw, confusion.drop("of"))


def _class_line(confusion: pl.DataFrame, guesses: int) -> dict[str, str]:
    """From one label's rows of the confusion table, the commonest prediction first."""
    label, n = confusion["label"][0], confusion["of"][0]
    right = int(confusion.filter(predicted=label)["n"].sum())
    wrong = confusion.filter(pl.col("predicted") != label)
    return {
        "label": label,
        "n": f"{n:,}",
        "precision": percent(right / guesses if guesses else None),
        "recall": percent(right / n),
        "F1": percent(2 * right / (n + guesses)),
        "most taken for": f"{wrong['predicted'][0]} ({wrong['n'][0]:,})" if wrong.height else "",
    }


def _add_neurons(result: Result, outcome: Outcome) -> None:
    fitted = outcome.layers[outcome.best_layer].fitted
    weights = np.square(fitted.neuron_importance(), dtype=np.float64)
    top: Array = np.argsort(-weights, kind="stable")[
        : min(NEURONS_SHOWN, np.count_nonzero(weights))
    ]
    cells = {
        "neuron": top + 1,
        "% of weight": [percent(w) for w in weights[top] / (weights.sum() or 1)],
    }
    if len(fitted.weights) == 1 and outcome.classes:
        columns = fitted.weights[0][:, top]
        for heading, classes in (("high for", columns.argmax(0)), ("low for", columns.argmin(0))):
            cells[heading] = [outcome.classes[index] for index in classes]
    what, note = "neurons", f"Of {len(weights):,} standardised inputs, counted from 1."
    if (site := fitted.reads["site"]) != "neuron":
        what = "dimensions"
        note += f" They are coordinates of the site {site}; for real neurons, use --site neuron."
    elif outcome.tested.unit != "span" and fitted.reads["targets"] < 2:
        cells["name"] = [Component(outcome.best_layer, at + 1).name(site) for at in top]
    result.add_table(
        "neurons",
        f"The {what} with the most weight{outcome.at_best}",
        pl.DataFrame(cells),
        note=note,
        printed=False,
    )


def add_transfer_report(result: Result, outcome: Outcome, title: str) -> None:
    """For several test corpora. `result` holds the outcome's metrics already."""
    score, best = outcome.score, outcome.best_layer
    at_best = result.metrics().filter(pl.col("layer").eq_missing(best) | pl.col("layer").is_null())
    corpora = {
        name: {row["metric"]: row for row in rows.iter_rows(named=True)}
        for (name,), rows in at_best.drop_nulls("test_corpus").group_by(
            "test_corpus", maintain_order=True
        )
    }
    at = outcome.at_best
    scores = (f"{result.in_words(rows[score])} on {name}" for name, rows in corpora.items())
    result.set_finding(
        f"{result.declaration(score).title}{at}: {'; '.join(scores)}.",
        score,
        layer=best,
        test_corpus=next(iter(corpora)),
    )
    result.add_table(
        "scores",
        title,
        pl.DataFrame([_transfer_line(result, outcome, *each) for each in corpora.items()]),
        note=f"One fit{at}, which validation data chose; 95% intervals.",
    )
    add_controls_table(result)
    look = {"by": "test_corpus", "legend_title": "Tested on", "order": sorted(corpora)}
    for metric in (score, "auroc") if best is not None else ():
        if (curves := result.metrics(metric))["value"].count():
            add_curves(result, f"{metric}_by_layer", curves, metric, title, **look)


def _transfer_line(
    result: Result, outcome: Outcome, name: str, rows: dict[str, dict[str, Any]]
) -> dict[str, str]:
    score = outcome.score
    line = {"tested on": name, "n": f"{rows[score]['n']:,}"}
    line["accuracy (%)" if outcome.classes else "R²"] = result.with_interval(rows[score])
    if "auroc" in rows:
        line["AUROC"] = result.with_interval(rows["auroc"])
    if "majority" in rows:
        line["majority"] = result.cell(rows["majority"])
    for words, name in _ALONE.items():
        if name in outcome.alone:
            line[words] = result.cell(rows[f"{name}_{score}"])
    return line | {_baseline_name(outcome): result.cell(rows[f"bow_{score}"])}


def _baseline_name(outcome: Outcome) -> str:
    return "word form" if outcome.tested.unit == "word" else "bag of words"


def _row(result: Result, metric: str, layer: int | None = None) -> dict[str, Any]:
    return result.metrics(metric).filter(pl.col("layer").eq_missing(layer)).row(0, named=True)
