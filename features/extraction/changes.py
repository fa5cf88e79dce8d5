"""An edit as a forward pass knows it. Importing this loads neither torch nor NumPy."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from features.extraction.components import Component
from features.extraction.places import untouched_layer

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Where = Literal["target", "words", "all"]


@dataclass(frozen=True)
class Change:
    """A vector h becomes `h + left @ right @ h + add`, after any source's has been put in.

    With `along`, which has length 1, only that coordinate of the source's vector is put in.
    `put` has a row for each of the `layers`, which is put in as a source's vector would be.
    With `components`, all else of the vector stays as it was.
    """

    digest: str  # of all else
    place: str
    layer: int  # the lowest, if its components lie in several
    at: Where | None  # None: each item names its words
    arrays: dict[str, NDArray[np.float32]] = field(compare=False)  # those of the five that it has
    components: tuple[Component, ...] = field(default=(), compare=False)

    @property
    def layers(self) -> list[int]:
        return sorted({self.layer, *(each.layer for each in self.components)})

    @property
    def taps(self) -> list[tuple[str, int]]:
        return [(self.place, layer) for layer in self.layers]

    @property
    def start(self) -> int:
        """The highest layer that is as in the untouched model, until the change is made."""
        return untouched_layer(self.place, self.layer)

    @property
    def only_swaps(self) -> bool:
        return self.arrays.keys() <= {"along"}
