"""Making tiles and moving their elements."""

import itertools

import numpy as np
import pytest
from language.kernels import check, random

DTYPES = ["bool", "int8", "float16", "float32", "int64"]


def test_making_tiles(device):
    expected = {
        "tl.arange(0, 1)": np.arange(1, dtype="int32"),
        "tl.arange(5, 133)": np.arange(5, 133, dtype="int32"),
        "tl.zeros([4, 8], dtype=tl.float16)": np.zeros((4, 8), "float16"),
        "tl.zeros_like(x)": np.float64(0),
        "tl.full((2,), -float('inf'), tl.float32)": np.full(2, -np.inf, "float32"),
        "tl.full((64,), x, tl.int8)": np.full(64, 3, "int8"),
        "tl.full((), 0.1, tl.float64)": np.float64(0.1),
        "x[None]": np.full(1, 3.5),
    }
    check(device, expected, {"x": np.float64(3.5)})


@pytest.mark.parametrize(
    ("rows", "columns", "num_warps"), [(1, 1, 1), (4, 8, 4), (128, 2, 4), (32, 64, 8), (2, 512, 2)]
)
def test_broadcasting(device, rows, columns, num_warps):
    r, c = random((rows,), "int32"), random((columns,), "int32", seed=1)
    expected = {
        "r[:, None] + c[None, :]": r[:, None] + c,
        "r[:, None] ^ c": r[:, None] ^ c,
        f"c[None].broadcast_to({rows}, {columns})": np.broadcast_to(c, (rows, columns)),
        "tl.broadcast(tl.expand_dims(r, -1), c)[0]": np.broadcast_to(r[:, None], (rows, columns)),
        "tl.expand_dims(r, (0, 2)) * c[:, None, None]": r[None, :, None] * c[:, None, None],
        "tl.where(r[:, None] > 0, c, 0)": np.where(r[:, None] > 0, c, 0),
    }
    check(device, expected, {"r": r, "c": c}, num_warps=num_warps)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "num_warps"), [((2, 2), 4), ((1, 64), 1), ((64, 64), 4), ((128, 16), 8), ((8, 256), 2)]
)
def test_transpose_and_reshape(device, dtype, shape, num_warps):
    x, y = random(shape, dtype), random(shape[::-1], dtype, seed=1)
    expected = {
        "x.T": x.T,
        "tl.maximum(tl.trans(x), y)": np.maximum(x.T, y),
        "tl.ravel(x.T)": x.T.ravel(),
        "x.reshape(2, x.numel // 2).trans(1, 0)": x.reshape(2, -1).T,
    }
    check(device, expected, {"x": x, "y": y}, num_warps=num_warps)


@pytest.mark.parametrize("shape", [(2, 4, 8), (16, 4, 16), (4, 2, 8, 4)])
def test_permute(device, shape):
    x = random(shape)
    orders = list(itertools.permutations(range(x.ndim)))[:: 1 if x.ndim == 3 else 5]
    check(
        device,
        {f"tl.permute(x, {order})": x.transpose(order) for order in orders} | {"tl.trans(x)": x.swapaxes(-1, -2)},
        {"x": x},
    )


@pytest.mark.parametrize("dtype", ["int8", "float16", "float64"])
@pytest.mark.parametrize(("shape", "num_warps"), [((), 1), ((4,), 4), ((512,), 2), ((16, 32), 4)])
def test_join_and_split(device, dtype, shape, num_warps):
    x, y = random(shape, dtype), random(shape, dtype, seed=1)
    pairs = np.stack([x, y], -1)
    expected = {
        "tl.join(x, y)": pairs,
        "tl.split(pairs)[0]": x,
        "pairs.split()[1] + x": y + x,
        "tl.interleave(x, y)": pairs.reshape(*shape[:-1], -1),
    }
    expected |= {f"tl.cat(x, y, dim={axis})": np.concatenate([x, y], axis) for axis in range(x.ndim)}
    check(device, expected, {"x": x, "y": y, "pairs": pairs}, num_warps=num_warps)


def test_unit_axes(device):
    x = random((8, 1))
    expected = {"tl.squeeze(x, 1)": x[:, 0], "tl.unsqueeze(x, 0)": x[None], "tl.max(x, 0).item()": x.max()}
    check(device, expected, {"x": x})


@pytest.mark.parametrize("dtype", ["int8", "float32", "int64"])
@pytest.mark.parametrize(
    ("source", "indices", "axis", "num_warps"),
    [
        ((4,), (256,), 0, 4),
        ((512,), (8,), 0, 2),
        ((16, 32), (16, 64), 1, 4),
        ((32, 8), (4, 8), 0, 1),
        ((2, 8, 4), (2, 8, 4), -2, 4),
    ],
)
def test_gather_and_flip(device, dtype, source, indices, axis, num_warps):
    x, at = random(source, dtype), random(indices, "int64", 0, source[axis] - 1)
    expected = {f"tl.gather(x, at, {axis})": np.take_along_axis(x, at, axis), f"tl.flip(x, {axis})": np.flip(x, axis)}
    check(device, expected, {"x": x, "at": at}, num_warps=num_warps)


def test_swizzle2d(device):
    order = [(row, column) for first in (0, 3, 6) for column in range(4) for row in range(first, min(first + 3, 8))]
    rows, columns = np.array(order, "int32").T.reshape(2, 8, 4)
    setup = "i, j = tl.swizzle2d(tl.arange(0, 8)[:, None], tl.arange(0, 4)[None, :], 8, 4, 3)"
    check(device, {"i": rows, "j": columns}, setup=setup)
