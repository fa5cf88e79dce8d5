"""Role schemes: what position each token holds in its sentence (McCoy et al. 2019)."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from features.corpora.trees import binary_paths, parse_tree
from probes.shared.statistics.arrays import Array

SCHEMES = ("left-to-right", "right-to-left", "bag-of-words", "bidirectional", "tree", "random-tree")
ROLE_DIM = 6  # of the network's role embeddings


@dataclass(frozen=True)
class Bindings:
    """Sentences as pairs of filler and role. Tokens are listed sentence by sentence."""

    embeddings: Array  # (distinct fillers, dim)
    sentences: Array  # (tokens,) from 0
    fillers: Array  # (tokens,) rows of `embeddings`
    roles: Array  # (tokens,) from 0

    def sums(self, tokens: Array) -> tuple[Array, Array]:
        """The sentences that the chosen tokens are in, and the sum of those fillers in each."""
        sentences, rows = np.unique(self.sentences[tokens], return_inverse=True)
        counts = sparse.csr_array(
            (np.ones(len(rows), np.float32), (rows, self.fillers[tokens])),
            shape=(len(sentences), len(self.embeddings)),
        )
        return sentences, counts @ self.embeddings

    def unseen(self, train: Array, test: Array) -> Array:
        """For each test token, whether no training token has its role. Both masks: (sentences,)."""
        return ~np.isin(self.roles[test[self.sentences]], self.roles[train[self.sentences]])


def assign_roles(scheme: str, tokens: pl.DataFrame, sentences: pl.DataFrame) -> Array:
    """Each token's role as a number from 0.

    `tokens` has sentence_id, position (from 0) and word_id (null for a special token).
    `sentences` has sentence_id, length, sort_key and tree.
    """
    left = pl.col("position")
    right = left.max().over("sentence_id") - left
    role = {
        "left-to-right": left,
        "right-to-left": right,
        "bag-of-words": left * 0,
        "bidirectional": pl.struct(left=left, right=right),
    }.get(scheme)
    if role is None:
        words = _paths(scheme, sentences)
        tokens = tokens.join(words, ["sentence_id", "word_id"], "left", maintain_order="left")
        role = pl.col("path").fill_null("special")
    return tokens.select(role.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def random_paths(words: int, generator: random.Random) -> Sequence[str]:
    """The paths of a binary tree that splits each span at a uniformly drawn point."""
    paths, spans = [], [("", words)]
    while spans:
        path, size = spans.pop()
        if size == 1:
            paths.append(path)
        else:
            left = 1 + int(generator.random() * (size - 1))
            spans += [(path + "R", size - left), (path + "L", left)]
    return paths


def _paths(scheme: str, sentences: pl.DataFrame) -> pl.DataFrame:
    rows = []
    for sentence, length, key, tree in sentences[
        "sentence_id", "length", "sort_key", "tree"
    ].rows():
        # A random tree follows from its sentence's words, like a split: it is data, not a fit.
        paths = (
            binary_paths(parse_tree(tree))
            if scheme == "tree"
            else random_paths(length, random.Random(key))
        )
        rows += [(sentence, word, path) for word, path in enumerate(paths, start=1)]
    schema = {"sentence_id": pl.Int64, "word_id": pl.Int32, "path": pl.String}
    return pl.DataFrame(rows, schema, orient="row")
