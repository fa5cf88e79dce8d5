"""Text in, activations out. The names in `__all__` are public; every submodule is private."""

from typing import TYPE_CHECKING

from features.errors import UserError
from features.lazy import lazy_attributes

if TYPE_CHECKING:
    from features.store.corpus import Corpus
    from features.vectors.reading import Vectors
    from features.workspace import Workspace

__all__ = ["Corpus", "UserError", "Vectors", "Workspace"]

if not TYPE_CHECKING:
    __getattr__ = lazy_attributes(
        __name__,
        Corpus="features.store.corpus",
        Vectors="features.vectors.reading",
        Workspace="features.workspace",
    )
