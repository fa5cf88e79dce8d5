"""How long a tensor product decomposition takes, from its sizes alone. This imports no torch."""

from collections.abc import Sequence
from typing import Literal

from probes.tpdn.ridge import PENALTIES
from probes.tpdn.roles import ROLE_DIM

MAX_RIDGE_SENTENCES = 15_000

_OPERATIONS_A_SECOND = 6e10  # on one core, with the work between the matrix products
_TYPICAL_EPOCHS = 14
_UPDATES_AN_EPOCH = 1500  # Adam's own work, counted in products
_SHARED_ROLES = 8  # by two typical sentences


def fit_seconds(
    fit: Literal["network", "ridge"],
    *,
    schemes: Sequence[str],
    layers: int,
    seeds: int,
    train: int,
    held_out: int,
    filler_dim: int,
    dim: int,
) -> float:
    """Rough seconds on one CPU core. `train` and `held_out` (dev and test) count sentences."""
    if fit == "ridge":
        kernel = 2 * train * (train + held_out) * filler_dim * _SHARED_ROLES
        decomposition = 8 * train**3 + 2 * held_out * train**2
        a_layer = 2 * dim * train * (train + held_out + len(PENALTIES) * train / 6)
        operations = len(schemes) * (kernel + decomposition + layers * a_layer)
    else:
        role_dims = sum(1 if scheme == "bag-of-words" else ROLE_DIM for scheme in schemes)
        # A training sentence takes one product forward and two backward.
        products = (3 * train + _UPDATES_AN_EPOCH) * _TYPICAL_EPOCHS + held_out
        operations = 2 * role_dims * filler_dim * dim * products * layers * seeds
    return operations / _OPERATIONS_A_SECOND
