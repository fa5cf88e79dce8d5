from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from scipy.special import log_softmax

from features.errors import UserError
from probes.shared.classifiers.fitted import Data, Fitted
from probes.shared.classifiers.linear import fit_linear, fit_ridge
from probes.shared.classifiers.mlp import fit_mlp
from probes.shared.statistics.arrays import Scaler
from tests.probes.shared.classifiers.synthetic import planted

FITS = {
    "linear": lambda train, dev: fit_linear(train, dev, 3),
    "mlp": lambda train, dev: fit_mlp(train, dev, 3, seed=0),
    "ridge": fit_ridge,
}


@pytest.mark.parametrize("kind", FITS)
def test_a_saved_probe_predicts_the_same(tmp_path, kind):
    train, dev, test = planted(sizes=(100, 20, 100))
    probe = replace(FITS[kind](train, dev), classes=("Sing", "Plur", "двойственное"))
    path = tmp_path / "probe.safetensors"
    path.write_bytes(probe.to_bytes())
    loaded = Fitted.load(path)
    np.testing.assert_array_equal(loaded.predict(test.x), probe.predict(test.x))
    assert (loaded.settings, loaded.classes) == (probe.settings, probe.classes)


@pytest.mark.parametrize("contents", [None, b"text", safetensors.numpy.save({"a": np.ones(1)})])
def test_another_file_is_refused(tmp_path, contents):
    path = tmp_path / "other.safetensors"
    if contents:
        path.write_bytes(contents)
    with pytest.raises(UserError, match=r"other\.safetensors cannot be read as a fitted probe"):
        Fitted.load(path)


def test_misuse_is_named():
    train, dev, test = planted()
    with pytest.raises(UserError, match=r"\(n, 24\), not \(1000, 5\)"):
        fit_linear(train, dev, 3).predict(test.x[:, :5])
    with pytest.raises(UserError, match="no class probabilities"):
        fit_ridge(train, dev).log_probabilities(test.x)


def test_rounding_noise_is_not_scaled_up_but_small_signals_are():
    signs = np.resize(np.float32([-1, 1]), 100)
    x = np.column_stack([3 + 3e-7 * signs, 0 * signs, 3 + 1e-4 * signs, 1e-8 * signs])
    np.testing.assert_allclose(Scaler.fit(x)(x), np.outer(signs, [0, 0, 1, 1]), atol=0.01)


def test_importance_does_not_depend_on_a_neurons_unit():
    train, dev, _ = planted()
    units = np.logspace(-3, 3, 24, dtype=np.float32)
    rescaled = fit_linear(Data(train.x * units, train.y), Data(dev.x * units, dev.y), 3)
    expected = fit_linear(train, dev, 3).neuron_importance()
    np.testing.assert_allclose(rescaled.neuron_importance(), expected, rtol=0.02)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_direction_is_in_the_vectors_own_coordinates(classes):
    train, dev, test = planted(classes)
    probe = fit_linear(train, dev, classes)
    outputs, logs = test.x @ probe.direction.T + probe.bias, probe.log_probabilities(test.x)
    if classes == 2:
        np.testing.assert_allclose(outputs, logs[:, 1] - logs[:, 0], atol=0.02)
    else:
        np.testing.assert_allclose(log_softmax(outputs, axis=1), logs, atol=0.02)


def test_a_regression_has_a_direction_and_an_mlp_none(brief_training):
    train, dev, test = planted()
    ridge = fit_ridge(train, dev)
    np.testing.assert_allclose(
        test.x @ ridge.direction + ridge.bias, ridge.predict(test.x), atol=1e-3
    )
    with pytest.raises(UserError, match="An MLP has no direction"):
        _ = fit_mlp(train, dev, 3, seed=0).direction


def test_scores_keep_the_order_of_examples_whose_probability_rounds_to_one():
    probe = Fitted(Scaler(np.zeros(3), np.ones(3)), (np.eye(3),), (np.zeros(3),), {})
    scores = probe.class_scores(np.float32([[1, 0, 0], [50, 0, 0], [60, 0, 0]]))
    np.testing.assert_allclose(scores[:, 0], np.array([1, 50, 60]) - np.log(2), rtol=1e-5)
    assert scores[0, 1] == pytest.approx(-np.log(np.e + 1))


def test_a_file_of_the_first_release_loads(tmp_path):
    arrays = {"mean": [1, 0], "factor": [2, 1], "weight.0": [[-1, 0], [1, 0]], "bias.0": [0, 0]}
    facts = '{"settings": {"C": 1.0}, "classes": ["a", "b"], "regression": false}'
    safetensors.numpy.save_file(
        {name: np.float32(values) for name, values in arrays.items()},
        path := tmp_path / "probe.safetensors",
        metadata={"layerprobe-fitted-1": facts},
    )
    probe = Fitted.load(path)
    assert probe.predict(np.float32([[0, 5], [2, 5]])).tolist() == [0, 1]
    assert (probe.direction.tolist(), probe.bias, probe.reads) == ([4, 0], -4, {})
