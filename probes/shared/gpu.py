"""Fits that share a GPU with the model."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import ParamSpec, TypeVar

from features.messages import tell
from features.vectors.models import unload

P = ParamSpec("P")
T = TypeVar("T")


def making_room(fit: Callable[P, T]) -> Callable[P, T]:
    """Out of its `device`'s memory, a fit starts again: without the model, then on the CPU.

    So it must not overwrite its arguments.
    The model is not unloaded beforehand, since a probe may need it again after each fit.
    """

    @wraps(fit)
    def fitted(*args: P.args, **kwargs: P.kwargs) -> T:
        call = signature(fit).bind(*args, **kwargs)
        for _ in range(2):
            try:
                return fit(*args, **kwargs)
            except RuntimeError as error:
                from features.extraction.devices import is_out_of_memory  # it imports torch

                if not is_out_of_memory(error) or call.arguments.get("device", "cpu") == "cpu":
                    raise
            from features.extraction.memory import free_memory

            unload()
            free_memory()
        tell("A fit is too large for the GPU's memory, so it runs on the CPU.", level="status")
        call.arguments["device"] = "cpu"
        return fit(*call.args, **call.kwargs)

    return fitted
