"""Whatever fits in shared memory under Triton fits here."""

import numpy as np
import pytest
from gpu.test_code_generation import aligned, compiled
from language.kernels import check, kernel, random

import tilec

LOOP = """
    s, k = tl.arange(0, 128), tl.arange(0, BK)
    acc = tl.zeros((128, 128), tl.float32)
    for done in range(0, K, BK):
        left = tl.load(a + s[:, None] * K + (done + k)[None, :])
        right = tl.load(b + (done + k)[:, None] * 128 + s[None, :])
        if not SKIPS or done != BK:
            acc += tl.dot(left, right)
    tl.store(c + s[:, None] * 128 + s[None, :], acc)
"""
PARAMETERS = "a, b, c, K, BK: tl.constexpr, SKIPS: tl.constexpr"


def test_a_ring_that_triton_would_not_make_shrinks_until_it_fits(device):
    a, b = (device.array(random(shape, "float16", -2, 2)) for shape in [(128, 512), (512, 128)])
    c = device.empty((128, 128))
    kernel(PARAMETERS, LOOP)[(1,)](a, b, c, 512, 128, True, num_warps=8, num_stages=8)
    np.testing.assert_array_equal(c, a * (np.arange(512) // 128 != 1) @ b.astype("f4"))


def test_a_config_that_cannot_fit_under_triton_is_refused_at_its_line():
    with pytest.raises(tilec.OutOfResources) as caught:
        compiled(
            kernel(PARAMETERS, LOOP), *map(aligned, ["float16", "float16", "float32"]), 512, 128, False, num_stages=8
        )
    assert caught.value.line in (6, 7)
    assert "in the kernel kernel with BK=128, SKIPS=False, for sm_90 with num_warps=4, num_stages=8" in str(
        caught.value
    )


@pytest.mark.parametrize(("precision", "depth"), [("tf32x3", 128), ("tf32", 256)])
def test_operands_that_do_not_fit_together_take_turns(device, precision, depth):
    if 128 * depth * 4 > tilec.driver.active.utils.get_device_properties(0)["max_shared_mem"]:
        pytest.skip("one operand alone is too large for this GPU, under Triton too")
    inputs = {"a": random((128, depth), "float32", -3, 3), "b": random((depth, 128), "float32", -3, 3)}
    check(device, {f"tl.dot(a, b, input_precision='{precision}')": inputs["a"] @ inputs["b"]}, inputs, num_warps=8)


@pytest.mark.parametrize(("shape", "axis"), [((1024, 64), 1), ((1024, 64), 0), ((65536,), 0)])
def test_a_gather_larger_than_shared_memory_goes_in_rounds(device, shape, axis):
    x, at = random(shape), random(shape, "int32", 0, shape[axis] - 1)
    check(device, {f"tl.gather(x, at, {axis})": np.take_along_axis(x, at, axis)}, {"x": x, "at": at}, num_warps=32)
