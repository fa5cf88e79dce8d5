"""The control: erasers of shuffled labels, and the cost of erasing beyond theirs."""

from collections.abc import Sequence

import numpy as np

from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, difference_interval, estimate_of


def shuffled_labels(labels: Array, units: Sequence[Array], count: int, seed: int) -> list[Array]:
    """Shuffled among the first of the `units`, from coarse to fine, that each have one label.

    If a text's words did not keep one label, the control would erase less than coin flips do.
    """
    for unit in units:
        _, first, owner = np.unique(unit, return_index=True, return_inverse=True)
        if (labels[first][owner] == labels).all():
            break
    random = np.random.default_rng(seed)
    return [random.permutation(labels[first])[owner] for _ in range(count)]


def beyond_controls(costs: Array, groups: Array, *, of_hits: bool) -> Estimate:
    """From (controls, items) costs beyond each control.

    An eraser of meaningless labels is one more shuffle, and differs from the controls' mean as
    much as they do. So their spread counts in full, however many there are.
    """
    cost = difference_interval(costs.mean(axis=0), groups, of_hits=of_hits)
    if cost.spread is None or cost.groups is None:
        return cost
    count = len(costs)
    variance = costs.mean(axis=1).var(ddof=1) * (1 + 1 / count)
    # A few shuffles cost far more than the rest, so their variance has half the degrees of freedom.
    spread = cost.spread.plus(variance, draws=1 + (count - 1) / 2)
    return estimate_of(cost.value, spread, cost.n, cost.groups)
