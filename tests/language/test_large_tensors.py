"""A launch on a tensor of 2**31 elements or more computes its indices in 64 bits. Only a few pages are ever touched."""

import numpy as np
import pytest
from language.kernels import kernel

import tilec

pytestmark = pytest.mark.devices("cpu", "sim")

STRIDE = 2**30


@pytest.fixture
def table():
    rows = np.zeros((5, STRIDE), "int8")
    rows[:, :64] = np.arange(1, 6)[:, None]
    return rows


@pytest.mark.parametrize(
    "load",
    [
        "tl.load(x + row * stride + i)",
        "tl.load(x + row * stride + i, row * stride + i < total)",
        "tl.load(x + tl.load(rows + row) * stride + i)",
        "tl.load(x + (row * stride + i) // stride * stride + (row * stride + i) % stride)",
        "tl.load(x + (row << 30) + i)",
        "tl.load(x + (row * stride).to(tl.int64) + i)",
        "tl.load(tl.make_block_ptr(x + row * stride, [64], [1], [0], [64], [0]))",
        "tl.load(tl.make_block_ptr(x, [5, 64], [stride, 1], [row, 0], [1, 64], [1, 0])).reshape(64)",
    ],
)
def test_offsets_do_not_wrap(device, table, load):
    body = f"row, i = tl.program_id(0), tl.arange(0, 64)\ntl.store(out + row * 64 + i, {load})"
    out = device.empty((5, 64), "int8")
    kernel("x, rows, out, stride, total", body)[(5,)](table, np.arange(5, dtype="int32"), out, STRIDE, table.size)
    np.testing.assert_array_equal(out, table[:, :64])


def test_an_offset_that_a_loop_carries_does_not_wrap(device, table):
    body = """
        at, total = tl.arange(0, 64), tl.zeros((64,), tl.int32)
        for _ in range(5):
            total += tl.load(x + at)
            at += stride
        tl.store(out + tl.arange(0, 64), total)
    """
    out = device.empty(64, "int32")
    kernel("x, out, stride", body)[(1,)](table, out, STRIDE)
    assert (out == 15).all()


@pytest.mark.parametrize(
    "offset", ["row.to(tl.uint32) * stride.to(tl.uint32)", "(row.to(tl.int64) * stride).to(tl.int32)"]
)
def test_unsigned_arithmetic_and_narrowing_keep_their_width(device, table, offset):
    out = device.empty(1, "int8")
    kernel("x, out, row, stride", f"tl.store(out, tl.load(x + {offset}))")[(1,)](table, out, 4, STRIDE)
    assert out[0] == 1


def test_a_small_view_of_a_large_tensor_compiles_as_any_other(table):
    function = kernel("x, stride", "tl.store(x + tl.program_id(0) * stride, 1)")
    with tilec.using_device("sim"):
        views = [table[0], np.zeros(64, "int8"), table]
        small_view, small, large = (function.warmup(x, STRIDE, grid=(1,)).asm["tile"] for x in views)
    assert small_view == small != large


def test_the_sanitizer_reports_the_overflow_and_gives_the_right_result(table):
    out = np.zeros(5, "int8")
    function = kernel("x, out, stride", "tl.store(out + tl.program_id(0), tl.load(x + tl.program_id(0) * stride))")
    with tilec.check(raises=False) as report:
        function[(5,)](table, out, STRIDE)
    assert [finding.kind for finding in report.findings] == ["index-overflow"]
    assert out.tolist() == [1, 2, 3, 4, 5]
