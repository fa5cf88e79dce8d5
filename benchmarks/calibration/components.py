"""Heads and neurons, where every finding picks one of many."""

import numpy as np
import polars as pl

from benchmarks.calibration.classifiers import Task, true_accuracy
from benchmarks.calibration.designs import Case, Draw, design, is_above
from probes.classify.components import Choice, ComponentFitting
from probes.patch.component_report import add_component_finding
from probes.patch.probe import METRICS, USUAL_TOP
from probes.patch.recovery import add_untouched, recovery_interval
from probes.shared.result import Result

HEADS = 144


@design(draws=200)
def patch_heads(case: Case) -> Draw:
    """Every head moves each item at random. With an effect, the first also recovers -0.5."""
    groups, result = case.groups(48, size=2), Result(METRICS)
    own, other = 3 + case.noise(groups, 2).T
    gaps, truths = own + other, np.zeros(HEADS)
    truths[0] = -0.5 * case.effect
    add_untouched(
        result, pl.DataFrame({"own": own, "other": other, "gap": gaps, "sort_key": groups})
    )
    recovered = (truths + 0.3 * case.noise(groups, HEADS)) * gaps[:, None]
    for head in np.argsort(-np.abs(recovered.sum(axis=0)))[:USUAL_TOP]:
        recovery = recovery_interval(recovered[:, head], gaps, groups)
        result.add_metric("recovery", recovery, layer=1, head=head + 1)
    add_component_finding(result, "head", HEADS)
    cited = result.among(result.score, HEADS)
    claims = "single out" not in result.finding
    return Draw({"the strongest head": (cited, truths[cited["head"] - 1])}, claims)


def _chosen(case: Case, choice: Choice) -> Draw:
    task, signal, result = Task(case, 300), 0.8 * case.effect, Result()
    folds, x = task.dataset.folds(None), task.vectors(signal, width=choice.width).matrix(0)
    fitting = ComponentFitting(task.dataset, folds, "cpu", "mass-mean", choice=choice)
    fit = fitting.fit_layer(x, [0])
    fitting.outcome({1: fit}, [0], with_baseline=False).report(result, {})
    best = result.row("best_accuracy")
    claims = is_above(best, result.row("majority", 1)["value"])
    return Draw({"accuracy": (best, true_accuracy(fit.fitted, signal))}, claims)


@design(draws=200)
def classify_heads(case: Case) -> Draw:
    return _chosen(case, Choice(12, 48))


@design(draws=200)
def classify_neurons(case: Case) -> Draw:
    """Four of 500, which are more than there are training examples."""
    return _chosen(case, Choice(500, 500, [4]))
