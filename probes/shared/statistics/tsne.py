"""t-SNE, with the same settings in every probe."""

from probes.shared.statistics.arrays import Array

PERPLEXITY = 30
TSNE_STEPS = 500


def tsne(x: Array, seed: int) -> Array:
    """The rows of `x` in the plane: (n, 2)."""
    from sklearn.manifold import TSNE

    perplexity = min(PERPLEXITY, (len(x) - 1) / 3)
    points: Array = TSNE(
        perplexity=perplexity, max_iter=TSNE_STEPS, random_state=seed
    ).fit_transform(x)
    return points
