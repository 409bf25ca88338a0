"""cumsum, along any dimension."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

import tilec
import tilec.language as tl
from tilec.ops._base import operands
from tilec.ops._base.autograd import differentiable_as
from tilec.ops._base.geometry import PROGRAMS_TO_FILL_GPU, Rows, cdiv, row_starts, warps_for

_SHORTEST_SHARE = 8
"""In tiles. Sharing a row among programs costs a second reading of it."""


@tilec.jit
def cumsum_kernel(
    out, x, carries, count, length, inner, share, COMPUTE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    """Scans `share` columns of some rows. With no `out`, it only writes their sum to `carries`, a row for each."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    part = tl.program_id(1).to(tl.int64)
    starts = row_starts(row, length, inner)
    carry = tl.zeros((ROWS, 1), COMPUTE)
    if carries is not None:
        carries += row * tl.num_programs(1) + part
        if out is not None:
            carry = tl.load(carries - 1, (row < count) & (part > 0), 0)
    for start in range(part * share, tl.minimum((part + 1) * share, length), COLUMNS):
        column = start + tl.arange(0, COLUMNS)[None, :]
        at, live = starts + column * inner, (row < count) & (column < length)
        values = tl.load(x + at, live, 0).to(COMPUTE)
        if out is not None:
            tl.store(out + at, carry + tl.cumsum(values, 1), live)
        carry += tl.sum(values, 1, keep_dims=True)
    if out is None:
        tl.store(carries, carry, row < count)


@differentiable_as(torch.cumsum)
def cumsum(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    device = operands.check_tensors("cumsum", input)
    operands.check_type("cumsum", input.dtype, operands.ALL_TYPES)
    if dtype is not None:
        operands.check_type("cumsum", dtype, operands.NUMBERS)
        input = input.to(dtype)
    elif not input.dtype.is_floating_point:
        dtype = torch.int64
    rows = Rows.along(input.shape, operands.wrap_dim(dim, input.dim()), longest_whole=4096)
    out = input.new_empty(input.shape, dtype=dtype)
    if not out.numel():
        return out

    programs, tiles = cdiv(rows.count, rows.height), cdiv(rows.length, rows.width)
    share = max(_SHORTEST_SHARE, cdiv(tiles, max(1, PROGRAMS_TO_FILL_GPU // 2 // programs)))
    parts = cdiv(tiles, share)
    compute = operands.compute_type(out.dtype) if out.dtype.is_floating_point else torch.int64
    launch = operands.launcher(cumsum_kernel, (programs, parts), device)
    launch = functools.partial(launch, num_warps=warps_for(rows.height * rows.width))
    sizes = rows.count, rows.length, rows.inner, share * rows.width
    input, carries = input.contiguous(), None
    if parts > 1:
        sums = input.new_empty((rows.count, parts), dtype=compute)
        launch(None, input, sums, *sizes, operands.tile_type(compute), rows.height, rows.width)
        carries = cumsum(sums, 1)
    launch(out, input, carries, *sizes, operands.tile_type(compute), rows.height, rows.width)
    return out
