"""Stepping into a module's call, for the length of a `with` block."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from torch import Tensor, nn

from features.extraction.forward import StateHook


def changing_input(module: nn.Module, change: StateHook) -> AbstractContextManager[Any]:
    def hook(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        if args:
            return (change(args[0]), *args[1:]), kwargs
        return args, {**kwargs, "hidden_states": change(kwargs["hidden_states"])}

    return module.register_forward_pre_hook(hook, with_kwargs=True)


def changing_output(module: nn.Module, change: StateHook) -> AbstractContextManager[Any]:
    def hook(_: nn.Module, _inputs: Any, output: Any) -> Any:
        if hasattr(output, "last_hidden_state"):  # of a whole model
            output.last_hidden_state = change(output.last_hidden_state)
            return output
        return change(output) if isinstance(output, Tensor) else (change(output[0]), *output[1:])

    return module.register_forward_hook(hook)


@contextmanager
def answering(module: Any, answer: Callable[..., Any]) -> Iterator[None]:
    """`answer` is called in place of the module."""
    own = vars(module).get("forward")  # accelerate keeps its moves between devices there
    module.forward = answer
    try:
        yield
    finally:
        if own is None:
            del module.forward
        else:
            module.forward = own
