"""Distances and depths in dependency trees, and Hewitt and Manning's scores for predicting them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csgraph

from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, mean_interval, ratio_interval

SPEARMAN_LENGTHS = range(5, 51)


@dataclass(frozen=True, eq=False)
class Tree:
    """A sentence's gold tree. At least two of its words are no punctuation."""

    heads: Array  # (words,) counted from 1; 0 for the root
    is_word: Array  # (words,) false for punctuation
    key: int  # equal for repeats of a sentence, which count as one draw in the intervals

    @cached_property
    def distances(self) -> Array:
        """(words, words): the number of arcs between two words."""
        arcs = self.heads[:, None] == np.arange(1, len(self.heads) + 1)
        return np.asarray(csgraph.floyd_warshall(arcs, directed=False), np.float32)

    @property
    def depths(self) -> Array:
        """(words,): the number of arcs from the root."""
        return np.asarray(self.distances[self.heads.argmin()])


def chain(tree: Tree) -> Tree:
    """The baseline that needs no model: each word hangs from the one before it."""
    return Tree(np.arange(len(tree.heads)), tree.is_word, tree.key)


def uuas(trees: Sequence[Tree], distances: Sequence[Array]) -> Estimate:
    """The share of gold arcs in the minimum spanning tree, both without punctuation."""
    return ratio_interval(*found_arcs(trees, distances), _keys(trees), is_proportion=True)


def uuas_gain(trees: Sequence[Tree], distances: Sequence[Array]) -> Estimate:
    """The paired lead in `uuas` over the chain."""
    found, arcs = found_arcs(trees, distances)
    of_chains, _ = found_arcs(trees, [chain(tree).distances for tree in trees])
    gain = ratio_interval(found - of_chains, arcs, _keys(trees), is_proportion=False)
    return gain.within((-1, 1))


def found_arcs(trees: Sequence[Tree], distances: Sequence[Array]) -> tuple[Array, Array]:
    """For each sentence: the gold arcs that `uuas` counts as found, and all of them."""
    found, arcs = [], []
    for tree, predicted in zip(trees, distances, strict=True):
        words = np.ix_(tree.is_word, tree.is_word)
        gold = tree.distances[words] == 1
        # SciPy takes a zero for no edge, and adding to all distances leaves the best tree alone.
        spanning = csgraph.minimum_spanning_tree(np.triu(predicted[words] + 1.0, 1))
        found.append(gold[spanning.nonzero()].sum())
        arcs.append(gold.sum() // 2)
    return np.array(found), np.array(arcs)


def root_accuracy(trees: Sequence[Tree], depths: Sequence[Array]) -> Estimate:
    """How often the least deep word that is no punctuation is the root."""
    hits = [
        tree.heads[tree.is_word][predicted[tree.is_word].argmin()] == 0
        for tree, predicted in zip(trees, depths, strict=True)
    ]
    return mean_interval(hits, _keys(trees), is_proportion=True)


def distance_spearman(trees: Sequence[Tree], distances: Sequence[Array]) -> Estimate:
    """Of each word's distances to all words; averaged by sentence, then by length."""
    pairs = zip(trees, distances, strict=True)
    return _by_length(trees, [_spearman(tree.distances, each).mean() for tree, each in pairs])


def depth_spearman(trees: Sequence[Tree], depths: Sequence[Array]) -> Estimate:
    """Of each sentence's depths; averaged by length."""
    pairs = zip(trees, depths, strict=True)
    return _by_length(trees, [_spearman(tree.depths, each) for tree, each in pairs])


def _by_length(trees: Sequence[Tree], values: Sequence[Array]) -> Estimate:
    """The mean over the lengths from 5 to 50 of the mean for each length."""
    lengths = np.array([len(tree.heads) for tree in trees])
    keep = np.isin(lengths, SPEARMAN_LENGTHS)
    weights = 1 / np.bincount(lengths)[lengths[keep]]
    weighted = weights * np.array(values)[keep]
    mean = ratio_interval(weighted, weights, _keys(trees)[keep], is_proportion=False)
    return mean.within((-1, 1))


def _spearman(gold: Array, predicted: Array) -> Array:
    """Along the last axis. A constant prediction orders nothing, and scores zero."""
    from scipy.stats import rankdata

    middle = (gold.shape[-1] + 1) / 2
    first, second = (rankdata(each, axis=-1) - middle for each in (gold, predicted))
    size = np.sqrt(np.square(first).sum(axis=-1) * np.square(second).sum(axis=-1))
    return np.asarray((first * second).sum(axis=-1) / np.where(size == 0, 1, size))


def _keys(trees: Sequence[Tree]) -> Array:
    return np.array([tree.key for tree in trees])
