import tracemalloc

import numpy as np
import pytest
from scipy.stats import skew, spearmanr
from sklearn.decomposition import PCA

from probes.pca.components import dimension_correlations, fit_components, tsne_of_components
from probes.pca.shares import Shares
from probes.shared.leakage.unlabelled import shared_out


def in_batches(x, size=37):
    order = np.random.default_rng(0).permutation(len(x))
    return lambda: ((rows, x[rows]) for rows in np.split(order, range(size, len(x), size)))


def skewed(n=400, dim=12):
    rng = np.random.default_rng(0)
    return (rng.exponential(size=(n, dim)) @ rng.normal(size=(dim, dim))).astype(np.float32)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_streamed_components_equal_scikit_learns(offset):
    x = skewed() + np.float32(offset)
    fit, plain = fit_components(in_batches(x), 3), PCA(svd_solver="full")
    scores = plain.fit_transform(x.astype(np.float64))

    np.testing.assert_allclose(fit.shares, plain.explained_variance_ratio_, atol=1e-10)
    np.testing.assert_allclose(fit.scores, scores[:, :3] * np.sign(skew(scores[:, :3])), atol=1e-8)
    np.testing.assert_allclose(fit.squared_norms, (scores**2).sum(axis=1))
    for share in (0.5, 0.9, 0.99):
        assert (
            Shares.of(fit, np.arange(400)).needed_for(share)
            == PCA(share, svd_solver="full").fit(x).n_components_
        )


def test_held_out_shares_equal_scikit_learns_on_the_other_documents():
    x, documents = skewed().astype(np.float64), np.arange(400) // 10
    held_out = shared_out(documents, 3) == 0
    variances = np.square(PCA().fit(x[~held_out]).transform(x[held_out])).sum(axis=0)
    shares = Shares.held_out(in_batches(x), documents, 2)

    np.testing.assert_allclose(shares.every, variances / variances.sum())
    np.testing.assert_allclose([each.value for each in shares.leading], shares.every[:2])


def test_on_noise_a_held_out_share_is_that_of_any_direction():
    x = np.random.default_rng(0).normal(size=(150, 100))
    assert fit_components(in_batches(x), 1).shares[0] > 0.03
    assert Shares.held_out(in_batches(x), np.arange(150), 1).leading[0].high < 0.02


def test_signs_do_not_depend_on_the_basis():
    x = skewed()
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(12, 12)))[0]

    first, *others = (fit_components(in_batches(each), 5).scores for each in (x, -x, x @ turn))
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-6)


def test_two_vectors_have_one_component_whose_largest_weight_is_positive():
    fit = fit_components(in_batches(np.array([[3.0, -4.0], [-3.0, 4.0]])), 5)

    np.testing.assert_allclose(fit.scores, [[-5], [5]])


def test_only_the_scores_grow_with_the_number_of_vectors():
    batch = np.random.default_rng(0).normal(size=(500, 128)).astype(np.float32)

    def peak(n):
        tracemalloc.start()
        fit_components(lambda: ((np.arange(i, i + 500), batch) for i in range(0, n, 500)), 2)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert (peak(100_000) - peak(10_000)) / 90_000 < 64  # bytes; a vector has 512


def test_neurons_are_correlated_by_rank_and_ordered_by_cluster():
    rng = np.random.default_rng(0)
    x = np.exp(np.tile(rng.normal(size=(300, 2)), 4) + 0.3 * rng.normal(size=(300, 8))).round(1)
    x[:, 3] = 0.7
    neurons, correlations = dimension_correlations(x.astype(np.float32))

    assert sorted(neurons) == [0, 1, 2, 4, 5, 6, 7]
    assert np.count_nonzero(np.diff(neurons % 2)) == 1
    np.testing.assert_allclose(correlations, spearmanr(x[:, neurons]).statistic, atol=1e-12)


def test_tsne_repeats_itself_and_keeps_clusters_apart():
    group = np.arange(30) % 2
    x = np.random.default_rng(0).normal(size=(30, 6)) + 20 * group[:, None]
    points = tsne_of_components(x, seed=3)

    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1]
    assert (group[nearest] == group).all()
    np.testing.assert_array_equal(points, tsne_of_components(x, seed=3))
