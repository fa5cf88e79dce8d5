"""Fits that share a GPU with the model."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import ParamSpec, TypeVar

from features.messages import tell
from features.vectors.models import unload

P = ParamSpec("P")
T = TypeVar("T")

# What a fit changes in its arguments each time that it runs out of memory.
_RETREATS: tuple[tuple[dict[str, object], str], ...] = (
    ({}, "starts again without the model"),
    ({"streamed": True}, "keeps its vectors in main memory and takes a batch at a time"),
    ({"device": "cpu"}, "runs on the CPU"),
)


def making_room(fit: Callable[P, T]) -> Callable[P, T]:
    """Out of its `device`'s memory, a fit starts again in less, so it must not alter its arguments.

    A `streamed` fit gives the device one batch at a time. The model is not unloaded beforehand,
    since a probe may need it again after each fit.
    """

    @wraps(fit)
    def fitted(*args: P.args, **kwargs: P.kwargs) -> T:
        call = signature(fit).bind(*args, **kwargs)
        for changes, way_out in _RETREATS:
            try:
                return fit(*call.args, **call.kwargs)
            except RuntimeError as error:
                from features.extraction.devices import is_out_of_memory  # it imports torch

                if not is_out_of_memory(error) or call.arguments.get("device", "cpu") == "cpu":
                    raise
            from features.extraction.memory import free_memory

            tell(f"Out of GPU memory: the fit {way_out}.", level="status")
            unload()
            free_memory()
            call.arguments.update(changes)
        return fit(*call.args, **call.kwargs)

    return fitted
