"""Going through a model's layers, one matrix in memory at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from features import UserError
from features.messages import progress
from features.study import Study
from features.vectors.reading import Matrix
from probes.shared.statistics.arrays import is_constant

Layer = TypeVar("Layer", bound=int | None)


def varying_layers(
    study: Study, doing: str, layers: Sequence[Layer], matrix: Callable[[Layer], Matrix]
) -> Iterator[tuple[Layer, Matrix]]:
    """Each layer with its matrix, under a progress bar. A constant one is skipped with a notice."""
    skipped = 0
    with progress(doing, len(layers), "layers") as advance:
        for layer in layers:
            if is_constant(x := matrix(layer)):
                study.tell(f"Layer {layer} is skipped: all its vectors are the same.", detail=True)
                skipped += 1
            else:
                yield layer, x
            advance(1)
    if skipped == len(layers):
        raise UserError("No layer is left whose vectors differ. Choose another --layer.")
