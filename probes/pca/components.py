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
    """Centred, unscaled PCA, as some vectors see it."""

    shares: Array  # (rank,) of their variance, for every direction in which the fitted vectors vary
    scores: Array  # (n, kept)
    squared_norms: Array  # (n,) of the centred vectors


def fit_components(batches: Batches, keep: int) -> Components:
    """Exact PCA in two passes, which hold one batch and a (dim, dim) matrix at a time.

    The vectors must not all be equal. Fewer than `keep` components come back if there are no more.
    Each one's scores are skewed towards its high end.
    """
    n, mean, scatter = _moments(batches)
    shares, axes = _axes(scatter)
    axes = axes[:, :keep].copy()
    scores, squared_norms = np.empty((n, axes.shape[1])), np.empty(n)
    for positions, batch in batches():
        centred = batch - mean
        scores[positions] = centred @ axes
        squared_norms[positions] = np.einsum("ij,ij->i", centred, centred)
    scores *= _signs(scores, axes)
    return Components(shares, scores, squared_norms)


def held_out_components(batches: Batches, held_out: Array, keep: int) -> Components:
    """Of the rows that `held_out` marks, along the components of the others.

    On its own rows a component's share is too high, since it was chosen to be.
    """

    def among(chosen: Array) -> Iterable[tuple[Array, Array]]:
        parts = ((rows[chosen[rows]], batch[chosen[rows]]) for rows, batch in batches())
        return (part for part in parts if len(part[0]))

    _, mean, scatter = _moments(lambda: among(~held_out))
    axes = _axes(scatter)[1]
    scores, squared_norms = np.zeros((len(held_out), keep)), np.zeros(len(held_out))
    variances = np.zeros(axes.shape[1])
    for positions, batch in among(held_out):
        centred = batch - mean
        along = centred @ axes
        scores[positions, : axes.shape[1]] = along[:, :keep]
        squared_norms[positions] = np.einsum("ij,ij->i", centred, centred)
        variances += np.square(along).sum(axis=0)
    shares = variances / squared_norms.sum()
    return Components(shares, scores[held_out, : len(shares)], squared_norms[held_out])


def _axes(scatter: Array) -> tuple[Array, Array]:
    """The shares of the variance, falling, and their directions (dim, rank)."""
    variances, axes = np.linalg.eigh(scatter)
    real = np.flatnonzero(variances > _NEGLIGIBLE * variances.sum())[::-1]
    return variances[real] / variances.sum(), axes[:, real]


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
    """Skew decides: unlike a rule about dimensions, it means the same in every model.

    Where the scores are symmetric, the dimension with the largest weight counts upwards.
    """
    skew = (scores**3).mean(axis=0) / (scores**2).mean(axis=0) ** 1.5
    largest = axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]
    signs: Array = np.sign(np.where(np.abs(skew) > 1e-6, skew, largest))
    return signs


def dimension_correlations(x: Array) -> tuple[Array, Array]:
    """The columns of `x` (n, dim) that vary, in clustered order, and their Spearman matrix."""
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import squareform
    from scipy.stats import rankdata

    varying = np.flatnonzero(Scaler.fit(x).factor)
    if len(varying) < 2:
        return varying, np.eye(len(varying))
    correlations = np.corrcoef([rankdata(x[:, dimension]) for dimension in varying])
    distances = squareform(1 - correlations, checks=False)
    order = leaves_list(linkage(distances, "average"))
    return varying[order], correlations[np.ix_(order, order)]


def tsne_of_components(x: Array, seed: int) -> Array:
    """A map (n, 2) of at least `FEWEST_FOR_TSNE` vectors, from their leading components."""
    from sklearn.decomposition import PCA

    reduced = PCA(min(_TSNE_DIMENSIONS, *x.shape), random_state=seed).fit_transform(x)
    return tsne(reduced, seed).astype(np.float64)
