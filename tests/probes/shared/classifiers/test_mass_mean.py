import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestCentroid

from probes.shared.classifiers.fitted import Data
from probes.shared.classifiers.mass_mean import fit_mass_mean
from tests.probes.shared.classifiers.synthetic import accuracy, planted


def test_the_direction_is_the_difference_of_the_means_and_the_border_lies_between_them():
    train, dev, _ = planted(classes=2)
    probe = fit_mass_mean(train, dev, 2)
    false, true = (train.x[train.y == label].mean(axis=0) for label in (0, 1))

    np.testing.assert_allclose(probe.direction, true - false, atol=1e-4)
    assert (true + false) / 2 @ probe.direction + probe.bias == pytest.approx(0, abs=1e-3)


def test_a_vector_gets_the_nearest_mean_and_never_an_unseen_class():
    train, dev, test = planted(classes=4)
    seen = train.take(train.y != 1)
    expected = NearestCentroid().fit(seen.x, seen.y).predict(test.x)
    np.testing.assert_array_equal(fit_mass_mean(seen, dev, 4).predict(test.x), expected)


def test_probabilities_do_not_depend_on_the_vectors_unit():
    train, dev, test = planted(classes=2)
    losses = [
        log_loss(
            test.y,
            np.exp(fit_mass_mean(Data(k * train.x, train.y), dev, 2).log_probabilities(k * test.x)),
        )
        for k in (1, 100)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3) and losses[0] < np.log(2)


def test_noise_gives_chance():
    train, dev, test = planted(classes=2, signal=0)
    assert accuracy(fit_mass_mean(train, dev, 2), test) == pytest.approx(0.5, abs=0.05)
