"""Properties of the PTX that decide speed, and that no result would show."""

import importlib
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from language.kernels import kernel

import tilec
from tilec.profile.compiled import remarks_of
from tilec.tools.tensor_descriptor import TensorDescriptor

WORKLOADS = Path(__file__).parents[2] / "benchmarks" / "workloads"

ADD = """
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)
"""


def aligned(dtype, shape=(64,), offset=0):
    raw = np.zeros(int(np.prod(shape)) * np.dtype(dtype).itemsize + 512, "uint8")
    start = -raw.ctypes.data % 256 + offset
    return raw[start : start + raw.size - 512].view(dtype).reshape(shape)


def compiled(function, *args, arch="sm_90", **options):
    with tilec.using_device("sim", arch):
        return function.warmup(*args, grid=(1,), **options)


def remarks(result, topic):
    return [message for _, _, kind, message in remarks_of(result.build) if kind == topic]


def global_accesses(result):
    return set(re.findall(r"(?:ld|st)\.global(\S*)", result.asm["ptx"]))


@pytest.fixture(scope="module")
def matrices():
    pytest.importorskip("torch")
    sys.path.insert(0, str(WORKLOADS))
    try:
        return importlib.import_module("matrices")
    finally:
        sys.path.remove(str(WORKLOADS))


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_aligned_accesses_move_128_bits(dtype):
    x = aligned(dtype)
    assert global_accesses(compiled(kernel("a, b, out, n", ADD), x, x, x, 4096)) == {".v4.b32"}


@pytest.mark.parametrize(
    ("offset", "n", "reason"), [(0, 4095, "the mask may change"), (4, 4096, "not known to be a multiple")]
)
def test_accesses_are_narrow_where_nothing_proves_otherwise(offset, n, reason):
    x = aligned("float32", offset=offset)
    result = compiled(kernel("a, b, out, n", ADD), x, x, x, n)
    assert global_accesses(result) == {".b32"}
    assert all(reason in message for message in remarks(result, "vector-width"))


@pytest.mark.parametrize("num_warps", [1, 4, 32])
def test_the_block_size_is_declared(num_warps):
    x = aligned("float32")
    ptx = compiled(kernel("a, b, out, n", ADD), x, x, x, 4096, num_warps=num_warps).asm["ptx"]
    assert f".reqntid {32 * num_warps}\n" in ptx


@tilec.jit
def exponential(x):
    return tilec.language.exp2(x)  # computes


@tilec.jit
def located(source, target):
    x = tilec.language.load(source)  # loads
    y = exponential(x)
    tilec.language.store(target, y)  # stores


def test_each_instruction_is_located_at_the_line_that_asked_for_it():
    ptx = compiled(located, aligned("float32"), aligned("float32")).asm["ptx"]
    files = dict(re.findall(r'\.file (\d+) "(.*)"', ptx))
    for instruction, comment in [("ld.global", "# loads"), ("ex2.approx", "# computes"), ("st.global", "# stores")]:
        file, line = re.findall(r"\.loc (\d+) (\d+)", ptx[: ptx.index(instruction)])[-1]
        assert Path(files[file]).read_text().splitlines()[int(line) - 1].endswith(comment)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("num_warps", [4, 8])
def test_a_transpose_has_wide_accesses_and_no_bank_conflicts(dtype, num_warps):
    body = """
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        tl.store(out + at, tl.trans(tl.load(x + at)))
    """
    result = compiled(kernel("x, out", body), aligned(dtype), aligned(dtype), num_warps=num_warps)
    assert global_accesses(result) <= {".v4.b32", ".v2.b64"}
    assert remarks(result, "layout-conversion")
    assert not remarks(result, "bank-conflicts")


@pytest.mark.parametrize(("num_warps", "barriers"), [(1, 0), (8, 2)])
def test_two_reductions_cost_a_barrier_each_and_only_across_warps(num_warps, barriers):
    body = """
        row = tl.load(x + tl.arange(0, 1024))
        weights = tl.exp(row - tl.max(row))
        tl.store(out + tl.arange(0, 1024), weights / tl.sum(weights))
    """
    ptx = compiled(kernel("x, out", body), aligned("float32"), aligned("float32"), num_warps=num_warps).asm["ptx"]
    assert "shfl.sync.bfly" in ptx
    assert ptx.count("bar.sync") == barriers


