"""The values that single instructions give, above all at their edges. The answers are worked from the PTX manual."""

import mmap
import re

import ml_dtypes
import numpy as np
import pytest
from sim.harness import aligned, run

from tilec._core import sim
from tilec.errors import ExecutionError

REGISTERS = {"h": 16, "r": 32, "d": 64}

# The result is register 0 of its kind.
CASES = {
    "add.sat.s32 %r0, 0x7FFFFFF0, 100": 0x7FFFFFFF,
    "sub.s16 %h0, 1, 2": 0xFFFF,
    "mov.b32 %r1, 0x0001FFFF; mov.b32 %r2, 0x00010002; add.s16x2 %r0, %r1, %r2": 0x00020001,
    "mov.b32 %r1, 0x0001FFFF; mov.b32 %r2, 0x00020002; min.s16x2 %r0, %r1, %r2": 0x0001FFFF,
    "mul.hi.s32 %r0, -2, 3": 0xFFFFFFFF,
    "mul.hi.u64 %d0, -1, 16": 15,
    "mad.wide.s32 %d0, -2, 3, 1": 2**64 - 5,
    "mul.wide.u16 %r0, 0xFFFF, 0xFFFF": 0xFFFE0001,
    "mul24.lo.s32 %r0, 0x01FFFFFF, 5": 2**32 - 5,
    "add.cc.u32 %r1, -1, 1; addc.u32 %r0, 5, 0": 6,
    "sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 0": 4,
    "mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0": 0xFFFFFFFF,
    "div.s32 %r0, -7, 2": 2**32 - 3,
    "rem.s32 %r0, -7, 2": 2**32 - 1,
    "div.s32 %r0, 0x80000000, -1": 0x80000000,
    "abs.s32 %r0, -9": 9,
    "max.u32 %r0, -1, 3": 0xFFFFFFFF,
    "sad.s32 %r0, -3, 4, 10": 17,
    "dp4a.s32.u32 %r0, 0xFF010203, 0x80010101, 1000": 1000 - 128 + 6,
    "shl.b32 %r0, 1, 32": 0,
    "shr.s16 %h0, -4, 100": 0xFFFF,
    "shr.u64 %d0, -1, 60": 15,
    "shf.l.wrap.b32 %r0, 0x80000000, 1, 33": 3,
    "shf.r.clamp.b32 %r0, 1, 7, 40": 7,
    "lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1E": 0x1E,
    "lop3.b32 %r0, 0xF0, 0xCC, 0xAA, (0xF0 & 0xCC) | 0xAA": 0xEA,
    "prmt.b32 %r0, 0x83020100, 0x07060504, 0xB741": 0xFF070401,
    "prmt.b32.f4e %r0, 0x03020100, 0x07060504, 3": 0x06050403,
    "bfe.s32 %r0, 0x00000F00, 8, 4": 0xFFFFFFFF,
    "bfe.u32 %r0, 0xF0000000, 28, 20": 15,
    "bfi.b32 %r0, 0xFF, 0x12345678, 8, 4": 0x12345F78,
    "popc.b64 %r0, -1": 64,
    "clz.b32 %r0, 0": 32,
    "bfind.s32 %r0, -256": 7,
    "brev.b32 %r0, 3": 0xC0000000,
    "szext.clamp.s32 %r0, 0x80, 8": 0xFFFFFF80,
    "bmsk.clamp.b32 %r0, 4, 8": 0xFF0,
    "mov.b32 %r1, 7; mov.b64 %d0, {%r1, %thread}": 7,
    "mov.b64 %d1, 0x0004000300020001; mov.b64 {%h1, %h2, %h0, _}, %d1": 3,
    "setp.lo.u32 %p0, 1, -1; selp.b32 %r0, 5, 6, %p0": 5,
    "setp.ne.f32 %p0, 0f7FC00000, 1.0; selp.b32 %r0, 5, 6, %p0": 6,
    "setp.neu.f32 %p0, 0f7FC00000, 1.0; selp.b32 %r0, 5, 6, %p0": 5,
    "setp.eq.s32 %p2, 0, 1; setp.gt.and.f64 %p0|%p1, 1.0, 2.0, !%p2; selp.b32 %r0, 5, 6, %p1": 5,
    "set.lt.f32.s32 %r0, -1, 0": 0x3F800000,
    "slct.b32.s32 %r0, 5, 6, -1": 6,
    "testp.subnormal.f32 %p0, 0f00000001; selp.b32 %r0, 5, 6, %p0": 5,
    "add.rp.f32 %r0, 1.0, 0f00800000": 0x3F800001,
    "add.rz.f32 %r0, 1.0, 0f80800000": 0x3F7FFFFF,
    "fma.rm.f64 %d0, 1.0, 1.0, 0d8010000000000000": 0x3FEFFFFFFFFFFFFF,
    "fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002": 0x28800000,
    "mul.ftz.f32 %r0, 0f80800000, 0.5": 0x80000000,
    "add.sat.f32 %r0, 0.75, 0.75": 0x3F800000,
    "sub.f32 %r0, 0f7F800000, 0f7F800000": 0x7FFFFFFF,
    "min.f32 %r0, 0f7FC00000, 2.0": 0x40000000,
    "min.NaN.f32 %r0, 0f7FC00000, 2.0": 0x7FFFFFFF,
    "min.f32 %r0, 0.0, 0f80000000": 0x80000000,
    "min.xorsign.abs.f32 %r0, -3.0, 2.0": 0xC0000000,
    "copysign.f32 %r0, -1.0, 2.0": 0xC0000000,
    "div.approx.f32 %r0, 1.0, 0f7F000000": 0,
    "ex2.approx.ftz.f32 %r0, -130.0": 0,
    "rcp.approx.ftz.f64 %d0, 3.0": 0x3FD5555500000000,
    "rsqrt.approx.f32 %r0, 4.0": 0x3F000000,
    "mov.b32 %r1, 0xC0004000; mov.b32 %r2, 0x3C003C00; fma.rn.relu.f16x2 %r0, %r1, %r2, %r2": 0x00004200,
    "mov.b16 %h1, 0x3F81; mul.rn.bf16 %h0, %h1, %h1": 0x3F82,
    "cvt.s32.s8 %r0, 0x80": 0xFFFFFF80,
    "mov.b32 %r1, -1; cvt.u64.s32 %d0, %r1": 2**64 - 1,
    "mov.b32 %r1, 0x18000; cvt.s16.u32 %r0, %r1": 0xFFFF8000,
    "cvt.sat.u8.s32 %h0, -5": 0,
    "cvt.rni.s32.f32 %r0, 2.5": 2,
    "cvt.rmi.s32.f32 %r0, -0.5": 0xFFFFFFFF,
    "cvt.rzi.u32.f32 %r0, 1e20": 0xFFFFFFFF,
    "cvt.rzi.s32.f32 %r0, 0f7FC00000": 0,
    "cvt.rn.f32.u64 %r0, 0x8000008000000001": 0x5F000001,
    "cvt.rz.f64.u64 %d0, -1": 0x43EFFFFFFFFFFFFF,
    "cvt.rp.f32.f64 %r0, 0d3FF0000000000001": 0x3F800001,
    "cvt.rz.f16.f32 %h0, 1e9": 0x7BFF,
    "cvt.rn.f16x2.f32 %r0, 1.0, -2.0": 0x3C00C000,
    "cvt.rna.tf32.f32 %r0, 0f3F801000": 0x3F802000,
    "cvt.rn.satfinite.e4m3x2.f32 %h0, 1e9, -1.0": 0x7EB8,
    "mov.b16 %h1, 0x7BBC; cvt.rn.f16x2.e5m2x2 %r0, %h1": 0x7B00BC00,
    "cvt.pack.sat.u8.s32.b32 %r0, 300, -1, 0xABCD": 0xABCDFF00,
}


