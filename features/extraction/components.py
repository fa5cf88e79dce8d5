"""Single heads and neurons: their columns in a site's vector, and their names in papers."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from features.extraction.requests import ModelInfo

_LETTERS = {"head": "H", "neuron": "N"}


class Component(NamedTuple):
    """A head or a neuron. Both count from 1, whereas papers count from 0."""

    layer: int
    number: int

    def name(self, site: str) -> str:
        return f"L{self.layer - 1}{_LETTERS[site]}{self.number - 1}"


def named(site: str, name: str) -> Component | None:
    """None if this is not the name of a component of that site."""
    match = re.fullmatch(rf"L(\d+){_LETTERS[site]}(\d+)", name.strip(), re.IGNORECASE)
    return Component(int(match[1]) + 1, int(match[2]) + 1) if match else None


def count_in_layer(site: str, info: ModelInfo) -> int:
    """The site's vector is that many equal stretches, one for each component."""
    return info.heads if site == "head" else info.neurons
