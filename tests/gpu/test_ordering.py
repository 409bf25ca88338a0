"""A program sees its own accesses in order, whichever threads make them."""

import numpy as np
import pytest
from language.kernels import kernel, random

import tilec


@pytest.mark.parametrize("num_warps", [1, 8])
def test_a_reversed_load_sees_the_store_before_it(device, num_warps):
    body = """
        i = tl.arange(0, 2048)
        for _ in range(rounds):
            tl.store(x + i, tl.load(x + 2047 - i) + i)
    """
    x, expected = device.zeros(2048, "int32"), np.zeros(2048, "int32")
    kernel("x, rounds", body)[(1,)](x, 5, num_warps=num_warps)
    for _ in range(5):
        expected = expected[::-1] + np.arange(2048)
    np.testing.assert_array_equal(x, expected)


def test_every_warp_reads_a_scalar_before_it_is_overwritten(device):
    body = """
        old = tl.load(x)
        tl.store(x, old + 1)
        tl.store(out + tl.arange(0, 1024), old)
    """
    x, out = device.array([7], "int32"), device.empty(1024, "int32")
    kernel("x, out", body)[(1,)](x, out, num_warps=16)
    assert x[0] == 8
    assert (out == 7).all()


@pytest.mark.parametrize("shift", [0, 4, 64])
def test_two_arguments_that_name_the_same_memory_keep_their_order(device, shift):
    body = """
        i = tl.arange(0, 1024)
        for _ in range(rounds):
            tl.store(target + i, tl.load(source + 1023 - i) + i)
    """
    x, expected = device.array(np.arange(1100), "int32"), np.arange(1100)
    function = kernel("source, target, rounds", body)
    function[(1,)](device.zeros(1100, "int32"), device.zeros(1100, "int32"), 3)
    function[(1,)](x, x[shift:], 3)
    for _ in range(3):
        expected[shift : shift + 1024] = expected[1023::-1] + np.arange(1024)
    np.testing.assert_array_equal(x, expected)


def test_arguments_that_do_not_overlap_need_no_barrier():
    function = kernel("a, b", "i = tl.arange(0, 1024)\ntl.store(a + i, tl.load(b + 1023 - i))")
    a, b = np.zeros(2048, "int32"), np.zeros(2048, "int32")
    with tilec.using_device("sim"):
        has_barrier = ["bar.sync" in function[(1,)](a, other).asm["ptx"] for other in (b, a, b)]
    assert has_barrier == [False, True, False]


def test_a_window_that_slides_sees_the_trip_before(device):
    body = """
        for start in range(0, n, 16):
            window = x + start + tl.arange(0, 512)
            tl.store(window, tl.load(window) + 1)
    """
    x = device.zeros(1024, "int32")
    kernel("x, n", body)[(1,)](x, 512)
    np.testing.assert_array_equal(x, np.convolve(np.arange(513) % 16 == 0, np.ones(512)) - (np.arange(1024) >= 512))


@pytest.mark.parametrize("num_stages", [1, 3])
def test_the_operand_of_a_dot_may_be_overwritten_through_another_argument(device, num_stages):
    body = """
        at = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :]
        for _ in range(n):
            tl.store(new + at, tl.dot(tl.load(old + at), tl.load(shift + at)))
    """
    state = np.arange(128 * 128).reshape(128, 128) % 61
    x, shift = device.array(state, "float16"), device.array(np.roll(np.eye(128), 1, 1), "float16")
    kernel("old, new, shift, n", body)[(1,)](x, x, shift, 5, num_warps=8, num_stages=num_stages)
    np.testing.assert_array_equal(x, np.roll(state, 5, 1))


def test_stores_and_additions_through_a_descriptor_keep_their_order_in_a_loop(device):
    body = """
        view = tl.make_tensor_descriptor(out, [64, 64], [64, 1], [32, 64])
        for step in range(steps):
            tile = tl.full((32, 64), step + 1, tl.float32)
            if step % 3 == 0:
                view.store([step * 4, 0], tile)
            else:
                view.atomic_add([step * 4, 0], tile)
    """
    out, expected = device.zeros((64, 64)), np.zeros((64, 64))
    result = kernel("out, steps", body)[(1,)](out, 8)
    for step in range(8):
        rows = expected[step * 4 :][:32]
        rows[...] = rows * (step % 3 != 0) + step + 1
    np.testing.assert_array_equal(out, expected)
    assert ("cp.reduce.async.bulk" in result.asm["ptx"]) == (device.capability >= 90)


