"""Inline assembly on tiles, where the result depends on which thread holds which element."""

import numpy as np
import pytest
from language.kernels import define, random

import tilec

HELPERS = """
    @triton.jit
    def add(pointers, values):
        return tl.inline_asm_elementwise(
            "atom.global.add.u32 $0, [$1], $2;", "=r,l,r", [pointers, values], tl.int32, False, 1)

    @triton.jit
    def neighbour(values):
        return tl.inline_asm_elementwise("shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "=r,r", [values], tl.int32, True, 1)
"""


def with_helpers(source):
    return define(HELPERS + source)["function"]


@pytest.mark.parametrize("length", [2, 16, 128, 512])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_atomic_runs_once_for_an_element_that_is_also_broadcast(device, length, axis):
    function = with_helpers("""
    @triton.jit
    def function(x, sums, old, table, LENGTH: tl.constexpr, AXIS: tl.constexpr):
        i, j = tl.arange(0, LENGTH), tl.arange(0, 64)
        weights = tl.load(x + i)
        if AXIS == 0:
            cells, spread = table + i[:, None] * 64 + j, weights[:, None]
        else:
            cells, spread = table + j[:, None] * LENGTH + i, weights[None, :]
        tl.store(cells, tl.load(cells) * spread)
        tl.store(old + i, add(sums + i, weights))
    """)
    x, before = random(length, "int32", 1, 9), random(length, "int32", 1, 99, seed=1)
    sums, old = device.array(before), device.empty(length, "int32")
    function[(1,)](device.array(x), sums, old, device.zeros(length * 64, "int32"), length, axis)
    np.testing.assert_array_equal(sums, before + x)
    np.testing.assert_array_equal(old, before)


def test_snippets_of_different_layouts_keep_their_order(device):
    function = with_helpers("""
    @triton.jit
    def function(x, sums, old):
        i, j = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
        add(sums + i * 64 + j, tl.load(x + i * 64 + j))
        tl.store(old + i + j * 64, add(sums + i * 64 + j, tl.load(x + i + j * 64)))
    """)
    x, old = random((64, 64), "int32", 1, 9), device.empty((64, 64), "int32")
    function[(1,)](device.array(x), device.zeros((64, 64), "int32"), old)
    np.testing.assert_array_equal(old, x.T)


@pytest.mark.parametrize("length", [32, 128])
def test_element_i_is_in_thread_i_wherever_it_was_loaded_from(device, length):
    function = with_helpers("""
    @triton.jit
    def function(x, out, LENGTH: tl.constexpr):
        i = tl.arange(0, LENGTH)
        tl.store(out + i, neighbour(tl.load(x + i % 4 * (LENGTH // 4) + i // 4)))
        tl.store(out + LENGTH + i, neighbour(tl.sum(tl.load(x + i[:, None] * 8 + tl.arange(0, 8)), 1)))
    """)
    x, out = random(length * 8, "int32", 0, 999), device.empty((2, length), "int32")
    function[(1,)](device.array(x), out, length)
    expected = np.stack([x[:length].reshape(4, -1).T.ravel(), x.reshape(-1, 8).sum(1)])
    np.testing.assert_array_equal(out, expected[:, np.arange(length) ^ 1])


@pytest.mark.parametrize(
    ("length", "dtype", "step", "of_thread"),
    [(256, "int32", 1, 2), (1024, "int32", 1, 4), (1024, "int64", 1, 4), (1024, "int16", 1, 8), (1024, "int32", 3, 1)],
)
def test_a_thread_holds_as_many_neighbours_as_the_widest_access_takes(device, length, dtype, step, of_thread):
    function = with_helpers("""
    @triton.jit
    def function(x, out, LENGTH: tl.constexpr, STEP: tl.constexpr):
        i = tl.arange(0, LENGTH) * STEP
        tl.store(out + i, neighbour(tl.load(x + i)))
    """)
    x, out = random(length * step, "int32", 0, 999), device.zeros(length * step, dtype)
    function[(1,)](device.array(x), out, length, step)
    np.testing.assert_array_equal(np.asarray(out)[::step], x[::step][np.arange(length) ^ of_thread])


def test_warps_meet_in_a_snippets_own_shared_memory_where_there_are_threads(device):
    function = with_helpers("""
    @triton.jit
    def function(out):
        i = tl.arange(0, 128)
        tl.store(out + i, tl.inline_asm_elementwise(
            ".shared .align 4 .b8 stage[512]; .reg .u32 start, at; mov.u32 start, stage; mad.lo.u32 at, $1, 4, start;"
            "st.shared.b32 [at], $1; bar.sync 0; xor.b32 at, $1, 127; mad.lo.u32 at, at, 4, start;"
            "ld.shared.b32 $0, [at];", "=r,r", [i], tl.int32, False, 1))
    """)
    out = device.empty(128, "int32")
    if device.name == "cpu":
        with pytest.raises(tilec.CompilationError, match="the CPU executor has no threads"):
            function[(1,)](out)
    else:
        function[(1,)](out)
        assert out.tolist() == list(range(127, -1, -1))


@pytest.mark.parametrize(("constraint", "text"), [("r", "mov.b32 $0, $1;"), ("h", "cvt.u32.u16 $0, $1;")])
def test_a_byte_comes_without_its_neighbour(device, constraint, text):
    function = with_helpers("""
    @triton.jit
    def function(x, out, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr):
        i = tl.arange(0, 1024)
        tl.store(out + i, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [tl.load(x + i)], tl.int32, True, 1))
    """)
    x, out = random(1024, "uint8"), device.empty(1024, "int32")
    function[(1,)](device.array(x), out, text, f"=r,{constraint}")
    np.testing.assert_array_equal(out, x)


def test_a_snippet_may_overwrite_an_input_that_elements_share(device):
    function = with_helpers("""
    @triton.jit
    def function(x, out):
        i = tl.arange(0, 512)
        tl.store(out + i, tl.inline_asm_elementwise(
            "shl.b32 $1, $1, 2; add.s32 $0, $1, 1;", "=r,r", [tl.load(x + i // 2)], tl.int32, True, 1))
    """)
    x, out = random(256, "int32", 0, 999), device.empty(512, "int32")
    function[(1,)](device.array(x), out)
    np.testing.assert_array_equal(out, np.repeat(x, 2) * 4 + 1)
