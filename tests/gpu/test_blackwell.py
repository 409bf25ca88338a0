"""Tensor memory and block scales: the code that tilec makes for them, and when it is used."""

import re

import numpy as np
import pytest
from gpu.selftest_cases import ptx_of
from sim.forms import uncalibrated_forms

import tilec
import tilec.language as tl
from tilec.selftest import cases

ALL = list(cases.all_cases())


def scaled(number_format, group):
    return next(case for case in ALL if case.scalars[1:3] == [number_format, group])


@pytest.mark.parametrize("arch", ["sm_100", "sm_120"])
@pytest.mark.parametrize("case", [*ALL[:192:7], *ALL[192:216:3], *ALL[216:236], *ALL[-8:]], ids=str)
def test_results_agree_with_the_cpu_by_calibrated_forms_alone(case, arch):
    with tilec.using_device("cpu"):
        expected = case.result()
    try:
        with tilec.using_device("sim", arch):
            actual = case.result()
    except tilec.OutOfResources:
        pytest.skip("too large for this GPU")
    np.testing.assert_allclose(actual, expected, rtol=0, atol=case.tolerance)
    assert not uncalibrated_forms()


def test_a_matmul_keeps_its_sum_in_tensor_memory_and_its_loop_has_no_barrier():
    ptx = ptx_of(cases.matmul("float16", "rc", (256, 256, 256), (128, 128, 64), 4, 3), "sm_100")
    steps = re.findall(r"tcgen05\.(ld|st|mma|commit|dealloc)\b", ptx)
    assert steps == ["st", "st", *["mma"] * 4, "commit", "ld", "ld", "dealloc"]
    assert (
        "bar.sync"
        not in ptx[ptx.rindex("mbarrier.try_wait", 0, ptx.index("tcgen05.mma")) : ptx.index("tcgen05.commit")]
    )


def test_attention_reads_its_weights_from_tensor_memory():
    ptx = ptx_of(cases.attention("float16", 1, 256, 64, (128, 64), 4), "sm_100")
    assert len(re.findall(r"tcgen05\.mma\S+ \[[^]]+\], \[", ptx)) == 4


@pytest.mark.parametrize(
    ("number_format", "group", "arch", "instruction"),
    [
        ("e4m3", 32, "sm_100", "tcgen05.mma.*mxf8f6f4"),
        ("e2m1", 16, "sm_100", "tcgen05.mma.*mxf4.block_scale"),
        ("e2m1", 8, "sm_103", "tcgen05.mma.*mxf4nvf4"),
        ("e5m2", 32, "sm_120", "m16n8k32.*mxf8f6f4"),
        ("e2m1", 16, "sm_120", "m16n8k64.*2X.*ue8m0"),
        ("e2m1", 8, "sm_121", "m16n8k64.*4X.*ue4m3"),
    ],
)
def test_scaled_operands_are_not_widened(number_format, group, arch, instruction):
    ptx = ptx_of(scaled(number_format, group), arch)
    assert re.search(instruction, ptx) and "bf16" not in ptx


@pytest.mark.parametrize("arch", ["sm_100", "sm_120"])
def test_the_new_paths_can_be_turned_off(arch, monkeypatch):
    monkeypatch.setenv("TILEC_BLACKWELL", "0")
    ptx = ptx_of(scaled("e4m3", 32), arch)
    assert "tcgen05" not in ptx and "block_scale" not in ptx and "mma.sync" in ptx


def test_so_can_the_gathering_of_rows(monkeypatch):
    assert re.search("(?s)gather4.*scatter4", ptx_of(ALL[-1], "sm_100"))
    monkeypatch.setenv("TILEC_BLACKWELL", "0")
    assert "gather4" not in ptx_of(ALL[-1], "sm_100")


@pytest.mark.parametrize(
    ("arch", "instruction"), [("sm_100", "tcgen05.mma.*mxf8f6f4"), ("sm_120", "m16n8k32.*mxf8f6f4"), ("sm_80", "bf16")]
)
def test_fp4_beside_fp8_uses_the_block_scaled_instruction_where_there_is_one(arch, instruction):
    @tilec.jit
    def mixed(a, b, scales, c):
        m, k = tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :]
        left, right = tl.load(a + m * 128 + k), tl.load(b + m * 64 + tl.arange(0, 64))
        factors = tl.load(scales + m * 4 + tl.arange(0, 4))
        tl.store(c + m * 128 + k, tl.dot_scaled(left, factors, "e5m2", right.T, factors, "e2m1"))

    random = np.random.default_rng(0)
    left, codes = random.integers(-3, 4, (128, 128)), random.integers(0, 16, (128, 128), np.uint8)
    scales, c = random.integers(126, 129, (128, 4), np.uint8), np.zeros((128, 128), np.float32)
    a = (left.astype(np.float16).view(np.uint16) >> 8).astype(np.uint8)
    with tilec.using_device("sim", arch):
        kernel = mixed[(1,)](a, codes[:, ::2] | codes[:, 1::2] << 4, scales, c)
    right = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * np.where(codes & 8, -1, 1)
    factors = 2.0 ** (scales.repeat(32, 1) - 127.0)
    assert np.array_equal(c, (left * factors) @ (right * factors).T)
    assert re.search(instruction, kernel.asm["ptx"]) and not uncalibrated_forms()
