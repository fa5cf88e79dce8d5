"""The mechanism on arrays made here, with no model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_absolute_error, r2_score

from features import UserError
from features.settings import Settings
from features.store.layout import Store
from features.study import Study
from probes.shared.classifiers.activations import Activations
from probes.shared.classifiers.classifying import ClassifyingProbe
from probes.shared.classifiers.report import add_controls_table
from probes.shared.labels.dataset import Dataset
from probes.shared.result import Result
from probes.shared.statistics.intervals import mean_interval
from probes.shared.statistics.scores import r2_shares


@dataclass(frozen=True, kw_only=True)
class Bare(ClassifyingProbe):
    needs = run = None


def labelled(labels, layers, corpus=None, **columns):
    """Of sentences; with a corpus, of their first words. Labels that are floats are numbers."""
    size = len(labels)
    splits = np.array(["train", "train", "train", "dev", "test"])[np.arange(size) % 5]
    ids = dict.fromkeys(("sentence_id", "sort_key"), np.arange(1, size + 1))
    rows = pl.DataFrame({"label": list(map(str, labels)), "split": splits, **ids, **columns})
    rows, unit = (rows.with_columns(word_id=1), "word") if corpus else (rows, "mean")
    dataset = Dataset("it", corpus, rows, is_numeric=labels.dtype.kind == "f", unit=unit)
    return Activations(dataset, range(len(layers)), lambda at: layers[at].astype(np.float32), {})


def measured(data, **options):
    study = Study(Store(Path("unused")), Settings(device="cpu"))
    outcome = Bare(**options).fit_layers(study, data)
    outcome.report(result := Result(), {})
    add_controls_table(result)
    rows = result.metrics().iter_rows(named=True)
    return {(row["metric"], row["layer"]): row["value"] for row in rows}, outcome


def test_the_best_layer_is_chosen_on_validation_data_whatever_the_test_says():
    random = np.random.default_rng(0)
    y, place = random.integers(2, size=500), np.arange(500) % 5
    clean = y[:, None] + 0.1 * random.normal(size=(500, 4))
    fails_test = np.where(place[:, None] == 4, 1 - clean, clean)
    fails_dev = np.where(place[:, None] == 3, random.normal(size=(500, 4)), clean)
    values, _ = measured(labelled(y, [fails_dev, fails_test]))

    assert (values["accuracy", 0], values["accuracy", 1]) == (1, 0)
    assert (values["best_layer", None], values["best_accuracy", None]) == (1, 0)


def test_test_labels_change_no_prediction():
    random = np.random.default_rng(1)
    y = random.integers(3, size=300)
    layers = [y[:, None] + 2 * random.normal(size=(300, 6)) for _ in range(2)]
    changed = np.where(np.arange(300) % 5 == 4, (y + 1) % 3, y)
    (_, first), (_, second) = (measured(labelled(each, layers)) for each in (y, changed))

    assert (first.best_predictions == second.best_predictions).all()


def test_with_folds_no_row_helps_to_choose_the_layer_that_scores_it(monkeypatch):
    monkeypatch.setattr(Dataset, "strata", None)  # so that other labels get the same folds
    random = np.random.default_rng(2)
    y, layers = random.integers(2, size=120), list(random.normal(size=(6, 120, 3)))
    _, before = measured(labelled(y, layers), folds=3)
    for fold in range(3):
        tested = before.fold == fold
        _, after = measured(labelled(np.where(tested, 1 - y, y), layers), folds=3)
        assert (before.best_predictions == after.best_predictions)[:, tested].all()
    assert (before.best_predictions != before.layers[before.best_layer].predicted).any()


def test_vectors_that_only_name_the_word_have_no_selectivity(workspace):
    random = np.random.default_rng(3)
    types = random.integers(30, size=1000)
    y, identity = types % 3, np.eye(30)[types]
    only_the_label = np.eye(3)[y] + 0.1 * random.normal(size=(1000, 3))
    corpus = workspace.add_corpus("words", [f"{word} {n}" for n, word in enumerate(types)])
    data = labelled(y, [identity, only_the_label], corpus)
    values, _ = measured(data, control=True)

    assert values["accuracy", 0] == values["accuracy", 1] == 1
    assert values["selectivity", 0] == 0
    assert values["selectivity", 1] > 0.3


def test_noise_compresses_skewed_labels_no_better_than_their_frequencies():
    random = np.random.default_rng(4)
    y = (random.random(2000) < 0.1).astype(int)
    y[4] = 2  # only in the test split, so it is never sent
    values, _ = measured(labelled(y, [random.normal(size=(2000, 4))]), mdl=True)

    share = y[np.arange(2000) % 5 < 3].mean()
    entropy = -share * np.log2(share) - (1 - share) * np.log2(1 - share)
    assert values["prior_compression", None] == pytest.approx(1 / entropy)
    assert 0.8 / entropy < values["compression", 0] < 1 / entropy


@pytest.mark.parametrize("groups", [5, 500])
def test_a_compression_that_few_groups_hold_down_is_named(groups):
    y = np.random.default_rng(7).integers(2, size=500)
    data = labelled(y, [np.eye(2)[y]], group=(np.arange(500) % groups).astype(str))
    values, outcome = measured(data, mdl=True)

    capped = any("cannot pass 1.5" in notice for notice in outcome.notices("it"))
    assert capped == (values["compression", 0] <= 1.5) == (groups == 5)


def test_regression_finds_a_planted_signal_and_nothing_in_noise():
    random = np.random.default_rng(5)
    x = random.normal(size=(2, 600, 8))
    y = 50 + 3 * x[1, :, 0] + random.normal(size=600)
    values, outcome = measured(labelled(y, list(x)), control=True)

    predicted = outcome.layers[1].predicted[0]
    assert values["best_layer", None] == 1
    assert (
        values["r2", 1]
        == pytest.approx(r2_score(outcome.y, predicted))
        == pytest.approx(0.9, abs=0.05)
    )
    assert values["mae", 1] == pytest.approx(mean_absolute_error(outcome.y, predicted))
    assert values["selectivity", 1] == pytest.approx(values["r2", 1] - values["control_r2", 1])
    assert abs(values["r2", 0]) < 0.06 and abs(values["control_r2", 1]) < 0.06


def test_the_interval_of_an_error_does_not_depend_on_the_labels_unit():
    x = np.random.default_rng(8).normal(size=(200, 2))

    def interval(unit):
        _, outcome = measured(labelled(unit * x.sum(axis=1), [x[:, :1]]))
        outcome.report(result := Result(), {})
        return result.metrics("mae")["low", "high"].to_numpy() / unit

    np.testing.assert_allclose(interval(0.01), interval(100), rtol=1e-4)


def test_the_interval_of_a_difference_in_r2_covers_at_its_stated_rate():
    random, covered = np.random.default_rng(6), []
    for _ in range(600):
        first, second, rest = random.normal(size=(3, 300))
        y = first + second + rest  # one part explains a third, and two explain two thirds
        gain = mean_interval(
            r2_shares(y, first + second) - r2_shares(y, first), is_proportion=False
        )
        covered.append(gain.low < 1 / 3 < gain.high)
    assert 0.92 < np.mean(covered) < 0.975


@pytest.mark.parametrize("option", [{"mdl": True}, {"classifier": "mlp"}])
def test_what_needs_classes_is_refused_for_numbers(option):
    with pytest.raises(UserError, match=r"needs classes.*--label-type class"):
        measured(labelled(np.arange(50.0), [np.eye(50)]), **option)
