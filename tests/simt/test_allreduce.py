"""`simt.allreduce_*` against NumPy. TILEC_ALL_SAMPLES=1 sweeps every number of threads."""

import os
import re

import numpy as np
import pytest
from language.kernels import assert_matches, random

import tilec
import tilec.language as tl
from tilec import simt

pytestmark = pytest.mark.devices("sim", "cuda")

DTYPES = ["float32", "float16", "bfloat16", "float64", "int32", "uint32", "int64", "uint64"]
REDUCERS = {"sum": np.sum, "max": np.max, "min": np.min}


@simt.jit
def all_three(x, out, THREADS: tl.constexpr, SCALE: tl.constexpr, OFFSET: tl.constexpr, SCRATCH: tl.constexpr):
    """`SCRATCH` is None, or the array's length and the offset into it."""
    i = tl.program_id(0) * simt.num_threads() + simt.thread_id()
    count = tl.num_programs(0) * simt.num_threads()
    value = tl.load(x + i)
    scratch = None if SCRATCH is None else simt.shared(value.dtype, SCRATCH[0])
    START: tl.constexpr = 0 if SCRATCH is None else SCRATCH[1]
    for k in tl.static_range(3):
        reduce: tl.constexpr = (simt.allreduce_sum, simt.allreduce_max, simt.allreduce_min)[k]
        result = reduce(
            value, threads=THREADS, scale=SCALE, thread_offset=OFFSET, scratch=scratch, scratch_offset=START
        )
        tl.store(out + k * count + i, result)


