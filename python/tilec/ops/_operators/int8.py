"""Row-wise int8 quantisation, and the product of two matrices that have had it."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import tilec
import tilec.language as tl
from tilec.language.extra import libdevice
from tilec.ops._base import operands
from tilec.ops._base.geometry import Rows, block_for, cdiv, warps_for
from tilec.ops._generators.pointwise import pointwise
from tilec.ops._operators.maths import larger
from tilec.ops._operators.matmul import accumulate_product, check_matrices, index_type, tile_of

_DEPTH = 128
_LONGEST = (1 << 31) // 128**2 - 1
"""A longer sum of products could overflow int32."""
_SHORTEST_SHARE = 8 * _DEPTH


@tilec.jit
def quantize_kernel(out, scales, x, count, length, WHOLE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, COLUMNS)[None, :]
    at = row * length + column
    values = tl.load(x + at, (row < count) & (column < length), 0).to(tl.float32)
    peaks = tl.abs(values)
    if not WHOLE:
        for start in range(COLUMNS, length, COLUMNS):
            more = tl.load(x + at + start, (row < count) & (start + column < length), 0)
            peaks = larger(peaks, tl.abs(more.to(tl.float32)))
    scale = tl.div_rn(tl.reduce(peaks, 1, larger, keep_dims=True), 127.0)
    tl.store(scales + row, scale, row < count)
    is_usable = (scale > 0) & (scale < float("inf"))
    for start in range(0, COLUMNS if WHOLE else length, COLUMNS):
        live = (row < count) & (start + column < length)
        if not WHOLE:
            values = tl.load(x + at + start, live, 0).to(tl.float32)
        steps = tl.clamp(libdevice.rint(tl.div_rn(values, scale)), -127, 127)
        tl.store(out + at + start, tl.where(is_usable, steps, 0), live)


def quantize_rows(input: Tensor) -> tuple[Tensor, Tensor]:
    """Gives int8 values and a float32 scale for each row, with `input` close to `values * scales[..., None]`.

    A row's largest magnitude becomes 127. A row with an infinity or NaN gets that as its scale, and zeros as values.
    """
    device = operands.check_tensors("quantize_rows", input)
    operands.check_type("quantize_rows", input.dtype, (torch.float16, torch.bfloat16, torch.float32))
    if input.dim() == 0:
        raise RuntimeError("quantize_rows needs a tensor with at least one dimension")
    rows = Rows.along(input.shape, input.dim() - 1, longest_whole=16384)
    values, scales = (
        input.new_empty(input.shape, dtype=torch.int8),
        input.new_empty(input.shape[:-1], dtype=torch.float32),
    )
    operands.launcher(quantize_kernel, (cdiv(rows.count, rows.height),), device)(
        values, scales, input.contiguous(), rows.count, rows.length,
        rows.length <= rows.width, rows.height, rows.width,
        num_warps=warps_for(rows.height * rows.width),
    )  # fmt: skip
    return values, scales


@pointwise
def _rescale(total, a_scale, b_scale):
    return total * a_scale * b_scale


@tilec.jit
def int8_matmul_kernel(
    out,
    a,
    b,
    scales,
    a_strides,
    b_strides,
    m,
    n,
    k,
    share,
    EVEN: tl.constexpr,
    INDEX: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    """Multiplies over `share` of k. With no `scales`, other programs have the rest, and all add to an int32 `out`."""
    row, column = tile_of(tl.program_id(0), m, n, INDEX, ROWS, COLUMNS)
    first = tl.program_id(1).to(INDEX) * share
    a += row * a_strides[0] + first * a_strides[1]
    b += column * b_strides[1] + first * b_strides[0]
    total = accumulate_product(
        tl.zeros((ROWS, COLUMNS), tl.int32), a, b, row < m, column < n,
        tl.cast(a_strides[1], INDEX), tl.cast(b_strides[0], INDEX), tl.minimum(share, k - first), None, EVEN, DEPTH,
    )  # fmt: skip
    live = (row < m) & (column < n)
    if scales is None:
        tl.atomic_add(out + row * n + column, total, live, sem="relaxed")
    else:
        a_scale, b_scale = tl.load(scales[0] + row, row < m), tl.load(scales[1] + column, column < n)
        tl.store(out + row * n + column, _rescale.function(total.to(tl.float32), a_scale, b_scale), live)


def int8_matmul(
    a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor, *, dtype: Any = torch.float16, split_k: int | None = None
) -> Tensor:
    """`(a * a_scales[:, None]) @ (b * b_scales[:, None]).T`, for (m, k) and (n, k) matrices from `quantize_rows`.

    `split_k` programs share each tile of the result; by default, enough to fill the GPU. The sums are exact, so it
    does not change the result.
    """
    device = operands.check_tensors("int8_matmul", a, a_scales, b, b_scales)
    operands.check_type("int8_matmul", dtype, (torch.float16, torch.bfloat16, torch.float32))
    check_matrices(a, b := b.t())
    (m, k), n = a.shape, b.shape[1]
    if (a.dtype, b.dtype, a_scales.dtype, b_scales.dtype) != (torch.int8, torch.int8, torch.float32, torch.float32):
        raise RuntimeError("int8_matmul takes int8 matrices and float32 scales")
    if (a_scales.shape, b_scales.shape) != ((m,), (n,)):
        raise RuntimeError(
            f"int8_matmul needs {m} and {n} scales, got {list(a_scales.shape)} and {list(b_scales.shape)}"
        )
    if k > _LONGEST:
        raise NotImplementedError(f"int8_matmul takes rows of at most {_LONGEST} elements, got {k}")
    if split_k is not None and split_k < 1:
        raise ValueError(f"split_k must be positive, got {split_k}")
    out = a.new_empty((m, n), dtype=dtype)
    if not out.numel():
        return out

    rows, columns = max(16, block_for(m, 128)), max(16, block_for(n, 128))
    tiles = cdiv(m, rows) * cdiv(n, columns)
    if split_k is None:
        split_k = max(1, min(operands.device_properties(device)["multiprocessor_count"] // tiles, k // _SHORTEST_SHARE))
    share = max(1, cdiv(k, split_k * _DEPTH)) * _DEPTH
    splits = max(1, cdiv(k, share))
    totals = out if splits == 1 else a.new_zeros((m, n), dtype=torch.int32)
    scales = (a_scales.contiguous(), b_scales.contiguous()) if splits == 1 else None
    operands.launcher(int8_matmul_kernel, (tiles, splits), device)(
        totals, a, b, scales, a.stride(), b.stride(),
        m, n, k, share, k % _DEPTH == 0, index_type(out, a, b), rows, columns, _DEPTH,
        num_warps=8 if rows * columns >= 128**2 else 4,
    )  # fmt: skip
    return out if splits == 1 else _rescale(totals, a_scales.detach()[:, None], b_scales.detach(), out=out)
