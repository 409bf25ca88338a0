"""Rows too long for the registers, which become loops over parts."""

import numpy as np
import pytest
from language.kernels import kernel

import tilec

LENGTH = 8192
LOAD = "i = tl.arange(0, 8192)\nrow = tl.load(x + i, i < n, 0)\n"


def run(device, body, n=LENGTH - 37, in_place=False):
    """Returns the row as the kernel loads it, and the output."""
    values = np.random.default_rng(0).integers(-50, 50, LENGTH, np.int32)
    x = device.array(values)
    out = x if in_place else device.zeros(2 * LENGTH, "int32")
    kernel("x, out, n", body)[(1,)](x, out, n, num_warps=1)
    return np.where(np.arange(LENGTH) < n, values, 0), out


def passes_of(body):
    """How often the row is loaded, in parts of 16 vectors for each thread, or None if there is no loop."""
    with tilec.using_device("sim", "sm_90"):
        buffers = [np.zeros(size, "int32") for size in (LENGTH, 2 * LENGTH)]
        ptx = kernel("x, out, n", body).warmup(*buffers, 16, num_warps=1, grid=(1,)).asm["ptx"]
    return ptx.count("ld.global.v4") / 16 if "$L_loop" in ptx else None


@pytest.mark.parametrize("n", [0, 1, 2049, LENGTH - 37, LENGTH])
def test_a_row_is_reduced_and_then_used_again(device, n):
    body = "top, where = tl.max(row, 0, return_indices=True)\n"
    body += "tl.store(out + i, row * tl.sum(row * row) - top + where, i < n)"
    row, out = run(device, LOAD + body, n)
    assert np.array_equal(out[:n], (row * (row * row).sum() - row.max() + row.argmax())[:n]) and not out[n:].any()


@pytest.mark.parametrize(
    ("body", "passes"),
    [
        ("tl.store(out, tl.sum(row) + 1)\ntl.store(out + 1, tl.max(row * n))", 1),
        ("tl.store(out + i, row)\ntl.store(out + n * 512 + i, -row)", 2),
        ("tl.store(out + i, row - tl.sum(row - tl.max(row)))", None),
    ],
)
def test_what_is_independent_shares_a_pass(body, passes):
    assert passes_of(LOAD + body) == passes


def test_a_row_that_is_overwritten_is_not_loaded_again(device):
    row, out = run(device, LOAD + "tl.store(out + 8191 - i, row + tl.sum(row))", in_place=True)
    assert np.array_equal(out[::-1], row + row.sum())


def test_a_store_does_not_pass_a_return(device):
    row, out = run(
        device, LOAD + "total = tl.sum(row)\nif n > 5:\n    return\ntl.store(out + i, row)\ntl.store(x, total)"
    )
    assert row.any() and not out.any()


def test_several_rows_with_one_row_of_weights(device):
    body = """
    r, i = tl.arange(0, 4)[:, None], tl.arange(0, 2048)[None, :]
    rows = tl.load(x + r * 2048 + i) * tl.load(x + i)
    tl.store(out + r * 2048 + i, rows - tl.min(rows, 1, keep_dims=True))
    """
    row, out = run(device, body, LENGTH)
    rows = row.reshape(4, -1) * row[:2048]
    assert np.array_equal(out[:LENGTH].reshape(4, -1), rows - rows.min(1, keepdims=True))
    assert passes_of(body)
