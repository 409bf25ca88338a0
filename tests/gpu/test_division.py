"""Integer division by a number that is known only at run time, and remainders of floats."""

import numpy as np
import pytest
from language.kernels import kernel

BOTH = "at = tl.arange(0, 1024)\nx = {dividends}\ntl.store(out + at, x // d)\ntl.store(out + 1024 + at, x % d)"


@pytest.mark.parametrize("divisor", [1, 3, 7, 641, 2**16 + 1, 2**31 - 1, 2**31, 2**31 + 1, 2**32 - 2, 2**32 - 1])
def test_dividends_that_share_an_inverse_are_exact_at_every_edge(device, divisor):
    multiples = np.random.default_rng(0).integers(0, 2**32 // divisor + 1, 340) * divisor
    values = np.array([*(multiples[:, None] + [-1, 0, 1]).flat, 0, 2**31, 2**32 - 2, 2**32 - 1]).astype("uint32")
    out = device.empty((2, 1024), "uint32")
    function = kernel("values, out, divisor", "d = tl.load(divisor)\n" + BOTH.format(dividends="tl.load(values + at)"))
    ptx = function[(1,)](device.array(values), out, device.array([divisor], "uint32")).asm["ptx"]
    np.testing.assert_array_equal(out, np.divmod(values, np.uint32(divisor)))
    assert ptx.count("div.u32") == 1


@pytest.mark.devices("sim", "cuda")
@pytest.mark.parametrize(
    ("start", "divisor", "is_short"),
    [
        (0, 7, True),
        (2**31 - 1024, 7, True),
        (2**31 - 1023, 7, False),
        (2**32, 7, False),
        (-5, 7, False),
        (0, 2**32 + 7, False),
    ],
)
def test_a_division_of_64_bits_takes_32_only_if_the_launch_shows_that_they_do(device, start, divisor, is_short):
    out = device.empty((2, 1024), "int64")
    function = kernel("out, start: tl.int64, d: tl.int64", BOTH.format(dividends="start + at"))
    ptx = function[(1,)](out, start, divisor).asm["ptx"]
    values = start + np.arange(1024)
    np.testing.assert_array_equal(out, [(values - np.fmod(values, divisor)) // divisor, np.fmod(values, divisor)])
    assert ("div.u64" not in ptx and "div.s64" not in ptx) == is_short


def test_remainders_of_floats_are_exact_beside_multiples_and_halves(device):
    generator = np.random.default_rng(0)
    y = np.ldexp(generator.uniform(-2, 2, 8192), generator.integers(-149, 100, 8192)).astype("float32")
    times = np.floor(np.exp2(generator.uniform(-2, 23, 8192))) + generator.choice([0, 0.5], 8192)
    x = ((y * times).astype("float32").view("int32") + generator.integers(-1, 2, 8192, "int32")).view("float32")
    specials = np.array([0, -0.0, 1, 3e38, -1e-45, np.inf, np.nan, 1e38], "float32")
    x[:64], y[:64] = np.repeat(specials, 8), np.tile(specials, 8)
    out = device.empty(8192)
    body = "at = tl.program_id(0) * 512 + tl.arange(0, 512)\ntl.store(out + at, tl.load(x + at) % tl.load(y + at))"
    kernel("x, y, out", body)[(16,)](device.array(x), device.array(y), out)
    with np.errstate(invalid="ignore"):
        expected = np.fmod(x, y)
    np.testing.assert_array_equal(out, expected)
    assert (np.signbit(np.asarray(out)) == np.signbit(expected))[~np.isnan(expected)].all()
