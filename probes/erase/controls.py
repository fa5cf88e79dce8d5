"""The control: erasers of shuffled labels."""

from collections.abc import Sequence

import numpy as np

from probes.shared.statistics.arrays import Array


def shuffled_labels(labels: Array, units: Sequence[Array], count: int, seed: int) -> list[Array]:
    """Shuffled among the first of the `units`, from coarse to fine, that each have one label.

    If a text's words did not keep one label, the control would erase less than coin flips do.
    """
    for unit in units:
        _, first, owner = np.unique(unit, return_index=True, return_inverse=True)
        if (labels[first][owner] == labels).all():
            break
    random = np.random.default_rng(seed)
    return [random.permutation(labels[first])[owner] for _ in range(count)]
