"""Checks and times the workloads under whichever `triton` is importable, and prints the figures as JSON.

benchmarks/run.py runs this once under Triton and once under tilec, each from an empty cache.
"""

import argparse
import importlib
import json
import statistics
import time

import torch
from workload import DEVICE, WORKLOADS, randn


def wall_ms(call):
    start = time.perf_counter()
    call()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3


def gpu_ms(call, repeats=40):
    """The median by device events, with L2 flushed before each launch."""
    flush = torch.empty(256 << 20, dtype=torch.int8, device=DEVICE)
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(repeats)]
    for start, end in pairs:
        flush.zero_()
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in pairs)


def launch_us(call, count=500):
    """The host's time for one launch of a kernel too small to fill the queue."""

    def batch():
        for _ in range(count):
            call()

    return min(wall_ms(batch) for _ in range(20)) / count * 1e3


def start_up(timing_gpu):
    """What a process pays once PyTorch and CUDA have started, and then for each launch."""
    a, b, out = randn(64), randn(64), randn(64)
    wall_ms(lambda: torch.add(a, b, out=out))
    row = {"import_ms": wall_ms(lambda: importlib.import_module("triton.language"))}
    import triton
    from streaming import add_kernel

    row["first_ms"] = wall_ms(lambda: add_kernel[(1,)](a, b, out, 64, BLOCK=64))
    if timing_gpu:
        configs = [triton.Config({"BLOCK": block}) for block in (64, 128)]
        tuned = triton.autotune(configs, key=["n"])(add_kernel)
        tuned[(1,)](a, b, out, 64)
        row["launch_us"] = launch_us(lambda: add_kernel[(1,)](a, b, out, 64, BLOCK=64))
        row["tuned_launch_us"] = launch_us(lambda: tuned[(1,)](a, b, out, 64))
        row["torch_launch_us"] = launch_us(lambda: torch.add(a, b, out=out))
    return row


def tuning():
    """The first launch of a matmul with 16 configs."""
    import triton
    from matrices import matmul_kernel

    n = 2048
    a, b, c = (randn(n, n, dtype=torch.float16) for _ in range(3))
    tiles = [(64, 64, 4), (64, 128, 4), (128, 128, 4), (128, 256, 8)]
    configs = [
        triton.Config({"BM": bm, "BN": bn, "BK": bk}, num_warps=warps, num_stages=stages)
        for bm, bn, warps in tiles
        for bk in (32, 64)
        for stages in (2, 4)
    ]
    tuned = triton.autotune(configs, key=["M", "N", "K"])(matmul_kernel)

    def run():
        tuned[lambda meta: (n // meta["BM"] * (n // meta["BN"]),)](a, b, c, n, n, n)

    return {"first_ms": wall_ms(run), "ms": gpu_ms(run), "winner": str(tuned.best_config)}


def compiled_kernels(modules):
    functions = [value for module in modules for value in vars(module).values() if hasattr(value, "__tilec_jit__")]
    return {kernel for function in functions for kernel in function.device_caches[0][0].values()}


def measure(work, modules, timing_gpu):
    before = compiled_kernels(modules)
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    row = {"first_ms": wall_ms(work.run)}
    for kernel in compiled_kernels(modules) - before if timing_gpu else ():
        row["to_ptx_ms"] = kernel.lower_ms + kernel.build.compile_ms
        row["assemble_ms"] = kernel.build.assemble_ms
        row["registers"], row["spills"] = kernel.n_regs, kernel.n_spills

    out, expected = work.run().double(), work.torch_op().double()
    row["error"] = ((out - expected).norm() / expected.norm()).item()
    row["correct"] = row["error"] <= work.tolerance
    del out, expected
    timer = gpu_ms if timing_gpu else wall_ms
    row["ms"], row["torch_ms"] = timer(work.run), timer(work.torch_op)
    row["rate"] = work.flops / row["ms"] / 1e9 if work.flops else work.bytes_moved / row["ms"] / 1e6
    row["unit"] = "TFLOP/s" if work.flops else "GB/s"
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--small", action="store_true", help="sizes fit for a CPU or the simulator, timed by the clock")
    args = parser.parse_args()

    timing_gpu = DEVICE == "cuda" and not args.small  # Under `tilec run`, "cuda" may be emulated.
    results = {"start_up": start_up(timing_gpu)}
    modules = [importlib.import_module(name) for name in ("streaming", "rows", "matrices")]
    for name in args.names or [*WORKLOADS, *["tuning"] * timing_gpu]:
        if name == "start_up":
            continue
        torch.manual_seed(0)
        try:
            results[name] = tuning() if name == "tuning" else measure(WORKLOADS[name](args.small), modules, timing_gpu)
        except Exception as error:
            results[name] = {"failure": f"{type(error).__name__}: {error}"}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
