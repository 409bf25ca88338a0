"""layer_norm and rms_norm. They share kernels: rms_norm is the case with no mean."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import tilec
import tilec.language as tl
from tilec.ops._base import operands
from tilec.ops._base.autograd import kernel_backward, needs_grad
from tilec.ops._base.geometry import Rows, cdiv, decode_number, warps_for, widen
from tilec.ops._operators import statistics

_BACKWARD_PROGRAMS = 264
"""Each leaves a row of partial sums for the weight's gradient, so there are only two for each of an H100's SMs."""


@tilec.jit
def _load(pointers, live):
    return widen(tl.load(pointers, live, 0))


@tilec.jit
def _store_scaled(out, normed, weight, bias, column, length, live):
    if weight is not None:
        normed *= _load(weight + column, column < length)
    if bias is not None:
        normed += _load(bias + column, column < length)
    tl.store(out + column, normed, live & (column < length))


@tilec.jit
def norm_kernel(
    out,
    means,
    rstds,
    x,
    weight,
    bias,
    count,
    length,
    eps,
    WHOLE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    COMPUTE: tl.constexpr = rstds.dtype.element_ty
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, COLUMNS)[None, :]
    live, eps = row < count, decode_number(eps, COMPUTE)
    x += row * length
    out += row * length
    mean = tl.zeros((ROWS, 1), COMPUTE)
    if WHOLE:
        values = _load(x + column, live & (column < length))
        if means is not None:
            mean = tl.sum(values, 1, keep_dims=True) / length
            values = tl.where(column < length, values - mean, 0)
        rstd = tl.rsqrt(tl.sum(values * values, 1, keep_dims=True) / length + eps)
        _store_scaled(out, values * rstd, weight, bias, column, length, live)
    else:
        sums, squares = tl.zeros((ROWS, COLUMNS), COMPUTE), tl.zeros((ROWS, COLUMNS), COMPUTE)
        if means is not None:
            for start in range(0, length, COLUMNS):
                sums += _load(x + start + column, live & (start + column < length))
            mean = tl.sum(sums, 1, keep_dims=True) / length
        for start in range(0, length, COLUMNS):
            values = _load(x + start + column, live & (start + column < length)) - mean
            squares += tl.where(start + column < length, values * values, 0)
        rstd = tl.rsqrt(tl.sum(squares, 1, keep_dims=True) / length + eps)
        for start in range(0, length, COLUMNS):
            values = _load(x + start + column, live & (start + column < length)) - mean
            _store_scaled(out, values * rstd, weight, bias, start + column, length, live)
    if means is not None:
        tl.store(means + row, mean, live)
    tl.store(rstds + row, rstd, live)


@tilec.jit
def _backward_terms(saved, row, column, count, length):
    """The normalised input, the output's gradient before and after the weight, and 1 / deviation. Zero if idle."""
    dy, x, weight, means, rstds = saved
    at, live = row * length + column, (row < count) & (column < length)
    normed, rstd, grads = _load(x + at, live), _load(rstds + row, row < count), _load(dy + at, live)
    if means is not None:
        normed = tl.where(live, normed - _load(means + row, row < count), 0)
    return normed * rstd, grads, grads if weight is None else grads * _load(weight + column, column < length), rstd


@tilec.jit
def norm_row_sums_kernel(row_sums, saved, count, length, COLUMNS: tl.constexpr):
    """For rows that no tile holds: the two sums that `norm_backward_kernel` needs of each."""
    row = tl.program_id(0).to(tl.int64)
    along = tl.zeros((COLUMNS,), row_sums.dtype.element_ty)
    plain = tl.zeros((COLUMNS,), row_sums.dtype.element_ty)
    for start in range(0, length, COLUMNS):
        normed, _, weighted, _ = _backward_terms(saved, row, start + tl.arange(0, COLUMNS), count, length)
        along += weighted * normed
        plain += weighted
    tl.store(row_sums + 2 * row, tl.sum(along))
    tl.store(row_sums + 2 * row + 1, tl.sum(plain))


