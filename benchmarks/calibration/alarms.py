"""`--fpr`: a threshold on Gaussian scores, whose true rates have a formula."""

from scipy.special import ndtr, ndtri

from benchmarks.calibration.designs import Case, Draw, design, is_above
from probes.shared.statistics.intervals import Estimate
from probes.shared.statistics.thresholds import recall_at, share_above, threshold_for


def _alarm(case: Case, rate: float, independent: int) -> Draw:
    """Clusters have five examples on average, so it takes more of them."""
    held_out, negatives, positives = (
        case.groups(n) for n in (independent * (7 if case.clustered else 1), 500, 500)
    )
    shift, exact = 2.5 * case.effect, -ndtri(rate)
    threshold = threshold_for(rate, case.noise(held_out), held_out)
    recall = recall_at(threshold, case.noise(positives) + shift, positives)
    reached = share_above(threshold.value, case.noise(negatives), negatives)
    true_rate = ndtr(-threshold.value)
    intervals = {
        "true rate, up to --fpr": (Estimate(rate, 0, rate, 0), true_rate),
        "threshold": (threshold.estimate, exact),
        "false positive rate": (reached, true_rate),
        "recall of the threshold": (recall, ndtr(shift - threshold.value)),
        "recall at exactly --fpr": (recall, ndtr(shift - exact)),
    }
    return Draw(intervals, is_above(vars(recall), rate))


@design(draws=500)
def alarm(case: Case) -> Draw:
    """With hardly more negatives than it takes."""
    return _alarm(case, 0.01, 300)


@design(draws=500)
def alarm_many_negatives(case: Case) -> Draw:
    return _alarm(case, 0.05, 600)