POLLS = [
    "tl.atomic_add(ready + step, 0)",
    "tl.atomic_add(ready + step, 0, sem='relaxed')",
    "tl.atomic_cas(ready + step, 1, 1, sem='relaxed')",
    "tl.load(ready + step, volatile=True)",
    "tl.load((ready + step).to(tl.pointer_type(tl.float16)), volatile=True)",
    "tl.load(ready + step, cache_modifier='.cv')",
    "tl.load(ready + step, cache_modifier='.cg')",
]


@pytest.mark.parametrize("poll", POLLS)
@pytest.mark.parametrize("steps", ["range(steps)", "tl.static_range(3)"])
def test_no_load_passes_a_wait_for_another_program(device, poll, steps):
    body = f"""
        i = tl.arange(0, 64)
        at = i[:, None] * 64 + i
        if tl.program_id(0) == 1:
            for step in range(steps):
                tl.store(rows + step * 64 + i, tl.full((64,), step + 1, tl.float32))
                tl.atomic_xchg(ready + step, 1, sem="release")
        else:
            acc = tl.zeros((64, 64), tl.float32)
            for step in {steps}:
                acc = tl.dot(tl.load(a + at), tl.load(a + at), acc)
                while {poll} == 0:
                    pass
                acc += tl.load(rows + step * 64 + i, cache_modifier=".cg")[:, None]
            tl.store(out + at, acc)
    """
    out, rows, ready = device.empty((64, 64)), device.zeros((3, 64)), device.zeros(3, "int32")
    kernel("a, out, rows, ready, steps", body)[(2,)](device.array(np.eye(64), "float16"), out, rows, ready, 3)
    np.testing.assert_array_equal(out, 3 * np.eye(64) + 6)


LOOKS = [
    "tl.load(flag)",
    "tl.load(flag, volatile=True)",
    "tl.load(flag, cache_modifier='.cv')",
    "tl.max(tl.load(flag + tl.arange(0, 4)))",
    "tl.inline_asm_elementwise('ld.relaxed.gpu.u32 $0, [$1];', '=r,l', [flag], tl.int32, False, 1)",
]


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize(
    "steer", ["if seen % 2 == 0:", "for _ in range(seen % 2):", "while seen % 4 == 0:\n                seen += 1"]
)
def test_warps_stay_together_on_a_flag_that_other_programs_change(device, look, steer):
    body = f"""
        i = tl.arange(0, 512)
        for row in range(rows):
            tl.store(out + (tl.program_id(0) * rows + row) * 512 + i, tl.sum(tl.load(x + row * 512 + i)))
            seen = {look}
            {steer}
                tl.atomic_add(flag, 2)
            tl.atomic_add(flag, 1, sem="relaxed")
    """
    x, out = random((64, 512), "int32", 0, 9), device.zeros((16, 64, 512), "int32")
    kernel("x, flag, out, rows", body)[(16,)](device.array(x), device.zeros(4, "int32"), out, 64)
    np.testing.assert_array_equal(out, np.broadcast_to(x.sum(1)[:, None], out.shape))


@pytest.mark.parametrize("write", ["tl.store(state, step + 1)", "tl.atomic_add(state, 1, sem='relaxed')"])
def test_a_loop_on_a_volatile_load_sees_its_own_writes(device, write):
    body = f"""
        state += tl.program_id(0)
        out += tl.program_id(0) * 2048
        for step in range(8):
            {write}
            if tl.load(state, volatile=True) != step + 1:
                break
            tl.store(out + step * 256 + tl.arange(0, 256), 1)
    """
    out = device.zeros((2, 8, 256), "int32")
    kernel("state, out", body)[(2,)](device.zeros(2, "int32"), out, num_warps=8)
    assert (out == 1).all()


