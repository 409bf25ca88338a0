"""conv2d, as a matrix product with the image's patches (im2col), which its loads gather."""

# mypy: allow-untyped-defs, allow-incomplete-defs, disable-error-code="assignment, operator, attr-defined"

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

import tilec
import tilec.language as tl
from tilec.ops._base import operands
from tilec.ops._base.autograd import differentiable_as
from tilec.ops._base.geometry import cdiv
from tilec.ops._generators.pointwise import Pointwise
from tilec.ops._operators.matmul import choose_tiling, corner_of, dot_precision
from tilec.tma import Im2colDescriptor

Pair = int | Sequence[int]


@tilec.jit
def conv2d_kernel(
    out,
    x,
    windows,
    weight,
    bias,
    out_strides,
    size,
    out_width,
    step,
    padding,
    dilation,
    area,
    pixels,
    filters,
    groups,
    CHANNELS: tl.constexpr,
    WINDOW: tl.constexpr,
    PRECISION: tl.constexpr,
    INDEX: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    """`x` and `weight` have their channels last. `filters` and `CHANNELS` are those of one group.

    `windows`, if given, is the im2col descriptor of `x`. An output with its channels last has no stride for images.
    """
    COMPUTE: tl.constexpr = tl.float64 if out.dtype.element_ty.is_fp64() else tl.float32
    PATCH: tl.constexpr = WINDOW[0] * WINDOW[1] * CHANNELS
    tiles = tl.cdiv(pixels, ROWS) * tl.cdiv(filters, COLUMNS)
    group = (tl.program_id(0) // tiles).to(INDEX)
    first_pixel, first_column = corner_of(tl.program_id(0) % tiles, pixels, filters, INDEX, ROWS, COLUMNS)
    pixel, column = first_pixel + tl.arange(0, ROWS)[:, None], first_column + tl.arange(0, COLUMNS)[None, :]
    all_channels = groups * CHANNELS
    image, place = pixel // area, pixel % area
    top = place // out_width * step[0] - padding[0]
    left = place % out_width * step[1] - padding[1]
    x += ((image * size[0] + top) * size[1] + left) * all_channels + group * CHANNELS
    feature = group * filters + column

    total = tl.zeros((ROWS, COLUMNS), COMPUTE)
    for done in range(0, PATCH, DEPTH):
        depth = done + tl.arange(0, DEPTH)
        if CHANNELS % DEPTH == 0:  # The whole step lies in one place of the window.
            tap, channel = done // CHANNELS, done % CHANNELS + tl.arange(0, DEPTH)[None, :]
        else:
            tap, channel = depth[None, :] // CHANNELS, depth[None, :] % CHANNELS
        if windows is not None:
            patches = windows.load(
                [first_pixel, group * CHANNELS + done % CHANNELS], [tap // WINDOW[1], tap % WINDOW[1]]
            )
        else:
            down, across = tap.to(INDEX) // WINDOW[1] * dilation[0], tap.to(INDEX) % WINDOW[1] * dilation[1]
            inside = (top + down >= 0) & (top + down < size[0]) & (left + across >= 0) & (left + across < size[1])
            live = (pixel < pixels) & inside & (tap < WINDOW[0] * WINDOW[1])
            patches = tl.load(x + ((down * size[1] + across) * all_channels + channel), live, 0)
        weights = tl.load(weight + feature * PATCH + depth[:, None], (column < filters) & (depth[:, None] < PATCH), 0)
        total = tl.dot(patches, weights, total, PRECISION, out_dtype=COMPUTE)
    if bias is not None:
        total += tl.load(bias + feature, column < filters)
    if out_strides[0] is None:
        out += pixel * out_strides[2] + feature
    else:
        out += image * out_strides[0] + feature * out_strides[1] + place * out_strides[2]
    tl.store(out, total, (pixel < pixels) & (column < filters))


@Pointwise
@tilec.jit
def _copy(input):
    return input


def _channels_last(tensor: Tensor, added_channels: int) -> Tensor:
    view = tensor.permute(0, 2, 3, 1)
    if view.is_contiguous() and not added_channels:
        return view
    result = (view.new_zeros if added_channels else view.new_empty)((*view.shape[:3], view.shape[3] + added_channels))
    _copy(view, out=result[..., : view.shape[3]])
    return result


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
    for name, each in (("weight", weight), ("bias", bias)):
        if each is not None and each.dtype != input.dtype:
            raise RuntimeError(f"Input type ({input.dtype}) and {name} type ({each.dtype}) should be the same")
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

    is_channels_last = any(not each.is_contiguous() and each.stride(1) == 1 for each in (input, weight))
    out = torch.empty(
        (len(input), len(weight), *size), dtype=input.dtype, device=input.device,
        memory_format=torch.channels_last if is_channels_last else torch.contiguous_format,
    )  # fmt: skip
    if not out.numel():
        return out

    # Channels of zeros make up whole 16-byte vectors, which pipelined loads need.
    added = -input.shape[1] % (16 // input.element_size()) if groups == 1 else 0
    input, weight = _channels_last(input, added), _channels_last(weight, added)
    area, filters = size[0] * size[1], len(weight) // groups
    pixels = len(input) * area
    rows, columns, depth, warps, stages = choose_tiling(
        groups, pixels, filters, weight.numel() // len(weight), input.element_size(), input.device
    )
    # Only the addresses of live lanes matter, and half the range is left for the others' coordinates.
    is_narrow = max(len(input) * padded[0] * padded[1] * input.shape[3], weight.numel(), out.numel()) < 1 << 30
    is_regular = weight.shape[3] % depth == 0 and list(both) == [2 * each for each in before]
    windows = None
    if is_regular and is_narrow and input.data_ptr() % 16 == 0:
        dense = input.view(-1).view(input.shape)  # An axis of one element may have had any stride.
        windows = Im2colDescriptor(dense, (rows, depth), window, steps, dilations, before)
    operands.launcher(conv2d_kernel, (groups * cdiv(pixels, rows) * cdiv(filters, columns),), input.device)(
        out, input, windows, weight, None if bias is None else bias.contiguous(),
        (None, 1, len(weight)) if is_channels_last else (*out.stride()[:2], 1), tuple(input.shape[1:3]), size[1],
        steps, before, dilations, area, pixels, filters, groups, weight.shape[3], window, dot_precision(input.dtype),
        tl.int32 if is_narrow else tl.int64, rows, columns, depth,
        num_warps=warps,
        num_stages=stages,
    )  # fmt: skip
    return out
