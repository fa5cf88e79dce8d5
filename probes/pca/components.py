"""Principal components of vectors that arrive in batches, and maps of a sample of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from probes.shared.statistics.arrays import Array, Scaler
from probes.shared.statistics.tsne import tsne

Batches = Callable[[], Iterable[tuple[Array, Array]]]  # each call yields row numbers and rows

# A direction with less than this share of the variance holds only float32 rounding.
_NEGLIGIBLE = 1e-9
_TSNE_DIMENSIONS = 50
FEWEST_FOR_TSNE = 10


@dataclass(frozen=True)
class Components:
    """Centred, unscaled PCA. Each kept component's scores are skewed towards its high end."""

    shares: Array  # (rank,) of the variance, for every direction that has any; falling
    scores: Array  # (n, kept)
    squared_norms: Array  # (n,) of the centred vectors

    def needed_for(self, share: float) -> int:
        """How many components it takes to explain this share of the variance."""
        return int(np.searchsorted(self.shares.cumsum(), share - _NEGLIGIBLE)) + 1


def fit_components(batches: Batches, keep: int) -> Components:
    """Exact PCA in two passes, which hold one batch and a (dim, dim) matrix at a time.

    The vectors must not all be equal. Fewer than `keep` components come back if there are no more.
    """
    n, mean, scatter = _moments(batches)
    variances, axes = np.linalg.eigh(scatter)
    shares = variances[::-1] / variances.sum()
    shares = shares[shares > _NEGLIGIBLE]
    axes = axes[:, ::-1][:, : min(keep, len(shares))].copy()

    scores, squared_norms = np.empty((n, axes.shape[1])), np.empty(n)
    for positions, batch in batches():
        centred = batch - mean
        scores[positions] = centred @ axes
        squared_norms[positions] = np.einsum("ij,ij->i", centred, centred)
    scores *= _signs(scores, axes)
    return Components(shares, scores, squared_norms)


def _moments(batches: Batches) -> tuple[int, Array, Array]:
    """The count, the mean, and the sum of the centred vectors' outer products."""
    n, origin, total, products = 0, np.empty(0), np.zeros(()), np.zeros(())
    for _, batch in batches():
        if not n:  # measured from near the mean, a large common offset cancels no digits
            origin = batch.mean(axis=0, dtype=np.float64)
        shifted = batch - origin
        n, total = n + len(batch), total + shifted.sum(axis=0)
        products = products + shifted.T @ shifted
    return n, origin + total / n, products - np.outer(total, total) / n


def _signs(scores: Array, axes: Array) -> Array:
    """Skew decides: unlike a rule about neurons, it means the same in every model.

    Where the scores are symmetric, the neuron with the largest weight counts upwards.
    """
    skew = (scores**3).mean(axis=0) / (scores**2).mean(axis=0) ** 1.5
    largest = axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]
    signs: Array = np.sign(np.where(np.abs(skew) > 1e-6, skew, largest))
    return signs


def neuron_correlations(x: Array) -> tuple[Array, Array]:
    """The columns of `x` (n, dim) that vary, in clustered order, and their Spearman matrix."""
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import squareform
    from scipy.stats import rankdata

    varying = np.flatnonzero(Scaler.fit(x).factor)
    if len(varying) < 2:
        return varying, np.eye(len(varying))
    correlations = np.corrcoef([rankdata(x[:, neuron]) for neuron in varying])
    distances = squareform(1 - correlations, checks=False)
    order = leaves_list(linkage(distances, "average"))
    return varying[order], correlations[np.ix_(order, order)]


def tsne_of_components(x: Array, seed: int) -> Array:
    """A map (n, 2) of at least `FEWEST_FOR_TSNE` vectors, from their leading components."""
    from sklearn.decomposition import PCA

    reduced = PCA(min(_TSNE_DIMENSIONS, *x.shape), random_state=seed).fit_transform(x)
    return tsne(reduced, seed).astype(np.float64)
