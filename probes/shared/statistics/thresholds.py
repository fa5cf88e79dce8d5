"""A threshold that keeps false positives under a rate, and the recall that goes with it.

The threshold is an order statistic of the negatives' scores, as in Tong, Feng and Li (2018). The
plain quantile would exceed its rate about half of the time.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import TAIL, Estimate, fewest_draws, mean_interval

RISK = 0.05  # that the true rate of false positives is above the one asked for
TIE = 1e-5  # of the largest score: one vector's score varies by less from batch to batch


@dataclass(frozen=True)
class Threshold:
    """A score above `value` is flagged. The ends enclose the score that gives exactly the rate."""

    value: float
    low: float
    high: float
    quantile: float  # the best guess at that score
    n: int

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.low, self.high, self.n)


def negatives_needed(rate: float) -> int:
    """For the highest of them to be a threshold: 299 at 1%."""
    return math.ceil(math.log(RISK) / math.log1p(-rate))


def lowest_rate(negatives: int) -> float:
    return float(1 - RISK ** (1 / negatives))


def independent(groups: Array) -> int:
    """What the examples are worth if those of a group all score alike."""
    return round(fewest_draws(np.ones(len(groups)), groups)) if len(groups) else 0


def threshold_for(rate: float, negatives: Array, groups: Array) -> Threshold:
    """There must be `negatives_needed` independent ones."""
    size = independent(groups)
    highest = np.sort(negatives)[::-1] + TIE * np.abs(negatives).max()
    # For each k: the chance that the score with k others above it is too low a threshold.
    risks = special.bdtr(np.arange(size), size, rate)

    def score_below(others: int) -> float:
        return float(highest[min(others, size - 1) * len(highest) // size])

    def most_above(risk: float) -> int:
        return max(int(risks.searchsorted(risk, "right")) - 1, 0)

    # Where the highest score leaves out more than one tail's share, the other tail gets less.
    above_high = most_above(TAIL)
    above_low = int(risks.searchsorted(1 - 2 * TAIL + risks[above_high]))
    scores = map(score_below, (most_above(RISK), above_low, above_high, int(rate * size)))
    value, low, high, quantile = scores
    return Threshold(value, low, high, quantile, len(negatives))


def share_above(threshold: float, scores: Array, groups: Array) -> Estimate:
    return mean_interval(scores > threshold, groups, is_proportion=True)


def recall_at(threshold: Threshold, positives: Array, groups: Array) -> Estimate:
    """Its interval holds both this threshold's recall and the recall at exactly the rate.

    For the second, the margins of the positives and of the threshold are added in squares.
    """
    own, exact, strict, lax = (
        share_above(each, positives, groups)
        for each in (threshold.value, threshold.quantile, threshold.high, threshold.low)
    )
    if own.low is None or exact.low is None or exact.high is None:
        return own
    low = exact.value - math.hypot(exact.value - exact.low, exact.value - strict.value)
    high = exact.value + math.hypot(exact.high - exact.value, lax.value - exact.value)
    return Estimate(own.value, max(min(low, own.low), 0), min(high, 1), own.n, own.groups)
