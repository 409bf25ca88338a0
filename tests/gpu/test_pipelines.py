"""Loops whose loads run ahead. The simulator also reports any missing wait, fence or barrier in them."""

import re

import numpy as np
import pytest
from language.kernels import kernel, offsets, random

import tilec

pytestmark = pytest.mark.devices("sim", "cuda")

TRIPS = [0, 1, 2, 3, 4, 5, 9, -1]

MATMUL = """
    rows, inner, columns = tl.arange(0, 128), tl.arange(0, 64), tl.arange(0, 64)
    acc = tl.full((128, 64), 1.0, tl.float32)
    left = a + rows[:, None] * pitch + inner[None, :]
    for step in range(tl.load(trips + tl.program_id(0))):
        k = {first_row} + inner
        x = tl.load(left, (rows[:, None] < m) & (inner[None, :] < depth - step * 64), 0.0)
        acc = tl.dot(x, tl.load(b + k[:, None] * 64 + columns[None, :]), acc)
        left += 64
    tl.store(out + (tl.program_id(0) * 128 + rows[:, None]) * 64 + columns[None, :], acc, rows[:, None] < m)
"""


@pytest.mark.parametrize("num_stages", [1, 2, 4])
@pytest.mark.parametrize(
    ("num_warps", "pitch", "indirect", "instruction"),
    [
        (8, 576, False, "cp.async.bulk.tensor"),
        (8, 576, True, "cp.async.bulk.tensor"),
        (2, 576, True, "cp.async.bulk.tensor"),
        (4, 577, False, "cp.async.bulk.tensor"),
    ],
)
def test_every_trip_count_with_masks_and_loaded_addresses(device, num_stages, num_warps, pitch, indirect, instruction):
    m, depth, order = 100, 560, np.array([3, 0, 8, 1, 7, 2, 6, 4, 5], "int32")
    a, b = random((m, pitch), "float16", -2, 2), random((9, 64, 64), "float16", -2, 2, seed=1)
    out = device.zeros((len(TRIPS), 128, 64))
    function = kernel(
        "a, b, out, trips, order, m, depth, pitch",
        MATMUL.format(first_row=f"{'tl.load(order + step)' if indirect else 'step'} * 64"),
    )
    arrays = device.array(a), device.array(b), out, device.array(TRIPS, "int32"), device.array(order)
    result = function[(len(TRIPS),)](*arrays, m, depth, pitch, num_warps=num_warps, num_stages=num_stages)

    a[:, depth:] = 0
    rows_of_b = (b[order] if indirect else b).reshape(-1, 64).astype("float32")
    for got, trips in zip(out, TRIPS, strict=True):
        k = 64 * max(trips, 0)
        np.testing.assert_array_equal(got[:m], 1 + a[:, :k].astype("float32") @ rows_of_b[:k])
        assert not got[m:].any()
    if num_stages > 1 and device.capability == 90:
        assert instruction in result.asm["ptx"]


ATTENTION = """
    m, n, d = tl.arange(0, 128), tl.arange(0, 64), tl.arange(0, 128)
    queries = tl.load(q + m[:, None] * 128 + d[None, :])
    acc = tl.zeros((128, 128), tl.float32)
    peak, total = tl.full((128,), -1e30, tl.float32), tl.zeros((128,), tl.float32)
    for start in range(0, tl.program_id(0) * 64, 64):
        at = (start + n[:, None]) * 128 + d[None, :]
        scores = tl.dot(queries, tl.trans(tl.load(k + at))) * scale
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        acc = tl.dot(weights.to(tl.float16), tl.load(v + at), acc * decay[:, None])
        peak = new_peak
    tl.store(out + (tl.program_id(0) * 128 + m[:, None]) * 128 + d[None, :], acc / tl.maximum(total, 1e-9)[:, None])
"""


@pytest.mark.parametrize("scale", [0.125, -0.125, 0.0])
def test_warp_groups_that_take_turns_for_any_length_and_sign_of_scale(device, scale):
    q, k, v = (random((rows, 128), "float16", seed=seed) for seed, rows in enumerate((128, 320, 320)))
    out = device.empty((6, 128, 128))
    result = kernel("q, k, v, out, scale", ATTENTION)[(6,)](*map(device.array, (q, k, v)), out, scale, num_warps=8)
    assert not out[0].any()
    for blocks in range(1, 6):
        weights = np.exp2(q.astype("float64") @ k[: 64 * blocks].T * scale)
        np.testing.assert_allclose(out[blocks], weights / weights.sum(1, keepdims=True) @ v[: 64 * blocks], atol=3e-3)
    assert ("bar.arrive" in result.asm["ptx"]) == (device.capability == 90)


