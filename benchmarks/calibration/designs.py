"""What a design is, and how often its intervals cover and its findings claim an effect."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from probes.shared.statistics.intervals import Estimate


@dataclass(frozen=True)
class Case:
    """What a design draws its data for."""

    rng: np.random.Generator
    effect: bool  # otherwise there is nothing to find
    clustered: bool  # examples come in groups that are alike, and the probe is told the groups

    def groups(self, n: int, size: int = 5) -> np.ndarray:
        """Each example's group, from 0. Clusters are unequal, with `size` examples on average."""
        if not self.clustered:
            return np.arange(n)
        shares = self.rng.dirichlet(np.full(n // size, 3))
        return np.unique(np.sort(self.rng.choice(len(shares), n, p=shares)), return_inverse=True)[1]

    def noise(self, groups: np.ndarray, *shape: int) -> np.ndarray:
        """Standard normal (examples, *shape). Half of its variance is shared within a group."""
        own, shared = self.rng.standard_normal((2, len(groups), *shape))
        return (own + shared[groups]) / np.sqrt(2)


@dataclass(frozen=True)
class Draw:
    """What the product said of one sample, beside the truth. The truth must not come from it."""

    # By name: a metric row or an estimate, and its true value.
    intervals: Mapping[str, tuple[Mapping[str, Any] | Estimate, float]] = field(
        default_factory=dict
    )
    claims: bool | None = None  # whether the finding says that there is an effect


@dataclass(frozen=True)
class Design:
    name: str
    draw: Callable[[Case], Draw]
    draws: int  # for each of the four cases
    mean_truth: bool  # the intervals must cover the mean of the draws' truths, not each its own


@dataclass(frozen=True)
class Tally:
    case: Case
    coverage: dict[str, float]
    claims: float | None


DESIGNS: dict[str, Design] = {}


def design(draws: int, mean_truth: bool = False) -> Callable[[Callable[[Case], Draw]], Design]:
    """Make a function a row of the table, under its name. Aim at a CPU minute for all draws."""

    def register(draw: Callable[[Case], Draw]) -> Design:
        name = draw.__name__.replace("_", "-")
        DESIGNS[name] = Design(name, draw, draws, mean_truth)
        return DESIGNS[name]

    return register


def measure(design: Design, draws: int) -> list[Tally]:
    """On noise and with an effect, each plain and clustered. The seeds follow from the name."""
    tallies = []
    for effect, clustered in product((False, True), repeat=2):
        rng = np.random.default_rng([zlib.crc32(design.name.encode()), effect, clustered])
        case = Case(rng, effect, clustered)
        drawn = [design.draw(case) for _ in range(draws)]
        claims = [draw.claims for draw in drawn if draw.claims is not None]
        coverage = _coverage(drawn, design.mean_truth)
        tallies.append(Tally(case, coverage, float(np.mean(claims)) if claims else None))
    return tallies


def is_above(row: Mapping[str, Any], level: float) -> bool:
    """Whether a metric row's whole interval is."""
    return row["low"] is not None and row["low"] > level


def stated(finding: str) -> list[dict[str, float]]:
    """A finding's intervals in per cent or points, as a reader sees them."""
    found = re.findall(r"interval <?([-\d.]+) to >?([-\d.]*\d)", finding)
    return [{"low": float(low) / 100, "high": float(high) / 100} for low, high in found]


def _coverage(drawn: list[Draw], mean_truth: bool) -> dict[str, float]:
    """A missing interval covers nothing."""
    found = defaultdict(list)
    for draw in drawn:
        for name, (estimate, truth) in draw.intervals.items():
            row = vars(estimate) if isinstance(estimate, Estimate) else estimate
            found[name].append((row["low"], row["high"], truth))
    coverage = {}
    for name, numbers in found.items():
        low, high, truth = np.array(numbers, np.float64).T
        truth = truth.mean() if mean_truth else truth
        coverage[name] = float(np.mean((low <= truth) & (truth <= high)))
    return coverage
