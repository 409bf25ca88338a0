"""Programs that run in another order than their blocks, or many to a block, and loads that run ahead of their loop."""

import numpy as np
import pytest
import triton
import triton.language as tl
from language.kernels import kernel, random

pytestmark = pytest.mark.devices("sim", "cuda")


@triton.jit
def tile_product(a, b, c, i, j, batch, M, N, K, ADDS: tl.constexpr):
    m, n, k = i * 128 + tl.arange(0, 128), j * 256 + tl.arange(0, 256), tl.arange(0, 64)
    acc = tl.zeros((128, 256), tl.float32)
    for k0 in range(0, K, 64):
        left = tl.load(a + m[:, None] * 256 + k0 + k[None, :], (m[:, None] < M) & (k[None, :] < K - k0), 0.0)
        acc = tl.dot(left, tl.load(b + (k0 + k[:, None]) * N + n[None, :], n[None, :] < N, 0.0), acc)
    out, mask = c + (batch * M + m[:, None]) * N + n[None, :], (m[:, None] < M) & (n[None, :] < N)
    if ADDS:
        acc += tl.load(out, mask)
    tl.store(out, (acc + batch + tl.num_programs(2)).to(tl.float16), mask)


@triton.jit
def product(a, b, c, M, N, K, ADDS: tl.constexpr):
    tile_product(a, b, c, tl.program_id(0), tl.program_id(1), tl.program_id(2), M, N, K, ADDS)


