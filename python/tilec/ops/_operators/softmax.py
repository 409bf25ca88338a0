"""softmax and log_softmax, along any dimension."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import tilec
import tilec.language as tl
from tilec.ops._base import operands
from tilec.ops._base.autograd import needs_grad
from tilec.ops._base.geometry import Rows, cdiv, row_starts, warps_for, widen
from tilec.ops._operators.statistics import rescale


@tilec.jit
def peak_and_total(x):
    """Each row's largest element, and its sum of exp(x - that), which is zero if every element is -inf."""
    peak = tl.max(x, 1, keep_dims=True)
    return peak, tl.sum(tl.exp(x - tl.where(peak == -float("inf"), 0, peak)), 1, keep_dims=True)


@tilec.jit
def merge_chunk(peak, total, x):
    """Adds more columns to what `peak_and_total` gave."""
    chunk_peak, chunk_total = peak_and_total(x)
    new_peak = tl.maximum(peak, chunk_peak)
    return new_peak, rescale(total, peak, new_peak) + rescale(chunk_total, chunk_peak, new_peak)


@tilec.jit
def _load(rows, live, column, length, inner, other):
    return widen(tl.load(rows + column * inner, live & (column < length), other))


@tilec.jit
def softmax_kernel(
    out, x, count, length, inner, LOG: tl.constexpr, WHOLE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, COLUMNS)[None, :]
    at, live = row_starts(row, length, inner), row < count
    inner = tl.cast(inner, tl.int64)
    values = _load(x + at, live, column, length, inner, -float("inf"))
    if WHOLE:
        shifted = values - tl.max(values, 1, keep_dims=True)
        weights = tl.exp(shifted)
        total = tl.sum(weights, 1, keep_dims=True)
        result = shifted - tl.log(total) if LOG else weights * (1 / total)
        tl.store(out + at + column * inner, result, live & (column < length))
    else:
        peak, total = peak_and_total(values)
        for start in range(COLUMNS, length, COLUMNS):
            peak, total = merge_chunk(peak, total, _load(x + at, live, start + column, length, inner, -float("inf")))
        for start in range(0, length, COLUMNS):
            shifted = _load(x + at, live, start + column, length, inner, 0) - peak
            result = shifted - tl.log(total) if LOG else tl.exp(shifted) * (1 / total)
            tl.store(out + at + (start + column) * inner, result, live & (start + column < length))


@tilec.jit
def softmax_backward_kernel(
    dx, dy, y, count, length, inner, LOG: tl.constexpr, WHOLE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, COLUMNS)[None, :]
    at, live = row_starts(row, length, inner), row < count
    inner = tl.cast(inner, tl.int64)
    grads, values = _load(dy + at, live, column, length, inner, 0), _load(y + at, live, column, length, inner, 0)
    terms = grads if LOG else grads * values
    if not WHOLE:
        for start in range(COLUMNS, length, COLUMNS):
            more = _load(dy + at, live, start + column, length, inner, 0)
            terms += more if LOG else more * _load(y + at, live, start + column, length, inner, 0)
    total = tl.sum(terms, 1, keep_dims=True)
    for start in range(0, COLUMNS if WHOLE else length, COLUMNS):
        if not WHOLE:
            grads = _load(dy + at, live, start + column, length, inner, 0)
            values = _load(y + at, live, start + column, length, inner, 0)
        result = grads - tl.exp(values) * total if LOG else values * (grads - total)
        tl.store(dx + at + (start + column) * inner, result, live & (start + column < length))


def _along(kernel: Any, inputs: tuple[Tensor, ...], dim: int, log: bool, dtype: Any) -> Tensor:
    name = "log_softmax" if log else "softmax"
    device, shape = operands.check_tensors(name, *inputs), inputs[0].shape
    for each in inputs:
        operands.check_type(name, each.dtype, operands.FLOATS)
        if each.shape != shape:
            raise RuntimeError(f"{name}: the gradient has shape {list(shape)}, and the output {list(each.shape)}")
    rows = Rows.along(shape, operands.wrap_dim(dim, len(shape)), longest_whole=16384 // len(inputs))
    out = inputs[0].new_empty(shape, dtype=dtype)
    if out.numel():
        operands.launcher(kernel, (cdiv(rows.count, rows.height),), device)(
            out, *(each.contiguous() for each in inputs), rows.count, rows.length, rows.inner,
            log, rows.length <= rows.width, rows.height, rows.width,
            num_warps=warps_for(rows.height * rows.width),
        )  # fmt: skip
    return out


def softmax_forward(input: Tensor, dim: int, log: bool, dtype: Any = None) -> Tensor:
    """`dtype` is only the result's."""
    return _along(softmax_kernel, (input,), dim, log, dtype)


def softmax_backward(grad_output: Tensor, output: Tensor, dim: int, log: bool, dtype: Any) -> Tensor:
    return _along(softmax_backward_kernel, (grad_output, output), dim, log, dtype)


class _Softmax(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, input: Tensor, dim: int, log: bool) -> Tensor:
        output = softmax_forward(input, dim, log)
        context.save_for_backward(output)
        context.options = dim, log
        return output

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> Any:
        (output,), (dim, log) = context.saved_tensors, context.options
        if torch.is_grad_enabled():  # Under `create_graph` the gradient needs a derivative of its own.
            formula = torch._log_softmax_backward_data if log else torch._softmax_backward_data
            return formula(grad_output, output, dim, output.dtype), None, None
        return softmax_backward(grad_output, output, dim, log, output.dtype), None, None


def _softmax(input: Tensor, dim: int, log: bool, dtype: Any) -> Tensor:
    input = input if dtype is None else input.to(dtype)
    return (_Softmax.apply if needs_grad((input,)) else softmax_forward)(input, dim, log)


def softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    return _softmax(input, dim, False, dtype)


def log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    return _softmax(input, dim, True, dtype)
