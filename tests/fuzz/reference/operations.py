"""The functions of the language that touch no memory."""

import builtins

import numpy as np

from fuzz.dtypes import BF16, BOOL, F16, F32, F64, FP8, I8, I32, U32
from fuzz.reference.tile import Tile, as_tile, pair, require, require_exact

__all__ = [
    "abs", "arange", "argmax", "argmin", "associative_scan", "broadcast_to", "cast", "cat", "cumsum", "dot",
    "dot_scaled", "flip", "full", "gather", "histogram", "interleave", "join", "max", "max_contiguous", "maximum",
    "min", "minimum", "multiple_of", "permute", "range", "reduce", "reshape", "sort", "split", "static_range", "sum",
    "trans", "where", "xor_sum", "zeros",
]  # fmt: skip

MOST_TRIPS = 64


def static_range(*bounds):
    indices = builtins.range(*bounds)
    require(len(indices) <= MOST_TRIPS, "the loop is too long")
    return indices


def range(*bounds, **hints):
    return [as_tile(index) for index in static_range(*bounds)]


def arange(start, end):
    return Tile(np.arange(start, end), I32)


def full(shape, value, dtype):
    return broadcast_to(as_tile(value, dtype).to(dtype), shape)


def zeros(shape, dtype):
    return full(shape, 0, dtype)


def cast(value, dtype):
    return as_tile(value).to(dtype)


def multiple_of(value, _):
    return value


max_contiguous = multiple_of


def where(condition, left, right):
    left, right = pair(left, right)
    require(condition.dtype == BOOL, "not a condition")
    return Tile(np.where(condition.data, left.data, right.data), left.dtype)


def abs(value):
    Tile.has_wrapped |= bool(np.any(np.abs(value.data) < 0))
    return Tile(np.abs(value.data), value.dtype)


def extreme(function):
    def apply(left, right):
        require(isinstance(left, Tile) and isinstance(right, Tile), "constants are not weakly typed here")
        left, right = pair(left, right)
        return Tile(function(left.data, right.data), F32 if left.dtype == BF16 else left.dtype)

    return apply


maximum, minimum = extreme(np.fmax), extreme(np.fmin)

# ---- Shapes


def broadcast_to(value, shape):
    require(value.data.ndim in (0, len(shape)), "the ranks differ")
    return Tile(np.broadcast_to(value.data, shape), value.dtype)


def reshape(value, shape):
    return Tile(value.data.reshape(shape), value.dtype)


def permute(value, axes):
    return Tile(value.data.transpose(axes), value.dtype)


def trans(value):
    return Tile(value.data.swapaxes(-1, -2), value.dtype)


def flip(value, axis):
    return Tile(np.flip(value.data, axis), value.dtype)


def join(left, right):
    left, right = pair(left, right)
    return Tile(np.stack(np.broadcast_arrays(left.data, right.data), -1), left.dtype)


def cat(left, right, dim):
    left, right = pair(left, right)
    return Tile(np.concatenate([left.data, right.data], dim), left.dtype)


def interleave(left, right):
    joined = join(left, right)
    return reshape(joined, (*joined.shape[:-2], -1))


def split(value):
    require(value.shape[-1] == 2, "the last axis must be 2")
    return value[..., 0], value[..., 1]


def gather(source, indices, axis):
    require(np.all(indices.data >= 0), "an index is negative")
    require(np.array_equal(np.delete(source.shape, axis), np.delete(indices.shape, axis)), "the shapes differ")
    return Tile(np.take_along_axis(source.data, indices.data, axis), source.dtype)


def sort(value, descending=False):
    ordered = np.sort(value.data, -1)
    return Tile(ordered[..., ::-1] if descending else ordered, value.dtype)


def histogram(values, bins, mask=None):
    require(values.data.ndim == 1 and np.all((values.data >= 0) & (values.data < bins)), "a value has no bin")
    return Tile(np.bincount(values.data if mask is None else values.data[mask.data], minlength=bins), I32)


# ---- Reductions and scans


def for_summing(value, axis):
    if not value.dtype.is_float:
        return value.to(I32 if value.dtype.is_signed else U32) if value.dtype.size < 4 else value
    require_exact(np.abs(value.data).sum(axis), value.dtype)
    return value