def test_a_tile_before_its_pointer_argument_is_reached(device):
    body = """
        at = tl.arange(0, 128)[:, None] * 64 + tl.arange(0, 64)[None, :]
        acc = tl.zeros((128, 128), tl.float32)
        for step in range(1, n):
            tile = tl.load(end - step * 8192 + at)
            acc = tl.dot(tile, tl.trans(tile), acc)
        tl.store(out + tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :], acc)
    """
    tiles, out = device.array(random((4, 128, 64), "float16", -2, 2)), device.empty((128, 128))
    kernel("end, out, n", body)[(1,)](tiles[3], out, 4, num_warps=8)
    np.testing.assert_array_equal(out, sum(tile @ tile.T for tile in tiles[:3].astype("float32")))


@pytest.mark.parametrize("depth", [1, 67, 128, 191])
def test_a_descriptor_whose_shape_is_loaded_still_copies_whole_vectors(device, depth):
    body = """
        depth, pitch = tl.load(sizes), tl.load(sizes + 1)
        source = tl.make_tensor_descriptor(x, [60, depth], [pitch, 1], [64, 64])
        acc = tl.zeros((64, 64), tl.float32)
        for k in range(-64, depth, 64):
            tile = source.load([0, k])
            acc = tl.dot(tile, tl.trans(tile), acc)
        tl.store(out + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], acc)
    """
    x, out = random((60, 192), "float16", -2, 2), device.empty((64, 64))
    result = kernel("x, sizes, out", body)[(1,)](device.array(x), device.array([depth, 192], "int32"), out)
    inside = np.pad(x[:, :depth].astype("float32"), ((0, 4), (0, 0)))
    np.testing.assert_array_equal(out, inside @ inside.T)
    assert "cp.async.cg" in result.asm["ptx"]


@pytest.mark.parametrize(("num_stages", "num_warps", "rows"), [(2, 2, 128), (3, 2, 64), (2, 4, 128)])
def test_a_ring_with_a_slot_less_for_every_trip_count(device, num_stages, num_warps, rows):
    body = f"""
        at, narrow = {offsets((rows, 128))}, {offsets((128, 16))}
        acc = tl.zeros(({rows}, 16), tl.float32)
        for step in range(tl.load(trips + tl.program_id(0))):
            left = tl.load(a + step * {rows * 128} + at) - tl.load(a + (step + 1) * {rows * 128} + at)
            acc = tl.dot(left, tl.load(b + step * 2048 + narrow), acc)
        tl.store(out + tl.program_id(0) * {rows * 16} + {offsets((rows, 16))}, acc)
    """
    a, b = random((10, rows, 128), "float16", -2, 2), random((9, 128, 16), "float16", -2, 2, seed=1)
    out = device.empty((len(TRIPS), rows, 16))
    arrays = device.array(a), device.array(b), out, device.array(TRIPS, "int32")
    result = kernel("a, b, out, trips", body)[(len(TRIPS),)](*arrays, num_warps=num_warps, num_stages=num_stages)
    products = (a[:-1] - a[1:]).astype("float32") @ b.astype("float32")
    np.testing.assert_array_equal(out, [products[: max(trips, 0)].sum(0) for trips in TRIPS])
    assert result.metadata.shared < num_stages * 2 * rows * 256


def test_a_barrier_waits_for_the_copies_before_it(device):
    body = f"""
        at = {offsets((64, 64))}
        tile = tl.load(x + at)
        tl.debug_barrier()
        tl.store(same + 4095 - at, 0.0)
        tl.store(out + at, tl.dot(tile, tile))
    """
    values, out = random((64, 64), "float16", -2, 2), device.empty((64, 64))
    x = device.array(values.copy())
    ptx = kernel("x, same, out", body)[(1,)](x, x, out).asm["ptx"]
    np.testing.assert_array_equal(out, values.astype("float32") @ values)
    assert ptx.index("cp.async.wait_group") < ptx.index("bar.sync")


@pytest.mark.parametrize(("num_warps", "has_branch"), [(4, False), (8, True)])
def test_an_accumulator_that_fills_the_registers_is_rescaled_without_a_branch(
    device, num_warps, has_branch, monkeypatch
):
    monkeypatch.setenv("TILEC_DISABLE", "split-programs")
    body = f"""
        acc, count = tl.zeros((128, 128), tl.float32), 0
        for step in range(n):
            if step % 3 == 1:
                acc *= tl.arange(0, 128)[None, :] - step
                count += 1
            tile = tl.load(x + step * 2048 + {offsets((128, 16))})
            acc = tl.dot(tile, tile.T, acc)
        tl.store(out + {offsets((128, 128))}, acc + count)
    """
    x, out = random((6, 128, 16), "float16", -2, 2), device.empty((128, 128))
    result = kernel("x, out, n", body)[(1,)](device.array(x), out, 6, num_warps=num_warps)
    acc = np.zeros((128, 128))
    for step, tile in enumerate(x):
        acc = acc * (np.arange(128) - step if step % 3 == 1 else 1) + tile @ tile.T
    np.testing.assert_array_equal(out, acc + 2)
    assert ("= if " in result.asm["layout"]) == has_branch


