"""Linear layers on the quickest back end, which differs from one processor to the next."""

import time
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

Linear = Callable[[Tensor], Tensor]  # from (rows, inputs) to (rows, outputs)
# From a weight, a bias, and whether GELU follows.
Backend = Callable[[Tensor, Tensor, bool], Linear]
# oneDNN takes seconds to lay a model's weights out, and a small lead is often noise.
_CLEAR_LEAD = 1.15


def default_linear(weight: Tensor, bias: Tensor, gelu: bool) -> Linear:
    if gelu:
        return lambda rows: torch.ops.aten.gelu_(functional.linear(rows, weight, bias))
    return lambda rows: functional.linear(rows, weight, bias)


def onednn_linear(weight: Tensor, bias: Tensor, gelu: bool) -> Linear:
    """The weight is laid out for the processor once, and GELU is fused into the product."""
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
    bias = bias.clone()  # a view would keep the whole checkpoint mapped
    after, approximation = ("gelu", "none") if gelu else ("none", "")
    product = torch.ops.mkldnn._linear_pointwise
    return lambda rows: product(rows, packed, bias, after, [], approximation)


def quickest_linear(weight: Tensor, bias: Tensor, gelu: bool) -> Linear:
    return _quickest_backend(weight.device, weight.dtype, gelu)(weight, bias, gelu)


@cache
def _quickest_backend(device: torch.device, dtype: torch.dtype, gelu: bool) -> Backend:
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return default_linear
    rows, weight = torch.ones(256, 768, dtype=dtype), torch.ones(2304, 768, dtype=dtype)
    bias = torch.ones(len(weight), dtype=dtype)
    try:
        linears = default_linear(weight, bias, gelu), onednn_linear(weight, bias, gelu)
        # Many short turns, so that each has one that nothing interrupts.
        turns = [[_seconds(linear, rows) for linear in linears] for _ in range(8)]
    except (AttributeError, RuntimeError):  # these operators are private to torch
        return default_linear
    default, onednn = map(min, zip(*turns, strict=True))
    return onednn_linear if default > _CLEAR_LEAD * onednn else default_linear


def _seconds(linear: Linear, rows: Tensor) -> float:
    start = time.perf_counter()
    linear(rows)
    return time.perf_counter() - start
