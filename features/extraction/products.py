"""Linear layers on the quickest back end, which differs from one processor to the next."""

import time
from collections.abc import Callable
from functools import cache, partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

Linear = Callable[[Tensor], Tensor]  # from (rows, inputs) to (rows, outputs)
# From a weight, a bias, and whether GELU follows.
Backend = Callable[[Tensor, Tensor, bool], Linear]
# oneDNN takes seconds to lay a model's weights out, and a small lead is often noise.
_CLEAR_LEAD = 1.15
# A trial's rows and outputs: a layer that reads text, and the output head in a step of generation.
READING, WRITING = (256, 2304), (32, 8192)


def default_linear(weight: Tensor, bias: Tensor, gelu: bool) -> Linear:
    if gelu:
        return lambda rows: torch.ops.aten.gelu_(functional.linear(rows, weight, bias))
    return lambda rows: functional.linear(rows, weight, bias)


def onednn_in_place(weight: Tensor, bias: Tensor, gelu: bool) -> Linear:
    """The weight is read where it lies, and GELU is fused into the product."""
    after, approximation = ("gelu", "none") if gelu else ("none", "")
    product = torch.ops.mkldnn._linear_pointwise
    return lambda rows: product(rows, weight, bias, after, [], approximation)


def onednn_linear(weight: Tensor, bias: Tensor, gelu: bool) -> Linear:
    """Quicker still, with a copy of the weight that is laid out for the processor."""
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
    return onednn_in_place(packed, bias.clone(), gelu)  # a view would keep the checkpoint mapped


def quickest_linear(weight: Tensor, bias: Tensor, gelu: bool) -> Linear:
    use_onednn = _is_quicker(onednn_linear, weight.device, weight.dtype, gelu)
    return (onednn_linear if use_onednn else default_linear)(weight, bias, gelu)


def quicken_linears(model: nn.Module, shape: tuple[int, int] = READING) -> None:
    """For transformers' own pass. No weight is copied, since a decoder may fill the memory."""
    for module in model.modules():
        if type(module) in (nn.Linear, Conv1D):
            weight, bias = cast(Tensor, module.weight), cast(Tensor, module.bias)
            transposed = type(module) is Conv1D  # as in GPT-2, which can cost oneDNN its lead
            if _is_quicker(onednn_in_place, weight.device, weight.dtype, False, transposed, shape):
                quick = onednn_in_place(weight.T if transposed else weight, bias, False)
                module.forward = partial(_quick_or_differentiable, quick, module.forward)


def _quick_or_differentiable(quick: Linear, own: Linear, rows: Tensor) -> Tensor:
    """oneDNN's operators have no gradient."""
    return own(rows) if rows.requires_grad else quick(rows)


@cache
def _is_quicker(
    backend: Backend,
    device: torch.device,
    dtype: torch.dtype,
    gelu: bool,
    transposed: bool = False,
    shape: tuple[int, int] = READING,
) -> bool:
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    rows, weight = (torch.ones(size, 768, dtype=dtype) for size in shape)
    weight = weight.T.contiguous().T if transposed else weight
    bias = torch.ones(len(weight), dtype=dtype)
    try:
        linears = default_linear(weight, bias, gelu), backend(weight, bias, gelu)
        turns = [[_seconds(linear, rows) for linear in linears] for _ in range(4)]
    except (AttributeError, RuntimeError):  # these operators are private to torch
        return False
    default, other = map(min, zip(*turns, strict=True))
    return bool(default > _CLEAR_LEAD * other)


def _seconds(linear: Linear, rows: Tensor) -> float:
    """Of CPU time: on a busy machine, the clock would also count other programs' turns."""
    start = time.thread_time()
    linear(rows)
    return time.thread_time() - start
