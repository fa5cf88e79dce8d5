"""`probe compare`, judged by the words of its finding."""

import re
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from benchmarks.calibration.classifiers import Task, first_folds_probe, true_accuracy
from benchmarks.calibration.designs import Case, Draw, design
from benchmarks.calibration.standins import sentence_rows
from features.store.runs import ITEM_IDS
from probes.comparison.pairing import add_paired_tests, paired_tests
from probes.shared.metrics import Metric
from probes.shared.result import Result
from probes.spans.clustering import nmi_terms


def compared(results: Sequence[Result], folds: int | None = None) -> tuple[dict, bool]:
    """The paired test of the second result, and whether the finding claims any difference."""
    no_ids = pl.Schema(ITEM_IDS).to_frame()
    stored = (pl.concat([no_ids, *each.item_scores], how="diagonal_relaxed") for each in results)
    comparison = SimpleNamespace(
        runs=[SimpleNamespace(item_scores=scores) for scores in stored],
        names=lambda: list("ABCDEF"[: len(results)]),
        declared=results[0].declared,
        every_parameter=[{"folds": folds}] * len(results),
    )
    tests, said = paired_tests(comparison)[0], Result()
    add_paired_tests(said, tests, comparison.declared, sliced=False)
    signs = re.findall(r"interval ([+-])([\d.]+) to ([+-])", said.finding)
    claims = any(low == high and (low == "-" or float(size)) for low, size, high in signs)
    return tests.row(0, named=True), claims


def _classifiers(task: Task, signal: float, folds: int | None = None) -> Draw:
    """Two models' vectors of the same examples. The second's signal is stronger, or the same."""
    results, truths = [Result(), Result()], []
    for result, own in zip(results, (signal, signal + task.case.effect), strict=True):
        outcome = task.fit(task.vectors(own), folds=folds, classifier="mass-mean")
        outcome.report_items(result, np.ones(len(outcome.y), bool))
        truths.append(true_accuracy(first_folds_probe(outcome), own))
    test, claims = compared(results, folds)
    return Draw({"difference": (test, truths[1] - truths[0])}, claims)


@design(draws=200)
def compare(case: Case) -> Draw:
    """With the 15% of test examples that we hold out by default."""
    return _classifiers(Task(case, 1000, test=0.15), signal=0.5)


@design(draws=400)
def compare_little_training(case: Case) -> Draw:
    """Fitted to 100 examples and tested on 150, two probes differ although their models do not."""
    return _classifiers(Task(case, 300), signal=0.5)


@design(draws=200, mean_truth=True)
def compare_folds(case: Case) -> Draw:
    """Without a signal, the fits vary most."""
    return _classifiers(Task(case, 150), signal=0, folds=5)


@design(draws=200)
def compare_four_runs(case: Case) -> Draw:
    """Each is right on 70% of the items; with an effect, the second on 85%."""
    groups, accuracies = case.groups(200), [0.7, 0.85 if case.effect else 0.7, 0.7, 0.7]
    items, results = sentence_rows(case, groups), [Result() for _ in accuracies]
    for result, accuracy in zip(results, accuracies, strict=True):
        result.add_item_scores("accuracy", items, case.noise(groups) < ndtri(accuracy))
    test, claims = compared(results)
    return Draw({"difference": (test, accuracies[1] - accuracies[0])}, claims)


@design(draws=150)
def compare_seeds(case: Case) -> Draw:
    """Two runs of `spans`, with five seeds each. How many spans a seed sorts rightly is luck."""
    groups = case.groups(400)
    items, results = sentence_rows(case, groups), []
    labels, guesses = case.rng.integers(4, size=(2, len(groups)))
    difficulty = ndtr(case.noise(groups))
    for skill in (0.5, 0.8 if case.effect else 0.5):
        results.append(result := Result({"nmi": Metric("NMI")}))
        for seed in range(5):
            clusters = np.where(difficulty < case.rng.normal(skill, 0.08), labels, guesses)
            information, entropy = nmi_terms(pl.Series(labels), clusters)
            own = items.with_columns(seed=seed)
            result.add_item_scores("nmi", own, information, out_of=entropy)
    return Draw(claims=compared(results)[1])
