"""Times the kernels of Liger-Kernel, FlagGems and flash-linear-attention under tilec and under Triton, on a GPU.

    python benchmarks/libraries/run.py                 every case whose library is importable
    python benchmarks/libraries/run.py gla flag_gems:  those with one of these in their name

An autotuned kernel has one config, the same under both compilers. Exits with 1 if tilec fails a case that Triton
runs, or gives other results.
"""

import argparse
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean

import torch
from cases import CASES

HERE = Path(__file__).resolve().parent
TOLERANCE = 0.02
SHORTEST_MICROSECONDS = 10  # The time of a shorter kernel is mostly that of starting it.


def measure(compiler, cases, args, *flags):
    """Each case's row from measure.py. If the process dies, the case that it was running fails, and the rest go on."""
    paths = [HERE.parents[1] / "python", os.environ.get("PYTHONPATH")]
    cache = str(args.cache / compiler)
    environment = {
        **os.environ,
        **dict.fromkeys(["TILEC_CACHE_DIR", "TRITON_CACHE_DIR", "FLAGGEMS_CACHE_DIR"], cache),
        "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
        "TORCHDYNAMO_DISABLE": "1",
    }
    runner = ["-m", "tilec", "run"] * (compiler == "tilec")
    command = [sys.executable, *runner, HERE / "measure.py", f"--config={args.config}", *flags]
    rows = {}
    while left := [case for case in cases if case not in rows]:
        done = subprocess.run([*command, *left], env=environment, capture_output=True, text=True)
        found = [json.loads(line) for line in done.stdout.splitlines() if line.startswith('{"case"')]
        rows |= {row["case"]: row for row in found}
        if len(found) < len(left):
            rows[left[len(found)]] = {"failure": f"exit status {done.returncode}: {done.stderr[-300:]}"}
    return rows


def compile_everything(cases, args):
    """Fills both caches on every core, so that the timed processes have the GPU to themselves and do not wait."""
    ours = max(1, args.jobs // 5)
    workers = {"triton": max(1, args.jobs - ours), "tilec": ours}
    with ThreadPoolExecutor(args.jobs) as pool:
        for compiler, count in workers.items():
            for first in range(count):
                pool.submit(measure, compiler, cases[first::count], args)


def difference(ours, theirs):
    """The largest relative error of any output."""
    errors = [0.0]
    for mine, other in zip(ours["samples"], theirs["samples"], strict=True):
        mine, other = (torch.tensor(values).nan_to_num(1e9, 1e9, -1e9) for values in (mine, other))
        errors.append(float((mine - other).norm() / other.norm().clamp(min=1e-30)))
    return max(errors)


def report(ours, theirs):
    """Returns whether tilec ran everything that Triton did, with the same results."""
    ratios, faults = [], []
    print(f"{'':84}{'tilec, µs':>10}{'Triton':>10}{'speed':>7}")
    for case, row in ours.items():
        peer = theirs[case]
        if "failure" in peer:
            print(f"{case} fails under Triton: {peer['failure'][:200]}")
        elif "failure" in row:
            faults.append(f"{case} FAILED: {row['failure']}")
        else:
            if (error := difference(row, peer)) > TOLERANCE:
                faults.append(f"{case} DIFFERS by {error:.3g}")
            for kernel, time in row["kernels"].items():
                if (other := peer["kernels"].get(kernel, 0)) >= SHORTEST_MICROSECONDS:
                    ratios.append(other / time)
                    print(f"{case.split(':')[1][:29]:30}{kernel[:53]:54}{time:10.1f}{other:10.1f}{other / time:7.2f}")
    if ratios:
        print(f"{len(ratios)} kernels: mean {geometric_mean(ratios):.3f}, from {min(ratios):.2f} to {max(ratios):.2f}")
    print(*faults, sep="\n")
    return not faults


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--config", type=float, default=0.5, help="which config: 0 is a kernel's first, 1 its last")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes compile at once")
    parser.add_argument("--cache", type=Path, help="keep what both compilers make in this folder")
    parser.add_argument("--json", type=Path, help="write both compilers' times and samples to this file")
    parser.add_argument("--peer", type=Path, help="take Triton's from an earlier --json on this machine")
    args = parser.parse_args()
    cases = [case for case in CASES if any(word in case for word in args.words or [""])]
    libraries = {case: re.split("[.:]", case)[0] for case in cases}
    missing = {library for library in libraries.values() if importlib.util.find_spec(library) is None}
    if missing:
        print(f"Left out, as they cannot be imported: {', '.join(sorted(missing))}")
    cases = [case for case in cases if libraries[case] not in missing]

    with tempfile.TemporaryDirectory() as scratch:
        args.cache = (args.cache or Path(scratch)).resolve()
        if args.peer:
            theirs = json.loads(args.peer.read_text())["triton"]
        else:
            compile_everything(cases, args)
            theirs = measure("triton", cases, args, "--time")
        ours = measure("tilec", cases, args, "--time")
    if args.json:
        args.json.write_text(json.dumps({"tilec": ours, "triton": theirs}))
    return not report(ours, theirs)


if __name__ == "__main__":
    sys.exit(main())