def sum(value, axis=None, keep_dims=False):
    value = for_summing(value, axis)
    return Tile(value.data.sum(axis, keepdims=keep_dims), value.dtype)


def cumsum(value, axis, reverse=False):
    value = for_summing(value.to(F32) if value.dtype == BF16 else value, axis)
    if reverse:
        return flip(cumsum(flip(value, axis), axis), axis)
    return Tile(value.data.cumsum(axis), value.dtype)


def widening_reduction(function):
    def apply(value, axis=None, keep_dims=False):
        dtype = value.dtype if value.dtype.size >= 4 else F32 if value.dtype.is_float else I32
        return Tile(function(value.data, axis, keepdims=keep_dims), dtype)

    return apply


max, min = widening_reduction(np.max), widening_reduction(np.min)


def argmax(value, axis, keep_dims=False):
    return Tile(value.data.argmax(axis, keepdims=keep_dims), I32)


def argmin(value, axis, keep_dims=False):
    return Tile(value.data.argmin(axis, keepdims=keep_dims), I32)


def xor_sum(value, axis=None, keep_dims=False):
    return Tile(np.bitwise_xor.reduce(value.data, axis, keepdims=keep_dims), value.dtype)


def take(values, indices, axis):
    return [Tile(value.data.take(indices, axis), value.dtype) for value in values]


def reduce(values, axis, combine):
    """`values` is a tuple, and `combine` commutes."""
    return tuple(take(associative_scan(values, axis, combine), -1, axis))


def associative_scan(values, axis, combine, reverse=False):
    """`values` is a tuple."""
    if reverse:
        return tuple(flip(each, axis) for each in associative_scan([flip(v, axis) for v in values], axis, combine))
    length = values[0].shape[axis]
    places = np.arange(length)
    for level in builtins.range((length - 1).bit_length()):
        combined = combine(*take(values, np.maximum(places - 2**level, 0), axis), *values)
        moves = Tile((places >= 2**level).reshape([-1] + [1] * (values[0].data.ndim - 1 - axis)), BOOL)
        values = [where(moves, new, old) for new, old in zip(combined, values, strict=True)]
    return tuple(values)


def scaled_rows(codes, scales, number_format):
    values = codes.astype(np.float64)
    if number_format == "e2m1":
        magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        values = np.r_[magnitudes, -magnitudes][np.stack([codes & 15, codes >> 4], -1).reshape(len(codes), -1)]
    factors = scales.data.astype(np.float64) if scales.dtype in FP8 else 2.0 ** (scales.data.astype(np.float64) - 127)
    require(len(factors) == len(values) and values.shape[1] // factors.shape[1] in (16, 32), "the scales do not match")
    require((factors >= 2).all() and (factors <= 4).all(), "the products may not be whole")
    return Tile(values * factors.repeat(values.shape[1] // factors.shape[1], 1), F32)


def dot_scaled(left, left_scales, left_format, right, right_scales, right_format, accumulator=None):
    columns = scaled_rows(right.data.T, right_scales, right_format)
    return dot(scaled_rows(left.data, left_scales, left_format), Tile(columns.data.T, F32), accumulator)


def dot(left, right, accumulator=None, input_precision=None, out_dtype=F32, max_num_imprecise_acc=None):
    require(left.dtype == right.dtype or (left.dtype in FP8 and right.dtype in FP8), "mixed types")
    require(left.data.ndim == right.data.ndim >= 2 and left.shape[:-2] == right.shape[:-2], "the shapes differ")
    dtype = {I8: I32, F64: F64}.get(left.dtype, out_dtype)
    a, b = left.data.astype(np.float64), right.data.astype(np.float64)
    start = zeros((*a.shape[:-1], b.shape[-1]), dtype) if accumulator is None else accumulator
    require(start.dtype == dtype and start.shape == (*a.shape[:-1], b.shape[-1]), "the accumulator does not match")
    if dtype == I32:
        return Tile((a @ b).astype(np.int64) + start.data, I32)
    # tf32 keeps as many bits as f16, and Hopper's fp8 accumulator only a few more.
    require_exact(np.maximum(np.abs(a).max(), np.abs(b).max()), F16)
    require_exact(np.abs(a) @ np.abs(b) + np.abs(start.data), F16 if left.dtype in FP8 else dtype)
    return Tile(a @ b + start.data, dtype)
