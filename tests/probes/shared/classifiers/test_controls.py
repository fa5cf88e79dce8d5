from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from probes.shared.classifiers.controls import control_labels, online_codelength, shuffled_labels
from probes.shared.classifiers.fitted import Data, Fitted
from probes.shared.classifiers.linear import fit_linear
from probes.shared.classifiers.mlp import fit_mlp
from probes.shared.statistics.arrays import Scaler
from tests.probes.shared.classifiers.synthetic import accuracy, planted


def compression(train, classes, fit=fit_linear, groups=None):
    bits = online_codelength(partial(fit, classes=classes), train, classes, 0, groups)
    return len(train.y) * np.log2(classes) / bits


def test_a_word_type_has_one_label_from_the_training_distribution():
    types = [f"word{i % 3000}" for i in range(9000)]
    is_train = np.arange(9000) < 4000
    y = np.where(is_train, np.arange(9000) % 5 == 0, 2)
    labels = control_labels(types, y, is_train, seed=0)
    assert len(set(zip(types, labels, strict=True))) == 3000
    assert np.bincount(labels) / 9000 == pytest.approx([0.8, 0.2], abs=0.03)
    np.testing.assert_array_equal(labels, control_labels(types, y, is_train, seed=0))
    assert (labels != control_labels(types, y, is_train, seed=1)).any()


def test_shuffling_keeps_the_counts_and_loses_the_order():
    y = np.repeat([0, 1], 500)
    shuffled = shuffled_labels(y, seed=0)
    assert shuffled.sum() == 500
    assert np.mean(shuffled == y) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("holds", "low", "high"), [("tag", 0.4, 1), ("identity", -0.05, 0.05)])
def test_selectivity_tells_a_tag_from_word_identity(holds, low, high):
    rng = np.random.default_rng(0)
    words = rng.integers(60, size=1500)
    tags = words % 4
    x = np.eye(60)[tags if holds == "tag" else words] + rng.normal(0, 0.05, (1500, 60))

    def score(y):
        train, dev, test = map(Data(x, y).take, np.split(np.arange(1500), 3))
        return accuracy(fit_linear(train, dev, 4), test)

    control = control_labels([str(word) for word in words], tags, np.arange(1500) < 500, seed=0)
    assert low < score(tags) - score(control) < high


@pytest.mark.parametrize(("classes", "size"), [(2, 200), (2, 2000), (50, 500)])
def test_noise_is_not_compressed(classes, size):
    (train,) = planted(classes, 0, (size,), dim=100)
    bits = online_codelength(partial(fit_linear, classes=classes), train, classes, seed=0)
    # Learning that a probe is useless costs a bit or two in each of the ten portions.
    assert -7 < bits - size * np.log2(classes) < 20


def test_noise_is_not_compressed_by_the_mlp():
    (train,) = planted(2, 0, (500,))
    assert compression(train, 2, partial(fit_mlp, seed=0)) == pytest.approx(1, abs=0.04)


def test_a_stronger_signal_is_compressed_more():
    weak, strong = (compression(planted(3, signal, (2000,))[0], 3) for signal in (1.5, 5))
    assert 1.2 < weak < 3 < strong


def test_copies_in_one_group_are_not_sent_ahead_of_each_other():
    (distinct,) = planted(2, 0, (50,), dim=100)
    groups = np.repeat(np.arange(50), 10)
    assert compression(distinct.take(groups), 2, groups=groups) < 1.1
    assert compression(distinct.take(groups), 2) > 1.3


def test_a_fit_sees_only_whole_groups_that_were_sent_and_a_blind_one_saves_nothing():
    rows = np.arange(3000)
    train, fits = Data(rows[:, None].astype(np.float32), rows % 4), []

    def blind(training, validation):
        fits.append([set(data.x[:, 0].astype(int)) for data in (training, validation)])
        return Fitted(Scaler.fit(training.x), (np.zeros((4, 1)),), (np.zeros(4),), {})

    assert online_codelength(blind, train, 4, 0, rows // 3) == pytest.approx(3000 * 2)
    sent = [training | validation for training, validation in fits]
    assert [len(rows) // 3 for rows in sent] == [2, 4, 8, 16, 32, 62, 125, 250, 500]
    assert all(earlier < later for earlier, later in pairwise(sent))
    for training, validation in fits:
        assert not {row // 3 for row in training} & {row // 3 for row in validation}


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_handful_of_examples_costs_about_the_uniform_code(size):
    (train,) = planted(2, 0, (size,))
    assert compression(train, 2) == pytest.approx(1, abs=0.25)