@pytest.mark.parametrize("text", CASES)
def test_one_thread(text):
    (kind,) = set(re.findall(r"%([hrd])0\b", text))
    result = aligned([0], np.uint64)
    run(f"{text}; st.global.b{REGISTERS[kind]} [%arg0], %{kind}0;", result, threads=1)
    assert hex(result[0]) == hex(CASES[text])


LANES = np.arange(32)
WARP_CASES = {
    "shfl.sync.up.b32 %r0, %thread, 3, 0, -1": np.where(LANES >= 3, LANES - 3, LANES),
    "shfl.sync.down.b32 %r0, %thread, 3, 0x181F, -1": np.where(LANES % 8 < 5, LANES + 3, LANES),
    "shfl.sync.idx.b32 %r0, %thread, 2, 0x1C1F, -1": LANES // 4 * 4 + 2,
    "shfl.sync.down.b32 %r1|%p0, %thread, 30, 31, -1; selp.b32 %r0, 1, 0, %p0": LANES < 2,
    "setp.lt.u32 %p0, %thread, 5; vote.sync.ballot.b32 %r0, !%p0, -1": np.full(32, 0xFFFFFFE0),
    "setp.lt.u32 %p0, %thread, 5; vote.sync.uni.pred %p1, %p0, -1; selp.b32 %r0, 1, 0, %p1": np.zeros(32),
    "and.b32 %r1, %thread, 24; shl.b32 %r1, 255, %r1; redux.sync.add.u32 %r0, %thread, %r1": LANES // 8 * 64 + 28,
    "shr.u32 %r1, %thread, 2; match.any.sync.b32 %r0, %r1, -1": 15 << (LANES // 4 * 4),
    "elect.sync _|%p0, -1; selp.b32 %r0, 1, 0, %p0": LANES == 0,
    "setp.lt.u32 %p0, %thread, 9; bar.red.popc.u32 %r0, 0, %p0": np.full(32, 9),
    "mov.u32 %r0, %lanemask_lt": (1 << LANES) - 1,
    "st.shared.b32 [shared], 0; bar.sync 0; atom.shared.inc.u32 %r0, [shared], 4": LANES % 5,
    "mad.lo.u32 %r1, %thread, 0x20002, 0x10000; movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r1": (
        np.arange(64, dtype=np.uint16).reshape(8, 8).T.ravel().view(np.uint32)
    ),
}


@pytest.mark.parametrize("text", WARP_CASES)
def test_one_warp(text):
    result = aligned(np.zeros(32, np.uint32))
    run(f"{text}; mad.wide.u32 %d0, %thread, 4, %arg0; st.global.b32 [%d0], %r0;", result, shared=16)
    np.testing.assert_array_equal(result, WARP_CASES[text])


@pytest.mark.parametrize(("name", "dtype"), [("e4m3", ml_dtypes.float8_e4m3fn), ("e5m2", ml_dtypes.float8_e5m2)])
def test_every_finite_f16_rounds_to_fp8_as_ml_dtypes_does(name, dtype):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    source, result = aligned(np.where(np.isnan(halves), 0, halves)), aligned(np.zeros(1 << 16, np.uint8))
    body = f"""
        mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 1024, %thread;
        mad.wide.u32 %d0, %r0, 4, %arg0; ld.global.b32 %r1, [%d0];
        cvt.rn.satfinite.{name}x2.f16x2 %h0, %r1;
        mad.wide.u32 %d1, %r0, 2, %arg1; st.global.b16 [%d1], %h0;
    """
    run(body, source, result, threads=1024, blocks=32)
    largest = float(ml_dtypes.finfo(dtype).max)
    np.testing.assert_array_equal(result, source.clip(-largest, largest).astype(dtype).view(np.uint8))


def test_vector_atomics_from_many_blocks_lose_nothing():
    totals = aligned(np.zeros(4, np.float32))
    run("red.global.add.v4.f32 [%arg0], {1.0, 2.0, 3.0, 4.0};", totals, threads=128, blocks=400, host_threads=4)
    np.testing.assert_array_equal(totals, np.arange(1, 5) * 128 * 400)


def test_undefined_half_of_a_register_does_not_spoil_the_other():
    result = aligned([0], np.uint16)
    body = "mov.b16 %h0, 7; mov.b32 %r0, {%h1, %h0}; prmt.b32 %r1, %r0, %r9, 0x7632; st.global.b16 [%arg0], %r1;"
    run(body, result)
    assert result[0] == 7


def test_gather4_takes_rows_in_order_and_fills_those_outside():
    source, result = aligned(np.arange(1, 41, dtype=np.uint32).reshape(10, 4)), aligned(np.ones((4, 4), np.uint32))
    body = """
        mbarrier.init.shared.b64 [shared+128], 1;
        mbarrier.arrive.expect_tx.shared.b64 _, [shared+128], 64;
        cp.async.bulk.tensor.2d.shared::cta.global.tile::gather4.mbarrier::complete_tx::bytes
            [shared], [%arg2, {0, 7, 2, 10, 0}], [shared+128];
        again: mbarrier.try_wait.parity.shared.b64 %p0, [shared+128], 0; @!%p0 bra again;
        cp.async.bulk.global.shared::cta.bulk_group [%arg1], [shared], 64;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
    """
    rows = sim.encode_tiled(2, source.ctypes.data, [4, 10], [16], [4, 1])
    run(body, source, result, rows, threads=1, shared=256, target="sm_100a")
    np.testing.assert_array_equal(result, [source[7], source[2], np.zeros(4), source[0]])


@pytest.mark.parametrize(("wait", "seen"), [("wait_group", 7), ("wait_group.read", 0)])
def test_tensor_store_writes_whole_chunks_and_shows_only_after_a_full_wait(wait, seen):
    target, result = aligned(np.zeros(8, np.uint32)), aligned([9], np.uint32)
    body = f"""
        st.shared.v4.b32 [shared], {{7, 7, 7, 7}}; st.shared.v4.b32 [shared+16], {{7, 7, 7, 7}};
        fence.proxy.async;
        cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%arg2, {{0}}], [shared];
        cp.async.bulk.commit_group; cp.async.bulk.{wait} 0;
        ld.global.b32 %r0, [%arg0]; st.global.b32 [%arg1], %r0;
    """
    run(body, target, result, sim.encode_tiled(2, target.ctypes.data, [3], [], [8]), threads=1, shared=32)
    assert (result[0], target.tolist()) == (seen, [7, 7, 7, 7, 0, 0, 0, 0])


def test_box_that_leaves_its_tensor_needs_the_base_to_be_mapped():
    source = np.frombuffer(mmap.mmap(-1, 32), np.uint32)  # The heap may be too low to have a base far below it.
    far_base = sim.encode_tiled(2, source.ctypes.data - (1 << 38), [8, 2], [1 << 38], [8, 1])
    body = """
        mbarrier.init.shared.b64 [shared+128], 1; mbarrier.arrive.expect_tx.shared.b64 _, [shared+128], 32;
        cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [shared], [%arg1, {X, 1}], [shared+128];
        again: mbarrier.try_wait.parity.shared.b64 %p0, [shared+128], 0; @!%p0 bra again;
    """
    run(body.replace("X", "0"), source, far_base, threads=1, shared=256)
    with pytest.raises(ExecutionError, match="touch the map's base"):
        run(body.replace("X", "4"), source, far_base, threads=1, shared=256)
