"""Labelled rows with their vectors, gathered from the needs that hold them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from features.vectors.reading import Matrix, Vectors
from probes.shared.classifiers.reads import reads_of

ByLayer = Callable[[int | None], Matrix]


@dataclass(frozen=True)
class Labelled:
    """Rows with `label`, `split`, `example_id` and `sort_key`, and their vectors by layer.

    A `word_type` column makes the control task Hewitt and Liang's; a `group` column is kept
    within one fold and resampled whole; a `bag_of_words` column of texts adds that baseline.
    """

    rows: pl.DataFrame
    layers: Sequence[int | None]
    matrix: ByLayer
    untrained: Sequence[ByLayer] = field(default_factory=list)
    reads: dict[str, Any] = field(default_factory=dict)  # for each layer's `Fitted`


def gathered(parts: Sequence[Vectors], twins: Sequence[Sequence[Vectors]] = ()) -> Labelled:
    """The parts one below the other. Each of `twins` is the same parts, of an untrained model."""
    rows = pl.concat([part.rows for part in parts], how="diagonal_relaxed")
    matrices, reads = [_stacked(each) for each in (parts, *twins)], reads_of(parts[0])
    if "is_second" in rows:
        rows, matrices = _side_by_side(rows, matrices)
        reads |= {"targets": 2}
    return Labelled(rows, parts[0].layers, matrices[0], matrices[1:], reads)


def _stacked(parts: Sequence[Vectors]) -> ByLayer:
    if len(parts) == 1:
        return parts[0].matrix
    return lambda layer: np.concatenate([part.matrix(layer) for part in parts])


def _side_by_side(
    rows: pl.DataFrame, matrices: list[ByLayer]
) -> tuple[pl.DataFrame, list[ByLayer]]:
    """From a row for each target to one for each example of which both have a vector."""
    numbered = rows.with_row_index("first")
    seconds = numbered.filter("is_second").select("example_row", second="first")
    pairs = numbered.filter(is_second=False).join(seconds, on="example_row").sort("example_row")
    first, second = pairs["first", "second"].to_numpy().T

    def joined(matrix: ByLayer) -> ByLayer:
        def at(layer: int | None) -> Matrix:
            x = matrix(layer)
            return np.hstack([x[first], x[second]])

        return at

    return pairs.drop("first", "second", "is_second", "example_row"), list(map(joined, matrices))
