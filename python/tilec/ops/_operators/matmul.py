"""mm, bmm and addmm, which are one kernel, and the main loop that the int8 product shares."""

# mypy: allow-untyped-defs, allow-incomplete-defs, disable-error-code="assignment"

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

import tilec
import tilec.language as tl
from tilec.ops._base import operands
from tilec.ops._base.autograd import differentiable_as
from tilec.ops._base.geometry import block_for, cdiv, decode_number

_GROUP = tl.constexpr(8)
"""Programs go down this many tiles before they go across, so that those which run together share both operands."""

_SHORT_DEPTH = 768


class Tiling(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int
    stages: int


# Largest first. Each fits in the 99 KB of shared memory that every supported GPU has, except the first for 16 bits.
_TILINGS = {
    2: (Tiling(128, 256, 64, 8, 3), Tiling(128, 128, 64, 4, 3), Tiling(64, 128, 64, 4, 4), Tiling(64, 64, 64, 4, 4)),
    4: (Tiling(128, 128, 32, 8, 3), Tiling(64, 64, 32, 4, 3)),
    8: (Tiling(64, 64, 16, 4, 2),),
}


def choose_tiling(batch: int, m: int, n: int, k: int, itemsize: int, device: Any) -> Tiling:
    """The largest that fits, and that leaves few of the GPU's multiprocessors idle."""
    properties = operands.device_properties(device)
    enough = properties["multiprocessor_count"] * 2 // 3
    # A short product spends much of its time starting and storing, which two programs on a multiprocessor overlap.
    for tiling in _TILINGS[itemsize][itemsize == 2 and k <= _SHORT_DEPTH :]:
        rows, columns = max(16, block_for(m, tiling.rows)), max(16, block_for(n, tiling.columns))
        fits = (rows + columns) * tiling.depth * itemsize * tiling.stages <= properties["max_shared_mem"]
        if fits and (rows, columns) == tiling[:2] and batch * cdiv(m, rows) * cdiv(n, columns) >= enough:
            return tiling
    return tiling._replace(rows=rows, columns=columns)


def index_type(*tensors: Tensor) -> Any:
    """For offsets within a matrix, including those of idle lanes."""
    reach = max(
        sum((size + 512) * step for size, step in zip(x.shape[-2:], x.stride()[-2:], strict=True)) for x in tensors
    )
    return tl.int32 if reach < 1 << 31 else tl.int64


def dot_precision(dtype: Any) -> str:
    """Follows PyTorch's setting for float32 products on a GPU."""
    if dtype != torch.float32:
        return "ieee"
    setting = getattr(torch.backends.cuda.matmul, "fp32_precision", None)
    return "tf32" if (torch.backends.cuda.matmul.allow_tf32 if setting is None else setting == "tf32") else "ieee"


@tilec.jit
def corner_of(tile, m, n, INDEX: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    i, j = tile // tl.cdiv(n, COLUMNS), tile % tl.cdiv(n, COLUMNS)
    i, j = tl.swizzle2d(i, j, tl.cdiv(m, ROWS), tl.cdiv(n, COLUMNS), _GROUP)
    return i.to(INDEX) * ROWS, j.to(INDEX) * COLUMNS


@tilec.jit
def tile_of(tile, m, n, INDEX: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """The rows and columns of the result that a tile covers."""
    top, left = corner_of(tile, m, n, INDEX, ROWS, COLUMNS)
    return top + tl.arange(0, ROWS)[:, None], left + tl.arange(0, COLUMNS)[None, :]


@tilec.jit
def accumulate_product(
    total, a, b, a_live, b_live, a_step, b_step, k, PRECISION: tl.constexpr, EVEN: tl.constexpr, DEPTH: tl.constexpr
):
    """`a` points to the starts of rows and `b` of columns. Each has `k` elements, which if `EVEN` fill whole tiles."""
    depth = tl.arange(0, DEPTH)
    a += depth[None, :] * a_step
    b += depth[:, None] * b_step
    for done in range(0, k, DEPTH):
        a_tile = tl.load(a, a_live if EVEN else a_live & (depth[None, :] < k - done), 0)
        b_tile = tl.load(b, b_live if EVEN else b_live & (depth[:, None] < k - done), 0)
        total = tl.dot(a_tile, b_tile, total, PRECISION, out_dtype=total.dtype)
        a += DEPTH * a_step
        b += DEPTH * b_step
    return total


@tilec.jit
def matmul_kernel(
    out,
    a,
    b,
    addend,
    a_strides,
    b_strides,
    addend_strides,
    alpha,
    beta,
    m,
    n,
    k,
    PRECISION: tl.constexpr,
    EVEN: tl.constexpr,
    INDEX: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    COMPUTE: tl.constexpr = tl.float64 if out.dtype.element_ty.is_fp64() else tl.float32
    tiles = tl.cdiv(m, ROWS) * tl.cdiv(n, COLUMNS)
    batch = (tl.program_id(0) // tiles).to(tl.int64)
    row, column = tile_of(tl.program_id(0) % tiles, m, n, INDEX, ROWS, COLUMNS)
    a += batch * a_strides[0]
    b += batch * b_strides[0]
    total = accumulate_product(
        tl.zeros((ROWS, COLUMNS), COMPUTE), a + row * a_strides[1], b + column * b_strides[2], row < m, column < n,
        tl.cast(a_strides[2], INDEX), tl.cast(b_strides[1], INDEX), k, PRECISION, EVEN, DEPTH,
    )  # fmt: skip
    live = (row < m) & (column < n)
    if alpha is not None:
        total *= decode_number(alpha, COMPUTE)
    if addend is not None:
        addend += batch * addend_strides[0] + column * addend_strides[2]
        if addend_strides[1] is None:  # A bias: one row serves the whole tile.
            total += decode_number(beta, COMPUTE) * tl.load(addend, column < n)
        else:
            total += decode_number(beta, COMPUTE) * tl.load(addend + row * addend_strides[1], live)
    tl.store(out + batch * m * n + (row * n + column), total, live)


def product(name: str, a: Tensor, b: Tensor, addend: Tensor | None = None, alpha: Any = 1, beta: Any = 1) -> Tensor:
    """`beta * addend + alpha * a @ b`, for two matrices or two batches of them whose shapes have been checked."""
    device = operands.check_tensors(name, a, b, addend)
    operands.check_type(name, a.dtype, operands.FLOATS)
    for each in (b, addend):
        if each is not None and each.dtype != a.dtype:
            names = operands.dtype_name(a.dtype), operands.dtype_name(each.dtype)
            raise RuntimeError(f"mat1 and mat2 must have the same dtype, but got {names[0]} and {names[1]}")
    (*batches, m, k), n = a.shape, b.shape[-1]
    k = k if alpha else 0  # The factors are then not read, so their infinities do no harm.
    batch, leading = (batches[0], ()) if batches else (1, (0,))
    out, addend_strides = a.new_empty((*batches, m, n)), None
    if addend is not None:
        addend = addend.expand(out.shape)
        between, down, across = leading + addend.stride()
        addend_strides = between, down or None, across
    if not out.numel():
        return out

    encode = operands.number_encoder(operands.compute_type(a.dtype))
    rows, columns, depth, warps, stages = choose_tiling(batch, m, n, k, a.element_size(), device)
    operands.launcher(matmul_kernel, (batch * cdiv(m, rows) * cdiv(n, columns),), device)(
        out, a, b, addend if beta else None, leading + a.stride(), leading + b.stride(), addend_strides,
        None if alpha == 1 else encode(alpha), encode(beta), m, n, k, dot_precision(a.dtype), k % depth == 0,
        index_type(out, a, b, out if addend is None else addend), rows, columns, depth,
        num_warps=warps,
        num_stages=stages,
    )  # fmt: skip
    return out


def check_matrices(a: Tensor, b: Tensor) -> None:
    for name, each in (("mat1", a), ("mat2", b)):
        if each.dim() != 2:
            raise RuntimeError(f"{name} must be a matrix, got {each.dim()}-D tensor")
    if a.shape[1] != b.shape[0]:
        shapes = ["x".join(map(str, each.shape)) for each in (a, b)]
        raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({shapes[0]} and {shapes[1]})")


@differentiable_as(torch.mm)
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    check_matrices(input, mat2)
    return product("mm", input, mat2)


@differentiable_as(torch.addmm)
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    check_matrices(mat1, mat2)
    return product("addmm", mat1, mat2, input, alpha, beta)


@differentiable_as(torch.bmm)
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    for name, each in (("batch1", input), ("batch2", mat2)):
        if each.dim() != 3:
            raise RuntimeError(f"{name} must be a 3D tensor")
    if (expected := [input.shape[0], input.shape[2]]) != list(mat2.shape[:2]):
        raise RuntimeError(
            f"Expected size for first two dimensions of batch2 tensor to be: {expected} "
            f"but got: {list(mat2.shape[:2])}."
        )
    return product("bmm", input, mat2)
