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
from tilec.selftest import cases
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


def lanes_of_load(result):
    """For each bit of the lane's number, the axis and the bit of it that it stands for."""
    (line,) = (line for line in result.asm["layout"].splitlines() if "= load" in line)
    return re.search(r"lanes\[(.*?)\]", line)[1]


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
    ("offset", "mask", "reason"), [(0, "i != n", "the mask may change"), (4, "i < n", "not known to be a multiple")]
)
def test_accesses_are_narrow_where_nothing_proves_otherwise(offset, mask, reason):
    x = aligned("float32", offset=offset)
    result = compiled(kernel("a, b, out, n", ADD.replace("i < n", mask)), x, x, x, 4096)
    assert global_accesses(result) == {".b32"}
    assert all(reason in message for message in remarks(result, "vector-width"))


@pytest.mark.parametrize("index", ["tl.program_id(0)", "tl.program_id(0).to(tl.int64)"])
def test_only_the_vector_in_which_a_mask_ends_is_taken_apart(index):
    x = aligned("float16")
    result = compiled(kernel("a, b, out, n", ADD.replace("tl.program_id(0)", index)), x, x, x, 4095)
    assert global_accesses(result) == {".v4.b32", ".b16"}
    assert remarks(result, "vector-width") == ["128-bit accesses"] * 3


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_division_by_a_constant_is_a_multiplication(dtype):
    result = compiled(kernel("x", "tl.store(x, tl.load(x) // 12 + tl.load(x) % 16)"), aligned(dtype))
    assert "mul.hi" in result.asm["ptx"] and not re.search(r"\b(div|rem)\.", result.asm["ptx"])


def test_the_offsets_that_differ_in_every_register_are_added_last():
    body = """
        rows, columns = tl.arange(0, 128)[:, None], tl.arange(0, 32)[None, :]
        tl.store(out, tl.sum(tl.load(x + columns * far + rows * near + rows // 8 * gap + tl.program_id(0) * gap)))
    """
    result = compiled(kernel("x, out, far, near, gap", body), *[aligned("float32")] * 2, 1024, 3, 5)
    assert result.asm["ptx"].count("mad.wide") <= 32 + 3  # A thread has 32 elements.


@pytest.mark.parametrize("block", ["tl.program_id(0)", "(tl.program_id(0) - 3)"])
def test_a_tile_of_64_bit_indices_is_compared_in_32_bits(block):
    body = f"""
        i = {block}.to(tl.int64) * 64 + tl.arange(0, 64)
        tl.store(out + tl.arange(0, 4096).reshape(64, 64), i[:, None] >= i[None, :])
    """
    ptx = compiled(kernel("out", body), aligned("float32")).asm["ptx"]
    assert "setp.lt.s32" in ptx and "setp.lt.s64" not in ptx


def test_64_bit_indices_of_either_sign_meet_any_bound(device):
    body = """
        i = tl.load(cases + 2 * tl.program_id(0)).to(tl.int64) * 1024 + tl.arange(0, 1024)
        bound = tl.load(cases + 2 * tl.program_id(0) + 1).to(tl.int64) * 100
        tl.store(out + tl.program_id(0), tl.sum((i < bound).to(tl.int32)))
    """
    edges = [-(2**31), -(2**20) - 1, -11, -1, 0, 1, 11, 2**20 + 1, 2**31 - 1]
    pairs = np.array([(first, bound) for first in edges for bound in edges])
    out = device.empty(len(pairs), "int32")
    kernel("cases, out", body)[(len(pairs),)](device.array(pairs, "int32"), out, num_warps=1)
    np.testing.assert_array_equal(out, np.clip(pairs[:, 1] * 100 - pairs[:, 0] * 1024, 0, 1024))


@pytest.mark.parametrize("num_warps", [1, 4])
def test_16_bit_floats_are_added_to_memory_in_pairs(device, num_warps):
    body = """
        i = tl.arange(0, 64)
        tl.atomic_add(out + i, tl.sum(tl.load(x + i[:, None] * 32 + tl.arange(0, 32)), 1).to(tl.float16), sem="relaxed")
    """
    x, out = np.arange(2048).reshape(64, 32) % 7, device.zeros(64, "float16")
    result = kernel("x, out", body)[(3,)](device.array(x, "int8"), out, num_warps=num_warps)
    np.testing.assert_array_equal(out, 3 * x.sum(1))
    assert device.name == "cpu" or not re.search(r"noftz\.f16 ", result.asm["ptx"])


