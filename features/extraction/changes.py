"""An edit as a forward pass knows it. Importing this loads neither torch nor NumPy."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from features.extraction.places import untouched_layer

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Where = Literal["target", "words", "all"]


@dataclass(frozen=True)
class Change:
    """A vector h becomes `h + left @ right @ h + add`, after any source's has been put in.

    With `along`, which has length 1, only that coordinate of the source's vector is put in.
    """

    digest: str  # of all else
    place: str
    layer: int
    at: Where | None  # None: each item names its words
    arrays: dict[str, NDArray[np.float32]] = field(compare=False)  # those of the four that it has

    @property
    def tap(self) -> tuple[str, int]:
        return self.place, self.layer

    @property
    def start(self) -> int:
        """The highest layer that is as in the untouched model, until the change is made."""
        return untouched_layer(self.place, self.layer)

    @property
    def only_swaps(self) -> bool:
        return self.arrays.keys() <= {"along"}
