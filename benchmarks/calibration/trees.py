"""`structural`, `attention` and `tpdn`. Training would take seconds, so its outcome is planted.

A sentence's tree is known, or guessed. Gold trees are drawn uniformly, so each pair of words is
an arc with probability 2 / words, and any guess finds that share of the arcs.
"""

from dataclasses import replace
from functools import cache
from itertools import product
from types import SimpleNamespace

import networkx as nx
import numpy as np
import polars as pl
from scipy.special import ndtr

from benchmarks.calibration.designs import Case, Draw, design, is_above, stated
from benchmarks.calibration.standins import Planted, sentence_rows, study_of
from probes.attention.probe import Attention
from probes.shared.result import Result
from probes.structural import tree_metrics
from probes.structural.tree_metrics import Tree
from probes.tpdn.probe import METRICS, Tpdn
from probes.tpdn.report import add_role_schemes

WORDS = 6
GUESS = 2 / WORDS


@cache
def _every_tree() -> list[Tree]:
    """All 7,776 of them."""
    trees = []
    for sequence in product(range(WORDS), repeat=WORDS - 2):
        graph = nx.from_prufer_sequence(sequence)
        for root in graph:
            parents = dict(nx.bfs_predecessors(graph, root))
            heads = np.array([parents.get(word, -1) + 1 for word in range(WORDS)])
            trees.append(Tree(heads, np.ones(WORDS, bool), 0))
    return trees


def _random_trees(case: Case, groups: np.ndarray) -> list[Tree]:
    drawn = case.rng.integers(len(_every_tree()), size=len(groups))
    return [replace(_every_tree()[at], key=key) for at, key in zip(drawn, groups, strict=True)]


@design(draws=150)
def structural(case: Case) -> Draw:
    """The scores of 30 sentences, of which a probe knows none, or 60%."""
    groups, share = case.groups(30, size=3), 0.6 * case.effect
    trees, distances, depths = _random_trees(case, groups), [], []
    for tree, is_known in zip(trees, ndtr(case.noise(groups)) < share, strict=True):
        distances.append(tree.distances if is_known else case.rng.random((WORDS, WORDS)))
        depths.append(tree.depths if is_known else case.rng.random(WORDS))
    uuas, gain = tree_metrics.uuas(trees, distances), tree_metrics.uuas_gain(trees, distances)
    intervals = {
        "UUAS": (uuas, share + (1 - share) * GUESS),
        "gain over the chain": (gain, share * (1 - GUESS)),
        "root accuracy": (tree_metrics.root_accuracy(trees, depths), share + (1 - share) / WORDS),
        "depth Spearman": (tree_metrics.depth_spearman(trees, depths), share),
    }
    return Draw(intervals, gain.low > 0)


def _attention(case: Case, test: float) -> Draw:
    """Twelve heads on 48 sentences. Each knows none of the trees, or 60%."""
    groups, share = case.groups(48, size=3), 0.6 * case.effect
    heads = np.array([tree.heads for tree in _random_trees(case, groups)])
    sentences = sentence_rows(case, groups, test).with_columns(length=WORDS)
    words = pl.DataFrame(
        {"sentence_id": np.arange(len(groups)).repeat(WORDS), "head": heads.ravel()}
    )
    words = words.with_columns(upos=pl.lit("X"), deprel=pl.lit(None, pl.String))
    known = ndtr(case.noise(groups, 12)) < share
    gold = heads[:, :, None] == np.arange(1, WORDS + 1)
    maps = case.rng.uniform(0.1, 0.2, (*known.shape, WORDS, WORDS))
    maps += known[:, :, None, None] * gold[:, None]
    study = study_of(SimpleNamespace(words=words, published_splits=("train", "dev", "test")))
    finding = Attention().run(study, {"maps": Planted(sentences, {1: maps})}).finding
    uuas, other = stated(finding)  # the other is the gain's, or without a split the baseline's
    claims = is_above(uuas, other["high"]) if test == 1 else is_above(other, 0)
    return Draw({"the best head": (uuas, share + (1 - share) * GUESS)}, claims)


@design(draws=150)
def attention(case: Case) -> Draw:
    return _attention(case, test=0.5)


@design(draws=150)
def attention_unsplit(case: Case) -> Draw:
    """With no training split to choose the head on."""
    return _attention(case, test=1)


@design(draws=400)
def tpdn(case: Case) -> Draw:
    """Three schemes, with three seeds of unequal luck. Each explains 50%, or one of them 70%."""
    groups, result = case.groups(100), Result(METRICS)
    truths = {"tree": 0.7 if case.effect else 0.5, "bidirectional": 0.5, "random-tree": 0.5}
    of_mean, errors = np.square(case.noise(groups, 16)).mean(axis=1), {}
    for scheme, r2 in truths.items():
        by_seed = 1 - case.rng.normal(r2, 0.02, (3, 1))
        errors[scheme] = by_seed * np.square(case.noise(groups, 16)).mean(axis=1)
        result.add_metric("unseen_roles", 0, scheme=scheme)
    tested = sentence_rows(case, groups).with_columns(sort_key=groups)
    Tpdn(seeds=3)._add_layer(result, 1, tested, errors, of_mean)
    add_role_schemes(result, "network", 3)
    best = stated(result.finding)[0], truths[result.score["scheme"]]
    return Draw({"the best scheme": best}, "not clearly" not in result.finding)