def test_a_block_pointer_of_zero_padding_feeds_a_dot_as_it_is():
    body = """
        block = tl.make_block_ptr(a, [tl.load(rows), 256], [256, 1], [0, 0], [64, 64], [1, 0])
        acc = tl.zeros((64, 64), tl.float32)
        for _ in range(steps):
            tile = tl.load(block, boundary_check=(0, 1))
            acc, block = tl.dot(tile, tile.T, acc), tl.advance(block, [0, 64])
        tl.store(out, tl.sum(acc))
    """
    arguments = aligned("float16"), aligned("int32"), aligned("float32"), 4
    schedule = compiled(kernel("a, rows, out, steps", body), *arguments).asm["schedule"]
    assert "A where it was loaded, B where it was loaded" in schedule


def test_the_longer_of_two_axes_with_one_stride_is_the_contiguous_one():
    body = """
        classes, inner = tl.arange(0, 512)[:, None], tl.arange(0, 4)[None, :]
        tl.store(out + classes + inner, tl.load(x + classes + inner, inner < 1), inner < 1)
    """
    assert lanes_of_load(compiled(kernel("x, out", body), *[aligned("float32")] * 2)) == "0.0 0.1 0.2 0.3 0.4"


def test_lanes_follow_the_axis_that_is_likely_to_be_contiguous():
    body = """
        pixel, channel = tl.arange(0, 128)[:, None], tl.arange(0, 32)[None, :]
        tile = tl.load(x + pixel // width * row_stride + pixel % width + channel * channel_stride)
        tl.store(out, tl.sum(tile))
    """
    result = compiled(kernel("x, out, width, row_stride, channel_stride", body), *[aligned("float32")] * 2, 7, 9, 99)
    assert lanes_of_load(result) == "0.0 0.1 0.2 0.3 0.4"


def test_of_two_unknown_strides_the_less_aligned_is_taken_for_the_shorter():
    body = "tl.store(x, tl.sum(tl.load(x + tl.arange(0, 32)[:, None] * short + tl.arange(0, 64)[None, :] * long)))"
    result = compiled(kernel("x, short, long", body), aligned("float16"), 9, 1152)
    assert lanes_of_load(result) == "0.0 0.1 0.2 0.3 0.4"


def test_a_load_that_is_masked_off_in_every_program_is_dropped():
    body = """
        row = tl.program_id(0).to(tl.int64) * 4 + tl.arange(0, 4)[:, None]
        tl.store(x, tl.sum(tl.load(x + row * 999 + tl.arange(0, 128), row < 1)))
    """
    assert compiled(kernel("x", body), aligned("float32", offset=4)).asm["ptx"].count("ld.global") == 1


@pytest.mark.parametrize(("rows", "is_fenced"), [(4, False), (8, True)])
def test_loads_start_together_when_their_masks_outnumber_the_predicates(rows, is_fenced, monkeypatch):
    monkeypatch.setenv("TILEC_DISABLE", "batch-loads")
    body = f"""
        rows, columns = tl.arange(0, {rows})[:, None], tl.arange(0, 512)[None, :]
        inside = (rows < n - 3) & (columns < n)
        tl.store(x, tl.sum(tl.where(inside, tl.exp(tl.load(x + rows * 512 + columns, inside)), 0.0)))
    """
    assert ("pmevent" in compiled(kernel("x, n", body), aligned("float32"), 16).asm["ptx"]) == is_fenced


def test_a_small_accumulator_is_stored_in_whole_sectors():
    body = """
        at = tl.arange(0, 64)[:, None] * 32 + tl.arange(0, 32)[None, :]
        square = tl.load(x + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :])
        tl.store(out + at, tl.dot(tl.load(x + at), square).to(tl.float16))
    """
    assert global_accesses(compiled(kernel("x, out", body), aligned("float16"), aligned("float16"))) == {".v4.b32"}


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


def test_a_kernel_with_too_many_live_tiles_still_gets_every_register():
    names = [f"sum{i}" for i in range(10)]
    lines = ["at = tl.arange(0, 4096).reshape(64, 64)", f"{' = '.join(names)} = tl.zeros((64, 64), tl.float32)"]
    lines += ["for i in range(n):", "    a = tl.load(x + i * 4096 + at)"]
    lines += [f"    {name} = {name} * a + {i}" for i, name in enumerate(names)]
    lines += [f"tl.store(out + {i * 4096} + at, {name})" for i, name in enumerate(names)]
    result = compiled(kernel("x, out, n", "\n".join(lines)), aligned("float16"), aligned("float32"), 9, num_warps=2)
    assert result.n_regs == 255