def test_warps_stay_together_in_a_poll_that_moves_a_tile_between_them(device):
    body = """
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
        if tl.program_id(0) == 0:
            tile, trips = tl.load(x + at), 0
            while tl.load(flag, volatile=True) < 5000:
                tile = tl.trans(tile)
                trips += 1
            tl.store(out + at, tl.where(trips % 2 == 0, tile, tl.trans(tile)))
        else:
            for _ in range(5000):
                tl.atomic_add(flag, 1)
    """
    x, out = np.arange(4096, dtype="int32").reshape(64, 64), device.empty((64, 64), "int32")
    kernel("x, flag, out", body)[(2,)](device.array(x), device.zeros(1, "int32"), out, num_warps=8)
    np.testing.assert_array_equal(out, x)


def test_the_lanes_of_a_warp_see_one_value_of_a_flag_that_changes(device):
    if device.name == "cpu":
        pytest.skip("it has no warps")
    body = """
        i = tl.arange(0, 32)
        for _ in range(rounds):
            seen = tl.load(flag + zero * i, volatile=True)
            tl.atomic_add(flag, 1, sem="relaxed")
            tl.atomic_max(spread, tl.max(seen) - tl.min(seen), sem="relaxed")
    """
    flag, spread = device.zeros(1, "int32"), device.zeros(1, "int32")
    kernel("flag, spread, zero, rounds", body)[(16,)](flag, spread, 0, 1000, num_warps=1)
    assert (flag[0], spread[0]) == (16000, 0)


def test_a_branch_on_memory_that_nothing_writes_needs_no_barrier():
    function = kernel("out, flag", "if tl.load(flag) == 0:\n    tl.store(out + 1 + tl.arange(0, 1024), 1)")
    out, flag = np.zeros(2048, "int32"), np.zeros(1, "int32")
    with tilec.using_device("sim"):
        assert ["st.shared" in function[(1,)](out, one).asm["ptx"] for one in (flag, out)] == [False, True]


PRODUCT = """
    i = tl.arange(0, 64)
    left, right = [tl.make_tensor_descriptor(x, [64, 256], [256, 1], [64, 64]) for x in (a, b)]
    {opening}
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, depth, 64):
        acc = tl.dot(left.load([0, k]), right.load([0, k]).T, acc)
    {ending}
    tl.store(out + i[:, None] * 64 + i, acc)
"""
LOCK = "while tl.atomic_cas(flag, 0, 1) == 1:\n        pass"
LARGEST = "tl.atomic_max(flag, tl.max(acc).to(tl.int32))"


@pytest.mark.parametrize(
    ("opening", "ending", "takes_engine"),
    [
        ("", LOCK, True),
        ("", "tl.debug_barrier()", True),
        ("tl.atomic_add(flag, 1)", LARGEST, True),
        ("tl.store(out, tl.load(a, volatile=True))", "", True),
        ("tl.store(out, tl.load(flag, volatile=True))", "", False),
        (LOCK, "", False),
        ("tl.debug_barrier()", "", False),
        ("tl.atomic_add(flag, 0)", "", False),
    ],
)
def test_only_a_wait_before_a_load_keeps_it_from_the_copy_engine(device, opening, ending, takes_engine):
    a, b = (random((64, 256), "float16", -3, 3, seed) for seed in (1, 2))
    out, function = (
        device.empty((64, 64)),
        kernel("a, b, out, flag, depth", PRODUCT.format(opening=opening, ending=ending)),
    )
    compiled = function[(1,)](device.array(a), device.array(b), out, device.zeros(1, "int32"), 256)
    np.testing.assert_array_equal(out, a.astype("float32") @ b.T)
    if device.name != "cpu":
        assert ("cp.async.bulk.tensor" in compiled.asm["ptx"]) == (takes_engine and device.capability >= 90)


@pytest.mark.parametrize(
    "load", ["tl.load(a + at)", "tl.make_tensor_descriptor(a, [64, 64], [64, 1], [64, 64]).load([0, 0])"]
)
def test_a_load_is_over_before_its_memory_is_handed_on(device, load):
    body = f"""
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
        tile = {load}
        tl.atomic_xchg(free, 1, sem="release")
        tl.store(out + at, tl.dot(tile, tile))
    """
    a, out = random((64, 64), "float16", -3, 3), device.empty((64, 64))
    compiled = kernel("a, out, free", body)[(1,)](device.array(a), out, device.zeros(1, "int32"))
    np.testing.assert_array_equal(out, a.astype("float32") @ a)
    if device.name != "cpu":
        before, _ = compiled.asm["ptx"].split("atom.release")
        assert "cp.async.wait_group" in before or "mbarrier.try_wait" in before
