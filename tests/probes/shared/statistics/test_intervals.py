from functools import partial

import numpy as np
import pytest
from scipy import sparse, stats

from probes.reproduction.resampling import bootstrap_sums
from probes.shared.statistics.intervals import (
    MAX_UNITS,
    Estimate,
    difference_interval,
    mean_interval,
    paired_p_value,
    ratio_interval,
)

proportion = partial(mean_interval, is_proportion=True)
share = partial(ratio_interval, is_proportion=True)


def sentences(rng, count, rate):
    """Right and wrong words in sentences of unequal length, each with its own difficulty."""
    groups = np.repeat(np.arange(count), rng.integers(2, 30, count))
    rates = rng.beta(2 * rate, 2 * (1 - rate), count)
    return (rng.random(len(groups)) < rates[groups]) * 1.0, groups


def coverage(interval, truth, trials=1000):
    rng = np.random.default_rng(0)
    return np.mean([e.low <= truth <= e.high for e in (interval(rng) for _ in range(trials))])


@pytest.mark.parametrize(("right", "n"), [(0, 10), (10, 10), (12, 30), (246, 300), (300, 300)])
def test_ungrouped_accuracy_gets_wilsons_interval(right, n):
    estimate = proportion(np.arange(n) < right)
    expected = stats.binomtest(right, n).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))
    assert (estimate.value, estimate.n) == (right / n, n)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_errors_get_students_interval_although_they_lie_between_0_and_1(unit):
    errors = unit * np.random.default_rng(0).random(12) ** 4
    expected = tuple(stats.ttest_1samp(errors, 0).confidence_interval())
    mean = mean_interval(errors, is_proportion=False)
    ratio = ratio_interval(errors, np.ones(12), is_proportion=False)
    assert (mean.low, mean.high) == pytest.approx(expected)
    assert (ratio.low + ratio.high) / 2 == pytest.approx(errors.mean())


@pytest.mark.slow
@pytest.mark.parametrize(("count", "rate"), [(15, 0.5), (60, 0.8), (200, 0.97)])
def test_accuracy_over_sentences_is_covered(count, rate):
    assert 0.93 < coverage(lambda rng: proportion(*sentences(rng, count, rate)), rate) < 0.975


def test_accuracy_over_a_few_unequal_authors_is_nearly_covered():
    groups = np.repeat(np.arange(12), (600 / np.arange(1, 13) ** 1.5).astype(int))

    def accuracy(rng):
        return proportion(rng.random(len(groups)) < rng.beta(14, 6, 12)[groups], groups)

    assert 0.9 < coverage(accuracy, 0.7) < 0.975


def test_ignoring_the_sentences_would_not_cover():
    assert coverage(lambda rng: proportion(sentences(rng, 60, 0.8)[0]), 0.8, 200) < 0.7


def test_differences_over_sentences_are_covered():
    def difference(rng):
        right, groups = sentences(rng, 60, 0.8)
        return difference_interval(right - (rng.random(len(right)) < 0.75), groups)

    assert 0.93 < coverage(difference, 0.05) < 0.975


@pytest.mark.parametrize("count", [15, 2 * MAX_UNITS])
def test_ratios_are_covered(count):
    def ratio(rng):
        right, groups = sentences(rng, count, 0.7)
        return share(np.bincount(groups, right), np.bincount(groups))

    assert 0.92 < coverage(ratio, 0.7, 400) < 0.98


@pytest.mark.parametrize("wins", range(8))
def test_a_few_wins_exclude_zero_when_the_sign_test_does_whichever_side_is_first(wins):
    won, lost = (difference_interval(sign * (np.arange(500) < wins)) for sign in (1, -1))
    assert (won.low, won.high) == pytest.approx((-lost.high, -lost.low))
    assert (won.low > 0) == (2 * 0.5**wins < 0.05)


@pytest.mark.parametrize(("n", "wins", "losses"), [(200, 0.002, 0.01), (100, 0.02, 0.005)])
def test_the_difference_of_two_good_classifiers_is_covered(n, wins, losses):
    def difference(rng):
        return difference_interval(rng.choice([1, -1, 0], n, p=[wins, losses, 1 - wins - losses]))

    assert coverage(difference, wins - losses) > 0.95


def test_other_differences_get_the_paired_t_interval_at_any_scale():
    first, second = 1e-4 * np.random.default_rng(0).random((2, 12)) + [[1e-4], [0]]
    estimate = difference_interval(first - second, of_hits=False)
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))


def test_copies_within_a_group_add_no_certainty():
    right = np.arange(50) < 40
    copied = proportion(np.repeat(right, 20), np.repeat([f"s{i}" for i in range(50)], 20))
    once = proportion(right)
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high), abs=0.01)


@pytest.mark.parametrize("wrong", [0, 1, 3])
def test_a_few_errors_are_no_less_sure_than_if_each_group_were_one_example(wrong):
    right, groups = np.arange(120) >= wrong, np.arange(120) // 4
    low = proportion(right, groups).low
    whole_group_wrong, ungrouped = (
        stats.binomtest(hits, n).proportion_ci(method="wilson").low
        for hits, n in ((29, 30), (120 - wrong, 120))
    )

    assert whole_group_wrong < low < ungrouped
    assert share(right, np.ones(120), groups).low == pytest.approx(low, abs=0.01)