@triton.jit
def looped_product(a, b, c, M, N, K, ADDS: tl.constexpr):
    for tile in tl.range(tl.program_id(0), 12, tl.num_programs(0), flatten=True):
        tile_product(a, b, c, tile % 3, tile // 3 % 2, tile // 6, M, N, K, ADDS)


@pytest.mark.parametrize("depth", [0, 48, 256])
@pytest.mark.parametrize(
    ("function", "grid", "adds"),
    [
        (product, (4, 2, 2), False),
        (product, (3, 2, 2), True),
        (looped_product, (5,), False),
        (looped_product, (14,), True),
    ],
)
def test_a_block_runs_many_tiles(device, function, grid, adds, depth):
    m, n = 300, 272
    a, b = (random(shape, "float16", -2, 2, seed).round() for seed, shape in enumerate([(m, 256), (256, n)]))
    c = device.full((2, m, n), 3, "float16")
    compiled = function[grid](device.array(a), device.array(b), c, m, n, depth, adds, num_warps=8, num_stages=3)
    extra = np.arange(2)[:, None, None] + (*grid, 1, 1)[2] + 3 * adds
    np.testing.assert_array_equal(c, a[:, :depth].astype("float32") @ b[:depth].astype("float32") + extra)
    if (device.name, device.capability, adds) == ("sim", 90, False):  # On a GPU, the fixture hides what overlaps.
        assert "during the iteration before" in compiled.build.remarks
        assert ("persistence" in compiled.build.remarks) == (function is product)


TRIANGLE = """
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    acc = tl.zeros((16, 16), tl.float32)
    for _ in range({bounds}):
        acc = tl.dot(tl.load(a + at), tl.load(a + at), acc)
    program = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    tl.atomic_add(out + program, tl.max(acc) + 1)
    {ending}
"""


@pytest.mark.parametrize("grid", [(5, 3, 2), (200, 3, 1), (1, 1, 1)])
@pytest.mark.parametrize(
    ("bounds", "trips", "ending"),
    [
        ("tl.minimum(tl.program_id(0), 3)", lambda x, y: np.minimum(x, 3), ""),
        ("tl.program_id(0), 4", lambda x, y: np.maximum(4 - x, 0), ""),
        ("tl.program_id(1) + 1", lambda x, y: y + 1, ""),
        ("tl.program_id(1) + 1", lambda x, y: y + 1, "tl.store(ticket + 1, tl.atomic_add(ticket, 0))"),
    ],
)
def test_each_program_runs_once_in_any_order(device, grid, bounds, trips, ending):
    out = device.zeros(grid[::-1])
    function = kernel("a, out, ticket", TRIANGLE.format(bounds=bounds, ending=ending))
    compiled = function[grid](device.array(np.eye(16), "float16"), out, device.zeros(2, "int32"))
    _, y, x = np.indices(grid[::-1])
    np.testing.assert_array_equal(out, trips(x, y) + 1)
    assert ("program-order" in compiled.build.remarks) == (not ending)


@triton.jit
def scaled_product(a, b, scales, out, start, steps):
    m, k = tl.arange(0, 128), tl.arange(0, 64)
    acc = tl.zeros((128, 128), tl.float32)
    by_row = scales + m * 8
    for step in range(start, start + steps):
        at = m[:, None] * 512 + (step - start) * 64 + k[None, :]
        partial = tl.dot(tl.load(a + at), tl.trans(tl.load(b + at, m[:, None] < 100, 1.0)))
        acc += partial * tl.load(by_row)[:, None] * tl.load(scales + m // 128 + (step - start))[None, :]
        by_row += 1
    tl.store(out + m[:, None] * 128 + m[None, :], acc)


@pytest.mark.parametrize(("start", "steps"), [(0, 0), (0, 3), (0, 8), (2**31 - 9, 8)])
def test_scales_are_loaded_an_iteration_ahead_and_never_past_the_last(device, start, steps):
    a, b = (random((128, 512), "float16", -2, 2, seed).round() for seed in range(2))
    scales, out = random((128, 8), "float32", -2, 2).round(), device.empty((128, 128))
    arrays = map(device.array, (a, b, scales))
    compiled = scaled_product[(1,)](*arrays, out, start, steps, num_warps=8)
    b[100:] = 1
    parts = np.einsum("msk,nsk->smn", a.reshape(128, 8, 64).astype("float32"), b.reshape(128, 8, 64).astype("float32"))
    np.testing.assert_array_equal(out, (parts * scales.T[:, :, None] * scales[0, :, None, None])[:steps].sum(0))
    assert device.name == "cuda" or "not pipelined" not in compiled.build.remarks
    assert device.capability < 90 or device.name == "cuda" or "one iteration ahead" in compiled.build.remarks


@pytest.mark.parametrize(
    ("start", "stop"), [(0, 0), (5, 2), (0, 12), (-7, 30), (2**31 - 12, 2**31 - 1), (2**31 - 5, 2**31 - 1)]
)
def test_unrolled_loops_make_every_trip_once(device, start, stop):
    body = """
        count = 0
        for i in tl.range(start, stop, 3, loop_unroll_factor=4):
            tl.store(out + count, i)
            count += 1
    """
    out = device.zeros(16, "int32")
    compiled = kernel("out, start, stop", body)[(1,)](out, start, stop)
    assert out.tolist() == [*range(start, stop, 3), *[0] * 16][:16]
    assert compiled.asm["ptx"].count("st.global") == 5


def test_no_load_moves_before_the_wait_for_the_launch_before(device):
    body = """
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        ones = tl.full((16, 16), 1, tl.float16)
        squares = tl.dot(ones, ones)
        tl.extra.cuda.gdc_wait()
        tl.store(out + at, squares + tl.load(x + at))
        tl.extra.cuda.gdc_launch_dependents()
    """
    out = device.empty(256)
    ptx = kernel("x, out", body)[(1,)](device.full(256, 2), out, launch_pdl=True).asm["ptx"]
    assert out.tolist() == [18] * 256
    if device.capability >= 90:
        assert ptx.count("griddepcontrol.wait") == 1
        assert ptx.index("griddepcontrol.wait") < ptx.index("ld.global") < ptx.index("launch_dependents")
    else:
        assert "griddepcontrol" not in ptx