@pytest.mark.parametrize("arch", ["sm_80", "sm_86", "sm_89", "sm_103", "sm_120"])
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


@pytest.mark.parametrize(
    ("operand", "stages", "slots"),
    [("tile", 3, "3 slots"), ("tile * tile", 3, "2 slots"), ("tile * tile", 2, "2 slots")],
)
def test_a_ring_gives_up_a_slot_for_another_program_as_triton_would_but_keeps_two(operand, stages, slots):
    body = f"""
        at = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :]
        right = tl.load(x + tl.arange(0, 128)[:, None] * 16 + tl.arange(0, 16)[None, :])
        acc = tl.zeros((128, 16), tl.float32)
        for step in range(n):
            tile = tl.load(x + step * 16384 + at)
            acc = tl.dot({operand}, right, acc)
        tl.store(out + tl.arange(0, 128)[:, None] * 16 + tl.arange(0, 16)[None, :], acc)
    """
    result = compiled(kernel("x, out, n", body), aligned("float16"), aligned("float32"), 5, num_stages=stages)
    assert remarks(result, "pipeline")[0] == f"pipelined through {slots}"


@pytest.mark.parametrize(
    ("between", "is_early"),
    [("pass", True), ("tl.store(gate + n, 0.0)", False), ("if n > 9:\n            return", False)],
)
def test_a_small_tile_is_loaded_before_the_dots_unless_something_guards_it(between, is_early):
    body = f"""
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        product = tl.dot(tl.load(x + at), tl.load(x + 4096 + at))
        {between}
        tl.store(out + at, product * tl.load(gate + 2 * n + tl.arange(0, 64)))
    """
    ptx = compiled(kernel("x, gate, out, n", body), *map(aligned, ["float16", "float32", "float32"]), 5).asm["ptx"]
    assert (ptx.index("ld.global") < ptx.index("wgmma")) == is_early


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


@pytest.mark.devices("sim", "cuda")
@pytest.mark.parametrize(("rows", "warps", "most"), [(256, 16, None), (512, 32, None), (64, 4, 72)])
def test_a_sum_too_large_for_the_registers_still_assembles(device, rows, warps, most):
    case = cases.matmul("float16", "rc", (rows, 256, 48), (rows, 256, 16), warps, 2)
    a, b, c = (device.array(each.bits) for each in (*case.inputs, case.output))
    kernel = case.kernel[case.grid](a, b, c, *case.scalars, num_warps=warps, maxnreg=most)
    assert kernel.asm["cubin"] and np.array_equal(c, a.reshape(rows, -1) @ b.reshape(256, -1).T)


def test_a_block_that_nearly_fits_three_times_is_given_fewer_registers(monkeypatch):
    monkeypatch.setenv("TILEC_DISABLE", "batch-loads")
    body = "at = tl.arange(0, 2048)\ntotal = tl.zeros((2048,), tl.float32)\nfor i in range(n):\n"
    body += "    total += " + " * ".join(f"tl.load(x + (i * 12 + {j}) * 2048 + at)" for j in range(12))
    arguments = aligned("float32"), aligned("float32"), 9
    free = compiled(kernel("x, out, n", body + "\ntl.store(out + at, total)"), *arguments, num_warps=8, maxnreg=128)
    chosen = compiled(kernel("x, out, n", body + "\ntl.store(out + at, total)"), *arguments, num_warps=8)
    assert chosen.n_regs <= 80 < free.n_regs and chosen.n_spills == 0


def test_weights_packed_two_to_a_byte_are_loaded_once_and_as_vectors(device):
    body = """
    k, n = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    tl.store(out + n * 64 + k, tl.load(packed + n * pitch + k // 2) >> k % 2 * 4 & 15)
    """
    codes = np.random.default_rng(0).integers(0, 16, (64, 96), np.uint8)
    packed, out = device.array(codes[:, ::2] | codes[:, 1::2] << 4), device.empty((64, 64), "uint8")
    result = kernel("packed, out, pitch", body)[(1,)](packed, out, 48)
    assert np.array_equal(out, codes[:, :64])
    assert re.findall(r"ld\.global\S*", result.asm["ptx"]) == ["ld.global.v2.b32"] * 2


