"""Standardising a matrix, and telling whether it varies at all."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Columns that vary by less than this share of their mean hold only float32 rounding.
ROUNDING = 1e-6
PART_ROWS = 4096


@dataclass(frozen=True)
class Scaler:
    """Standardises as `(x - mean) * factor`. The factor of a constant column is zero."""

    mean: Array
    factor: Array

    @classmethod
    def fit(cls, x: Array) -> Self:
        mean = x.mean(axis=0, dtype=np.float64).astype(np.float32)
        squares = [np.square(part - mean).sum(axis=0, dtype=np.float64) for part in in_parts(x)]
        deviation = np.sqrt(np.sum(squares, axis=0) / len(x))
        varies = deviation > ROUNDING * np.abs(mean)
        return cls(mean, np.divide(1, deviation, out=np.zeros_like(mean), where=varies))

    def __call__(self, x: Array) -> Array:
        scaled: Array = np.subtract(x, self.mean, dtype=np.float32)
        scaled *= self.factor
        return scaled


def in_parts(x: Array) -> list[Array]:
    """Views of its rows, so that no step needs a second copy of them all."""
    return np.split(x, range(PART_ROWS, len(x), PART_ROWS))


def is_constant(x: Array) -> bool:
    """Whether no two rows differ by more than rounding."""
    return len(x) < 2 or not (Scaler.fit(x[:20]).factor.any() or Scaler.fit(x).factor.any())
