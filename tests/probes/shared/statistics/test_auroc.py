import numpy as np
import pytest
from scipy.special import ndtr, softmax
from sklearn.metrics import roc_auc_score

from probes.shared.statistics.intervals import jackknife_interval
from probes.shared.statistics.scores import auroc


def of_two(y, scores, *more):
    return auroc(y, np.stack([-scores, scores], axis=1)[None], *more)


def test_two_classes_with_ties_equal_scikit_learn():
    random = np.random.default_rng(0)
    y = random.integers(2, size=300)
    scores = np.round(y + random.normal(size=300))
    assert of_two(y, scores).value == pytest.approx(roc_auc_score(y, scores))


def test_several_classes_and_seeds_equal_scikit_learn():
    random = np.random.default_rng(1)
    y = random.choice(4, 300, p=[0.6, 0.2, 0.1, 0.1])
    scores = softmax(np.eye(4)[y] + random.normal(size=(2, 300, 4)), axis=2)
    expected = np.mean([roc_auc_score(y, each, multi_class="ovr") for each in scores])
    assert auroc(y, scores).value == pytest.approx(expected)


def test_the_interval_rests_on_leaving_out_each_group():
    random = np.random.default_rng(2)
    y, groups = random.integers(2, size=200), random.integers(12, size=200)
    scores = np.round(y + random.normal(size=200) + groups / 6, 1)
    without = [roc_auc_score(y[groups != g], scores[groups != g]) for g in range(-1, 12)]
    expected, found = jackknife_interval(np.array(without), 200, 1), of_two(y, scores, groups)
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high))


def test_the_interval_covers_at_its_stated_rate():
    random, y = np.random.default_rng(3), np.repeat([0, 1], [90, 30])
    found = [of_two(y, 1.5 * y + random.normal(size=120)) for _ in range(600)]
    assert 0.92 < np.mean([each.low < ndtr(1.5 / 2**0.5) < each.high for each in found]) < 0.98


def test_a_perfect_order_of_few_positives_is_not_sure():
    y = np.repeat([0, 1], [500, 5])
    found = of_two(y, y.astype(float))
    assert (found.value, found.n) == (1, 505) and found.low < 0.7


def test_folds_are_not_compared_with_each_other():
    y, folds = np.tile([0, 1], 20), np.repeat([0, 1], 20)
    assert of_two(y, y + 10.0 * folds, None, folds).value == 1


def test_one_class_has_none():
    assert np.isnan(of_two(np.ones(9, int), np.arange(9.0)).value)
