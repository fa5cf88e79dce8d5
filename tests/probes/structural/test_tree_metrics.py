import networkx as nx
import numpy as np
import pytest
from scipy.stats import spearmanr

from probes.structural import tree_metrics
from probes.structural.tree_metrics import Tree


@pytest.fixture(scope="module")
def trees():
    random, made = np.random.default_rng(0), []
    for key, size in enumerate([3, 4, 5, 5, 5, 8, 8, 13, 50, 51]):
        order, heads = random.permutation(size), np.zeros(size, int)
        for at in range(1, size):
            heads[order[at]] = order[random.integers(at)] + 1
        made.append(Tree(heads, np.arange(size) != order[-1], key))
    return made


def graph_of(tree):
    return nx.Graph((word, head - 1) for word, head in enumerate(tree.heads) if head)


def test_distances_and_depths_are_path_lengths(trees):
    for tree in trees:
        expected = nx.floyd_warshall_numpy(graph_of(tree), range(len(tree.heads)))
        assert (tree.distances == expected).all()
        assert (tree.depths == expected[tree.heads.argmin()]).all()


def test_the_scores_equal_a_plain_computation(trees):
    random = np.random.default_rng(1)
    blur = [random.random(tree.distances.shape) for tree in trees]
    distances = [t.distances + 2 * (b + b.T) for t, b in zip(trees, blur, strict=True)]
    depths = [t.depths + 3 * b[0] for t, b in zip(trees, blur, strict=True)]
    found, roots, by_length = [], [], {}
    for tree, distance, depth in zip(trees, distances, depths, strict=True):
        words = np.flatnonzero(tree.is_word)
        spanning = nx.minimum_spanning_tree(nx.from_numpy_array(distance).subgraph(words))
        found += [spanning.has_edge(*arc) for arc in graph_of(tree).subgraph(words).edges]
        roots.append(tree.heads[min(words, key=lambda word: depth[word])] == 0)
        if 5 <= len(depth) <= 50:
            rows = [spearmanr(*pair)[0] for pair in zip(distance, tree.distances, strict=True)]
            scores = np.mean(rows), spearmanr(depth, tree.depths)[0]
            by_length.setdefault(len(depth), []).append(scores)
    expected = np.mean([np.mean(each, axis=0) for each in by_length.values()], axis=0)

    assert tree_metrics.uuas(trees, distances).value == pytest.approx(np.mean(found))
    assert tree_metrics.root_accuracy(trees, depths).value == pytest.approx(np.mean(roots))
    assert tree_metrics.distance_spearman(trees, distances).value == pytest.approx(expected[0])
    assert tree_metrics.depth_spearman(trees, depths).value == pytest.approx(expected[1])
    assert 0.2 < np.mean(found) < 0.9


def test_the_chain_passes_over_punctuation():
    # Well , cats sleep .
    tree = Tree(np.array([4, 1, 4, 0, 4]), np.array([True, False, True, True, False]), 0)
    assert tree_metrics.uuas([tree], [tree_metrics.chain(tree).distances]).value == 0.5


def test_without_a_sentence_of_five_words_spearman_is_undefined(trees):
    short = trees[:2]
    assert np.isnan(tree_metrics.depth_spearman(short, [tree.depths for tree in short]).value)
