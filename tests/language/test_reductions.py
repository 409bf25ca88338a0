"""Reductions, scans, sorting and histograms."""

import numpy as np
import pytest
from language.kernels import FLOATS, INTEGERS, check, random

import tilec
import tilec.language as tl

SHAPES = [
    ((1,), 4),
    ((16,), 1),
    ((128,), 8),
    ((4096,), 4),
    ((2, 512), 4),
    ((256, 4), 2),
    ((32, 32), 1),
    ((64, 64), 16),
    ((1, 64), 4),
    ((4, 8, 16), 4),
    ((2, 2, 16, 2), 2),
]


@pytest.mark.parametrize(("shape", "num_warps"), SHAPES)
@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_every_axis(device, shape, num_warps, dtype):
    x = random(shape, dtype, -50, 50)
    expected = {"tl.sum(x)": x.sum(dtype=dtype), "tl.max(x, keep_dims=True)": x.max(keepdims=True)}
    for axis in range(x.ndim):
        expected |= {
            f"tl.sum(x, {axis})": x.sum(axis, dtype),
            f"x - x.min({axis - x.ndim}, keep_dims=True)": x - x.min(axis, keepdims=True),
            f"tl.argmax(x, {axis})": x.argmax(axis).astype("int32"),
        }
    check(device, expected, {"x": x}, num_warps=num_warps)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_result_types(device, dtype):
    x = random((8, 64), dtype, 0 if dtype[0] in "u" or dtype == "bool" else -2, 2)
    is_narrow, is_float = x.itemsize < 4, dtype in FLOATS
    sums = dtype if is_float or not is_narrow else "int32" if dtype.startswith("int") else "uint32"
    extremes = dtype if not is_narrow else "float32" if is_float else "int32"
    running = "float32" if dtype == "bfloat16" else sums
    expected = {
        "tl.sum(x, 1)": x.astype("f8").sum(1).astype(sums),
        "tl.sum(x, 0, dtype=tl.float64)": x.astype("f8").sum(0),
        "tl.max(x, 1)": x.astype(extremes).max(1),
        "tl.min(x, 0)": x.astype(extremes).min(0),
        "tl.min(x, 1, return_indices=True)[0]": x.min(1).astype("float32" if dtype == "bfloat16" else dtype),
        "tl.argmin(x, 1)": x.astype("f8").argmin(1).astype("int32"),
        "tl.cumsum(x, 1)": x.astype("f8").cumsum(1).astype(running),
    }
    if not is_float:
        expected |= {"tl.xor_sum(x, 1)": np.bitwise_xor.reduce(x, 1), "tl.reduce_or(x, 0)": np.bitwise_or.reduce(x, 0)}
    check(device, expected, {"x": x})


@pytest.mark.parametrize("dtype", ["uint32", "int64", "uint64"])
def test_extremes_use_the_whole_range(device, dtype):
    x = random((256,), dtype)
    check(device, {"tl.max(x)": x.max(), "tl.min(x)": x.min(), "tl.sum(x)": x.sum(dtype=dtype)}, {"x": x})


def test_max_skips_nan(device):
    x = random((128,))
    x[::3] = np.nan
    check(device, {"tl.max(x)": np.nanmax(x), "tl.min(x)": np.nanmin(x), "tl.sum(x)": np.float32(np.nan)}, {"x": x})


@pytest.mark.parametrize("num_warps", [1, 4])
def test_chained_reductions_and_index_tiles(device, num_warps):
    x = random((4, 16, 8), "int32", -9, 9)
    expected = {
        "tl.sum(tl.max(tl.sum(x, 2), 0), 0)": x.sum(2).max(0).sum(dtype="int32"),
        "tl.sum(x, 0)[None, :, :] * tl.sum(x, 1)[:, None, :]": (x.sum(0)[None] * x.sum(1)[:, None]).astype("int32"),
        "tl.sum(tl.arange(0, 8))": np.int32(28),
        "tl.sum(tl.full((4, 256), 1, tl.int32), 1)": np.full(4, 256, "int32"),
        "tl.argmax(x, None)": np.int32(x.argmax()),
    }
    check(device, expected, {"x": x}, num_warps=num_warps)


@tilec.jit
def merge_moments(mean1, spread1, count1, mean2, spread2, count2):
    count = count1 + count2
    step = mean2 - mean1
    return mean1 + step * count2 / count, spread1 + spread2 + step * step * count1 * count2 / count, count


