"""`patch` and `erase`, with a model whose response to each edit has a formula."""

import numpy as np
import polars as pl

from benchmarks.calibration.classifiers import Task
from benchmarks.calibration.designs import Case, Draw, design
from probes.erase import report
from probes.erase.checking import ErasureCheck
from probes.erase.controls import shuffled_labels
from probes.erase.effects import METRICS as ERASE_METRICS
from probes.erase.leace import Eraser, fit_erasers
from probes.erase.probe import Erase
from probes.patch.probe import METRICS as PATCH_METRICS
from probes.patch.recovery import add_finding, add_untouched, recovery_interval
from probes.shared.result import Result
from probes.shared.statistics.controls import beyond_controls

LAYERS, WIDTH = 4, 32
WEIGHTS = np.arange(1, WIDTH + 1) ** -0.5  # how much the model relies on each neuron


def _patched(case: Case, n: int, skill: float, carriers: float) -> Draw:
    """At every layer, a share of the groups recover their whole gap, and the others nothing."""
    groups, result = case.groups(n, size=2), Result(PATCH_METRICS)
    own, other = skill + case.noise(groups, 2).T
    items = pl.DataFrame({"own": own, "other": other, "gap": own + other, "sort_key": groups})
    add_untouched(result, items)
    for layer in range(LAYERS):
        shares = (case.rng.random(n) < carriers)[groups] + 0.05 * case.noise(groups)
        recovery = recovery_interval(shares * (own + other), own + other, groups)
        result.add_metric("recovery", recovery, layer=layer, role="last")
    add_finding(result, {"last": 1}, foregone=[])
    claims = result.score["metric"] == "recovery" and "No patch" not in result.finding
    return Draw(
        {"recovery": (result.row("recovery", 0, role="last"), carriers)} if skill else {}, claims
    )


@design(draws=300)
def patch(case: Case) -> Draw:
    return _patched(case, 100, skill=3, carriers=0.6 * case.effect)


@design(draws=400)
def patch_few_items(case: Case) -> Draw:
    """Of 10 or 20 items, about one in seven carries the effect."""
    return _patched(case, case.rng.choice([10, 20]), skill=3, carriers=0.15 * case.effect)


@design(draws=300)
def patch_failed_task(case: Case) -> Draw:
    """Patches move the answer, but without an effect the model guesses."""
    return _patched(case, 40, skill=3 * case.effect, carriers=0.6)


def _erasers(case: Case) -> list[Eraser]:
    """Of a label that follows the first neuron, or of each group's coin flip; then the controls."""
    groups = case.groups(400)
    x, coins = case.noise(groups, WIDTH), case.rng.integers(2, size=len(groups))[groups]
    labels = (x[:, 0] > 0).astype(int) if case.effect else coins
    shuffles = shuffled_labels(
        labels, [groups, np.arange(len(x))], Erase.shuffles, case.rng.integers(2**32)
    )
    return fit_erasers(x, labels, *shuffles)


def _erased(result: Result, untouched: str, cost: str, truths: list[float]) -> Draw:
    report.add_finding(
        result, "Erasing", result.row(untouched), result.metrics(cost), cost == "drop"
    )
    claims = result.score["metric"] == cost and "does not clearly cost more" not in result.finding
    return Draw({cost: (result.row(cost, 0), truths[0])}, claims)


@design(draws=200, mean_truth=True)
def erase_loss(case: Case) -> Draw:
    """The loss is the weighted squared distance from a noisy copy of the untouched vector."""

    def true_rise(eraser: Eraser) -> float:
        return WEIGHTS**2 @ (np.square(eraser.left @ eraser.right).sum(axis=1) + eraser.add**2)

    groups, result, truths = case.groups(300), Result(ERASE_METRICS), []
    for layer in range(LAYERS):
        x, error = case.noise(groups, WIDTH), case.noise(groups, WIDTH)
        erasers = _erasers(case)
        losses = np.array([np.square(x + error - each(x)) @ WEIGHTS**2 for each in erasers])
        rise = beyond_controls(losses[0] - losses[1:], groups, of_hits=False)
        result.add_metric("rise", rise, layer=layer)
        real, *controls = map(true_rise, erasers)
        truths.append(case.effect * (real - np.mean(controls)))
    result.add_mean("loss", np.square(error) @ WEIGHTS**2, groups)
    return _erased(result, "loss", "rise", truths)


@design(draws=200, mean_truth=True)
def erase_verbs(case: Case) -> Draw:
    """The right form is the sign of a weighted sum of the neurons, with some noise."""
    weights = WEIGHTS**2 / np.linalg.norm(WEIGHTS**2)

    def true_accuracy(eraser: Eraser) -> float:
        """Two normal variables agree in sign by their angle. The eraser's shift is left out."""
        after = weights + weights @ eraser.left @ eraser.right
        return 1 - np.arccos(weights @ after / np.linalg.norm(after) / np.hypot(1, 0.3)) / np.pi

    groups, result, truths = case.groups(300), Result(ERASE_METRICS), []
    for layer in range(LAYERS):
        x, erasers = case.noise(groups, WIDTH), _erasers(case)
        right = x @ weights + 0.3 * case.noise(groups) > 0
        hits = np.array([(each(x) @ weights > 0) == right for each in erasers], float)
        drop = beyond_controls(hits[1:] - hits[0], groups, of_hits=True)
        result.add_metric("drop", drop, layer=layer)
        real, *controls = map(true_accuracy, erasers)
        truths.append(case.effect * (np.mean(controls) - real))
    result.add_mean("lm_accuracy", (x @ weights > 0) == right, groups)
    return _erased(result, "lm_accuracy", "drop", truths)


@design(draws=60)
def erase_completeness(case: Case) -> Draw:
    """The effect is a direction that only the held-out rows have. The claim is a warning."""
    task, result = Task(case, 300), Result(ERASE_METRICS)
    check = ErasureCheck(task.dataset, np.asarray(task.dataset.rows["split"] == "test"), "cpu")
    for layer in range(2):
        x = case.noise(task.groups, 8).astype(np.float32)
        x[:, 0] += case.effect * task.y * check.held_out
        (eraser,) = fit_erasers(x[check.train], task.dataset.y[check.train])
        check.report_layer(result, layer, x, eraser)
    return Draw(claims=bool(report.incomplete_layers(result)))
