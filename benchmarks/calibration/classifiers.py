"""`classify` and `senteval`: real fits to Gaussian vectors, where true scores have a formula."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from benchmarks.calibration.designs import Case, Draw, design, is_above, stated
from benchmarks.calibration.standins import sentence_rows, study_of
from probes.senteval.probe import SentEval
from probes.senteval.report import Heading, add_report
from probes.shared.classifiers.activations import Activations
from probes.shared.classifiers.fitted import Fitted
from probes.shared.classifiers.outcome import Outcome
from probes.shared.labels.dataset import Dataset
from probes.shared.result import Result
from probes.shared.statistics.scores import macro_f1

WIDTH = 8


class Task:
    """Fair coins, or standard normal numbers. A group shares its label."""

    def __init__(
        self, case: Case, n: int, numeric: bool = False, name: str = "task", test: float = 0.5
    ) -> None:
        self.case, self.groups = case, case.groups(n)
        drawn = case.rng.standard_normal(n) if numeric else case.rng.choice([-1, 1], n)
        self.y = drawn[self.groups]
        labels = pl.Series(self.y).cast(pl.String)
        rows = sentence_rows(case, self.groups, test).with_columns(label=labels, task=pl.lit(name))
        self.dataset = Dataset(name, None, rows, is_numeric=numeric, unit="cls")

    def vectors(self, *signals: float, width: int = WIDTH) -> Activations:
        """A layer for each signal: noise, plus the signal times the label in the first column."""
        layers = [self.case.noise(self.groups, width).astype(np.float32) for _ in signals]
        for x, signal in zip(layers, signals, strict=True):
            x[:, 0] += signal * self.y
        return Activations(self.dataset, range(len(layers)), layers.__getitem__, {})

    def fit(self, vectors: Activations, twins: Sequence[Activations] = (), **options) -> Outcome:
        """As every classifying probe does. This one fits no bag of words, which takes longest."""
        return SentEval(**options).fit_layers(study_of(), vectors, twins)


def true_accuracy(probe: Fitted, signal: float) -> float:
    margins = signal * probe.direction[0] + np.array([1, -1]) * probe.bias
    return float(ndtr(margins / np.linalg.norm(probe.direction)).mean())


def true_auroc(probe: Fitted, signal: float) -> float:
    return float(ndtr(np.sqrt(2) * signal * probe.direction[0] / np.linalg.norm(probe.direction)))


def true_r2(probe: Fitted, signal: float) -> float:
    weights = probe.direction
    return float(1 - (1 - signal * weights[0]) ** 2 - weights @ weights - probe.bias**2)


def _reported(outcome: Outcome) -> Result:
    result = Result()
    outcome.report(result, {})
    return result


def first_folds_probe(outcome: Outcome) -> Fitted:
    """At the layer that this fold's own validation rows choose."""
    return max(outcome.layers.values(), key=lambda fit: tuple(fit.validation[0])).fitted


def _classes(case: Case, n: int, **options) -> Draw:
    task, signal = Task(case, n), 0.8 * case.effect
    outcome = task.fit(task.vectors(signal, signal), **options)
    result, first = _reported(outcome), outcome.layers[0].fitted
    best = result.row("best_accuracy")
    intervals = {
        "accuracy": (best, true_accuracy(first_folds_probe(outcome), signal)),
        "AUROC": (result.row("auroc", 0), true_auroc(first, signal)),
    }
    return Draw(intervals, is_above(best, result.row("majority", 0)["value"]))


def _numbers(case: Case, n: int, **options) -> Draw:
    task, signal = Task(case, n, numeric=True), 1.0 * case.effect
    outcome = task.fit(task.vectors(signal, signal), **options)
    best = _reported(outcome).row("best_r2")
    return Draw({"R²": (best, true_r2(first_folds_probe(outcome), signal))}, is_above(best, 0))


@design(draws=300)
def classify(case: Case) -> Draw:
    return _classes(case, 300)


@design(draws=300)
def classify_numbers(case: Case) -> Draw:
    return _numbers(case, 300)


@design(draws=200, mean_truth=True)
def classify_folds(case: Case) -> Draw:
    """The truth is what such a probe scores on average, over all data that it might be given."""
    return _classes(case, 150, folds=5)


@design(draws=150, mean_truth=True)
def classify_numbers_folds(case: Case) -> Draw:
    return _numbers(case, 150, folds=5)


@design(draws=200)
def classify_seeds(case: Case) -> Draw:
    """Three untrained models, whose accuracies vary around 70%. The trained one has 70% or 85%.

    In one dimension and with this many examples, a probe is as good as can be.
    """
    task, accuracy = Task(case, 1500), 0.85 if case.effect else 0.7
    twins = [task.vectors(ndtri(each), width=1) for each in case.rng.normal(0.7, 0.03, 3)]
    trained = task.vectors(ndtri(accuracy), width=1)
    outcome = task.fit(trained, twins, seeds=3, untrained=True, classifier="mass-mean")
    gain = _reported(outcome).row("gain", 0)
    return Draw({"gain over untrained": (gain, accuracy - 0.7)}, is_above(gain, 0))


@design(draws=100)
def senteval(case: Case) -> Draw:
    """Four tasks, of which the finding counts the clear ones and names the best."""
    result, headings, truths = Result(), {name: Heading(name, "other") for name in "ABCD"}, {}
    for name in headings:
        task, signal = Task(case, 300, name=name), 0.8 * case.effect
        outcome = task.fit(task.vectors(signal), classifier="mass-mean")
        outcome.report(result, {}, task=name)
        truths[name] = true_accuracy(outcome.layers[0].fitted, signal)
    add_report(result, headings, dict.fromkeys(headings, 2), "cls")
    clear, best = re.match(r"(\d) of 4 .* The best: (\w)", result.finding).groups()
    return Draw({"the best task": (stated(result.finding)[0], truths[best])}, clear != "0")


def _macro_f1(case: Case, shares: np.ndarray, known: np.ndarray, n: int) -> Draw:
    """A probe knows each class's label this often, and otherwise guesses by the shares."""
    shares, known = shares / shares.sum(), known * case.effect
    confusion = shares[:, None] * (np.diag(known) + np.outer(1 - known, shares))
    truth = np.mean(2 * np.diag(confusion) / (confusion.sum(axis=0) + confusion.sum(axis=1)))

    groups = case.groups(n)
    y, guesses = case.rng.choice(len(shares), (2, n), p=shares)
    predicted = np.where(ndtr(case.noise(groups)) < known[y], y, guesses)
    return Draw({"macro F1": (macro_f1(y, predicted[None], groups), truth)})


@design(draws=1000)
def classify_17_classes(case: Case) -> Draw:
    """From 140 test examples down to 2. The common ones are known better."""
    shares = 1 / np.arange(1, 18) ** 1.5
    return _macro_f1(case, shares, 0.95 * shares**0.3, 300)


@design(draws=1000)
def classify_40_classes(case: Case) -> Draw:
    """Over half of them have under three test examples, yet all are known equally well."""
    return _macro_f1(case, 1 / np.arange(1, 41) ** 1.5, np.full(40, 0.7), 500)
