"""Which gold arcs attention finds, and which ones simple rules about word order find as well."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from probes.attention.arborescences import ROOT, best_trees
from probes.shared.statistics.arrays import Array

Weights = Literal["log", "raw"]
CHAINS = ("left-chain", "right-chain", "inward-chain")


@dataclass(frozen=True)
class Gold:
    """A sentence's tree over the words that are scored. Its arcs are in their dependents' order."""

    kept: Array  # (words,) where those words stand in the whole sentence
    parents: Array  # (words,) counted among the kept words

    @classmethod
    def without(cls, punctuation: Array, heads: Array) -> "Gold":
        """From CoNLL-U's `heads`, without the punctuation that is neither a head nor the root."""
        needed = (heads == 0) | np.isin(np.arange(1, len(heads) + 1), heads)
        keep = needed | ~punctuation
        return cls(np.flatnonzero(keep), np.append(ROOT, np.cumsum(keep) - 1)[heads[keep]])

    @property
    def root(self) -> int:
        return int(self.parents.argmin())

    @property
    def dependents(self) -> Array:
        return np.flatnonzero(self.parents != ROOT)

    @property
    def offsets(self) -> Array:
        """How far to the right of its dependent each arc's parent stands."""
        return np.asarray(self.parents[self.dependents] - self.dependents)

    def found_in(self, trees: Array) -> Array:
        """Which arcs `trees` (trees, words) have, directed and undirected: (2, trees, arcs)."""
        dependents = self.dependents
        parents = self.parents[dependents]
        directed = trees[:, dependents] == parents
        return np.stack([directed, directed | (trees[:, parents] == dependents)])


def arc_scores(attention: Array, weights: Weights) -> Array:
    # Attention is exactly zero where a causal model may not look, and a tree may need such an arc.
    return np.log(attention.clip(np.finfo(np.float32).tiny)) if weights == "log" else attention


def head_hits(maps: Sequence[Array], golds: Sequence[Gold], weights: Weights) -> Array:
    """Whether each head finds each gold arc, in four senses: (4, heads, arcs of all sentences).

    The head's tree has the arc; its tree has the arc either way; the dependent attends most to
    its parent; the parent attends most to this dependent. `maps` are (heads, words, words).
    """
    hits = []
    for whole, gold in zip(maps, golds, strict=True):
        attention = whole[:, gold.kept[:, None], gold.kept]
        trees = best_trees(arc_scores(attention, weights), gold.root)
        favourites = np.where(np.eye(len(gold.kept), dtype=bool), -1, attention).argmax(axis=2)
        dependents = gold.dependents
        parents = gold.parents[dependents]
        looks = [favourites[:, dependents] == parents, favourites[:, parents] == dependents]
        hits.append(np.concatenate([gold.found_in(trees), looks]))
    return np.concatenate(hits, axis=2)


def chain_hits(golds: Sequence[Gold]) -> Array:
    """`Gold.found_in` for the `CHAINS`, over all sentences: (2, chains, arcs)."""
    return np.concatenate([gold.found_in(_chains(gold)) for gold in golds], axis=2)


def best_offset(offsets: Array) -> int:
    """The most frequent one; of equals, the shortest."""
    values, counts = np.unique(offsets, return_counts=True)
    return int(values[np.lexsort((np.abs(values), -counts))[0]])


def _chains(gold: Gold) -> Array:
    """Each word under its left neighbour, its right one, or the one towards the gold root."""
    words = np.arange(len(gold.parents))
    chains = np.stack([words - 1, words + 1, words + np.sign(gold.root - words)])
    chains[0, 0] = chains[1, -1] = gold.root
    chains[:, gold.root] = ROOT
    return chains
