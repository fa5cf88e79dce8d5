import numpy as np
import pytest
from scipy import sparse
from scipy.stats import false_discovery_control, fisher_exact, spearmanr
from sklearn.linear_model import LinearRegression

from probes.pca.association import adjusted_r2, enrichment, repeats_earlier, spearman_interval


def test_enrichment_equals_fishers_test_table_by_table():
    rng = np.random.default_rng(0)
    has, members = rng.random((120, 9)) < 0.2, rng.random((3, 120)) < 0.15
    has[:, 4] |= members[1]
    found = enrichment(sparse.csr_array(has * 1.0), members, np.arange(120))

    p = np.empty((3, 9))
    for place in np.ndindex(3, 9):
        inside, feature = members[place[0]], has[:, place[1]]
        table = np.array([[sum(s & f) for f in (feature, ~feature)] for s in (inside, ~inside)])
        p[place] = fisher_exact(table, alternative="greater").pvalue
        (a, b), (c, d) = table + 0.5
        assert found.odds_ratio[place] == pytest.approx(a * d / (b * c))
        assert found.phi[place] == pytest.approx(np.corrcoef(inside, feature)[0, 1])
        assert found.inside[place] == pytest.approx(feature[inside].mean())
        assert found.outside[place] == pytest.approx(feature[~inside].mean())
    np.testing.assert_allclose(found.q.ravel(), false_discovery_control(p.ravel()))
    assert np.argwhere(found.q < 0.05).tolist() == [[1, 4]]


def test_one_document_at_an_end_is_no_evidence_for_its_own_words():
    rows = np.arange(400)
    end, documents = rows < 20, rows // 20
    scattered = rows % 20 == 0
    has = sparse.csr_array(np.column_stack([end & (rows % 2 == 0), scattered]) * 1.0)
    members = np.array([end, scattered])

    assert enrichment(has, members, rows).q.diagonal().max() < 1e-9
    topic, real = enrichment(has, members, documents).q.diagonal()
    assert topic > 0.05 and real < 1e-9


def test_a_feature_repeats_only_one_that_stands():
    rows = np.arange(20)[:, None]
    starts = np.array([0, 1, 2, 10])
    has = sparse.csr_array(((rows >= starts) & (rows < starts + 10)) * 1.0)

    assert repeats_earlier(has, 0.7).tolist() == [False, True, False, False]


def test_spearman_equals_scipys_and_its_interval_covers_the_truth():
    rng, truth, covered = np.random.default_rng(0), 6 / np.pi * np.arcsin(0.25), []
    for _ in range(200):
        x, y = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 100).repeat(3, axis=0).T
        estimate = spearman_interval(x, y, np.arange(300) // 3)
        covered.append(estimate.low < truth < estimate.high)

    assert 0.9 < np.mean(covered) < 0.99
    tied = spearman_interval(x, y.round(), np.arange(300))
    assert tied.value == pytest.approx(spearmanr(x, y.round()).statistic)


def test_a_constant_has_no_correlation():
    assert np.isnan(spearman_interval(np.arange(9.0), np.ones(9), np.arange(9)).value)


def test_adjusted_r2_counts_only_the_predictors_that_vary():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(50, 3)), np.full(50, 0.1)])
    y = x[:, 0] + rng.normal(size=50)

    plain = LinearRegression().fit(x, y).score(x, y)
    assert adjusted_r2(x, y) == pytest.approx(1 - (1 - plain) * 49 / 46)
    assert np.isnan(adjusted_r2(x[:5], y[:5]))