@pytest.mark.parametrize("num_warps", [4, 8])
def test_a_dot_runs_on_through_the_trips_that_do_not_end_a_tile(device, num_warps):
    body = """
        m, k = tl.arange(0, 128), tl.arange(0, 64)
        acc, tile = tl.zeros((128, 128), tl.float32), 0
        for step in range(steps):
            at = m[:, None] * 512 + step * 64 + k
            acc = tl.dot(tl.load(a + at), tl.load(b + at).T, acc)
            if tl.load(ends + step) != 0:
                tl.store(out + (tile * 128 + m[:, None]) * 128 + m, acc - tl.max(acc, 0)[None, :])
                acc, tile = tl.zeros((128, 128), tl.float32), tile + 1
        tl.store(out + (tile * 128 + m[:, None]) * 128 + m, acc)
    """
    a, b = (random((128, 512), "float16", -2, 2, seed) for seed in range(2))
    out, ends = device.zeros((4, 128, 128)), device.array([1, 0, 0, 1, 1, 0, 0, 0], "int32")
    arrays = device.array(a), device.array(b), out, ends
    result = kernel("a, b, out, ends, steps", body)[(1,)](*arrays, 8, num_warps=num_warps)
    for tile, part in enumerate([slice(0, 64), slice(64, 256), slice(256, 320), slice(320, 512)]):
        product = a[:, part].astype("float32") @ b[:, part].astype("float32").T
        np.testing.assert_array_equal(out[tile], product - product.max(0) * (tile < 3))
    if device.name == "sim":  # The GPU's arrays have no known extent, so the store may reach the loads there.
        assert ("runs into the next iteration" in result.asm["schedule"]) == (device.capability == 90)


def slots_of(compiled):
    return int(match[1]) if (match := re.search(r"ring: (\d+) slots", compiled.asm["schedule"])) else 0


@pytest.mark.parametrize(
    ("programs", "num_stages", "loop", "slots"),
    [
        (9, 1, "range(steps)", 2),
        (9, 1, "tl.range(steps, num_stages=1)", 0),
        (9, 3, "range(steps)", 3),
        (4, 3, "range(steps)", 8),
    ],
)
def test_a_ring_takes_the_room_that_no_other_program_needs(programs, num_stages, loop, slots):
    body = f"""
        m, acc = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
        for step in {loop}:
            at = m[:, None] * 1024 + step * 64 + m
            acc = tl.dot(tl.load(a + at), tl.load(b + at), acc)
        tl.store(out + (tl.program_id(0) * 64 + m[:, None]) * 64 + m, acc)
    """
    a, out = random((64, 1024), "float16"), np.zeros((programs, 64, 64), "float32")
    with tilec.using_device("sim", "sm_90"):
        compiled = kernel("a, b, out, steps", body).warmup(a, a, out, 10, grid=(programs,), num_stages=num_stages)
    assert slots_of(compiled) == slots


def test_the_end_of_a_tile_does_not_reuse_what_was_computed_from_the_sum_before_the_dot(device):
    body = """
        m, acc = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
        left, right = tl.load(a + m[:, None] * 64 + m), tl.load(a + m[:, None] + m * 64)
        for step in range(steps):
            acc = tl.dot(left, right, acc * scale)
            if step == 2:
                tl.store(out + m[:, None] * 64 + m, acc * scale)
                acc = tl.zeros((64, 64), tl.float32)
    """
    a, out = random((64, 64), "float16", -2, 2), device.zeros((64, 64))
    kernel("a, out, steps, scale", body)[(1,)](device.array(a), out, 4, 2.0)
    np.testing.assert_array_equal(out, 14 * a.astype("float32") @ a.astype("float32").T)


def test_weights_are_unpacked_in_the_registers_that_the_dot_takes(device):
    body = """
        m, n, k = tl.arange(0, 128)[:, None], tl.arange(0, 16), tl.arange(0, 64)
        acc = tl.zeros((128, 16), tl.float32)
        for step in range(steps):
            packed = tl.load(w + m * 128 + step * 32 + tl.arange(0, 32))
            weights = tl.interleave(packed & 15, packed >> 4).to(tl.float16)
            acc = tl.dot(weights, tl.load(x + (step * 64 + k)[:, None] * 16 + n), acc)
        tl.store(out + m * 16 + n, acc)
    """
    w, x, out = random((128, 128), "uint8"), random((256, 16), "float16", -2, 2), device.empty((128, 16))
    compiled = kernel("w, x, out, steps", body)[(1,)](device.array(w), device.array(x), out, 4, num_warps=8)
    np.testing.assert_array_equal(out, np.stack([w & 15, w >> 4], 2).reshape(128, 256) @ x.astype("float32"))
    if device.name != "cpu" and device.capability == 90:
        assert "A in registers" in compiled.asm["schedule"]
