"""The warp that makes a kernel's loads, and the turns that the others take."""

import re

import numpy as np
import pytest
from gpu.test_pipelines import ATTENTION
from language.kernels import kernel, random

import tilec

TWO_LOOPS = """
    if tl.program_id(0) == 3:
        return
    m, k = tl.arange(0, 128), tl.arange(0, 64)
    for tile in range(tl.program_id(0), 7, 5):
        acc = tl.zeros((128, 128), tl.float32)
        for step in tl.range(tl.load(trips + tile){hint}):
            at = m[:, None] * 512 + step * 64 + k
            acc = tl.dot(tl.load(a + at), tl.load(b + at).T, acc)
        {between}
        if tile % 2 == 0:
            for step in range(tile):
                at = m[:, None] * 512 + step * 64 + k
                acc += 2 * tl.dot(tl.load(b + at), tl.load(a + at).T)
        tl.store(c + (tile * 128 + m[:, None]) * 128 + m, acc.to(tl.float16))
"""
TRIPS = np.array([0, 1, 8, 2, 5, -1, 4], "int32")


def run(between="", hint="", num_stages=4):
    a, b = (random((128, 512), "float16", -1, 1, seed).round() for seed in range(2))
    c = np.zeros((7, 128, 128), "float16")
    function = kernel("a, b, c, trips", TWO_LOOPS.format(between=between, hint=hint))
    places = (
        [tilec.to_device(each) for each in (a, b, c, TRIPS)]
        if tilec.get_device() == "cuda"
        else (a, b, c, TRIPS.copy())
    )
    compiled = function[(6,)](*places, num_warps=8, num_stages=num_stages)
    got = places[2] if isinstance(places[2], np.ndarray) else places[2].numpy()

    def product(left, right, steps):
        return left[:, : 64 * max(steps, 0)].astype("f4") @ right[:, : 64 * max(steps, 0)].astype("f4").T

    for tile, trips in enumerate(TRIPS):
        expected = product(a, b, trips) + 2 * product(b, a, tile) * (tile % 2 == 0)
        np.testing.assert_array_equal(got[tile], expected * (tile != 3))
    return compiled.asm["schedule"]


@pytest.mark.devices("sim", "cuda")
def test_loops_of_any_length_share_the_producers_slots(device):
    schedule = run()
    assert ("is the producer" in schedule and "1 channels" in schedule) == (device.capability == 90)


@pytest.mark.devices("sim", "cuda")
@pytest.mark.parametrize("between", ["tl.debug_barrier()", "tl.store(trips + tile, tl.load(trips + tile))"])
def test_no_warp_runs_ahead_of_what_its_loads_must_follow(device, between):
    assert "is the producer" not in run(between)


SCALED = """
    m, k = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 64)
    n, acc = tl.arange(0, 128), tl.zeros((128, 128), tl.float32)
    for step in range(steps):
        product = tl.dot(tl.load(a + m[:, None] * 512 + step * 64 + k), tl.load(a + n[:, None] * 512 + step * 64 + k).T)
        acc += product * tl.load(scales + m * 8 + step)[:, None]
    tl.store(c + m[:, None] * 128 + n, acc)
"""


@pytest.mark.devices("sim", "cuda")
@pytest.mark.parametrize("steps", [0, 2, 7])
def test_warp_groups_take_turns_at_scaling_for_any_number_of_trips(device, steps):
    rows = 128 * (8 if device.name == "sim" else 264)
    a, scales = random((rows, 8, 64), "float16", -2, 2).round(), random((rows, 8), "float32", -2, 2).round()
    c = device.empty((rows, 128))
    function = kernel("a, scales, c, steps", SCALED)
    compiled = function[(rows // 128,)](device.array(a), device.array(scales), c, steps, num_warps=8, num_stages=4)
    scaled = (a * scales[:, :, None])[:, :steps].reshape(rows, -1)
    np.testing.assert_array_equal(c, scaled @ a[:128, :steps].reshape(128, -1).T.astype("f4"))
    assert device.name == "cuda" or ("take turns" in compiled.asm["schedule"]) == (device.capability == 90)


def test_a_turn_is_taken_only_after_the_arithmetic():
    q = np.zeros((128, 128), "float16")
    with tilec.using_device("sim", "sm_90"):
        sass = (
            kernel("q, k, v, out, scale", ATTENTION).warmup(q, q, q, q.copy(), 1.0, grid=(6,), num_warps=8).asm["sass"]
        )
    last_turn = [*re.finditer(r"BAR\.SYNC\S* 0x2", sass)][-1].start()
    assert sass.rindex("MUFU.EX2") < last_turn < sass.rindex("HGMMA")


@pytest.mark.devices("sim", "cuda")
def test_turns_stay_in_step_from_one_loop_into_the_next(device):
    loop = ATTENTION[ATTENTION.index("    for start") : ATTENTION.index("    tl.store")]
    body = ATTENTION.replace(loop, loop + loop.replace("range(0, tl.program_id(0) * 64", "range(0, 128"))
    q, k, v = (random((128, 128), "float16", seed=seed) for seed in range(3))
    out = device.empty((3, 128, 128))
    result = kernel("q, k, v, out, scale", body)[(3,)](*map(device.array, (q, k, v)), out, 0.125, num_warps=8)
    for blocks in range(3):
        keys = np.r_[: 64 * blocks, :128]
        weights = np.exp2(q.astype("float64") @ k[keys].T * 0.125)
        np.testing.assert_allclose(out[blocks], weights / weights.sum(1, keepdims=True) @ v[keys], atol=3e-3)
    assert (result.asm["schedule"].count("take turns") == 2) == (device.capability == 90)
