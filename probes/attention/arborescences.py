"""Maximum spanning trees of directed graphs, by the algorithm of Chu, Liu and Edmonds.

`scores[..., word, parent]` is the weight of an arc. A tree is each word's parent, counted from 0,
with `ROOT` for the word that has none.
"""

import numpy as np

from probes.shared.statistics.arrays import Array

ROOT = -1


def best_tree(scores: Array, root: int | None) -> Array:
    """The best tree for `scores` (words, words): under `root`, or else under any word."""
    import networkx

    graph = networkx.DiGraph()
    graph.add_nodes_from(range(len(scores)))
    graph.add_weighted_edges_from(
        (parent, word, float(scores[word, parent]))
        for word, parent in np.ndindex(scores.shape)
        if word not in (parent, root)
    )
    parents = np.full(len(scores), ROOT)
    for parent, word in networkx.maximum_spanning_arborescence(graph).edges:
        parents[word] = parent
    return parents


def best_trees(scores: Array, root: int) -> Array:
    """`best_tree` for a stack of graphs at once: from (graphs, words, words) to (graphs, words).

    A contracted cycle is kept as a group of words, so every graph keeps its shape throughout.
    """
    graphs, words, _ = scores.shape
    graph = np.arange(graphs)[:, None]
    parents = np.full((graphs, words), ROOT)
    placed = np.tile(np.arange(words) == root, (graphs, 1))
    # Opening the groups again, the largest first: each keeps the arc that it chose, unless the arc
    # of a larger group has entered it already.
    for groups, entries, sources in reversed(_contractions(scores, root) if words > 1 else []):
        entered = np.zeros_like(placed)
        entered[np.nonzero(placed)[0], groups[placed]] = True
        keeps = (entries == np.arange(words)) & ~entered[graph, groups]
        parents[keeps] = sources[keeps]
        placed |= keeps
    return parents


def _contractions(scores: Array, root: int) -> list[tuple[Array, Array, Array]]:
    """Let each group choose its best arc, and merge the cycles, until none is left.

    Each round gives three arrays (graphs, words): a word's group, named after its first word;
    the word at which that group's arc enters; and the word that this arc comes from.
    """
    scores = scores.astype(np.float64)
    graphs, words, _ = scores.shape
    graph = np.arange(graphs)[:, None]
    groups = np.tile(np.arange(words), (graphs, 1))
    rounds = []
    while True:
        together = groups[:, :, None] == groups[:, None, :]
        scores[together] = -np.inf
        favourites = scores.argmax(axis=2)
        best = scores[graph, np.arange(words), favourites]
        entries = np.where(together, best[:, None, :], -np.inf).argmax(axis=2)
        sources = favourites[graph, entries]
        rounds.append((groups, entries, sources))
        # From here on, an arc weighs what it gains over the one that it would replace.
        scores -= best[graph, entries][:, :, None]

        # Following the arcs in doubling strides ends at the root or on a cycle.
        ahead, first = groups[graph, sources], groups
        ahead[:, root] = root
        for _ in range(words.bit_length()):
            first, ahead = np.minimum(first, first[graph, ahead]), ahead[graph, ahead]
        if (ahead == root).all():
            return rounds
        on_cycle = np.zeros((graphs, words), bool)
        on_cycle[graph, ahead] = True
        groups = np.where(on_cycle[graph, groups], first, groups)
