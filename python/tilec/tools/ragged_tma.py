"""Descriptors over a batch of rows whose bounds are known only in the kernel, as in grouped matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tilec.language as tl
from tilec.kernels.jit import jit
from tilec.tools.tensor_descriptor import TensorDescriptor

_constexpr = Any
"""The compiler goes by the name of an annotation, and the type checker by its value."""


@dataclass
class RaggedDescriptor(TensorDescriptor):
    """A whole tensor, with two more axes in front as in Triton, which kernels count on. Here their extents are 1, and
    each access narrows the descriptor to one batch."""

    ragged_dim: int = 0


def create_ragged_descriptor(T: Any, block_shape: Sequence[int], ragged_dim: int = 0) -> RaggedDescriptor:
    """Describes `T`, which holds batches of any size one after another along `ragged_dim`."""
    whole = TensorDescriptor.from_tensor(T, block_shape)
    if ragged_dim % len(block_shape) == len(block_shape) - 1:
        raise ValueError("the last dimension cannot be ragged")
    stride = whole.strides[ragged_dim]
    sides = [1, 1, *whole.shape], [stride, stride, *whole.strides], [1, 1, *block_shape]
    return RaggedDescriptor(T, *sides, ragged_dim=ragged_dim)


@jit
def _batch(ragged: Any, offset: Any, size: Any, axis: _constexpr) -> Any:
    shape, strides = ragged.shape[2:], ragged.strides[2:]
    base = ragged.base + tl.cast(offset, tl.int64) * strides[axis]
    return tl.make_tensor_descriptor(base, shape[:axis] + (size,) + shape[axis:][1:], strides, ragged.block_shape[2:])


@jit
def load_ragged(TMA: Any, batch_offset: Any, batch_size: Any, coords: Any, ragged_dim: _constexpr = 0) -> Any:
    """The block at `coords` within the batch. What lies outside the batch is zero."""
    return _batch(TMA, batch_offset, batch_size, ragged_dim).load(coords)


@jit
def store_ragged(
    TMA: Any, batch_offset: Any, batch_size: Any, coords: Any, data: Any, ragged_dim: _constexpr = 0
) -> None:
    """Stores the part of the block that lies within the batch."""
    _batch(TMA, batch_offset, batch_size, ragged_dim).store(coords, data)


@jit
def atomic_add_ragged(
    TMA: Any, batch_offset: Any, batch_size: Any, coords: Any, data: Any, ragged_dim: _constexpr = 0
) -> None:
    """Adds the part of the block that lies within the batch."""
    _batch(TMA, batch_offset, batch_size, ragged_dim).atomic_add(coords, data)
