"""What a fast path needs is proven or tested, so loose hints, surplus programs and wrapping integers are harmless."""

import numpy as np
import pytest
from language.kernels import check, kernel, random

import tilec

WRAPPED = """
    i = tl.arange(0, 512)
    tl.store(out + i, tl.load(table + 1024 + ((top // (step - 3)) * 512 + i) % n))
"""

MATMUL = """
    m = tl.program_id(0) * 128 + tl.arange(0, 128)
    rows = tl.max_contiguous(tl.multiple_of(m % M, 128), 128)
    n, k = tl.arange(0, 128), tl.arange(0, 64)
    acc = tl.zeros((128, 128), tl.float32)
    for done in range(0, K, 64):
        left = tl.load(a + rows[:, None] * K + (done + k)[None, :])
        acc = tl.dot(left, tl.load(b + (done + k)[:, None] * 128 + n[None, :]), acc)
    tl.store(c + m[:, None] * 128 + n[None, :], acc, m[:, None] < M)
"""


@pytest.mark.parametrize(("top", "step"), [(6, 5), (2, 2)])
def test_an_index_that_wraps_is_right_for_either_sign(device, top, step):
    table, out = device.array(np.arange(2048), "float32"), device.empty(512)
    result = kernel("table, out, top, step, n", WRAPPED)[(1,)](table, out, top, step, 48)
    np.testing.assert_array_equal(out, 1024 + np.fmod(top // (step - 3) * 512 + np.arange(512), 48))
    assert "ld.global.v4" in result.asm["ptx"]


@pytest.mark.parametrize("rows", [1, 200, 256])
def test_a_hint_that_is_false_on_the_last_tile_does_no_harm(device, rows):
    a, b = (device.array(random(shape, "float16", -2, 2)) for shape in [(rows, 192), (192, 128)])
    c = device.empty((rows, 128))
    kernel("a, b, c, M, K", MATMUL)[(2,)](a, b, c, rows, 192, num_warps=8)
    np.testing.assert_array_equal(c, a.astype("f4") @ b.astype("f4"))


@pytest.mark.parametrize(
    ("rows", "mask", "paths"), [(256, "m[:, None] < M", 1), (200, "m[:, None] < M", 1), (200, "m[:, None] <= M", 2)]
)
def test_wrapped_rows_go_to_the_copy_engine_unless_they_are_stored(rows, mask, paths):
    a, b, c = (np.zeros(2**16, dtype) for dtype in ("float16", "float16", "float32"))
    function = kernel("a, b, c, M, K", MATMUL.replace("m[:, None] < M", mask))
    with tilec.using_device("sim", "sm_90"):
        result = function.warmup(a, b, c, rows, 192, grid=(2,), num_warps=8)
    assert result.asm["layout"].count("shared, by TMA") == 1 + paths


@pytest.mark.parametrize("edge", ["m % M", "tl.where(m < M, m, 7)", "tl.minimum(m, M - 1)", "m % (M - 8)"])
@pytest.mark.parametrize(
    ("first", "ending"), [(0, "acc"), (-120, "acc"), (0, "acc + tl.sum(acc, 0)[None, :]"), (0, "tl.flip(acc, 0)")]
)
def test_rows_past_an_edge_are_dropped_only_where_nothing_shows_them(device, edge, first, ending):
    body = MATMUL.replace("tl.max_contiguous(tl.multiple_of(m % M, 128), 128)", f"120 + {edge}")
    body = body.replace("tl.program_id(0) * 128", "first").replace("(c + m[", "(c + 120 * 128 + m[")
    a, b = (random(shape, "float16", -2, 2).round() for shape in [(248, 192), (192, 128)])
    c = device.zeros((248, 128))
    function = kernel("a, b, c, first, M, K", body.replace("acc, m[", f"{ending}, m["))
    function[(1,)](device.array(a), device.array(b), c, first, 100, 192, num_warps=8)

    m = first + np.arange(128)
    rows = {"m % M": np.fmod(m, 100), "m % (M - 8)": np.fmod(m, 92), "tl.minimum(m, M - 1)": np.minimum(m, 99)}
    acc = a[120 + rows.get(edge, np.where(m < 100, m, 7))].astype("f4") @ b.astype("f4")
    acc = acc[::-1] if "flip" in ending else acc + acc.sum(0) * ("sum" in ending)
    expected = np.zeros((248, 128))
    expected[120 + m[m < 100]] = acc[m < 100]
    np.testing.assert_array_equal(c, expected)


def test_a_hint_on_an_argument_or_a_loop_variable_is_dropped(device):
    body = """
        i = tl.arange(0, 512)
        for start in range(first, first + 2):
            tl.store(out + i, tl.load(x + tl.multiple_of(start, 16) + i) + tl.load(x + tl.multiple_of(first, 16) + i))
    """
    x, out = device.array(np.arange(600), "float32"), device.empty(512)
    kernel("x, out, first", body)[(1,)](x, out, 3)
    np.testing.assert_array_equal(out, 2 * np.arange(512) + 7)


def test_surplus_programs_of_a_grouped_grid_do_nothing(device):
    body = """
        height = min(tiles - tl.program_id(0) // 4 * 4, 4)
        i = (tl.program_id(0) // height - 2) * 512 + tl.arange(0, 512)
        tl.store(out + tl.arange(0, 512), tl.load(x + 1024 + i % n, height > 0), tl.program_id(0) == 0)
    """
    x, out = device.array(np.arange(2048), "float32"), device.empty(512)
    kernel("x, out, tiles, n", body)[(12,)](x, out, 3, 48)
    np.testing.assert_array_equal(out, 1024 + np.fmod(np.arange(512) - 1024, 48))


@pytest.mark.parametrize(
    "count",
    [
        "height = min(left, 4); tl.assume(height >= 0)",
        "height = tl.minimum(4, left); tl.assume((0 < height) & (tiles > 0))",
        "tl.assume(left > 0); height = min(left, 4)",
    ],
)
def test_surplus_programs_that_break_a_promise_about_their_group_stay_in_bounds(device, count):
    body = f"""
        pid = tl.program_id(0)
        left = tiles - pid // 8 * 4
        {count}
        i = tl.arange(0, 32)
        tl.store(out + pid * 32 + i, tl.load(x + (pid % 8 // height * 32 + i) % n))
    """
    x, out = device.array(np.arange(64), "float32"), device.empty((24, 32))
    kernel("x, out, tiles, n", body)[(24,)](x, out, 3, 64)
    pid = np.arange(24)[:, None]
    np.testing.assert_array_equal(out, (pid % 8 // np.where(pid < 8, 3, 4) * 32 + np.arange(32)) % 64)


@pytest.mark.parametrize(
    "promise",
    [
        "if left >= 0: tl.assume(height >= 0)",
        "for _ in range(left): tl.assume(height > 0)",
        "tl.assume(height >= -8)",
        "tl.assume(height < 0)",
        "tl.assume(most > 0)",
        "tl.assume((height >= 0) | (left < 0))",
        "if left < 0: tl.store(out, height); return\n        tl.assume(height >= 0)",
    ],
)
def test_a_minimum_stays_negative_where_no_promise_rules_that_out(device, promise):
    body = f"""
        most = tl.full((), 4, tl.int32)
        height = min(left, most)
        {promise}
        tl.store(out, height)
    """
    out = device.empty(1, "int32")
    kernel("out, left", body)[(1,)](out, -5)
    assert out[0] == -5


def test_integers_wrap_whatever_their_operands_signs(device):
    i = np.arange(512, dtype="int32")
    expected = {
        "(i << 28) < 0": (i << 28) < 0,
        "(i << 24) >> 20": (i << 24) >> 20,
        "(i + 2147483400) // 16": np.trunc((i + np.int32(2147483400)) / 16).astype("int32"),
    }
    check(device, expected, setup="i = tl.arange(0, 512)")


@pytest.mark.parametrize("bounds", ["0, 0", "1, 0", "first, first", "first * 0, 0", "tl.program_id(0), 0"])
def test_a_loop_of_dots_that_runs_no_times_keeps_its_accumulator(device, bounds):
    body = f"""
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        acc = tl.full((64, 64), 3.0, tl.float32)
        for k in range({bounds}, step):
            acc = tl.dot(tl.load(x + k + at), tl.load(x + k * 2 + at), acc)
        tl.store(out + at, acc)
    """
    out = device.empty((64, 64))
    kernel("x, out, first, step", body)[(1,)](device.zeros(8192, "float16"), out, 16, 64)
    assert (out == 3).all()


@pytest.mark.parametrize("dtype", ["int32", "uint32"])
def test_extrema_of_negated_integers(device, dtype):
    x = random(2048, "int32", -99, 99).astype(dtype)
    expected = {"tl.max(0 - x)": (-x).max(), "tl.min(0 - x)": (-x).min()}
    expected["tl.maximum(tl.maximum(x, 0 - x), x // 2 + 9)"] = np.maximum(
        np.maximum(x, -x), np.trunc(x / 2) + 9
    ).astype(dtype)
    check(device, expected, {"x": x})


def test_a_product_with_two_uses_is_one_number(device):
    body = """
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        scores = tl.dot(tl.load(x + at), tl.load(x + at)) * scale
        tl.store(out + tl.arange(0, 64), tl.max(scores - tl.max(scores, 1)[:, None], 1))
    """
    x, out = device.array(random((64, 64), "float16", -2000, 2000)), device.empty(64)
    result = kernel("x, out, scale", body)[(1,)](x, out, 0.1)
    assert (out == 0).all()
    assert "mul.f32" not in result.asm["ptx"]


@pytest.mark.parametrize("start", [-(2**31), -64, 16, 2**31 - 192])
def test_a_loop_index_is_widened_with_its_sign(device, start):
    body = """
        for first in range(start, start + 128, 64):
            at = first + tl.arange(0, 64)[:, None] + tl.zeros((1, 16), tl.int32)
            tl.store(out + (at - start) * 16 + tl.arange(0, 16), at.to(tl.int64) * 3)
    """
    out = device.empty((128, 16), "int64")
    kernel("out, start: tl.constexpr", body)[(1,)](out, start)
    np.testing.assert_array_equal(out, np.tile(3 * np.arange(start, start + 128)[:, None], 16))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
def test_pairs_are_split_along_every_bit_of_the_index(device, dtype):
    body = """
        x = tl.load(values + tl.arange(0, 1024))
        for bit in tl.static_range(10):
            low, high = tl.split(tl.permute(tl.reshape(x, (512 >> bit, 2, 1 << bit)), (0, 2, 1)))
            x = tl.reshape(tl.permute(tl.join(high, low + bit % 2), (0, 2, 1)), (1024,))
        tl.store(values + tl.arange(0, 1024), x)
    """
    expected = (np.arange(1024) * 37 % 101).astype(dtype)
    values = device.array(expected.copy())
    kernel("values", body)[(1,)](values)
    for bit in range(10):
        pairs = expected.reshape(-1, 2, 1 << bit)
        expected = np.stack([pairs[:, 1], pairs[:, 0] + bit % 2], 1).flatten()
    np.testing.assert_array_equal(values, expected)