@tilec.jit
def norm_backward_kernel(dx, partials, row_sums, saved, count, length, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Reads the input and the gradient once, for dx and for partial sums of the weight's and bias's gradients."""
    program, programs = tl.program_id(1).to(tl.int64), tl.num_programs(1)
    column = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    dw = tl.zeros((ROWS, COLUMNS), partials.dtype.element_ty)
    db = tl.zeros((ROWS, COLUMNS), partials.dtype.element_ty)
    for first in range(program * ROWS, count, programs * ROWS):
        row = first + tl.arange(0, ROWS)[:, None]
        normed, grads, weighted, rstd = _backward_terms(saved, row, column, count, length)
        if row_sums is None:
            along, plain = tl.sum(weighted * normed, 1, keep_dims=True), tl.sum(weighted, 1, keep_dims=True)
        else:
            along, plain = _load(row_sums + 2 * row, row < count), _load(row_sums + 2 * row + 1, row < count)
        result = weighted - normed * (along / length)
        if saved[3] is not None:
            result -= plain / length
            db += grads
        dw += grads * normed
        tl.store(dx + row * length + column, result * rstd, (row < count) & (column < length))
    tl.store(partials + program * length + column, tl.sum(dw, 0, keep_dims=True), column < length)
    if saved[3] is not None:
        tl.store(partials + (programs + program) * length + column, tl.sum(db, 0, keep_dims=True), column < length)


def _contiguous(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def _check(name: str, input: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None) -> Any:
    if not shape:
        raise RuntimeError("Expected normalized_shape to be at least 1-dimensional, but got normalized_shape = []")
    operands.check_type(name, input.dtype, operands.FLOATS)
    for role, each in (("weight", weight), ("bias", bias)):
        if each is None:
            continue
        if list(each.shape) != shape:
            raise RuntimeError(
                f"Expected {role} to be of same shape as normalized_shape, "
                f"but got {role} of shape {list(each.shape)} and normalized_shape = {shape}"
            )
        operands.check_type(name, each.dtype, (input.dtype, operands.compute_type(input.dtype)))
    if list(input.shape[-len(shape) :]) != shape:
        raise RuntimeError(
            f"Given normalized_shape={shape}, expected input with shape [*, {', '.join(map(str, shape))}], "
            f"but got input of size{list(input.shape)}"
        )
    return operands.check_tensors(name, input, weight, bias)


def norm_forward(
    input: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float | None, centre: bool
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Gives the output, and each row's mean and 1 / deviation."""
    device = _check("layer_norm" if centre else "rms_norm", input, list(shape), weight, bias)
    compute = operands.compute_type(input.dtype)
    out = input.new_empty(input.shape)
    rstds = input.new_empty((*input.shape[: -len(shape)], *[1] * len(shape)), dtype=compute)
    means = torch.empty_like(rstds) if centre else None
    rows = Rows.along((rstds.numel(), math.prod(shape)), 1, longest_whole=16384)
    if rows.count:
        operands.launcher(norm_kernel, (cdiv(rows.count, rows.height),), device)(
            out, means, rstds, input.contiguous(), _contiguous(weight), _contiguous(bias), rows.count, rows.length,
            operands.number_encoder(compute)(torch.finfo(compute).eps if eps is None else eps),
            rows.length <= rows.width, rows.height, rows.width,
            num_warps=warps_for(rows.height * rows.width),
        )  # fmt: skip
    return out, means, rstds


def norm_backward(
    grad_output: Tensor, input: Tensor, shape: Sequence[int], means: Tensor | None, rstds: Tensor, weight: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Gives the input's gradient, and a stack of the weight's and, if there are means, the bias's."""
    device = operands.check_tensors("layer_norm", grad_output, input, means, rstds, weight)
    operands.check_type("layer_norm", input.dtype, operands.FLOATS)
    compute = operands.compute_type(input.dtype)
    rows = Rows.along((rstds.numel(), math.prod(shape)), 1, longest_whole=8192)
    programs = min(cdiv(rows.count, rows.height), _BACKWARD_PROGRAMS)
    dx = input.new_empty(input.shape)
    partials = input.new_empty((1 if means is None else 2, programs, *shape), dtype=compute)
    if dx.numel():
        saved, row_sums = tuple(map(_contiguous, (grad_output, input, weight, means, rstds))), None
        if rows.length > rows.width:
            row_sums = input.new_empty((rows.count, 2), dtype=compute)
            launch = operands.launcher(norm_row_sums_kernel, (rows.count,), device)
            launch(row_sums, saved, rows.count, rows.length, rows.width, num_warps=8)
        operands.launcher(norm_backward_kernel, (cdiv(rows.length, rows.width), programs), device)(
            dx, partials, row_sums, saved, rows.count, rows.length, rows.height, rows.width,
            num_warps=warps_for(rows.height * rows.width),
        )  # fmt: skip
    return dx, statistics.sum(partials, 1).to((input if weight is None else weight).dtype)


def _reference(context: Any, input: Tensor, weight: Any, bias: Any, means: Any, rstds: Tensor) -> Tensor:
    if means is None:
        return torch.ops.aten.rms_norm.default.decompose(input, context.shape, weight, context.eps)
    return torch.layer_norm(input, context.shape, weight, bias, context.eps)


class _Norm(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, input: Tensor, weight: Any, bias: Any, shape: Any, eps: Any, centre: bool) -> Tensor:
        out, means, rstds = norm_forward(input, shape, weight, bias, eps, centre)
        context.save_for_backward(input, weight, bias, means, rstds)
        context.shape, context.eps = shape, eps
        return out

    @staticmethod
    @kernel_backward(_reference)
    def backward(context: Any, grad_output: Tensor) -> Any:
        input, weight, bias, means, rstds = context.saved_tensors
        dx, stack = norm_backward(grad_output, input, context.shape, means, rstds, weight)
        return dx, None if weight is None else stack[0], None if bias is None else stack[1], None, None, None


def _norm(input: Tensor, shape: Sequence[int], weight: Any, bias: Any, eps: float | None, centre: bool) -> Tensor:
    if needs_grad((input, weight, bias)):
        return _Norm.apply(input, weight, bias, shape, eps, centre)
    return norm_forward(input, shape, weight, bias, eps, centre)[0]


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    return _norm(input, normalized_shape, weight, bias, eps, True)


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    return _norm(input, normalized_shape, weight, None, eps, False)