@pytest.mark.parametrize("rate", [0.95, 0.99])
@pytest.mark.parametrize("likeness", [0.5, 20])
def test_a_high_accuracy_over_few_groups_is_covered(rate, likeness):
    groups = np.repeat(np.arange(30), 4)

    def accuracy(rng):
        rates = rng.beta(rate / likeness, (1 - rate) / likeness, 30)
        return proportion(rng.random(120) < rates[groups], groups)

    assert coverage(accuracy, rate) > 0.93


def test_too_little_data_gives_no_interval():
    assert proportion([1, 0], ["a", "a"]) == Estimate(0.5, None, None, 2)
    assert share([1], [4]) == Estimate(0.25, None, None, 1)
    for undefined in (proportion([]), share([], []), share([1, 1], [0, 0])):
        assert np.isnan(undefined.value)
        assert undefined.low is undefined.high is None
    assert np.isnan(paired_p_value([]))


@pytest.mark.parametrize("count", [30, 50 * MAX_UNITS])
def test_resamples_keep_groups_whole_and_spread_as_a_sum_does(count):
    values = np.random.default_rng(0).normal(size=count)
    groups, twice = np.tile(np.arange(count), 2), np.tile(values, 2)
    opposite = np.concatenate([values, -values])
    sums = bootstrap_sums(np.column_stack([twice, opposite]), groups)

    assert sums.shape == (1001, 2) and sums[0, 0] == pytest.approx(twice.sum())
    assert sums[1:, 0].std() == pytest.approx(2 * values.std() * count**0.5, rel=0.1)
    assert not sums[:, 1].round(9).any()
    np.testing.assert_allclose(
        bootstrap_sums(sparse.csr_array(twice[:, None]), groups), sums[:, :1]
    )


@pytest.mark.parametrize(("wins", "losses"), [(1, 0), (9, 2), (30, 18), (1550, 1450)])
def test_the_p_value_of_wins_and_losses_is_the_sign_tests(wins, losses):
    differences = np.repeat([1, -1, 0], [wins, losses, 100])
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert paired_p_value(differences) == pytest.approx(expected, abs=0.02)


def test_the_p_value_flips_whole_groups():
    assert paired_p_value(np.ones(300), np.arange(300) % 3) == 0.25
    assert 0 < paired_p_value(np.ones(300)) < 0.001
    assert paired_p_value(np.zeros(300)) == 1


def test_a_difference_of_two_accuracies_stays_within_what_is_possible():
    few = difference_interval([1, -1])
    assert -1 < few.low < 0 < few.high < 1


@pytest.mark.parametrize("n", [10, 300, 10_000])
def test_one_error_rules_out_100_per_cent_as_in_the_exact_interval(n):
    exact = stats.binomtest(n - 1, n).proportion_ci().high
    estimate = proportion(np.arange(n) > 0)
    assert 1 - estimate.high == pytest.approx(1 - exact, rel=0.02)
    assert estimate.cross_validated().among(12).high < 1
    assert proportion(np.arange(n) == 0, np.arange(n) // 2).low > 0


def test_folds_count_each_example_as_half():
    estimate = proportion(np.arange(200) < 120).cross_validated()
    halved = stats.binomtest(60, 100).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(tuple(halved))


@pytest.mark.parametrize("is_proportion", [False, True])
def test_where_only_the_seeds_vary_the_interval_is_theirs(is_proportion):
    by_seed = [0.48, 0.49, 0.5, 0.51, 0.52]
    estimate = mean_interval(np.arange(10**6) % 2, is_proportion=is_proportion).with_seeds(by_seed)
    expected = stats.ttest_1samp(by_seed, 0).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected), abs=2e-4)


def test_one_of_ten_gets_the_interval_of_99_and_a_half_per_cent():
    values = np.random.default_rng(0).normal(size=12)
    estimate, test = mean_interval(values, is_proportion=False), stats.ttest_1samp(values, 0)
    picked = estimate.among(10)
    assert (picked.low, picked.high) == pytest.approx(tuple(test.confidence_interval(0.995)))
    assert estimate.p_value == pytest.approx(test.pvalue)


def test_one_example_that_differs_gives_a_like_interval_with_or_without_groups():
    differences, groups = np.eye(52)[0], np.minimum(np.arange(52), 48)
    alone, grouped = (difference_interval(differences, each) for each in (None, groups))
    assert alone.high <= grouped.high < 1.2 * alone.high


def test_the_upper_end_of_an_error_is_taken_on_the_log_scale():
    errors = np.random.default_rng(0).exponential(size=12)
    low, high = stats.ttest_1samp(errors, 0).confidence_interval()
    estimate = mean_interval(errors, is_proportion=False).within((0, None))
    assert estimate.low == pytest.approx(low)
    assert np.log(estimate.high / errors.mean()) == pytest.approx(high / errors.mean() - 1)


@pytest.mark.parametrize("seeds", [2, 3])
def test_few_seeds_that_outweigh_the_examples_still_cover(seeds):
    rng = np.random.default_rng(0)
    examples = mean_interval(np.resize([-10, 10], 100), is_proportion=False)  # variance 1
    by_seed = rng.normal(0, np.sqrt(3 * seeds), (2000, seeds))
    errors = rng.normal(size=2000) + by_seed.mean(axis=1)
    assert np.mean(np.abs(errors) < [examples.with_seeds(each).high for each in by_seed]) > 0.93
