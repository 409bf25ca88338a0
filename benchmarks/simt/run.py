"""Times simt's all-reduce beside CUB's reductions with a broadcast, and RMSNorm beside its tile version, on a GPU.

    tilec run benchmarks/simt/run.py [--library FILE]

It builds cub.cu with nvcc, unless the library is there already. Exits with 1 if a result differs.
"""

import argparse
import ctypes
import runpy
import subprocess
import sys
from pathlib import Path

import torch

import tilec
import tilec.language as tl
from tilec import simt
from tilec.testing import do_bench

ROOT = Path(__file__).resolve().parents[2]
ROUNDS = 512
KINDS = [("sum", torch.float32), ("max", torch.float32), ("sum", torch.int32)]


@simt.jit
def chain(values, factor, rounds, THREADS: tl.constexpr, REDUCE: tl.constexpr):
    place = values + tl.program_id(0) * simt.num_threads() + simt.thread_id()
    own = value = tl.load(place)
    for _ in range(0, rounds, 16):
        for _ in tl.static_range(16):  # As in cub.cu, so that neither pays more for its loop.
            value = REDUCE(value, threads=THREADS) * factor + own
    tl.store(place, value)


@tilec.jit
def rms_norm_tile(out, x, weight, epsilon, WIDTH: tl.constexpr):
    column = tl.arange(0, WIDTH)
    index = tl.program_id(0).to(tl.int64) * WIDTH + column
    values = tl.load(x + index).to(tl.float32)
    tl.store(out + index, values * tl.rsqrt(tl.sum(values * values) / WIDTH + epsilon) * tl.load(weight + column))


def microseconds(call):
    return do_bench(call, warmup=1, rep=5, return_mode="median") * 1e3


def compare_with_cub(launch_cub, kind, threads, is_full):
    """Nanoseconds for each round under tilec and CUB, and whether they agree."""
    name, dtype = KINDS[kind]
    block = 128 if threads == 32 else threads
    blocks = torch.cuda.get_device_properties().multi_processor_count * (2048 // block if is_full else 1)
    factor = 0.5 / threads if dtype.is_floating_point else 3
    ours = (torch.rand(blocks * block, device="cuda") * 100).to(dtype)
    theirs, reduce = ours.clone(), getattr(simt, f"allreduce_{name}")
    calls = [
        lambda: chain[(blocks,)](ours, factor, ROUNDS, threads, reduce, num_threads=block),
        lambda: launch_cub(kind, threads, blocks, ctypes.c_void_p(theirs.data_ptr()), ctypes.c_double(factor), ROUNDS),
    ]
    for call in calls:
        call()
    agree = torch.allclose(ours, theirs, rtol=1e-4 if dtype.is_floating_point else 0)
    return *(microseconds(call) * 1e3 / ROUNDS for call in calls), agree


def compare_rms_norm(rms_norm, dtype, width):
    x, weight = torch.randn((1 << 26) // width, width, device="cuda", dtype=dtype), torch.randn(width).to("cuda", dtype)
    ours, theirs = torch.empty_like(x), torch.empty_like(x)
    by_thread = microseconds(lambda: rms_norm(ours, x, weight))
    by_tile = min(
        microseconds(lambda warps=warps: rms_norm_tile[(len(x),)](theirs, x, weight, 1e-6, width, num_warps=warps))
        for warps in (4, 8, 16)
    )
    return by_thread, by_tile, torch.allclose(ours, theirs, rtol=1e-2, atol=1e-3)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--library", type=Path, default=ROOT / "build/cub_chain.so")
    library = parser.parse_args().library.resolve()
    if not library.exists():
        flags = ["-O3", "-arch=native", "-shared", "-Xcompiler", "-fPIC"]
        subprocess.run(["nvcc", *flags, Path(__file__).with_name("cub.cu"), "-o", library], check=True)
    launch_cub = ctypes.CDLL(str(library)).launch_chain
    verdicts = []

    def show(case, ours, theirs, agree):
        verdicts.append(agree)
        print(f"{case:48}{ours:9.1f}{theirs:9.1f}{theirs / ours:7.2f}{'' if agree else '  WRONG RESULT'}")

    print(f"{'ns for each all-reduce':48}{'tilec':>9}{'CUB':>9}{'speed':>7}")
    for kind, (name, dtype) in enumerate(KINDS):
        for is_full in (False, True):
            for threads in (32, 64, 128, 256, 512, 1024):
                case = f"{name} of {dtype}, {threads} threads, {'full' if is_full else 'one block'}"
                show(case, *compare_with_cub(launch_cub, kind, threads, is_full))

    print(f"{'µs for RMSNorm of 2^26 elements':48}{'simt':>9}{'tile':>9}{'speed':>7}")
    rms_norm = runpy.run_path(str(ROOT / "examples/rms_norm_simt.py"))["rms_norm"]
    for dtype in (torch.float32, torch.float16):
        for width in (1024, 4096, 8192):
            show(f"{dtype}, rows of {width}", *compare_rms_norm(rms_norm, dtype, width))
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
