"""`steer`, with a model whose answer is linear in the vector, with weights of each item's own."""

import numpy as np

from benchmarks.calibration.designs import Case, Draw, design
from probes.shared.directions import random_like
from probes.shared.result import Result
from probes.steer.effects import METRICS, add_slopes
from probes.steer.probe import Steer
from probes.steer.report import add_finding

LAYERS, WIDTH = 4, 32
SCALES = np.arange(1, WIDTH + 1) ** -0.5  # of each neuron's noise, and of its weight


def _steered(case: Case, apart: float, is_used: bool) -> Draw:
    """The classes lie `apart` in a direction. The model reads that one, or else a random one."""
    result, on_dev, truths = Result(METRICS), [], []
    training, dev, test = (case.groups(n) for n in (200, 50, 50))
    for layer in range(LAYERS):
        planted, other = case.rng.normal(size=(2, WIDTH)) / np.sqrt(WIDTH)
        weights = planted if is_used else other * (1 if apart else SCALES)
        vector = (apart * planted + SCALES * case.noise(training, WIDTH)).mean(axis=0)
        controls = random_like(vector, case.rng.integers(2**32), layer, Steer.random_directions)
        slopes = np.vstack([vector, controls]) @ (weights + 0.2 * case.noise(test, WIDTH)).T
        gaps = (apart * planted + SCALES * case.noise(test, WIDTH)) @ vector / (vector @ vector)
        add_slopes(result, layer, slopes, gaps, test)
        for name in ("turned", "rise"):
            result.add_metric(name, None, layer=layer, strength=1)
        on_dev.append(((weights + 0.2 * case.noise(dev, WIDTH)) @ vector).mean())
        truths.append(weights @ vector)
    best = int(np.argmax(on_dev))
    add_finding(result, best, 1)
    intervals = {
        "slope": (result.row("slope", best), truths[best]),
        "random slope": (result.row("random_slope", best), 0),
    }
    return Draw(intervals, "steers" in result.finding)


@design(draws=300)
def steer(case: Case) -> Draw:
    """Without an effect the classes do not differ."""
    return _steered(case, apart=case.effect, is_used=case.effect)


@design(draws=300)
def steer_unused_direction(case: Case) -> Draw:
    """The classes differ, but without an effect the model reads another direction."""
    return _steered(case, apart=1, is_used=case.effect)