def test_a_sum_that_starts_outside_its_loop_is_converted_outside():
    body = """
    at = tl.arange(0, 4096).reshape(64, 64)
    total = tl.dot(tl.load(out + at), tl.load(out + 4096 + at), input_precision="ieee")
    for i in range(n):
        total += tl.dot(tl.load(x + i * 4096 + at), tl.load(x + (n + i) * 4096 + at))
    tl.store(out + at, total)
    """
    ptx = compiled(kernel("x, out, n", body), aligned("float16"), aligned("float32"), 9).asm["ptx"]
    before, after = ptx[: ptx.index("wgmma.mma")], ptx[ptx.index("wgmma.mma") :]
    assert "st.shared" not in before[before.rindex("$L_loop") :] + after[: after.index("bra")]


def test_taking_one_element_does_not_put_the_whole_tile_in_every_thread():
    body = """
    i = tl.arange(0, 448)
    total = tl.cumsum(tl.gather(tl.load(x + i), tl.load(order + i), 0), 0)
    tl.store(out + i, total)
    """
    result = compiled(
        kernel("x, order, out", body), aligned("float32"), aligned("int32"), aligned("float32"), num_warps=8
    )
    assert result.asm["ptx"].count(";") < 1500


def test_a_sorting_network_with_indices_keeps_one_layout(device):
    lines = ["at = tl.arange(0, 1024).reshape(8, 128)", "keys, places = tl.load(x + at), at % 128"]
    lines += ["side = tl.arange(0, 2)[None, :, None]"]
    for gap in (1, 2, 4, 8):
        for name in ("keys", "places"):
            lines += [f"pairs = {name}.reshape({512 // gap}, 2, {gap})"]
            for which, mask in (("left", "(1 - side)"), ("right", "side")):
                lines += [
                    f"{which}_{name} = tl.sum(pairs * {mask}, 1)[:, None, :].broadcast_to(pairs.shape).reshape(8, 128)"
                ]
        lines += [
            f"{name} ^= tl.where(left_keys > right_keys, left_{name} ^ right_{name}, 0)" for name in ("keys", "places")
        ]
    values = np.random.default_rng(0).integers(0, 99, (8, 128), np.int32)
    x, out = device.array(values), device.empty((8, 128), "int64")
    result = kernel("x, out", "\n".join([*lines, "tl.store(x + at, keys)", "tl.store(out + at, places)"]))[(1,)](x, out)
    assert np.array_equal(x, np.take_along_axis(values, out, 1))
    assert np.array_equal(x[:, ::16], values.reshape(8, 8, 16).min(2))
    assert result.asm["ptx"].count("bar.sync") <= 2


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_operands_with_no_alignment_are_staged_without_conflicts(dtype):
    body = """
    m, k = tl.arange(0, 128), tl.arange(0, 64)
    product = tl.dot(tl.load(a + m[:, None] * pitch + k), tl.load(b + m[:, None] * pitch + k).T)
    tl.store(out + m[:, None] * 128 + m, product)
    """
    result = compiled(kernel("a, b, out, pitch", body), aligned(dtype), aligned(dtype), aligned("float32"), 67)
    assert not remarks(result, "bank-conflicts")


def test_independent_loads_all_start_before_the_first_is_used():
    body = "at = tl.arange(0, 2048)\nfirst = tl.exp(tl.load(x + at))\ntl.store(out + at, first + tl.load(y + at))"
    ptx = compiled(kernel("x, y, out", body), *(aligned("float32") for _ in range(3))).asm["ptx"]
    assert ptx.rindex("ld.global") < ptx.index("pmevent") < ptx.index("ex2")


def test_loads_that_every_program_makes_alike_are_left_where_they_are():
    body = "at = tl.arange(0, 2048)\ntl.store(out + tl.program_id(0) * 2048 + at, tl.load(x + at) * tl.load(y + at))"
    assert "pmevent" not in compiled(kernel("x, y, out", body), *(aligned("float32") for _ in range(3))).asm["ptx"]


def test_a_mask_is_computed_once_for_the_elements_that_it_cannot_part():
    body = "at = tl.arange(0, 4096)\ntl.store(x, tl.sum(tl.where(at < n, tl.load(x + at), 0.0)))"
    counts = [compiled(kernel("x, n", body), aligned("float32"), n).asm["ptx"].count("setp.lt") for n in (32, 33)]
    assert counts[0] <= 8 < 32 <= counts[1]


def test_a_large_accumulator_is_stored_in_whole_lines():
    body = """
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        tl.store(out + at, tl.dot(tl.load(x + at), tl.load(x + 4096 + at)))
    """
    assert global_accesses(compiled(kernel("x, out", body), aligned("float16"), aligned("float32"))) == {".v4.b32"}


