"""Span vectors, their k-means clusters, and how well clusters match labels."""

import numpy as np
import polars as pl

from probes.shared.statistics.arrays import Array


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


def nmi(labels: Array, clusters: Array) -> float:
    """Mutual information over the arithmetic mean of the two entropies."""
    from sklearn.metrics import normalized_mutual_info_score

    return float(normalized_mutual_info_score(labels, clusters))


def nmi_terms(labels: pl.Series, clusters: Array) -> tuple[pl.Series, pl.Series]:
    """Each row's part in the mutual information, and in the mean of the two entropies."""
    rows = pl.DataFrame({"label": labels, "cluster": clusters})

    def surprise(*columns: str) -> pl.Series:
        return rows.select((pl.len() / pl.len().over(columns)).log()).to_series()

    apart = surprise("label") + surprise("cluster")
    return apart - surprise("label", "cluster"), apart / 2


def shuffled_nmi(labels: Array, clusters: Array, seed: int) -> float:
    """What clusters of these sizes score by chance. With few rows that is well above zero."""
    return nmi(np.random.default_rng(seed).permutation(labels), clusters)
