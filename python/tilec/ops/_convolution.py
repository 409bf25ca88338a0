"""conv2d, as a matrix product with the image's patches."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

import tilec
import tilec.language as tl
from tilec.ops import _operands as operands
from tilec.ops._autograd import differentiable_as
from tilec.ops._geometry import block_for, cdiv
from tilec.ops._matmul import product

Pair = int | Sequence[int]

_TILE = 2048
_MOST_PATCH_BYTES = 1 << 30
"""A batch is taken in parts, so that its patches need no more memory than this, or than one image's."""


@tilec.jit
def im2col_kernel(
    patches,
    x,
    shape,
    strides,
    window,
    out_size,
    step,
    padding,
    dilation,
    count,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """A row of `patches` is an image, a channel and a place in the window. A column is a pixel of the output."""
    pixels = out_size[0] * out_size[1]
    program, across = tl.program_id(0), tl.cdiv(pixels, COLUMNS)
    row = program // across * ROWS + tl.arange(0, ROWS)[:, None]
    pixel = program % across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    plane = (row // (window[0] * window[1])).to(tl.int64)
    i = pixel // out_size[1] * step[0] - padding[0] + row // window[1] % window[0] * dilation[0]
    j = pixel % out_size[1] * step[1] - padding[1] + row % window[1] * dilation[1]
    x += plane // shape[1] * strides[0] + plane % shape[1] * strides[1]
    x += i.to(tl.int64) * strides[2] + j.to(tl.int64) * strides[3]
    live = (row < count) & (pixel < pixels)
    values = tl.load(x, live & (i >= 0) & (i < shape[2]) & (j >= 0) & (j < shape[3]), 0)
    tl.store(patches + row.to(tl.int64) * pixels + pixel, values, live)


def _pair(name: str, value: Pair, least: int) -> tuple[int, ...]:
    values = (value,) if isinstance(value, int) else tuple(value)
    if len(values) not in (1, 2):
        raise RuntimeError(
            f"expected {name} to be a single integer value or a list of 2 values, but got {list(values)}"
        )
    if min(values) < least:
        raise RuntimeError(f"{'non-positive' if least else 'negative'} {name} is not supported")
    return values * (2 // len(values))


def _check(input: Tensor, weight: Tensor, bias: Tensor | None, groups: int) -> None:
    operands.check_tensors("conv2d", input, weight, bias)
    operands.check_type("conv2d", input.dtype, operands.FLOATS)
    if input.dim() != 4:
        raise RuntimeError(
            f"Expected 3D (unbatched) or 4D (batched) input to conv2d, but got input of size: {list(input.shape)}"
        )
    if groups < 1:
        raise RuntimeError("non-positive groups is not supported")
    given = f"Given groups={groups}, weight of size {list(weight.shape)}, expected"
    if weight.dim() != 4 or len(weight) % groups or 0 in weight.shape:
        raise RuntimeError(f"{given} weight to be 4-dimensional, not empty, and divisible by {groups} at dimension 0")
    if input.shape[1] != weight.shape[1] * groups:
        raise RuntimeError(
            f"{given} input{list(input.shape)} to have {weight.shape[1] * groups} channels, "
            f"but got {input.shape[1]} channels instead"
        )
    if bias is not None and bias.shape != (len(weight),):
        raise RuntimeError(f"{given} bias to be 1-dimensional with {len(weight)} elements, but got {list(bias.shape)}")


def _padding(padding: Pair | str, steps: Sequence[int], reach: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
    """For each dimension, the padding before the image, and on both sides together."""
    if padding == "same":
        if max(steps) > 1:
            raise RuntimeError("padding='same' is not supported for strided convolutions")
        return tuple((each - 1) // 2 for each in reach), [each - 1 for each in reach]
    if isinstance(padding, str) and padding != "valid":
        raise RuntimeError(f"Invalid padding string: '{padding}'")
    before = _pair("padding", 0 if isinstance(padding, str) else padding, 0)
    return before, [2 * each for each in before]


@differentiable_as(torch.conv2d)
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    if input.dim() == 3:
        return conv2d(input[None], weight, bias, stride, padding, dilation, groups)[0]
    _check(input, weight, bias, groups)
    steps, dilations, window = _pair("stride", stride, 1), _pair("dilation", dilation, 1), tuple(weight.shape[2:])
    reach = [dilations[d] * (window[d] - 1) + 1 for d in (0, 1)]
    before, both = _padding(padding, steps, reach)
    padded = [input.shape[2 + d] + both[d] for d in (0, 1)]
    size = tuple((padded[d] - reach[d]) // steps[d] + 1 for d in (0, 1))
    if min(size) < 1:
        raise RuntimeError(
            f"Calculated padded input size per channel: ({padded[0]} x {padded[1]}). "
            f"Kernel size: ({reach[0]} x {reach[1]}). Kernel size can't be greater than actual input size"
        )

    filters = weight.reshape(groups, len(weight) // groups, -1)
    pixels, depth = size[0] * size[1], filters.shape[2]
    width = block_for(pixels, 256)
    results = []
    for images in input.split(max(1, _MOST_PATCH_BYTES // (groups * depth * pixels * input.element_size()))):
        patches, count = input.new_empty((len(images) * groups, depth, pixels)), len(images) * groups * depth
        operands.launcher(im2col_kernel, (cdiv(count, _TILE // width) * cdiv(pixels, width),), input.device)(
            patches, images, tuple(images.shape), images.stride(), window, size, steps, before, dilations,
            count, _TILE // width, width,
        )  # fmt: skip
        addend = None if bias is None else _for_each(images, bias.reshape(groups, -1, 1))
        result = product("conv2d", _for_each(images, filters), patches, addend)
        results.append(result.view(len(images), len(weight), *size))
    return results[0] if len(results) == 1 else torch.cat(results)


def _for_each(images: Tensor, by_group: Tensor) -> Tensor:
    """A batch with an item for each image and group. With one group it is a view."""
    return by_group.expand(len(images), *by_group.shape).flatten(0, 1)
