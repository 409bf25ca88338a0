"""Operations that code generators spell out at length, and short loops."""

import numpy as np
import pytest
from language.kernels import kernel

pytestmark = pytest.mark.devices("sim", "cuda")

FLOATS = np.array([np.nan, -np.inf, np.inf, -0.0, 0.0, -1, 1, 2] * 16, "float32")
INTEGERS = np.array([-(2**31), 2**31 - 1, -1, 0, 1, 2, 3, 19] * 16, "int32")


def evaluate(device, expression, values):
    body = f"""
        at = tl.arange(0, 128)
        a, b = tl.load(x + at), tl.load(x + (at * 5 + at // 8) % 128)
        tl.store(out + at, {expression})
    """
    out = device.empty(128, values.dtype)
    return out, kernel("x, out", body)[(1,)](device.array(values), out).asm["ptx"]


@pytest.mark.parametrize("sign", ["<", ">"])
@pytest.mark.parametrize("bound", [0.0, -0.0, 1.0])
def test_an_extreme_that_keeps_nan_is_one_instruction_unless_the_wrong_zero_would_win(device, sign, bound):
    bits = np.float32(bound).view("int32")
    constant = f"tl.full((128,), {bits}, tl.int32).to(tl.float32, bitcast=True)"
    got, ptx = evaluate(device, f"tl.where((a {sign} {constant}) | (a != a), a, {constant})", FLOATS)
    expected = np.where(eval(f"FLOATS {sign} bound") | np.isnan(FLOATS), FLOATS, np.float32(bound))
    np.testing.assert_array_equal(got, expected)
    assert np.array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))
    assert (".NaN.f32" in ptx) == (bound != 0 or np.signbit(bound) == (sign == "<"))


@pytest.mark.parametrize(
    ("expression", "instruction"),
    [
        ("a * (a <= b) + b * (b < a)", "min.s32"),
        ("a * (a >= b) + b * (b > a)", "max.s32"),
        ("a * (a <= b) + b * (b <= a)", "selp"),
        ("b * (a <= b) + a * (b < a)", "max.s32"),
        ("(a >= b) & (a <= b)", "setp.eq.s32"),
        ("(a > b) & (a <= b)", "setp.lt.s32"),
    ],
)
def test_integer_extremes_and_equalities(device, expression, instruction):
    got, ptx = evaluate(device, expression, INTEGERS)
    at = np.arange(128)
    np.testing.assert_array_equal(got, eval(expression, {"a": INTEGERS, "b": INTEGERS[(at * 5 + at // 8) % 128]}))
    assert instruction in ptx


@pytest.mark.parametrize("bound", [2, -(2**31), 2**31, -(2**32) + 2])
def test_a_comparison_with_a_wide_bound_takes_32_bits_at_most(device, bound):
    got, ptx = evaluate(device, f"a < tl.full((1,), {bound}, tl.int64)", INTEGERS)
    np.testing.assert_array_equal(got, INTEGERS.astype("int64") < bound)
    assert "setp.lt.s64" not in ptx


@pytest.mark.parametrize(
    ("start", "stop", "step", "is_unrolled"),
    [(0, 300, 128, True), (2**31 - 300, 2**31 - 1, 128, True), (-5, 3, 1, True), (0, 9, 1, False)],
)
def test_a_loop_of_a_few_trips_is_written_out(device, start, stop, step, is_unrolled):
    body = f"""
        total, before = tl.load(out + tl.arange(0, 128)), tl.arange(0, 128)
        for i in range({start}, {stop}, {step}):
            total, before = total * 3 + before, total ^ i
        tl.store(out + tl.arange(0, 128), total)
    """
    out = device.array(INTEGERS)
    compiled = kernel("out", body)[(1,)](out)
    total, before = INTEGERS, np.arange(128, dtype="int32")
    for i in range(start, stop, step):
        total, before = total * 3 + before, total ^ i
    np.testing.assert_array_equal(out, total)
    assert ("bra" not in compiled.asm["ptx"]) == is_unrolled


@pytest.mark.parametrize("exponent", [1, 2, 5, 0, -2])
def test_a_small_whole_power_is_multiplied_out(device, exponent):
    got, ptx = evaluate(device, f"libdevice.pow(a, {exponent})", FLOATS)
    with np.errstate(divide="ignore"):
        np.testing.assert_array_equal(got, FLOATS**exponent)
    assert ("powif" in ptx) == (exponent < 1)


@pytest.mark.parametrize(
    ("expression", "is_decided"),
    [
        ("(a & 15) * 2 < 31", True),
        ("(a & 15) * 2 < 30", False),
        ("(a & 15) > 15", True),
        ("(a >> 1) * 4 >= -(2**31) + 4", False),
    ],
)
def test_a_comparison_that_ranges_decide_is_not_made(device, expression, is_decided):
    got, ptx = evaluate(device, expression, INTEGERS)
    np.testing.assert_array_equal(got, eval(expression, {"a": INTEGERS}))
    assert ("setp" not in ptx) == is_decided