def reference(x, reduce, threads, scale, offset):
    expected = x.copy()
    end = offset + (x.shape[1] - offset) // threads * threads
    groups = x[:, offset:end].reshape(len(x), -1, threads // scale, scale)
    groups = groups if x.dtype.kind in "iu" else groups.astype("float64")
    totals = reduce(groups, axis=2, keepdims=True).astype(x.dtype)
    expected[:, offset:end] = np.broadcast_to(totals, groups.shape).reshape(len(x), -1)
    return expected


def scratch_needed(block, threads, scale, offset):
    """As documented."""
    used = (block - offset) // threads * threads
    strategy = strategy_of(threads, offset)
    if strategy == "within a warp" or threads == scale:
        return 0
    return used // 32 * min(scale, 32) if strategy == "across warps" else used


def strategy_of(threads, offset):
    if threads & (threads - 1) or offset % min(threads, 32):
        return "through scratch"
    return "within a warp" if threads <= 32 else "across warps"


def strategies_in(kernel):
    return set(re.findall(r"all-reduce: (.*)", kernel.build.remarks))


def run(device, dtype, block, threads, scale=1, offset=0, scratch_offset=None):
    # Small whole numbers in 16-bit floats, whose partial sums stay exact.
    bounds = {"float16": (-3, 3), "bfloat16": (-1, 1), "float32": (-999, 999), "float64": (-(2**40), 2**40)}
    x = device.array(random((2, block), dtype, *bounds.get(dtype, ()), seed=threads))
    out = device.empty((3, 2, block), dtype)
    scratch = None
    if scratch_offset is not None:
        scratch = max(scratch_offset + scratch_needed(block, threads, scale, offset), 1), scratch_offset
    kernel = all_three[(2,)](x, out, threads, scale, offset, scratch, num_threads=block)
    for result, (name, reduce) in zip(out, REDUCERS.items(), strict=True):
        label = f"{name} of {dtype}: {block=} {threads=} {scale=} {offset=} {scratch_offset=}"
        assert_matches(result, reference(x, reduce, threads, scale, offset), label=label)
    assert strategies_in(kernel) == (set() if threads == scale else {strategy_of(threads, offset)})
    return kernel


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("threads", [1, 2, 3, 8, 24, 32, 48, 64, 96, 128, 256, 512, 1000, 1024])
def test_a_whole_block(device, dtype, threads):
    run(device, dtype, threads, threads)


@pytest.mark.parametrize("scratch_offset", [None, 0, 3])
@pytest.mark.parametrize(
    "block, threads, scale, offset",
    [
        (128, 32, 1, 0), (100, 32, 4, 32), (37, 8, 2, 8), (64, 16, 1, 4), (64, 32, 32, 0),
        (256, 128, 1, 0), (333, 64, 2, 96), (256, 128, 32, 0), (256, 128, 64, 32), (200, 128, 1, 16),
        (1024, 512, 1, 0), (1024, 1024, 2, 0), (1024, 1024, 16, 0), (1024, 1024, 32, 0), (1000, 512, 4, 64),
        (100, 24, 3, 1), (128, 48, 1, 32), (200, 96, 32, 5), (1024, 510, 3, 2), (1021, 17, 1, 0),
    ],
)  # fmt: skip
def test_groups_scales_and_offsets(device, block, threads, scale, offset, scratch_offset):
    for dtype in ("float32", "float16", "int64"):
        run(device, dtype, block, threads, scale, offset, scratch_offset)


@pytest.mark.parametrize("part", range(16))
def test_random_shapes(device, part):
    generator = np.random.default_rng(part)
    every = [*range(1 + part, 1025, 16), *(1 << generator.integers(0, 11, 32))]
    for threads in map(int, every if os.environ.get("TILEC_ALL_SAMPLES") else generator.choice(every, 5)):
        scale = int(generator.choice([each for each in range(1, threads + 1) if threads % each == 0]))
        step = generator.choice([1, min(threads, 32), 1024])
        offset = int(generator.integers(0, 1025 - threads) // step * step)
        block = int(generator.integers(offset + threads, 1025))
        scratch_offset = generator.choice([None, int(generator.integers(0, 9))])
        run(
            device,
            generator.choice(DTYPES),
            block,
            threads,
            generator.choice([1, scale]).item(),
            offset,
            scratch_offset,
        )


@pytest.mark.parametrize(
    "dtype, threads, shuffles, redux, barriers",
    [("float32", 32, 5, 0, 0), ("int32", 32, 0, 1, 0), ("float32", 128, 5, 0, 1), ("float32", 96, 0, 0, 2),
     ("int32", 128, 0, 1, 1), ("int32", 512, 0, 2, 1), ("float32", 512, 7, 0, 2), ("int64", 8, 6, 0, 0),
     ("float32", 12, 0, 0, 1)],
)  # fmt: skip
def test_the_instructions_of_each_strategy(device, dtype, threads, shuffles, redux, barriers):
    kernel = run(device, dtype, threads, threads)
    counts = [kernel.asm["ptx"].count(text) / 3 for text in ("shfl.sync", "redux.sync", "bar.sync")]
    assert counts == [shuffles, redux, barriers]
    assert (kernel.metadata.shared > 0) == (barriers > 0) and "call" not in kernel.asm["ptx"]


@simt.jit
def repeated(x, out, rounds, THREADS: tl.constexpr, OWN_SCRATCH: tl.constexpr):
    value = tl.load(x + simt.thread_id())
    scratch = simt.shared(tl.int32, simt.num_threads()) if OWN_SCRATCH else None
    for i in range(rounds):
        value ^= simt.allreduce_sum(value, threads=THREADS, scratch=scratch) >> 3
        if i % 3 == 0:
            value += simt.allreduce_max(value, threads=THREADS, scratch=scratch) * simt.thread_id()
    tl.store(out + simt.thread_id(), value)


@pytest.mark.parametrize("own_scratch", [False, True])
@pytest.mark.parametrize("block, threads", [(64, 16), (256, 128), (1024, 512), (96, 48), (30, 10)])
def test_calls_in_a_loop_share_their_scratch(device, block, threads, own_scratch):
    x, out = device.array(random(block, "int32")), device.empty(block, "int32")
    repeated[(1,)](x, out, 7, threads, own_scratch, num_threads=block)
    value = x[None].copy()
    for i in range(7):
        value ^= reference(value, np.sum, threads, 1, 0) >> 3
        if i % 3 == 0:
            value += reference(value, np.max, threads, 1, 0) * np.arange(block, dtype="int32")
    assert_matches(out, value[0])


@pytest.mark.parametrize("threads", [128, 96])
def test_scratch_may_hold_other_things_before_and_after(device, threads):
    @simt.jit
    def kernel(out, THREADS: tl.constexpr):
        i, scratch = simt.thread_id(), simt.shared(tl.int32, THREADS + 4)
        tl.store(scratch + i, i)
        simt.syncthreads()
        total = simt.allreduce_sum(tl.load(scratch + THREADS - 1 - i), threads=THREADS, scratch=scratch + 4)
        tl.store(scratch + i, total + i)
        simt.syncthreads()
        tl.store(out + i, tl.load(scratch + THREADS - 1 - i))

    out = device.empty(threads, "int32")
    kernel[(1,)](out, threads, num_threads=threads)
    assert_matches(out, np.arange(threads)[::-1] + sum(range(threads)))


@pytest.mark.parametrize("threads", [32, 128, 1024, 96])
def test_every_thread_and_every_run_gets_the_same_bits(device, threads):
    @simt.jit
    def kernel(x, out, THREADS: tl.constexpr):
        value = tl.load(x + simt.thread_id())
        total = simt.allreduce_sum(value * value, threads=THREADS)
        tl.store(out + tl.program_id(0) * THREADS + simt.thread_id(), total)

    x, out = device.array(random(threads)), device.empty((8, threads))
    compiled = kernel[(8,)](x, out, threads, num_threads=threads)
    assert len(np.unique(out)) == 1 and out[0, 0] == pytest.approx((x.astype("f8") ** 2).sum(), 1e-5)
    # An add that may fuse with the square would round differently in each lane.
    assert not re.search(r"shfl.*\n\s*add\.f32", compiled.asm["ptx"])


def test_16_bit_floats_are_summed_in_32_bits(device):
    x, out = device.full(1024, 1, "bfloat16"), device.empty((3, 1024), "bfloat16")
    all_three[(1,)](x, out, 768, 1, 0, None, num_threads=1024)
    assert out[0].tolist() == [768] * 768 + [1] * 256


def test_maximum_and_minimum_ignore_nan(device):
    x, out = device.array([np.nan, 2, -np.inf, 1] * 16, "float32"), device.empty((3, 64))
    all_three[(1,)](x, out, 64, 1, 0, None, num_threads=64)
    assert np.isnan(out[0]).all() and (out[1] == 2).all() and (out[2] == -np.inf).all()


@pytest.mark.parametrize(
    "dtype, threads, scale, offset, scratch, message",
    [
        ("float32", 48, 5, 0, None, "divisible by scale, got threads=48 and scale=5"),
        ("float32", 0, 1, 0, None, "threads to be at least 1, got 0"),
        ("float32", -32, 1, 0, None, "threads to be at least 1, got -32"),
        ("float32", 32, -1, 0, None, "scale to be at least 1, got -1"),
        ("float32", 32, 1, -4, None, "thread_offset to be at least 0, got -4"),
        ("float32", 32, 1, 0, (8, -1), "scratch_offset to be at least 0, got -1"),
        ("float32", 32.0, 1, 0, None, "a compile-time integer for 'threads'"),
        ("float32", 256, 1, 0, None, "threads=256 from thread_offset=0, with num_threads=128"),
        ("float32", 64, 1, 65, None, "threads=64 from thread_offset=65, with num_threads=128"),
        ("float32", 128, 1, 0, (3, 0), "it needs 4 elements from offset 0, and there are 3 in all"),
        ("float32", 24, 1, 0, (128, 9), "it needs 120 elements from offset 9, and there are 128 in all"),
        ("int8", 32, 1, 0, None, "got a run-time int8"),
    ],
)
def test_bad_shapes_are_refused_with_their_values(dtype, threads, scale, offset, scratch, message):
    x = np.zeros(384, dtype)
    with pytest.raises(tilec.CompilationError, match=re.escape(message)):
        all_three[(1,)](x, x, threads, scale, offset, scratch, num_threads=128)
