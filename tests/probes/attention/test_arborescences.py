from itertools import product

import networkx
import numpy as np
import pytest

from probes.attention.arborescences import ROOT, best_tree, best_trees


def worth(scores, parents):
    return sum(scores[word, parent] for word, parent in enumerate(parents) if parent != ROOT)


def is_tree(parents):
    graph = networkx.DiGraph((parent, word) for word, parent in enumerate(parents))
    return list(parents).count(ROOT) == 1 and networkx.is_arborescence(graph)


def graphs(words, seed):
    """Plain ones; symmetric ones, which nest many cycles; and ones full of ties."""
    plain = np.random.default_rng(seed).normal(size=(6, words, words))
    return np.concatenate([plain, plain + plain.mT + 0.01 * plain, plain.round()])


@pytest.mark.parametrize("words", [1, 2, 3, 4, 5, 8, 9, 16, 23])
def test_the_stacked_trees_are_as_good_as_those_of_networkx(words):
    scores, root = graphs(words, words), words // 3
    untouched = scores.copy()

    for graph, parents in zip(scores, best_trees(scores, root), strict=True):
        assert is_tree(parents) and parents[root] == ROOT
        assert worth(graph, parents) == pytest.approx(worth(graph, best_tree(graph, root)))
    assert (scores == untouched).all()


@pytest.mark.parametrize("words", range(3, 12))
def test_a_cycle_through_all_other_words_is_broken_at_its_weakest_arc(words):
    scores = np.zeros((1, words, words))
    scores[0, np.arange(1, words), np.roll(np.arange(1, words), 1)] = 10
    scores[0, 2, 1] = 9

    assert best_trees(scores, 0)[0].tolist() == [ROOT, words - 1, 0, *range(2, words - 1)]


def test_without_a_root_the_tree_is_the_best_of_all_trees():
    trees = [parents for parents in product(range(ROOT, 4), repeat=4) if is_tree(parents)]

    for scores in graphs(4, 0) - 5:
        best = max(worth(scores, parents) for parents in trees)
        assert worth(scores, best_tree(scores, None)) == pytest.approx(best)
