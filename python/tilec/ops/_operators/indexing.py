"""embedding and index_add, which read and accumulate rows by index."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import tilec
import tilec.language as tl
from tilec.ops._base import operands
from tilec.ops._base.autograd import differentiable_as, needs_grad
from tilec.ops._base.geometry import around, block_for, cdiv, decode_number, widen

_TILE = 2048
_INDEX_TYPES = (torch.int32, torch.int64)
_ATOMIC_TYPES = (*operands.FLOATS, *_INDEX_TYPES)


@tilec.jit
def _locate(indices, count, picked, choices, inner, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Pairs a tile of an (outer, picked, inner) tensor with its place in an (outer, choices, inner) table."""
    program, across = tl.program_id(0).to(tl.int64), tl.cdiv(inner, COLUMNS)
    row = program // across * ROWS + tl.arange(0, ROWS)[:, None]
    column = program % across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    index = tl.load(indices + row % picked, row < count, 0)
    is_valid = (index >= 0) & (index < choices)
    tl.device_assert(is_valid, "index out of range")
    live = (row < count) & is_valid & (column < inner)
    return row * inner + column, (row // picked * choices + index) * inner + column, index, live


@tilec.jit(debug=True)
def gather_kernel(out, table, indices, count, picked, choices, inner, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    at, in_table, _, live = _locate(indices, count, picked, choices, inner, ROWS, COLUMNS)
    tl.store(out + at, tl.load(table + in_table, live), live)


@tilec.jit(debug=True)
def scatter_add_kernel(
    table, source, alpha, skipped, indices, count, picked, choices, inner, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    at, in_table, index, live = _locate(indices, count, picked, choices, inner, ROWS, COLUMNS)
    live &= index != skipped
    values = widen(tl.load(source + at, live))
    values *= decode_number(alpha, values.dtype)
    tl.atomic_add(table + in_table, values.to(table.dtype.element_ty), live, sem="relaxed")


def _launch(kernel: Any, leading: tuple[Any, ...], indices: Tensor, table_shape: tuple[int, int, int]) -> None:
    outer, choices, inner = table_shape
    count = outer * indices.numel()
    if count and not choices:
        raise IndexError("index out of range in self")
    if count and inner:
        width = block_for(inner, _TILE)
        height = block_for(count, _TILE // width)
        operands.launcher(kernel, (cdiv(count, height) * cdiv(inner, width),), indices.device)(
            *leading,
            indices.contiguous(),
            count,
            indices.numel(),
            choices,
            inner,
            height,
            width,
            sanitize_overflow=False,
        )


def _check_indices(name: str, indices: Tensor) -> None:
    if indices.dtype not in _INDEX_TYPES:
        raise RuntimeError(
            f"{name}(): Expected dtype int32/int64 for index but got: {operands.dtype_name(indices.dtype)}"
        )


def _check_atomics(name: str, dtype: Any) -> None:
    operands.check_type(name, dtype, _ATOMIC_TYPES)
    if dtype.is_floating_point and torch.are_deterministic_algorithms_enabled():
        raise NotImplementedError(f"tilec.ops.{name} adds in no fixed order, and deterministic algorithms are required")


def embedding_forward(weight: Tensor, indices: Tensor) -> Tensor:
    operands.check_tensors("embedding", weight, indices)
    operands.check_type("embedding", weight.dtype, operands.ALL_TYPES)
    _check_indices("embedding", indices)
    if weight.dim() != 2:
        raise RuntimeError("'weight' must be 2-D")
    out = weight.new_empty((*indices.shape, weight.shape[1]))
    _launch(gather_kernel, (out, weight.contiguous()), indices, (1, weight.shape[0], weight.shape[1]))
    return out


def embedding_backward(grad_output: Tensor, indices: Tensor, rows: int, padding_idx: int) -> Tensor:
    """A `padding_idx` of -1 means none."""
    operands.check_tensors("embedding", grad_output, indices)
    _check_atomics("embedding", grad_output.dtype)
    compute, width = operands.compute_type(grad_output.dtype), grad_output.shape[-1]
    table = grad_output.new_zeros((rows, width), dtype=compute)  # A frequent index would swamp a 16-bit sum.
    one = operands.number_encoder(compute)(1)
    _launch(scatter_add_kernel, (table, grad_output.contiguous(), one, padding_idx), indices, (1, rows, width))
    return table.to(grad_output.dtype)


class _Embedding(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, weight: Tensor, indices: Tensor, padding_idx: int) -> Tensor:
        context.save_for_backward(indices)
        context.options = len(weight), padding_idx
        return embedding_forward(weight, indices)

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> Any:
        arguments = grad_output, context.saved_tensors[0], *context.options
        if torch.is_grad_enabled():  # Under `create_graph` the gradient needs a derivative of its own.
            return torch.ops.aten.embedding_dense_backward(*arguments, False), None, None
        return embedding_backward(*arguments), None, None


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    if padding_idx is not None and not -len(weight) <= padding_idx < len(weight):
        raise AssertionError("Padding_idx must be within num_embeddings")
    if not needs_grad((weight,)):
        return embedding_forward(weight, input)
    return _Embedding.apply(weight, input, -1 if padding_idx is None else padding_idx % len(weight))


def _check_index_add(input: Tensor, dim: int, index: Tensor, source: Tensor) -> None:
    operands.check_tensors("index_add", input, index, source)
    _check_indices("index_add_", index)
    if index.dim() > 1:
        raise IndexError(f"index_add_(): Index is supposed to be a vector, but got dim: {index.dim()}")
    if source.dtype != input.dtype:
        names = operands.dtype_name(input.dtype), operands.dtype_name(source.dtype)
        raise RuntimeError(f"index_add_(): self ({names[0]}) and source ({names[1]}) must have the same scalar type")
    if source.shape[:dim] + source.shape[dim + 1 :] != input.shape[:dim] + input.shape[dim + 1 :]:
        raise RuntimeError(
            "source tensor shape must match self tensor shape, excluding the specified dimension. "
            f"Got self.shape = {list(input.shape)} source.shape = {list(source.shape)}"
        )
    if index.numel() != (size := around(source.shape, dim)[1]):
        raise RuntimeError(
            f"index_add_(): Number of indices ({index.numel()}) should be equal to source.size(dim): ({size}), "
            f"for dim: {dim}"
        )
    _check_atomics("index_add", input.dtype)


@differentiable_as(Tensor.index_add_)
def index_add_(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    dim = operands.wrap_dim(dim, input.dim())
    _check_index_add(input, dim, index, source)
    operands.check_no_internal_overlap(input)
    for each in (index, source):
        operands.check_no_overlap(input, each, may_coincide=False)
    operands.mark_written(input)
    table, factor = input.contiguous(), operands.number_encoder(operands.compute_type(input.dtype))(alpha)
    _launch(scatter_add_kernel, (table, source.contiguous(), factor, -1), index, around(input.shape, dim))
    return input if table is input else input.copy_(table)


@differentiable_as(torch.index_add)
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    return index_add_(input.clone(memory_format=torch.contiguous_format), dim, index, source, alpha=alpha)
