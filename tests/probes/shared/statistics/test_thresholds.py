import numpy as np
from scipy.stats import norm

from probes.shared.statistics.thresholds import negatives_needed, recall_at, threshold_for


def test_the_true_rate_seldom_exceeds_the_one_asked_for():
    rng, groups = np.random.default_rng(0), np.arange(400)
    found = [threshold_for(0.05, rng.normal(size=400), groups).value for _ in range(300)]
    assert np.mean(norm.sf(found) > 0.05) < 0.08 and np.mean(norm.sf(found)) > 0.025
    assert negatives_needed(0.01) == 299


def test_a_score_that_ties_with_a_negative_is_not_flagged():
    assert threshold_for(0.1, np.full(50, 3.0), np.arange(50)).value > 3 + 1e-6


def test_recalls_interval_allows_for_the_threshold():
    rng, groups = np.random.default_rng(0), np.arange(20_000)
    positives = rng.normal(2, size=20_000)
    few, many = (
        recall_at(threshold_for(0.05, rng.normal(size=n), groups[:n]), positives, groups)
        for n in (100, 20_000)
    )
    assert few.high - few.low > 5 * (many.high - many.low)
