import numpy as np
import pytest
from sklearn import metrics

from probes.shared.statistics.scores import balanced_accuracy, macro_f1, r2

SHARES = [0.6, 0.3, 0.1]
REFERENCES = {
    balanced_accuracy: metrics.balanced_accuracy_score,
    macro_f1: lambda y, predicted: metrics.f1_score(y, predicted, average="macro"),
    r2: metrics.r2_score,
}


def guesses(rng, sentences):
    """Labels, one seed's predictions and groups; some sentences are much harder than others."""
    groups = np.repeat(np.arange(sentences), 8)
    y, blind = rng.choice(3, (2, len(groups)), p=SHARES)
    knows = rng.random(len(y)) < rng.beta(1, 0.5, sentences)[groups]
    return y, np.where(knows, y, blind)[None], groups


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
@pytest.mark.parametrize("score", REFERENCES)
def test_the_value_is_scikit_learns_averaged_over_seeds(score):
    rng = np.random.default_rng(0)
    y = rng.choice([0, 1, 5], 200, p=SHARES)
    predicted = np.where(rng.random((3, 200)) < 0.7, y, rng.integers(7, size=(3, 200)))
    estimate = score(y, predicted, np.arange(200) // 4)
    assert estimate.value == pytest.approx(np.mean([REFERENCES[score](y, p) for p in predicted]))
    assert estimate.low < estimate.value < estimate.high
    assert estimate.n == 200


@pytest.mark.slow
@pytest.mark.parametrize("score", REFERENCES)
def test_intervals_cover_with_clustered_errors(score):
    rng = np.random.default_rng(0)
    y, predicted, _ = guesses(rng, 100_000)
    truth = REFERENCES[score](y, predicted[0])
    estimates = [score(*guesses(rng, 80)) for _ in range(400)]
    assert 0.92 < np.mean([e.low <= truth <= e.high for e in estimates]) < 0.98


@pytest.mark.parametrize("score", [balanced_accuracy, macro_f1])
def test_many_rare_classes_keep_the_value_and_the_truth_inside_the_interval(score):
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 1000
    estimate = score(y, np.where(rng.random((1, 2000)) < 0.5, y, rng.permutation(y)), None)
    assert 0.25 < estimate.low < min(estimate.value, 0.5)
    assert max(estimate.value, 0.5) < estimate.high < 0.75


@pytest.mark.parametrize("score", [balanced_accuracy, macro_f1])
def test_a_perfect_score_is_not_certain(score):
    y = np.arange(20) % 2
    estimate = score(y, y[None], None)
    assert 0.7 < estimate.low < 0.9
    assert estimate.value == estimate.high == 1


@pytest.mark.parametrize(
    ("score", "n"), [(balanced_accuracy, 5), (r2, 5), *((score, 0) for score in REFERENCES)]
)
def test_no_examples_or_one_label_is_undefined(score, n):
    y = np.ones(n, np.int64)
    estimate = score(y, y[None], None)
    assert np.isnan(estimate.value)
    assert (estimate.low, estimate.high, estimate.n) == (None, None, n)


@pytest.mark.parametrize("score", REFERENCES)
def test_one_group_gives_a_value_without_an_interval(score):
    y, predicted, groups = guesses(np.random.default_rng(0), 10)
    estimate = score(y, predicted, 0 * groups)
    assert estimate.value == pytest.approx(REFERENCES[score](y, predicted[0]))
    assert estimate.low is estimate.high is None
