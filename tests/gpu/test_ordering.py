"""A program sees its own accesses in order, whichever threads make them."""

import numpy as np
import pytest
from language.kernels import kernel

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


WRAPPED = """
    i = tl.arange(0, 512)
    tl.store(out + i, tl.load(table + 1024 + ((top // (step - 3)) * 512 + i) % n))
"""


def test_an_index_that_wraps_is_loaded_as_vectors(device):
    table, out = device.array(np.arange(2048), "float32"), device.empty(512)
    result = kernel("table, out, top, step, n", WRAPPED)[(1,)](table, out, 6, 5, 48)
    np.testing.assert_array_equal(out, 1024 + (3 * 512 + np.arange(512)) % 48)
    assert "ld.global.v4" in result.asm["ptx"]


@pytest.mark.devices("sim")
def test_a_wrongly_presumed_sign_stops_the_kernel_at_its_line(device):
    table, out = device.array(np.arange(2048), "float32"), device.empty(512)
    with pytest.raises(tilec.TritonError, match="% n"):
        kernel("table, out, top, step, n", WRAPPED)[(1,)](table, out, 2, 2, 48)
