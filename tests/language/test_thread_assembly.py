"""Inline assembly that asks which thread or block runs it, with which libraries signal between GPUs."""

import numpy as np
import pytest
from language.kernels import define, random

import tilec

HELPERS = """
    @triton.jit
    def special(NAME: tl.constexpr):
        return tl.inline_asm_elementwise("mov.u32 $0, %" + NAME + ";", "=r", [], tl.int32, True, 1)

    @triton.jit
    def add_one(pointers):
        tl.inline_asm_elementwise("atom.global.add.u32 $0, [$1], 1;", "=r,l", [pointers], tl.int32, False, 1)

    @triton.jit
    def run(TEXT: tl.constexpr):
        tl.inline_asm_elementwise(TEXT, "=r", [], tl.int32, False, 1)
"""


def with_helpers(source):
    return define(HELPERS + source)["function"]


@pytest.mark.parametrize("num_warps", [1, 4])
def test_a_few_threads_signal(device, num_warps):
    function = with_helpers("""
    @triton.jit
    def function(x, places, counts):
        i = tl.arange(0, 512)
        tl.store(x + i, i)
        targets = counts + tl.load(places + tl.arange(0, 8))
        if special("tid.x") < 8:
            add_one(targets)
            add_one(counts + 8 + tl.load(places + 7 - tl.arange(0, 8)))
        run("bar.sync 0;")
        tl.store(x + 512 + i, tl.load(x + 511 - i))
    """)
    x, counts = device.empty(1024, "int32"), device.zeros(16, "int32")
    function[(1,)](x, device.array(np.arange(8)[::-1], "int32"), counts, num_warps=num_warps)
    assert counts.tolist() == [1] * 16 and x.tolist() == [*range(512), *range(511, -1, -1)]


@pytest.mark.devices("sim", "cuda")
def test_a_poll_that_sleeps_has_no_barrier_for_warps_to_miss(device):
    function = with_helpers("""
    @triton.jit
    def function(flag, x, out):
        i = tl.arange(0, 512)
        if tl.program_id(0) == 1:
            tl.store(x + i, i)
            tl.atomic_xchg(flag, 1)
        else:
            while tl.load(flag, volatile=True) == 0:
                run("nanosleep.u32 20;")
            tl.store(out, tl.sum(tl.load(x + i, cache_modifier=".cg")))
    """)
    out = device.empty(1, "int32")
    ptx = function[(2,)](device.zeros(1, "int32"), device.zeros(512, "int32"), out).asm["ptx"]
    assert out[0] == 511 * 256
    assert "bar.sync" not in ptx[ptx.index("ld.volatile") : ptx.index("nanosleep")]


def test_a_snippet_knows_its_block(device):
    function = with_helpers("""
    @triton.jit
    def function(out):
        block = special("ctaid.y") * special("nctaid.x") + special("ctaid.x")
        tl.store(out + tl.program_id(1) * 3 + tl.program_id(0), block)
    """)
    out = device.empty(6, "int32")
    function[(3, 2)](out)
    assert out.tolist() == list(range(6))


def test_threads_share_work_out_where_there_are_threads(device):
    function = with_helpers("""
    @triton.jit
    def function(counts, n):
        for i in range(special("tid.x"), n, special("ntid.x")):
            add_one(counts + tl.load(counts + n) + i)
    """)
    counts = device.zeros(301, "int32")
    if device.name == "cpu":
        with pytest.raises(tilec.CompilationError, match="the CPU executor has no threads"):
            function[(1,)](counts, 300)
    else:
        function[(1,)](counts, 300)
        assert counts.tolist() == [1] * 300 + [0]


@pytest.mark.devices("sim", "cuda")
def test_a_kernel_that_counts_its_threads_gets_no_more(device):
    function = with_helpers("""
    @triton.jit
    def function(a, out, depth):
        rows, i = tl.make_tensor_descriptor(a, [128, 512], [512, 1], [128, 64]), tl.arange(0, 128)
        acc = tl.zeros((128, 128), tl.float32)
        for k in tl.range(0, depth, 64, warp_specialize=True):
            tile = rows.load([0, k])
            acc = tl.dot(tile, tile.T, acc)
        tl.store(out + i[:, None] * 128 + i, acc + special("ntid.x"))
    """)
    a, out = random((128, 512), "float16", -2, 2), device.empty((128, 128))
    function[(1,)](device.array(a), out, 512, num_warps=8, num_stages=4)
    np.testing.assert_array_equal(out, a.astype("float32") @ a.T + 256)
