"""Times matmul and attention of many shapes, types and configs under tilec and Triton, in turns in one process.

    python benchmarks/dots/sweep.py [WORD ...]      only the cases whose names hold one of the words

It needs a GPU, PyTorch, Triton and an importable tilec, and exits with 1 if the two disagree on a result.
"""

import importlib.util
import multiprocessing
import sys
from pathlib import Path
from statistics import geometric_mean, median
from unittest import mock

import torch
import triton
import triton.language
from cases import CASES

import tilec
import tilec.language


def load_kernels(compiler):
    spec = importlib.util.spec_from_file_location("kernels", Path(__file__).with_name("kernels.py"))
    module = importlib.util.module_from_spec(spec)
    with mock.patch.dict(sys.modules, {"triton": compiler, "triton.language": compiler.language}):
        spec.loader.exec_module(module)
    return module


def fill_triton_cache(name):
    CASES[name]()[0](load_kernels(triton))


def milliseconds(launches, repeats=15):
    """The median of each, by device events, with L2 flushed before every launch."""
    flush = torch.empty(256 << 20, dtype=torch.int8, device="cuda")
    events = [[[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(repeats)] for _ in launches]
    for repeat in range(repeats):
        for launch, pairs in zip(launches, events, strict=True):
            flush.zero_()
            pairs[repeat][0].record()
            launch()
            pairs[repeat][1].record()
    torch.cuda.synchronize()
    return [median(start.elapsed_time(end) for start, end in pairs) for pairs in events]


def main():
    names = [name for name in CASES if not sys.argv[1:] or any(word in name for word in sys.argv[1:])]
    with multiprocessing.get_context("spawn").Pool(min(len(names), 12)) as pool:
        pool.map(fill_triton_cache, names, chunksize=1)
    peer, ours = load_kernels(triton), load_kernels(tilec)
    ratios, wrong = [], 0
    print(f"{'TFLOP/s':60}{'Triton':>8}{'tilec':>8}{'ratio':>7}{'error':>9}")
    for name in names:
        launch, output, flops = CASES[name]()
        launch(peer)
        expected = output.double()
        output.zero_()
        launch(ours)
        error = ((output.double() - expected).norm() / expected.norm()).item()
        wrong += not error < 5e-3
        peer_ms, our_ms = milliseconds([lambda launch=launch: launch(peer), lambda launch=launch: launch(ours)])
        ratios.append(peer_ms / our_ms)
        print(
            f"{name:60}{flops / peer_ms / 1e9:8.1f}{flops / our_ms / 1e9:8.1f}{ratios[-1]:7.2f}{error:9.1e}", flush=True
        )
    print(f"geometric mean {geometric_mean(ratios):.3f}, lowest {min(ratios):.3f}, {wrong} wrong")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
