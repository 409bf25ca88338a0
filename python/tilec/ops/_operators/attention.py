"""scaled_dot_product_attention."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import tilec.language as tl
from tilec.ops._base import operands
from tilec.ops._base.autograd import kernel_backward, needs_grad
from tilec.ops._base.geometry import block_for, cdiv
from tilec.ops._operators import attention_kernels as kernels
from tilec.ops._operators.matmul import dot_precision, index_type

_NAME = "scaled_dot_product_attention"
_WIDEST_HEAD = 256
_LARGE_SHARED_MEMORY = 200 << 10


def _strided(*tensors: Tensor | None) -> list[Any]:
    return [None if tensor is None else (tensor, tensor.stride()) for tensor in tensors]


class _Call:
    """What the three kernels are told about tensors of shape (batch, head, position, feature)."""

    def __init__(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float) -> None:
        (self._batch, heads, queries, key_width), (_, key_heads, keys, value_width) = q.shape, v.shape
        blocks = [max(16, block_for(width, _WIDEST_HEAD)) for width in (key_width, value_width)]
        sizes = kernels.Sizes(heads, heads // key_heads, queries, keys)
        constants = kernels.Constants(causal, dot_precision(q.dtype), key_width, value_width, *blocks)
        self._arguments = (*_strided(q, k, v, mask), scale, sizes, constants)
        self._device = q.device
        # A position's bytes decide how many fit in registers and in shared memory.
        self._row_bytes = max(blocks) * q.element_size()
        if q.dtype == torch.float32 or operands.device_properties(q.device)["max_shared_mem"] < _LARGE_SHARED_MEMORY:
            self._row_bytes *= 2
        self._takes_square_tiles = (max(blocks), self._row_bytes) == (128, 256) and mask is None

    def launch(self, kernel: Any, over: Tensor, *leading: Any) -> None:
        """Each program holds a tile of the positions of `over`, and streams through the other side's."""
        held, streamed, warps, stages = self._tiling(kernel is kernels.attention_kernel)
        if over.shape[2] <= 64:
            held, warps = max(16, block_for(over.shape[2], held)), 4
        grid = (self._batch * over.shape[1] * cdiv(over.shape[2], held),)
        launch = operands.launcher(kernel, grid, self._device)
        launch(*leading, *self._arguments, held, streamed, num_warps=warps, num_stages=stages)

    def _tiling(self, is_forward: bool) -> tuple[int, int, int, int]:
        if is_forward and self._takes_square_tiles:
            return 128, 128, 8, 3
        if self._row_bytes <= 256:
            return (128, 64, 8, 3) if is_forward or self._row_bytes <= 128 else (128, 32, 8, 3)
        if self._row_bytes <= 512:
            return 64, 32, 4, 2
        return (32, 32, 4, 2) if self._row_bytes <= 1024 else (16, 16, 4, 1)


def _like_queries(q: Tensor, width: int) -> Tensor:
    """In the queries' layout, so that splitting heads before attention and joining them after are both views."""
    return torch.empty_like(q) if width == q.shape[3] else q.new_empty((*q.shape[:3], width))


def _forward(q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float, log_totals: Any = None) -> Tensor:
    out = _like_queries(q, v.shape[3])
    _Call(q, k, v, mask, causal, scale).launch(kernels.attention_kernel, q, *_strided(out), log_totals)
    return out


def _reference(context: Any, q: Tensor, k: Tensor, v: Tensor, mask: Any, *_: Any) -> Tensor:
    causal, scale = context.options
    with sdpa_kernel(SDPBackend.MATH):
        operator = torch.ops.aten.scaled_dot_product_attention.default
        return operator.decompose(q, k, v, mask, 0.0, causal, scale=scale, enable_gqa=True)


