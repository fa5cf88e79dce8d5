"""Span vectors, their k-means clusters, and how well clusters match labels."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np
import polars as pl
from scipy import sparse, special

from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import (
    Estimate,
    jackknife_interval,
    jackknife_sums,
    unit_indices,
)


def span_vectors(ends: Array) -> Array:
    """From (spans, 2 * dim) first and last vectors, (spans, 3 * dim) points.

    They lie as far apart as [first; last; product; difference] do, in a quarter fewer numbers,
    because |f|² + |l|² + |f - l|² = |f + l|² / 2 + 3 |f - l|² / 2. K-means and t-SNE see
    nothing but distances.
    """
    first, last = np.hsplit(ends, 2)
    return np.hstack([(first + last) * 0.5**0.5, (first - last) * 1.5**0.5, first * last])


def k_means(x: Array, clusters: int, seed: int) -> Array:
    """Each row's cluster (n,), from one k-means++ start that runs until no row moves."""
    from sklearn.cluster import KMeans

    found: Array = KMeans(clusters, n_init=1, tol=0, random_state=seed).fit_predict(x)
    return found


def nmi(labels: Array, clusters: Array, sums: Callable[[sparse.csr_array], Array]) -> Array:
    """Mutual information over the mean of the two entropies, in each sample that `sums` adds up."""
    shape = (labels.max() + 1, clusters.max() + 1)
    cells = (np.arange(len(labels)), np.ravel_multi_index((labels, clusters), shape))
    members = sparse.csr_array((np.ones(len(labels)), cells), (len(labels), np.prod(shape)))
    joint = sums(members).reshape(-1, *shape)
    joint /= joint.sum(axis=(1, 2), keepdims=True)
    apart = sum(special.entr(joint.sum(axis=axis)).sum(axis=1) for axis in (1, 2))
    return np.asarray(2 * (1 - special.entr(joint).sum(axis=(1, 2)) / apart))


def nmi_estimates(
    labels: Array, clusterings: Collection[Array], documents: Array
) -> tuple[Array, Estimate, Estimate]:
    """Each seed's NMI; their mean; and that without its bias, by the jackknife.

    Any clusters match the labels a little, and more so where a document's spans are alike in both.
    """
    sums = partial(jackknife_sums, units=unit_indices(documents, len(labels)))
    by_seed = np.array([nmi(labels, each, sums) for each in clusterings])
    scores = by_seed.mean(axis=0)
    bias = (len(scores) - 2) * (scores[1:].mean() - scores[0])
    plain, debiased = (
        jackknife_interval(each, len(labels), groups=documents).with_seeds(by_seed[:, 0])
        for each in (scores, scores - bias)
    )
    return by_seed[:, 0], plain, debiased


def nmi_terms(labels: pl.Series, clusters: Array) -> tuple[pl.Series, pl.Series]:
    """Each row's part in the mutual information, and in the mean of the two entropies."""
    rows = pl.DataFrame({"label": labels, "cluster": clusters})

    def surprise(*columns: str) -> pl.Series:
        return rows.select((pl.len() / pl.len().over(columns)).log()).to_series()

    apart = surprise("label") + surprise("cluster")
    return apart - surprise("label", "cluster"), apart / 2


def shuffled_nmi(labels: Array, clusters: Array, seed: int) -> float:
    """What clusters of these sizes score by chance. With few rows that is well above zero."""
    shuffled = np.random.default_rng(seed).permutation(labels)
    return float(nmi(shuffled, clusters, lambda members: members.sum(axis=0))[0])
