"""Tensor descriptors beyond Triton's: windows of a convolution's input, and packed 4-bit floats.

docs/descriptors.md describes them.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilec.errors import LaunchError
from tilec.language import constexpr, uint8
from tilec.language._values import library_function
from tilec.memory.stand_ins import TensorWrapper
from tilec.memory.views import View, view_of
from tilec.tools.tensor_descriptor import TensorDescriptor

__all__ = ["Im2colDescriptor", "PackedFp4Descriptor"]

_UNPACKING_ALIGNMENT = 32
_MAX_PIXELS = 2**31 - 1


def _add_methods(cls: type, **paths: str) -> None:
    """Gives a named tuple methods that the compiler's library implements."""

    def declaration(self: Any, *arguments: Any) -> Any: ...

    for name, path in paths.items():
        setattr(cls, name, library_function(declaration, path))


def _view(tensor: Any, what: str) -> View:
    if (view := view_of(tensor)) is None:
        raise LaunchError(f"{what}: the strides of a {type(tensor).__name__} are not known")
    return view


def _for_each_axis(name: str, value: Any, count: int, least: int) -> tuple[int, ...]:
    values = tuple(map(operator.index, value)) if isinstance(value, Sequence) else (operator.index(value),) * count
    if len(values) != count or min(values) < least:
        raise LaunchError(f"im2col descriptor: {name} must be {count} integers of at least {least}, got {value}")
    return values


class Im2col(NamedTuple):
    """An Im2colDescriptor as a kernel sees it."""

    base: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    output_shape: tuple[int, ...]
    block_shape: constexpr
    kernel_size: constexpr
    stride: constexpr
    dilation: constexpr
    padding: constexpr


_add_methods(Im2col, load="_load_im2col")


class Im2colDescriptor:
    """The input of a convolution, as the matrix whose rows are output pixels and whose columns are channels.

    `tensor` has the axes N, one to three spatial ones, and C. Its last stride is 1, and its address and other strides
    are multiples of 16 bytes. `block_shape` is [pixels, channels]. The other arguments are as for PyTorch's
    convolutions: one integer, or one for each spatial axis.

    In a kernel, `desc.load([pixel, channel], [tap, ...])` gives the tile of inputs that one tap of the filter meets,
    with zeros in the padding and past the last pixel or channel. Pixels count row-major through `output_shape`, which
    is N and then the output's spatial extents.
    """

    def __init__(
        self,
        tensor: Any,
        block_shape: Sequence[int],
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        dilation: int | Sequence[int] = 1,
        padding: int | Sequence[int] = 0,
    ) -> None:
        view = _view(tensor, "im2col descriptor")
        spatial = len(view.shape) - 2
        if not 1 <= spatial <= 3:
            raise LaunchError(f"im2col descriptor: the tensor must have 3 to 5 axes, got the shape {view.shape}")
        self.block_shape = _for_each_axis("block_shape", block_shape, 2, 1)
        self.kernel_size = _for_each_axis("kernel_size", kernel_size, spatial, 1)
        self.stride = _for_each_axis("stride", stride, spatial, 1)
        self.dilation = _for_each_axis("dilation", dilation, spatial, 1)
        self.padding = _for_each_axis("padding", padding, spatial, 0)

        # The rules on alignment are those of any descriptor.
        whole = TensorDescriptor.from_tensor(tensor, (*[1] * spatial, *self.block_shape))
        self.base, self.shape, self.strides = tensor, tuple(whole.shape), tuple(whole.strides)
        self.output_shape = (self.shape[0], *map(self._output_extent, range(spatial)))
        self.pixels = 1
        for extent in self.output_shape:
            self.pixels *= extent
        if self.pixels + self.block_shape[0] > _MAX_PIXELS:
            raise LaunchError(f"im2col descriptor: pixels are counted in int32, and the output has {self.pixels}")

        constants = (self.block_shape, self.kernel_size, self.stride, self.dilation, self.padding)
        self._argument = Im2col(tensor, self.shape, self.strides, self.output_shape, *map(constexpr, constants))

    def _output_extent(self, axis: int) -> int:
        padded = self.shape[axis + 1] + 2 * self.padding[axis]
        reach = self.dilation[axis] * (self.kernel_size[axis] - 1) + 1
        if reach > padded:
            raise LaunchError(
                f"im2col descriptor: the filter spans {reach} on spatial axis {axis}, the padded input only {padded}"
            )
        return int((padded - reach) // self.stride[axis] + 1)

    def __tilec_argument__(self) -> Im2col:
        return self._argument


class PackedFp4(NamedTuple):
    """A PackedFp4Descriptor as a kernel sees it."""

    bytes: TensorDescriptor
    block_shape: constexpr
    unpack: constexpr


_add_methods(PackedFp4, load="_load_fp4", store="_store_fp4")


class PackedFp4Descriptor:
    """A view of 4-bit floats that lie two to a byte along the last axis, the first in the low half.

    `tensor` holds the bytes, as uint8 or `torch.float4_e2m1fn_x2`. Everything else counts values: the view starts
    `offset` values into each row and has `length` of them, and `block_shape` and a kernel's coordinates are in values.
    Each of those must be a whole number of bytes on the last axis.

    In a kernel, `load` and `store` move uint8 tiles: packed ones, as `tl.dot_scaled` takes them, or with `unpack` one
    code in each element. The view's base must be a multiple of 16 bytes, or of 32 with `unpack`.
    """

    def __init__(
        self, tensor: Any, block_shape: Sequence[int], offset: int = 0, length: int | None = None, unpack: bool = False
    ) -> None:
        view = _view(tensor, "FP4 descriptor")
        if view.itemsize != 1 or not view.shape or not block_shape:
            raise LaunchError(f"FP4 descriptor: the tensor must hold bytes, got {tensor.dtype} of shape {view.shape}")
        values = 2 * view.shape[-1]
        length = values - offset if length is None else length
        for name, count in (("offset", offset), ("length", length), ("block's last side", block_shape[-1])):
            if count % 2:
                raise LaunchError(f"FP4 descriptor: the {name} must be a whole number of bytes, got {count} values")
        if not 0 <= offset <= offset + length <= values:
            raise LaunchError(f"FP4 descriptor: {length} values from {offset} pass the end of a row of {values}")
        if unpack and (excess := (view.address + offset // 2) % _UNPACKING_ALIGNMENT):
            raise LaunchError(
                f"FP4 descriptor: unpacking needs a base that is {_UNPACKING_ALIGNMENT}-byte aligned, "
                f"and this one is {excess} bytes past that"
            )

        self.block_shape, self.unpack = tuple(block_shape), bool(unpack)
        self.shape = (*view.shape[:-1], length)
        row = TensorWrapper(tensor[..., offset // 2 :], uint8)
        halved = [(*sides[:-1], sides[-1] // 2) for sides in (self.shape, self.block_shape)]
        packed = TensorDescriptor(row, halved[0], view.byte_strides, halved[1])
        self._argument = PackedFp4(packed, constexpr(self.block_shape), constexpr(self.unpack))

    def __tilec_argument__(self) -> PackedFp4:
        return self._argument
