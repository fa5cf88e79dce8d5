import numpy as np
import pytest

from probes.similarity.cka import Representation, cka


def streamed(x, documents=None):
    documents = np.arange(len(x)) if documents is None else documents
    return Representation(lambda: np.array_split(x.astype(np.float32), 7), documents)


def both(first, second):
    usual, debiased = cka(first, second)
    return usual, debiased.value


def usual_hsic(k, m):
    centring = np.eye(len(k)) - 1 / len(k)
    return np.trace(k @ centring @ m @ centring)


def unbiased_hsic(k, m):
    """Song et al. (2012)."""
    k, m, n = k - np.diag(np.diag(k)), m - np.diag(np.diag(m)), len(k)
    return np.trace(k @ m) + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)


@pytest.mark.parametrize("room", [10**6, 1500], ids=["whole", "in strips"])
def test_both_estimates_equal_their_definitions_on_whole_kernels(monkeypatch, room):
    monkeypatch.setattr("probes.similarity.cka.MOST_NUMBERS", room)
    random = np.random.default_rng(0)
    x = random.normal(size=(20, 9)) + 3
    y = np.tanh(x - 3) @ random.normal(size=(9, 20))
    k, m = x @ x.T, y @ y.T
    expected = [h(k, m) / np.sqrt(h(k, k) * h(m, m)) for h in (usual_hsic, unbiased_hsic)]
    assert both(streamed(x), streamed(y)) == pytest.approx(expected, abs=1e-6)


def test_turning_scaling_and_a_large_shift_change_nothing():
    random = np.random.default_rng(1)
    x = random.normal(size=(200, 16))
    moved = 0.1 * x @ np.linalg.qr(random.normal(size=(16, 16)))[0] + 1000
    assert both(streamed(x), streamed(moved)) == pytest.approx((1, 1), abs=1e-5)


def test_on_few_rows_of_noise_only_the_debiased_estimate_is_near_zero():
    usual, debiased = both(*map(streamed, np.random.default_rng(2).normal(size=(2, 100, 300))))
    assert usual > 0.7 and abs(debiased) < 0.05


def test_layers_that_only_share_their_documents_are_unrelated():
    random = np.random.default_rng(3)
    documents = np.repeat(np.arange(30), random.integers(2, 30, 30))
    x, y = (
        random.normal(size=(2, len(documents), 200))
        + random.normal(size=(2, 30, 200))[:, documents]
    )
    assert cka(streamed(x), streamed(y))[1].low > 0.5
    by_document = cka(streamed(x, documents), streamed(y, documents))[1]
    assert by_document.low < 0 < by_document.high < 0.3