def test_lanes_follow_the_access_that_does_not_repeat_its_addresses():
    body = """
        at = tl.arange(0, 2048)
        tl.store(out + at * step, tl.load(x + at // 32 * step))
    """
    assert lanes_of_load(compiled(kernel("x, out, step", body), aligned("float32"), aligned("float32"), 2)).startswith(
        "0.0"
    )


@pytest.mark.parametrize(
    ("rows", "warps", "columns", "has_engine"), [(64, 4, 32, False), (64, 1, 32, True), (16, 4, 128, False)]
)
def test_the_copy_engine_takes_tiles_that_are_large_for_their_warps_unless_rows_are_few(
    rows, warps, columns, has_engine
):
    body = f"""
        m, n, k = tl.arange(0, {rows})[:, None], tl.arange(0, {columns}), tl.arange(0, 64)
        acc = tl.zeros(({rows}, {columns}), tl.float32)
        for start in range(0, depth, 64):
            acc = tl.dot(tl.load(x + m * 512 + start + k), tl.load(x + n * 512 + start + k[:, None]), acc)
        tl.store(out + m * 128 + n, acc)
    """
    result = compiled(kernel("x, out, depth", body), aligned("float16"), aligned("float32"), 512, num_warps=warps)
    assert ("cp.async.bulk" in result.asm["ptx"]) == has_engine


def test_a_hint_on_pointers_that_a_loop_carries_speaks_of_their_first_values():
    body = """
        pointers = tl.load(table).to(tl.pointer_type(tl.float16)) + tl.arange(0, 1024)
        total = tl.zeros((1024,), tl.float32)
        for _ in range(steps):
            tl.multiple_of(pointers, [16])
            total += tl.load(pointers)
            pointers += STEP
        tl.store(out + tl.arange(0, 1024), total)
    """
    function, arguments = (
        kernel("table, out, steps, STEP: tl.constexpr", body),
        (aligned("int64"), aligned("float32"), 9),
    )
    assert "ld.global.v4.b32" in compiled(function, *arguments, 1024).asm["ptx"]
    assert "ld.global.v4.b32" not in compiled(function, *arguments, 1025).asm["ptx"]


def test_bytes_that_are_widened_and_stored_stay_in_their_threads():
    body = "tl.store(out + tl.arange(0, 16384), tl.load(x + tl.arange(0, 16384)).to(tl.float32))"
    result = compiled(kernel("x, out", body), aligned("int8"), aligned("float32"))
    assert result.metadata.shared == 0 and "st.global.v4.b32" in result.asm["ptx"]


def test_one_exchange_serves_several_stages_of_a_butterfly_network():
    lines = ["values = tl.load(x + tl.arange(0, 4096))"]
    for stride in (2**bit for bit in reversed(range(12))):
        lines.append(f"low, high = values.reshape({2048 // stride}, 2, {stride}).permute(0, 2, 1).split()")
        lines.append("values = tl.join(low + high, low - high).permute(0, 2, 1).reshape(4096)")
    function = kernel("x", "\n".join([*lines, "tl.store(x + tl.arange(0, 4096), values)"]))
    ptx = compiled(function, aligned("float32")).asm["ptx"]
    assert "shfl" not in ptx and ptx.count("bar.sync") <= 6


def test_a_hint_on_what_a_branch_computes_outlasts_the_branch():
    body = """
        at = tl.arange(0, 1024)
        if n > 5:
            at = tl.where(at < n, at, 0)
            at = tl.max_contiguous(tl.multiple_of(at, 1024), 1024)
        tl.store(out + tl.arange(0, 1024), tl.load(x + at))
    """
    result = compiled(kernel("x, out, n", body), aligned("float16"), aligned("float16"), 1024)
    assert global_accesses(result) == {".v4.b32"}


@pytest.mark.parametrize("num_warps", [1, 4, 8])
def test_each_thread_searches_a_short_table_by_itself(device, num_warps):
    body = """
        i = tl.arange(0, 128)
        distances = tl.abs(tl.load(x + i)[:, None] - tl.arange(0, 16) * 10)
        tl.store(out + i, tl.argmin(distances, 1))
    """
    x, out = np.arange(128) * 37 % 170, device.empty(128, "int32")
    result = kernel("x, out", body)[(1,)](device.array(x, "int32"), out, num_warps=num_warps)
    np.testing.assert_array_equal(out, abs(x[:, None] - np.arange(16) * 10).argmin(1))
    assert device.name == "cpu" or ("shfl" in result.asm["ptx"]) == (num_warps == 8)
