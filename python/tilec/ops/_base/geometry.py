"""Describes strided tensors to kernels.

Kernels work on tiles of rows by columns. The rows, like the columns, count through a group of the tensors' dimensions.
"""

# mypy: allow-untyped-defs, allow-incomplete-defs, disable-error-code="attr-defined"

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import tilec
import tilec.language as tl

PROGRAMS_TO_FILL_GPU = 1024
"""With fewer programs than this, long rows are worth splitting among several."""

_SMALLEST_TILE = 1024
_STREAMING_TILE = 4096


class Dimension(NamedTuple):
    size: int
    strides: tuple[int, ...]
    """One for each tensor."""


def cdiv(count: int, step: int) -> int:
    return -(-count // step)


def block_for(size: int, largest: int) -> int:
    """The smallest power of two that covers `size`, or else `largest`."""
    return min(1 << max(size - 1, 0).bit_length(), max(largest, 1))


def warps_for(elements: int) -> int:
    """For a tile that is held in registers: about 16 elements for each thread."""
    return max(4, min(16, elements // 512))


def dense_strides(shape: Sequence[int], innermost_first: Iterable[int]) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 1
    for dim in innermost_first:
        strides[dim] = step
        step *= max(shape[dim], 1)
    return tuple(strides)


def around(shape: Sequence[int], dim: int) -> tuple[int, int, int]:
    """The number of elements before, along and after a dimension."""
    return math.prod(shape[:dim]), math.prod(shape[dim : dim + 1]), math.prod(shape[dim + 1 :])


class Rows(NamedTuple):
    """The rows along one dimension of a contiguous tensor, and a tile for them."""

    count: int  # type: ignore[assignment]
    length: int
    inner: int
    """The step between a row's elements."""
    height: int
    width: int

    @classmethod
    def along(cls, shape: Sequence[int], dim: int, longest_whole: int) -> Rows:
        """A tile holds whole rows if that takes at most `longest_whole` elements."""
        outer, length, inner = around(shape, dim)
        neighbours = block_for(inner, 32)  # Rows that lie side by side in memory are read together.
        width = block_for(length, longest_whole // neighbours)
        if width < length:
            width = min(width, _STREAMING_TILE // neighbours)
        height = max(neighbours, block_for(outer * inner, _SMALLEST_TILE // width))
        return cls(outer * inner, length, inner, height, width)


def merge(innermost_first: Iterable[Dimension]) -> list[Dimension]:
    """Drops dimensions of size 1, and joins neighbours that every tensor steps through evenly."""
    merged: list[Dimension] = []
    for outer in innermost_first:
        if merged and outer.strides == tuple(stride * merged[-1].size for stride in merged[-1].strides):
            merged[-1] = Dimension(merged[-1].size * outer.size, merged[-1].strides)
        elif outer.size != 1:
            merged.append(outer)
    return merged


def count_of(group: Iterable[Dimension]) -> int:
    return math.prod(dimension.size for dimension in group)


def sizes_of(group: Iterable[Dimension]) -> tuple[int, ...]:
    return tuple(dimension.size for dimension in group)


def strides_of(group: Sequence[Dimension], tensor: int) -> tuple[int | None, ...] | None:
    """For `offsets_of`. Zero is None, which the compiler sees, and so is the whole if the tensor does not vary."""
    strides = tuple(dimension.strides[tensor] or None for dimension in group)
    return strides if any(strides) else None


def index_type(dimensions: Sequence[Dimension]) -> Any:
    """int32 where that is enough, even for the lanes of the last tile that lie beyond the end."""
    reach = sum(dimension.size * max(dimension.strides) for dimension in dimensions)
    return tl.int32 if max(reach, count_of(dimensions)) < 1 << 30 else tl.int64


@tilec.jit
def offsets_of(index, sizes, strides):
    """Where the elements that `index` counts lie, in a group of dimensions that is given innermost first."""
    offsets = tl.zeros_like(index)
    if strides is not None:
        for d in tl.static_range(len(sizes)):
            if strides[d] is not None:
                offsets += (index if d == len(sizes) - 1 else index % sizes[d]) * strides[d]
            index //= sizes[d]
    return offsets


@tilec.jit
def row_starts(row, length, inner):
    """Where rows along the middle dimension of a contiguous (outer, length, inner) tensor begin."""
    return row * length if inner == 1 else row // inner * inner * length + row % inner


@tilec.jit
def decode_number(number, COMPUTE: tl.constexpr):
    """Reads what `number_encoder` gave."""
    if COMPUTE.is_fp64():
        return tl.cast(number, tl.int64).to(tl.float64, bitcast=True)
    else:
        return tl.cast(number, COMPUTE)


@tilec.jit
def widen(x):
    """16-bit floats are computed in float32."""
    return x.to(tl.float32) if x.dtype.is_fp16() or x.dtype.is_bf16() else x