class _Attention(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float) -> Tensor:
        log_totals = q.new_empty(q.shape[:3], dtype=torch.float32)
        out = _forward(q, k, v, mask, causal, scale, log_totals)
        context.save_for_backward(q, k, v, mask, out, log_totals)
        context.options = causal, scale
        return out

    @staticmethod
    @kernel_backward(_reference)
    def backward(context: Any, dy: Tensor) -> Any:
        q, k, v, mask, out, log_totals = context.saved_tensors
        dy = dy if dy.stride(3) == 1 and index_type(dy) == tl.int32 else dy.contiguous()
        dq, dk, dv, dots = map(torch.empty_like, (q, k, v, log_totals))
        call = _Call(q, k, v, mask, *context.options)
        call.launch(kernels.attention_queries_backward_kernel, q, *_strided(dq), dots, *_strided(out, dy), log_totals)
        call.launch(kernels.attention_keys_backward_kernel, k, *_strided(dk, dv), dots, *_strided(dy), log_totals)
        return dq, dk, dv, None, None, None


def _check(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool) -> None:
    operands.check_tensors(_NAME, query, key, value, mask)
    if not query.dtype == key.dtype == value.dtype:
        raise RuntimeError(
            "Expected query, key, and value to have the same dtype, but got "
            f"query.dtype: {query.dtype} key.dtype: {key.dtype} and value.dtype: {value.dtype} instead."
        )
    if min(query.dim(), key.dim(), value.dim()) < 2:
        raise RuntimeError("Expected query, key, and value to all be at least 2 dimensional")
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        shapes = ", ".join(str(list(each.shape)) for each in (query, key, value))
        raise RuntimeError(f"Expected query and key to have one width, and key and value one length, but got {shapes}")
    if mask is not None and mask.dtype not in (torch.bool, torch.float32, query.dtype):
        raise RuntimeError(
            f"Expected attn_mask dtype to be bool or float or to match query dtype, but got {mask.dtype}"
        )
    operands.check_type(_NAME, query.dtype, (torch.float16, torch.bfloat16, torch.float32))
    if mask is not None and (is_causal or needs_grad((mask,))):
        raise NotImplementedError(
            f"tilec.ops.{_NAME} takes no attn_mask that requires grad, or together with is_causal"
        )
    if not 0 < query.shape[-1] <= _WIDEST_HEAD or value.shape[-1] > _WIDEST_HEAD:
        raise NotImplementedError(f"tilec.ops.{_NAME} takes heads of 1 to {_WIDEST_HEAD} features")


def _four_dimensions(tensor: Tensor, leading: tuple[int, ...]) -> Tensor:
    """Broadcasts to `leading`, whose last is the heads, and joins the others into a batch."""
    if tensor.dim() == 4 and tensor.shape[:2] == leading:
        return tensor
    last = tensor.shape[-2:]
    return tensor.expand(*leading, *last).reshape(math.prod(leading[:-1]), leading[-1], *last)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    _check(query, key, value, attn_mask, is_causal)
    if dropout_p:
        raise NotImplementedError(f"tilec.ops.{_NAME} has no dropout")
    key_leading = operands.broadcast([key.shape[:-2], value.shape[:-2], (1,)])
    shares_heads = enable_gqa or key_leading[-1] == 1
    leading = operands.broadcast([query.shape[:-2], (*key_leading[:-1], 1) if shares_heads else key_leading])
    if 0 in leading or 0 in key_leading:
        raise NotImplementedError(f"tilec.ops.{_NAME} takes no empty batch")
    if leading[-1] % key_leading[-1]:
        raise RuntimeError("Number of heads in key and value must divide the number of heads in query")

    q = _four_dimensions(query, leading)
    k, v = (_four_dimensions(each, (*leading[:-1], key_leading[-1])) for each in (key, value))
    if index_type(q, k, v) != tl.int32:
        raise NotImplementedError(f"tilec.ops.{_NAME} takes no head that spans 2**31 elements")
    if attn_mask is not None:
        attn_mask = _four_dimensions(attn_mask.expand(*leading, q.shape[2], k.shape[2]), leading)
    scale = q.shape[3] ** -0.5 if scale is None else float(scale)
    out = (_Attention.apply if needs_grad((q, k, v)) else _forward)(q, k, v, attn_mask, bool(is_causal), scale)
    rank = max(query.dim(), key.dim(), value.dim())
    return out if rank == 4 else out.reshape((*leading, *out.shape[2:])[-rank:])