@tilec.jit
def larger_magnitude(a, b):
    if tl.abs(a) > tl.abs(b):
        return a
    return b


@tilec.jit
def compose(scale1, shift1, scale2, shift2):
    return scale1 * scale2, shift1 * scale2 + shift2


@pytest.mark.parametrize(("shape", "axis", "num_warps"), [((1024,), 0, 4), ((16, 32), 0, 4), ((16, 32), 1, 1)])
def test_custom_reductions(device, shape, axis, num_warps):
    x = random(shape)
    setup = (
        f"mean, spread, count = tl.reduce((x, tl.zeros_like(x), tl.full(x.shape, 1, x.dtype)), {axis}, merge_moments)"
    )
    expected = {
        "mean": x.mean(axis),
        "spread / count": x.var(axis),
        f"tl.reduce(x, {axis}, larger_magnitude)": np.take_along_axis(
            x, abs(x).argmax(axis, keepdims=True), axis
        ).squeeze(axis),
        f"x.reduce({axis}, lambda a, b: tl.minimum(a, b))": x.min(axis),
    }
    check(device, expected, {"x": x}, setup=setup, scope=globals(), tolerance=1e-5, num_warps=num_warps)


@pytest.mark.parametrize(("shape", "num_warps"), SHAPES)
@pytest.mark.parametrize("reverse", [False, True])
def test_scans(device, shape, num_warps, reverse):
    scale, shift = random(shape, "int32") | 1, random(shape, "int32", seed=1)
    expected = {}
    for axis in range(scale.ndim):
        a, b = (np.moveaxis(np.flip(x, axis) if reverse else x, axis, 0).copy() for x in (scale, shift))
        sums, products = b.cumsum(0, "int32"), a.cumprod(0, "int32")
        for index in range(1, len(b)):
            b[index : index + 1] += b[index - 1 : index] * a[index : index + 1]
        sources = [
            f"tl.cumsum(shift, {axis}, {reverse})",
            f"tl.cumprod(scale, {axis}, reverse={reverse})",
            f"tl.associative_scan((scale, shift), {axis}, compose, {reverse})[1]",
        ]
        for source, value in zip(sources, (sums, products, b), strict=True):
            expected[source] = np.moveaxis(value[::-1] if reverse else value, 0, axis)
    check(device, expected, {"scale": scale, "shift": shift}, scope=globals(), num_warps=num_warps)


@pytest.mark.parametrize(
    ("shape", "dim", "dtype", "num_warps"),
    [
        ((1,), None, "int32", 1),
        ((256,), None, "float32", 4),
        ((8, 32), -1, "float16", 2),
        ((16, 4), 0, "uint32", 4),
        ((2, 16, 4), 1, "int64", 1),
    ],
)
def test_sort_and_topk(device, shape, dim, dtype, num_warps):
    x, axis = random(shape, dtype), -1 if dim is None else dim
    rising = np.sort(x, axis)
    expected = {f"tl.sort(x, {dim})": rising, f"x.sort({dim}, descending=True)": np.flip(rising, axis)}
    for k in (k for k in (1, 4) if k < shape[axis]):
        wide = rising.astype("float32" if dtype == "float16" else dtype)
        expected[f"tl.topk(x, {k}, {dim})"] = np.flip(wide, axis).take(range(k), axis)
        expected[f"tl.topk(x, {k}, {dim}, descending=False)"] = wide.take(range(k), axis)
    check(device, expected, {"x": x}, num_warps=num_warps)


def test_bitonic_merge(device):
    rising = np.sort(random((4, 32)))
    x = np.concatenate([rising[:, ::2], rising[:, ::-2]], 1)
    check(device, {"tl.bitonic_merge(x)": rising, "tl.bitonic_merge(x, descending=True)": rising[:, ::-1]}, {"x": x})


@pytest.mark.parametrize(
    ("size", "bins", "dtype", "num_warps"),
    [(8, 64, "int32", 4), (1024, 2, "int8", 4), (512, 256, "int64", 1), (32, 32, "int32", 8)],
)
def test_histogram_drops_values_outside_its_bins(device, size, bins, dtype, num_warps):
    x, mask = random((size,), dtype, -1, bins), random((size,), "bool", seed=1)
    counts = x[:, None] == np.arange(bins)
    expected = {
        f"tl.histogram(x, {bins})": counts.sum(0, "int32"),
        f"x.histogram({bins}, mask)": counts[mask].sum(0, "int32"),
    }
    check(device, expected, {"x": x, "mask": mask}, num_warps=num_warps)
