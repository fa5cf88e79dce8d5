import sys
import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from features.errors import UserError
from probes.shared.classifiers import linear
from probes.shared.classifiers.fitted import Data
from probes.shared.classifiers.linear import ALPHA_PATH, C_PATH, fit_linear, fit_ridge
from tests.probes.shared.classifiers.synthetic import accuracy, planted


def reference(model, train):
    return make_pipeline(StandardScaler(), model).fit(train.x.astype(float), train.y)


def logistic(c, train):
    return reference(LogisticRegression(C=c, solver="newton-cg", tol=1e-9), train)


@pytest.mark.parametrize("c", C_PATH)
@pytest.mark.parametrize(("classes", "size", "dim"), [(2, 400, 24), (5, 400, 24), (3, 30, 100)])
def test_each_c_gives_scikit_learns_probabilities(monkeypatch, c, classes, size, dim):
    monkeypatch.setattr(linear, "C_PATH", (c,))
    train, dev, test = planted(classes, 2, (size, 50, 200), dim)
    ours = np.exp(fit_linear(train, dev, classes).log_probabilities(test.x))
    np.testing.assert_allclose(ours, logistic(c, train).predict_proba(test.x), atol=0.01)


@pytest.mark.parametrize("signal", [1, 3, 20])
def test_c_is_chosen_by_accuracy_and_then_log_loss(signal):
    train, dev, _ = planted(signal=signal)

    def rank(c):
        model = logistic(c, train)
        return model.score(dev.x, dev.y), -log_loss(dev.y, model.predict_proba(dev.x))

    assert fit_linear(train, dev, 3).settings == {"C": max(C_PATH, key=rank)}


def test_a_signal_in_the_weakest_direction_is_found():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    x = rng.standard_normal((3000, 20))
    x[:, 1] = x[:, 0] + 0.02 * (2 * y - 1)
    train, dev, test = map(Data(x.astype(np.float32), y).take, np.split(np.arange(3000), 3))
    probe = fit_linear(train, dev, 2)
    assert accuracy(probe, test) > 0.95
    assert set(np.argsort(probe.neuron_importance())[-2:]) == {0, 1}


def test_noise_gives_chance():
    train, dev, test = planted(classes=4, signal=0)
    assert accuracy(fit_linear(train, dev, 4), test) == pytest.approx(0.25, abs=0.045)


@pytest.mark.slow
def test_a_thousand_classes():
    train, dev, test = planted(1000, 20, (2000, 200, 300), dim=16)
    seen = test.take(np.isin(test.y, train.y))
    assert accuracy(fit_linear(train, dev, 1000), seen) > 0.7


@pytest.mark.slow
def test_many_classes_take_three_copies_of_the_logits():
    train, dev, _ = planted(200, 20, (4000, 100, 1), dim=8)
    tracemalloc.start()
    fit_linear(train, dev, 200)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3.5 * 4000 * 200 * 4


@pytest.mark.parametrize("present", [[2], [0, 3], [0, 1, 3]])
def test_an_absent_class_is_possible_but_never_predicted(present):
    train, dev, test = planted(classes=4)
    probe = fit_linear(train.take(np.isin(train.y, present)), dev, 4)
    assert set(probe.predict(test.x)) == set(present)
    assert np.isfinite(probe.log_probabilities(test.x)).all()
    np.testing.assert_allclose(np.exp(probe.log_probabilities(test.x)).sum(axis=1), 1, rtol=1e-5)


def test_constant_vectors_give_the_majority_class():
    data = Data(np.full((90, 8), 0.1, np.float32), np.arange(90) % 3 // 2)
    probe = fit_linear(data, data, 2)
    np.testing.assert_allclose(np.exp(probe.log_probabilities(data.x))[:, 0], 2 / 3, rtol=1e-4)
    assert not probe.neuron_importance().any()


def test_a_fit_repeats_exactly_and_leaves_its_input_alone():
    train, dev, _ = planted()
    before = train.x.copy()
    assert fit_linear(train, dev, 3).to_bytes() == fit_linear(train, dev, 3).to_bytes()
    np.testing.assert_array_equal(train.x, before)


def test_on_the_device_auto_only_a_large_fit_looks_for_a_gpu(monkeypatch):
    train, dev, _ = planted()
    for module in ("torch", "features.extraction.devices"):
        monkeypatch.setitem(sys.modules, module, None)  # so that importing it fails
    fit_linear(train, dev, 3, "auto")

    monkeypatch.setattr("probes.shared.classifiers.logistic.SMALL_PROBLEM", 1000)
    fit_linear(train, dev, 3, "cpu")
    with pytest.raises(ModuleNotFoundError, match="devices"):
        fit_linear(train, dev, 3, "auto")


def test_unusable_data_is_refused():
    train, dev, _ = planted()
    with pytest.raises(UserError, match="no validation examples"):
        fit_linear(train, dev.take(dev.y < 0), 3)
    with pytest.raises(UserError, match="training targets are NaN"):
        fit_ridge(Data(train.x, train.y * np.nan), dev)
    train.x[3, 3] = np.inf
    with pytest.raises(UserError, match="training vectors hold NaN or infinity"):
        fit_linear(train, dev, 3)


@pytest.mark.parametrize(("size", "dim"), [(400, 24), (30, 100)])
def test_ridge_equals_scikit_learns_best_alpha(size, dim):
    splits = planted(2, 3, (size, 200, 200), dim)
    train, dev, test = (Data(split.x, 1000.0 + split.y) for split in splits)
    models = {alpha: reference(Ridge(alpha), train) for alpha in ALPHA_PATH}
    best = max(models, key=lambda alpha: models[alpha].score(dev.x, dev.y))
    probe = fit_ridge(train, dev)
    assert probe.settings == {"alpha": best}
    np.testing.assert_allclose(probe.predict(test.x), models[best].predict(test.x), atol=1e-3)


@pytest.mark.parametrize(("signal", "low", "high"), [(0, -0.02, 0.02), (6, 0.9, 1)])
def test_ridge_explains_a_signal_and_no_noise(signal, low, high):
    train, dev, test = (Data(split.x, split.y * 1.0) for split in planted(2, signal))
    assert low < r2_score(test.y, fit_ridge(train, dev).predict(test.x)) < high
