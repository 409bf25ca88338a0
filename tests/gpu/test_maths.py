"""The accuracy of the maths functions that the back end spells out itself."""

import math

import numpy as np
import pytest
from language.kernels import kernel

pytestmark = pytest.mark.devices("sim", "cuda")

SPECIALS = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e-45, 1e-39, 3.4e38, -3.4e38, 65536.0, np.pi, np.pi / 2]


def inputs(seed):
    """Bit patterns of every magnitude, numbers near the origin, and the special cases."""
    generator = np.random.default_rng(seed)
    patterns = generator.integers(0, 1 << 32, 1 << 15, "uint32").view("float32")
    ordinary = generator.standard_normal((1 << 15) - len(SPECIALS)) * 3
    return np.concatenate([patterns, np.array([*ordinary, *SPECIALS], "float32")])


def apply(device, expression, x, y):
    body = f"""
        i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        x, y = tl.load(xs + i), tl.load(ys + i)
        tl.store(out + i, {expression})
    """
    out = device.empty(x.size)
    kernel("xs, ys, out", body)[(x.size // 1024,)](device.array(x), device.array(y), out)
    return out


@pytest.mark.parametrize(
    ("name", "reference", "ulps"),
    [
        ("log", np.log, 1),
        ("log2", np.log2, 1),
        ("sin", np.sin, 2),
        ("cos", np.cos, 2),
        ("erf", np.vectorize(math.erf), 2),
    ],
)
def test_within_the_error_that_libdevice_documents(device, name, reference, ulps):
    x = inputs(0)
    got = apply(device, f"tl.{name}(x)", x, x)
    with np.errstate(all="ignore"):
        exact = reference(x.astype("float64"))
    finite = np.isfinite(exact)
    np.testing.assert_array_equal(got[~finite], exact[~finite])
    np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(exact[finite]))
    assert (abs(got[finite] - exact[finite]) / np.spacing(abs(exact[finite]).astype("float32"))).max() <= ulps


def test_the_remainder_is_exact(device):
    x, y = inputs(1), np.roll(inputs(2), 3)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(apply(device, "x % y", x, y), np.fmod(x, y))
