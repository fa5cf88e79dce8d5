"""An effect beyond that of several controls, such as shuffled labels or random directions."""

from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, difference_interval, estimate_of


def beyond_controls(costs: Array, groups: Array, *, of_hits: bool) -> Estimate:
    """From (controls, items) costs beyond each control.

    A meaningless intervention is one more control, and differs from the controls' mean as
    much as they do. So their spread counts in full, however many there are.
    """
    cost = difference_interval(costs.mean(axis=0), groups, of_hits=of_hits)
    if cost.spread is None or cost.groups is None:
        return cost
    count = len(costs)
    variance = costs.mean(axis=1).var(ddof=1) * (1 + 1 / count)
    # A few controls cost far more than the rest, so their variance has half the degrees of freedom.
    spread = cost.spread.plus(variance, draws=1 + (count - 1) / 2)
    return estimate_of(cost.value, spread, cost.n, cost.groups)
