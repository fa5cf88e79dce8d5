"""The probes' own numerics, beside the libraries that could do their work."""

import numpy as np
from sklearn.decomposition import IncrementalPCA

from benchmarks.timing import race
from probes.attention.arborescences import best_tree, best_trees
from probes.pca.components import fit_components


def run(quick: bool, rounds: int) -> None:
    generator = np.random.default_rng(0)
    lengths = range(2, 8) if quick else range(2, 23)  # 12 words on average, as in a treebank
    maps = [np.log(generator.dirichlet(np.ones(words), (12, words))) for words in lengths]
    trees = {
        "layerprobe": lambda: [best_trees(heads, 0) for heads in maps],
        "networkx": lambda: [best_tree(head, 0) for heads in maps for head in heads],
    }
    race("The trees of 12 attention heads", trees, rounds)

    x = generator.normal(size=(2000, 64) if quick else (20_000, 768)).astype(np.float32)
    blocks = np.split(np.arange(len(x)), 5)
    # With fewer components than dimensions, IncrementalPCA would not be exact.
    exact = IncrementalPCA(batch_size=len(blocks[0]))
    components = {
        "layerprobe": lambda: fit_components(lambda: ((rows, x[rows]) for rows in blocks), 5),
        "IncrementalPCA": lambda: exact.fit_transform(x),
    }
    race("Exact principal components, a block at a time", components, rounds)
