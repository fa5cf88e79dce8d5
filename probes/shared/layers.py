"""Going through a model's layers, one matrix in memory at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from features import UserError
from features.messages import progress
from features.study import Study
from probes.shared.statistics.arrays import is_constant

Layer = TypeVar("Layer", bound=int | None)
Rows = TypeVar("Rows")  # a matrix, or what stands in for one


def varying_layers(
    study: Study, doing: str, layers: Sequence[Layer], matrix: Callable[[Layer], Rows]
) -> Iterator[tuple[Layer, Rows]]:
    """Each layer with its matrix, under a progress bar. A constant one is skipped with a notice."""
    skipped = 0
    with progress(doing, len(layers), "layers") as advance:
        for layer in layers:
            if isinstance(x := matrix(layer), np.ndarray) and is_constant(x):
                study.tell(f"Layer {layer} is skipped: all its vectors are the same.", detail=True)
                skipped += 1
            else:
                yield layer, x
            del x  # before the next is read
            advance(1)
    if skipped == len(layers):
        raise UserError("No layer is left whose vectors differ. Choose another --layer.")
