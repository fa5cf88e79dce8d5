"""Texts with nearly the same words, found without comparing every pair."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from probes.shared.statistics.arrays import Array
from probes.shared.word_counts import word_sets

SIMILARITY = 0.9  # the cosine of TF-IDF vectors
# More texts than both of these are alike because of a frame, such as a long instruction.
FRAME_TEXTS, FRAME_SHARE = 10, 0.05
_ORDERS, _HASHES = 16, 4


def near_duplicates(texts: pl.Series) -> Array:
    """A number for each of these different texts, which its near-duplicates share."""
    has_word = word_sets(texts.str.replace_all(r"\p{P}", " "))
    return _clusters(has_word, max(FRAME_TEXTS, FRAME_SHARE * len(texts)))


def components(size: int, first: Array, second: Array) -> Array:
    """A number for each of `size` things, the same for those that a chain of pairs connects."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = coo_array((np.ones(len(first), bool), (first, second)), shape=(size, size))
    return np.asarray(connected_components(pairs, directed=False)[1], np.int64)


def _clusters(has_word: Any, most: float) -> Array:
    size = has_word.shape[0]
    clusters = components(size, *np.hstack(list(_similar_pairs(has_word))))
    sizes = np.bincount(clusters)
    if len(sizes) == 1 and size > most:
        return np.arange(size)
    for frame in np.flatnonzero(sizes > most):
        # Among its own texts a frame has no weight, so only the rest is compared.
        members = clusters == frame
        clusters[members] = clusters.max() + 1 + _clusters(has_word[members], most)
    return clusters


def _similar_pairs(has_word: Any) -> Iterator[Array]:
    """Sorting by MinHash puts similar texts side by side, so only neighbours are compared."""
    _, words, frequency = np.unique(has_word.indices, return_inverse=True, return_counts=True)
    size, random = has_word.shape[0], np.random.default_rng(0)
    idf = np.where(frequency < size, 1 + np.log((1 + size) / (1 + frequency)), 1e-6)
    vectors = has_word.copy()
    lengths = np.sqrt(np.add.reduceat(idf[words] ** 2, vectors.indptr[:-1]))
    vectors.data = idf[words] / lengths.repeat(np.diff(vectors.indptr))
    for _ in range(_ORDERS):
        # A word is a text's smallest as often as its share of the text's squared length.
        draws = random.exponential(size=(_HASHES, len(idf))) / idf**2
        hashes = [np.minimum.reduceat(draw[words], vectors.indptr[:-1]) for draw in draws]
        order = np.lexsort(hashes)
        pairs = np.stack([order[:-1], order[1:]])
        cosines = vectors[pairs[0]].multiply(vectors[pairs[1]]).sum(axis=1)
        yield pairs[:, np.ravel(cosines) >= SIMILARITY]