@pytest.mark.parametrize(("index", "barriers"), [("i", 0), ("1023 - i", 1)])
def test_a_load_waits_for_a_store_only_if_another_thread_made_it(index, barriers):
    body = f"""
        i = tl.arange(0, 1024)
        tl.store(x + i, i)
        tl.store(out + i, tl.load(x + ({index})))
    """
    assert compiled(kernel("x, out", body), aligned("int32"), aligned("int32")).asm["ptx"].count("bar.sync") == barriers


def test_a_short_libdevice_function_is_inlined():
    function = kernel("x", "tl.store(x, libdevice.tanh(tl.load(x)))")
    assert "call" not in compiled(function, aligned("float32")).asm["ptx"].split(".entry")[1]


def benchmark_kernel(matrices, name, arch="sm_90"):
    half, tiles = aligned("float16", (256, 256)), (4096, 4096, 4096, 128, 256, 64)
    descriptors = [TensorDescriptor(half, [256, 256], [256, 1], box) for box in ([128, 64], [256, 64], [128, 256])]
    function, args, stages = {
        "matmul": (matrices.matmul_kernel, (half, half, half, *tiles), 3),
        "matmul_tma": (matrices.matmul_tma_kernel, (*descriptors, *tiles), 3),
        "split_k": (matrices.split_k_kernel, (*[aligned("int8")] * 2, aligned("int32"), 2048, 32768, *[128] * 3, 2), 4),
        "attention": (matrices.attention_kernel, (half, half, half, half, 4096, 0.1, 128, 128, 128), 3),
    }[name]
    return compiled(function, *args, arch=arch, num_warps=8, num_stages=stages if arch == "sm_90" else 2)


@pytest.mark.parametrize("name", ["matmul", "matmul_tma", "split_k", "attention"])
def test_the_benchmark_kernels_neither_spill_nor_serialise_wgmma(matrices, name):
    result = benchmark_kernel(matrices, name)
    assert "wgmma.mma_async" in result.asm["ptx"]
    assert "cp.async.bulk.tensor" in result.asm["ptx"]
    log = result._executable.to_cubin().log
    assert "registers" in log
    assert result.n_spills == 0
    assert "C75" not in log  # The assembler's notes on wgmma that it serialised, or had to wait for.


@pytest.mark.parametrize("arch", ["sm_80", "sm_86", "sm_89", "sm_100", "sm_120"])
def test_other_architectures_use_mma_sync_and_assemble(matrices, arch):
    result = benchmark_kernel(matrices, "split_k", arch)
    assert "mma.sync" in result.asm["ptx"]
    assert "ldmatrix" in result.asm["ptx"]
    assert result.asm["cubin"].startswith(b"\x7fELF")


def test_a_ring_that_does_not_fit_is_refused_with_both_numbers(matrices):
    half = aligned("float16")
    with pytest.raises(tilec.OutOfResources) as raised:
        compiled(matrices.matmul_kernel, half, half, half, 4096, 4096, 4096, 128, 256, 64, num_warps=8, num_stages=5)
    assert raised.value.required >= 5 * (128 + 256) * 64 * 2
    assert raised.value.limit == 227 * 1024


def test_a_loop_that_cannot_be_pipelined_says_why():
    body = """
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        for _ in range(n):
            tile = tl.load(x + at)
            tl.store(x + at, tl.dot(tile, tile))
    """
    (message,) = remarks(compiled(kernel("x, n", body), aligned("float16"), 5), "pipeline")
    assert message.startswith("not pipelined: it must stay in order")


@pytest.mark.parametrize(
    ("result", "shuffles"), [("tl.store(out + i, sums)", 30), ("tl.store(at, x / sums[:, None])", 128)]
)
def test_a_reduction_that_is_not_broadcast_back_is_shared_out_among_the_lanes(result, shuffles):
    body = (
        "i = tl.arange(0, 256)\nat = out + i[:, None] * 64 + tl.arange(0, 64)\nx = tl.load(at)\nsums = tl.sum(x, 1)\n"
    )
    ptx = compiled(kernel("out", body + result), aligned("float32")).asm["ptx"]
    assert ptx.count("shfl.sync") == shuffles and "st.shared" not in ptx


def test_scalar_stores_need_no_barrier_between_them():
    body = "for i in range(n):\n    tl.store(out + 2 * i, i)\n    tl.store(out + 2 * i + 1, n)"
    assert "bar.sync" not in compiled(kernel("out, n", body), aligned("int32"), 7).asm["ptx"]
