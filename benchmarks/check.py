"""Measures the CPU executor and the sanitizer beside Triton's interpreter and, if it is installed, triton-viz.

    python benchmarks/check.py                  everything
    python benchmarks/check.py symbolic growth  only these tables; the other is `speed`

It needs PyTorch and a built tree, and no GPU. Triton 3.6's interpreter needs NumPy older than 2.4; `--peer-path` names
a folder that only the peers see, such as one from `pip install --target DIR "numpy<2.4" triton-viz`.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean

HERE = Path(__file__).resolve().parent


def best_ms(call, repeats):
    """A long run on a busy machine is interrupted where a short one is not, so processor time counts if it is less."""
    times = []
    for _ in range(repeats):
        wall, processor = time.perf_counter(), time.process_time()
        call()
        times.append(min(time.perf_counter() - wall, time.process_time() - processor) * 1e3)
    return min(times)


def checking(**options):
    import tilec

    return tilec.check(**options)


def time_workloads(tool):
    import matrices  # noqa: F401
    import rows  # noqa: F401
    import streaming  # noqa: F401
    from workload import WORKLOADS

    times = {}
    for name, make in WORKLOADS.items():
        work = make(True)
        with checking() if tool == "check" else contextlib.nullcontext():
            times[name] = best_ms(work.run, 2 if tool == "interpreter" else 10)
            if tool != "interpreter":
                out, expected = work.run().double(), work.torch_op().double()
                assert (out - expected).norm() / expected.norm() <= work.tolerance, name
    return times


def launches(n, device, wrap=lambda kernel: kernel):
    """Three kernels over about n * n elements."""
    import torch
    from matrices import matmul_kernel
    from rows import softmax_kernel
    from streaming import add_kernel

    add, softmax, matmul = map(wrap, (add_kernel, softmax_kernel, matmul_kernel))
    a, b, c = (torch.zeros(n, n, dtype=torch.float16, device=device) for _ in range(3))
    tiles, block = -(-n // 64), 1 << (n - 1).bit_length()
    return {
        "vector_add": lambda: add[(-(-n * n // 1024),)](a, b, c, n * n, BLOCK=1024),
        "softmax": lambda: softmax[(n,)](a, c, n, BLOCK=block),
        "matmul": lambda: matmul[(tiles * tiles,)](a, b, c, n, n, n, 64, 64, 32),
    }


def time_proofs(tool):
    if tool == "triton-viz":
        import triton_viz

        calls = launches(1024, "cpu", triton_viz.trace("sanitizer"))
        return {f"{name} 1024": best_ms(call, 3) for name, call in calls.items()}
    times = {}
    for n in (1024, 46000):
        with checking(symbolic=True):
            for name, call in launches(n, "meta").items():
                times[f"{name} {n}, first"] = best_ms(call, 1)
                times[f"{name} {n}"] = best_ms(call, 10)
    return times


def peak_bytes(reset=False):
    """The most resident memory that the process has had since the last reset, on Linux."""
    if reset:
        Path("/proc/self/clear_refs").write_text("5")
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def time_growth(_):
    import torch
    from streaming import add_kernel, embedding_kernel

    figures = {}
    with checking():
        table, ids = torch.empty(1 << 19, 4096, dtype=torch.float16), torch.tensor([0, 1 << 18, (1 << 19) - 1])
        table[ids] = 1
        out = torch.empty(3, 4096, dtype=torch.float16)
        embedding_kernel[(1,)](table, ids, out, WIDTH=4096)
        before = peak_bytes(reset=True)
        figures["3 rows of 4 GiB, ms"] = best_ms(lambda: embedding_kernel[(3,)](table, ids, out, WIDTH=4096), 1)
        figures["3 rows of 4 GiB, extra MB"] = (peak_bytes() - before) / 1e6
        for n in (400_000, 4_000_000, 40_000_000):
            a, b, c = torch.ones(3, n)

            def add(a=a, b=b, c=c, n=n):
                add_kernel[(-(-n // 1024),)](a, b, c, n, BLOCK=1024)

            before = peak_bytes(reset=True)
            figures[f"add {n:,}, ms"] = best_ms(add, 5)
        extra = peak_bytes() - before
        figures[f"add {n:,}, extra bytes per element"] = extra / (3 * n)
    return figures


TABLES = {"speed": time_workloads, "symbolic": time_proofs, "growth": time_growth}


def measure(table, tool, peer_path):
    """Runs in a process of its own. Gives nothing if a peer cannot run."""
    is_peer = tool in ("interpreter", "triton-viz")
    package = HERE.parent / "python"
    paths = [HERE / "workloads", *([peer_path] if is_peer else [package / "tilec" / "_alias", package])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path)}
    environment |= {"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "1", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, __file__, table, "--worker", tool]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode == 0:
        return json.loads(done.stdout.splitlines()[-1])
    if not is_peer:
        sys.exit(done.stderr)
    print(f"{tool} did not run: {(done.stderr or done.stdout).strip().rpartition(os.linesep)[2]}")
    return {}


def line(name, *cells):
    print(f"{name:42}" + "".join(f"{cell:>13}" if isinstance(cell, str) else f"{cell:13.4g}" for cell in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--peer-path")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        print(json.dumps(TABLES[args.tables[0]](args.worker)))
        return

    if "speed" in args.tables:
        run, check, peer = (measure("speed", tool, args.peer_path) for tool in ("run", "check", "interpreter"))
        line("ms", "interpreter", "run", "check", "run, times", "check, times")
        rows = {name: (peer.get(name, float("nan")), run[name], check[name]) for name in run}
        rows["geometric mean"] = tuple(map(geometric_mean, zip(*rows.values(), strict=True)))
        for name, (theirs, ours, checked) in rows.items():
            line(name, theirs, ours, checked, theirs / ours, theirs / checked)
    if "symbolic" in args.tables:
        ours, peer = (measure("symbolic", tool, args.peer_path) for tool in ("tilec", "triton-viz"))
        line("\nms for an n by n launch", "--symbolic", "triton-viz")
        for name, ms in ours.items():
            line(name, ms, peer.get(name, "-"))
    if "growth" in args.tables:
        print()
        for name, figure in measure("growth", "tilec", None).items():
            line(name, figure)


if __name__ == "__main__":
    main()
