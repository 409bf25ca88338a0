"""Thread-level kernels: their launch, divergence, shared arrays, shuffles and votes."""

import re
import runpy
import textwrap
from pathlib import Path

import numpy as np
import pytest
from language.kernels import assert_matches, define, random

import tilec
import tilec.language as tl
from tilec import simt


def thread_kernel(parameters, body):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    source = f"@simt.jit\ndef kernel({parameters}):\n    i = simt.thread_id()\n{body}\n"
    return define(source, simt=simt)["kernel"]


def each_thread(device, expression, threads=64, dtype="int32"):
    out = device.empty(threads, dtype)
    thread_kernel("out", f"tl.store(out + i, {expression})")[(1,)](out, num_threads=threads)
    return out.tolist()


@pytest.mark.parametrize("threads", [1, 5, 32, 33, 100, 1024])
def test_each_thread_knows_its_place(device, threads):
    kernel = thread_kernel(
        "out",
        """
        out += (tl.program_id(0) * simt.num_threads() + i) * 3
        tl.store(out, i)
        tl.store(out + 1, simt.lane_id())
        tl.store(out + 2, simt.warp_id())
        """,
    )
    out, i = device.empty((2, threads, 3), "int32"), np.arange(threads)
    kernel[(2,)](out, num_threads=threads)
    assert_matches(out, np.stack([np.stack([i, i % 32, i // 32], 1)] * 2))


@tilec.jit
def steps_to_one(n):
    steps = 0
    while True:
        if n == 1:
            return steps
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1


def test_control_flow_diverges(device):
    @simt.jit
    def kernel(out, n):
        i = simt.thread_id()
        if i >= n:
            return
        total = steps_to_one(i + 1)
        for j in range(i % 7):
            if j == 2:
                continue
            total += 1000 * j
        tl.store(out + i, total)

    out = device.full(96, -1, "int32")
    kernel[(1,)](out, 77, num_threads=96)

    def steps(n):
        return 0 if n == 1 else 1 + steps(n // 2 if n % 2 == 0 else 3 * n + 1)

    assert out.tolist() == [steps(i + 1) + 1000 * sum({*range(i % 7)} - {2}) for i in range(77)] + [-1] * 19


def test_scalar_operations_of_the_language(device):
    kernel = thread_kernel(
        "x, out, n",
        """
        value = tl.load(x + i, i < n, 0.5).to(tl.float32)
        tl.store(out + i, tl.where(i % 2 == 0, tl.exp(value), tl.sigmoid(value)) + tl.maximum(value, 0), i != 3)
        """,
    )
    x, out = device.array(random(40, "float16")), device.zeros(50)
    kernel[(1,)](x, out, 40, num_threads=50)
    value = np.append(x, [0.5] * 10).astype("float32")
    expected = np.where(np.arange(50) % 2, 1 / (1 + np.exp(-value)), np.exp(value)) + np.maximum(value, 0)
    assert_matches(out, expected * (np.arange(50) != 3), 1e-5)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
def test_shared_arrays_are_separate(device, dtype):
    kernel = thread_kernel(
        "x, out",
        """
        first, second = simt.shared(x.dtype.element_ty, 77), simt.shared(x.dtype.element_ty, 77)
        tl.store(first + i, tl.load(x + i))
        tl.store(second + i, tl.load(x + 77 + i))
        simt.syncthreads()
        tl.store(out + i, tl.load((first if i % 2 == 0 else second) + 76 - i))
        """,
    )
    x, out = device.array(random((2, 77), dtype)), device.empty(77, dtype)
    compiled = kernel[(1,)](x, out, num_threads=77)
    assert_matches(out, np.where(np.arange(77) % 2, x[1, ::-1], x[0, ::-1]))
    assert "ld.shared" in compiled.asm["ptx"]


def test_a_pointer_may_lead_to_either_memory(device):
    kernel = thread_kernel(
        "out",
        """
        place = simt.shared(tl.int32, 8) if i % 2 == 0 else out + 8
        tl.store(place + i, i * i)
        tl.atomic_add(place + i, 1)
        tl.store(out + i, tl.load(place + i))
        """,
    )
    out = device.zeros(16, "int32")
    kernel[(1,)](out, num_threads=8)
    assert out.tolist() == [i * i + 1 for i in range(8)] + [(i * i + 1) * (i % 2) for i in range(8)]


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float16"])
def test_every_thread_does_its_atomic(device, dtype):
    kernel = thread_kernel(
        "counts, tickets, next_ticket",
        """
        bins = simt.shared(counts.dtype.element_ty, 5)
        tl.store(bins + i, 0, i < 5)
        simt.syncthreads()
        tl.atomic_add(bins + i % 5, 1)
        simt.syncthreads()
        if i < 5:
            tl.atomic_add(counts + i, tl.load(bins + i))
        tl.store(tickets + tl.atomic_add(next_ticket, 1), 1)
        """,
    )
    counts, tickets = device.zeros(5, dtype), device.zeros(3 * 98, "int32")
    kernel[(3,)](counts, tickets, device.zeros(1, "int32"), num_threads=98)
    assert counts.tolist() == [60, 60, 60, 57, 57] and tickets.all()


@pytest.mark.parametrize(
    "expression, expected",
    [
        ("simt.shuffle(i, 5)", lambda i: i // 32 * 32 + 5),
        ("simt.shuffle(i, i + 3, width=8)", lambda i: i // 8 * 8 + (i + 3) % 8),
        ("simt.shuffle_up(i, 2)", lambda i: i - 2 * (i % 32 >= 2)),
        ("simt.shuffle_up(i, 1, 4)", lambda i: i - (i % 4 >= 1)),
        ("simt.shuffle_down(i, 3, width=16)", lambda i: i + 3 * (i % 16 < 13)),
        ("simt.shuffle_xor(i, 9)", lambda i: i ^ 9),
        ("simt.shuffle_xor(i.to(tl.int64) << 33, 1) >> 33", lambda i: i ^ 1),
        ("simt.shuffle_xor(i.to(tl.float16), 1)", lambda i: i ^ 1),
        ("simt.shuffle_xor(i % 3 == 0, 1)", lambda i: (i ^ 1) % 3 == 0),
        ("simt.shuffle(i, 1, mask=0xF) if i % 32 < 4 else 0", lambda i: (i // 32 * 32 + 1) * (i % 32 < 4)),
        ("simt.ballot(i % 32 == 1 or i == 34)", lambda i: 6 if i >= 32 else 2),
        ("simt.ballot(True, mask=0xFFFF0000) >> 16 if i % 32 >= 16 else 0", lambda i: 0xFFFF * (i % 32 >= 16)),
        ("simt.vote_all(i < 40)", lambda i: i < 32),
        ("simt.vote_any(i == 40)", lambda i: i >= 32),
    ],
)
def test_shuffles_and_votes(device, expression, expected):
    assert each_thread(device, expression) == [expected(i) for i in range(64)]


def test_a_warp_synchronises_by_itself(device):
    kernel = thread_kernel(
        "out",
        """
        values = simt.shared(tl.int32, 32)
        if simt.warp_id() == 1:
            tl.store(values + simt.lane_id(), i)
            simt.syncwarp()
            tl.store(out + simt.lane_id(), tl.load(values + 31 - simt.lane_id()))
        """,
    )
    out = device.empty(32, "int32")
    kernel[(1,)](out, num_threads=96)
    assert out.tolist() == list(range(63, 31, -1))


def test_the_example(device):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/rms_norm_simt.py"))
    x, weight = device.array(random((3, 1000), "float16")), device.array(random(1000, "float16", seed=1))
    out = device.empty(x.shape, x.dtype)
    example["rms_norm"](out, x, weight)
    assert_matches(out, example["expected_of"](x, weight), 2e-3)


@pytest.mark.devices("cpu", "sim")
def test_each_thread_prints_and_asserts(device, capsys):
    thread_kernel("", "if i > 0:\n    tl.device_print('i', i * 2)")[(1,)](num_threads=3)
    assert capsys.readouterr().out.splitlines() == ["pid (0, 0, 0) thread 1 i: 2", "pid (0, 0, 0) thread 2 i: 4"]
    kernel = thread_kernel("n", "if i % 2 == 1:\n    assert i < n, 'too far'")
    kernel[(1,)](40, num_threads=40, debug=True)
    with pytest.raises(tilec.errors.ExecutionError, match="too far"):
        kernel[(1,)](39, num_threads=40, debug=True)


def test_the_block_size_defaults_to_the_warps_and_may_be_tuned():
    kernel, out = thread_kernel("out", "tl.atomic_add(out, 1)"), np.zeros(1, "int32")
    kernel[(1,)](out)
    kernel[(1,)](out, num_warps=1)
    tilec.autotune([tilec.Config({"num_threads": 7})], key=[])(kernel)[(1,)](out)
    assert out[0] == 128 + 32 + 7


@pytest.mark.parametrize(
    "threads, message",
    [(0, "at least 1, got 0"), (-3, "at least 1, got -3"), (1025, "1025"), (2.5, "a small integer, got 2.5")],
)
def test_a_bad_block_size(threads, message):
    with pytest.raises(tilec.TritonError, match=message):
        thread_kernel("", "pass")[(1,)](num_threads=threads)


def test_tile_kernels_have_no_threads():
    kernel = define("@triton.jit\ndef kernel(n):\n    if n > 2:\n        simt.thread_id()", simt=simt)["kernel"]
    with pytest.raises(tilec.CompilationError, match="simt.thread_id is only for thread-level kernels") as caught:
        kernel[(1,)](3)
    assert caught.value.line == 4
    with pytest.raises(tilec.TritonError, match="num_threads"):
        kernel[(1,)](1, num_threads=32)


@pytest.mark.parametrize(
    "line, message",
    [
        ("tl.arange(0, 4)", "this is a tile of shape [4]"),
        ("simt.shared(tl.float32, n)", "a compile-time integer for 'n'"),
        ("simt.shared(tl.float32, 0)", "a length from 1"),
        ("simt.shuffle(i, 0, width=3)", "a power of two up to 32 for 'width', got the integer 3"),
        ("simt.shuffle(i, 0.5)", "an integer for 'lane'"),
        ("simt.allreduce_sum(i)", "missing its argument 'threads'"),
        ("simt.allreduce_sum(i, threads=n)", "a compile-time integer for 'threads', got a run-time int32"),
        ("simt.allreduce_max(i, threads=64, thread_offset=n)", "a compile-time integer for 'thread_offset'"),
        ("simt.allreduce_sum(i, threads=64, scratch=p)", "the result of simt.shared for 'scratch'"),
        ("simt.allreduce_sum(i, threads=64, scratch=simt.shared(tl.int32, 9) + n)", "the result of simt.shared"),
        ("simt.allreduce_min(i, threads=64, scratch=simt.shared(tl.float32, 9))", "int32, but scratch of type fp32"),
    ],
)
def test_misuse_is_refused_at_its_line(line, message):
    with pytest.raises(tilec.CompilationError, match=re.escape(message)) as caught:
        thread_kernel("p, n", line)[(1,)](np.zeros(64, "int32"), 64)
    assert caught.value.line == 4


def test_too_much_shared_memory():
    kernel = thread_kernel("", "tl.store(simt.shared(tl.float32, 60000) + i, 1)")
    with pytest.raises(tilec.OutOfResources, match="240000"):
        kernel[(1,)]()
