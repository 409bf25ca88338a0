"""Which of tilec's operators stands for each of ATen's. Each function takes the arguments of the ATen schema."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from tilec.ops._base.operands import Function
from tilec.ops._base.router import COMPOSITE_ROUTES, ROUTES
from tilec.ops._operators import indexing, maths, matmul, normalization, softmax, statistics
from tilec.ops._operators.attention import scaled_dot_product_attention
from tilec.ops._operators.convolution import conv2d
from tilec.ops._operators.cross_entropy import REDUCTIONS, cross_entropy
from tilec.ops._operators.scan import cumsum

aten = torch.ops.aten

_POINTWISE_OVERLOADS = ("default", "out", "Tensor", "Scalar", "Tensor_Tensor", "Tensor_Scalar", "self")
_REDUCTION_OVERLOADS = ("default", "dim", "dims", "dim_int", "dim_IntList")


def _overloads(name: str, overloads: tuple[str, ...]) -> Iterator[Any]:
    packet = getattr(aten, name, None)
    return (
        getattr(packet, overload) for overload in overloads if packet is not None and overload in packet.overloads()
    )


def _refuse_unless(condition: Any) -> None:
    if not condition:
        raise NotImplementedError


def _with_correction(operator: Function) -> Function:
    return lambda input, dim=None, *, correction=None, keepdim=False: operator(
        input, dim, keepdim, correction=1 if correction is None else correction
    )


def _softmax(log: bool) -> Function:
    return lambda input, dim, to_float: softmax.softmax_forward(input, dim, log, torch.float32 if to_float else None)


def _softmax_backward(log: bool) -> Function:
    return lambda grad_output, output, dim, dtype: softmax.softmax_backward(grad_output, output, dim, log, dtype)


def _layer_norm(input: Tensor, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    _refuse_unless(input.numel())
    out, means, rstds = normalization.norm_forward(input, shape, weight, bias, eps, centre=True)
    if means is not None and input.is_cpu:  # PyTorch keeps them as narrow as the parameters there.
        dtype = next(each.dtype for each in (weight, bias, input) if each is not None)
        means, rstds = means.to(dtype), rstds.to(dtype)
    return out, means, rstds


def _layer_norm_backward(
    grad_output: Tensor, input: Tensor, shape: Any, means: Tensor, rstds: Tensor, weight: Any, bias: Any, wanted: Any
) -> Any:
    dx, stack = normalization.norm_backward(grad_output, input, shape, means, rstds, weight)
    return tuple(each if is_wanted else None for each, is_wanted in zip((dx, *stack), wanted, strict=True))


def _embedding_backward(
    grad_output: Tensor, indices: Tensor, rows: int, padding_idx: int, by_frequency: bool
) -> Tensor:
    _refuse_unless(not by_frequency)
    return indexing.embedding_backward(grad_output, indices, rows, padding_idx)


def _convolution(
    input: Tensor,
    weight: Tensor,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    _: Any,
    groups: int,
) -> Tensor:
    _refuse_unless(input.dim() == 4 and not transposed and input.numel())
    # For other strides PyTorch's choice of the result's layout, which a model may rely on, is not ours.
    _refuse_unless(
        all(x.is_contiguous() or x.is_contiguous(memory_format=torch.channels_last) for x in (input, weight))
    )
    return conv2d(input, weight, bias, stride, padding, dilation, groups)


def _cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Any = None,
    reduction: int = 1,
    ignore_index: int = -100,
    smoothing: float = 0.0,
) -> Tensor:
    name = REDUCTIONS[reduction]
    return cross_entropy(input, target, weight, ignore_index=ignore_index, reduction=name, label_smoothing=smoothing)


ROUTES |= {
    aten.gelu.default: maths.gelu,
    aten.gelu_backward.default: maths.gelu_backward,
    aten.clamp.default: maths.clamp,
    aten.clamp.Tensor: maths.clamp,
    aten.max.default: statistics.amax,
    aten.min.default: statistics.amin,
    aten.var.correction: _with_correction(statistics.var),
    aten.std.correction: _with_correction(statistics.std),
    aten.cumsum.default: cumsum,
    aten._softmax.default: _softmax(log=False),
    aten._log_softmax.default: _softmax(log=True),
    aten._softmax_backward_data.default: _softmax_backward(log=False),
    aten._log_softmax_backward_data.default: _softmax_backward(log=True),
    aten.native_layer_norm.default: _layer_norm,
    aten.native_layer_norm_backward.default: _layer_norm_backward,
    aten.embedding.default: lambda weight, indices, *for_backward: indexing.embedding_forward(weight, indices),
    aten.embedding_dense_backward.default: _embedding_backward,
    aten.index_add.default: indexing.index_add,
    aten.index_add_.default: indexing.index_add_,
    aten.mm.default: matmul.mm,
    aten.bmm.default: matmul.bmm,
    aten.addmm.default: matmul.addmm,
    aten.convolution.default: _convolution,
}

for _name, _operator in maths.OPERATORS.items():
    ROUTES.update(dict.fromkeys(_overloads(_name, _POINTWISE_OVERLOADS), _operator))
    ROUTES.update(dict.fromkeys(_overloads(_name + "_", _POINTWISE_OVERLOADS), _operator.inplace))
for _name in ("sum", "nansum", "prod", "mean", "amax", "amin", "argmax", "argmin", "logsumexp", "any", "all"):
    ROUTES.update(dict.fromkeys(_overloads(_name, _REDUCTION_OVERLOADS), getattr(statistics, _name)))
del ROUTES[aten.where.default]  # With one argument it is `nonzero`.

COMPOSITE_ROUTES |= {
    aten.scaled_dot_product_attention.default: scaled_dot_product_attention,
    aten.cross_entropy_loss.default: _cross_entropy,
    aten.rms_norm.default: normalization.rms_norm,
}
