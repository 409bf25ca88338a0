"""Measures tilec beside Triton and PyTorch, on the same sources in one run.

    python benchmarks/run.py                    everything, on the GPU
    python benchmarks/run.py softmax_f16 tuning only these
    python benchmarks/run.py --peer old.json    take Triton's figures from an earlier --json on this machine

With no GPU it takes small sizes, and the peer is Triton's interpreter. It needs PyTorch, Triton and a built tree, and
exits with 1 if any of tilec's results is wrong.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

HERE = Path(__file__).resolve().parent
PACKAGE = HERE.parent / "python"


def measure(with_tilec, words, on_gpu):
    """Runs in a new process, with every cache empty, the driver's own included."""
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "TILEC_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        if with_tilec:
            paths = [PACKAGE / "tilec" / "_alias", PACKAGE, os.environ.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)
        elif not on_gpu:
            environment["TRITON_INTERPRET"] = "1"
        command = [sys.executable, HERE / "workloads" / "measure.py", *words]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def native_launches(build):
    program = build / "benchmarks" / "launch_benchmark"
    if not program.exists():
        print(f"{program} is not built, so there is no figure for a bare launch", file=sys.stderr)
        return {}
    command = [program, HERE / "workloads" / "streaming.py"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)


def retime_launches(ours, peer, native, build):
    """Launch times vary between processes, so each side gets further turns and keeps its best."""
    for _ in range(2):
        turns = [(ours["start_up"], measure(True, ["start_up"], True)["start_up"]), (native, native_launches(build))]
        if peer:
            turns.append((peer["start_up"], measure(False, ["start_up"], True)["start_up"]))
        for best, row in turns:
            best.update({key: min(time, best[key]) for key, time in row.items() if key.endswith("_us")})


def ratio(top, bottom):
    return top / bottom if top and bottom else None


def line(name, *cells):
    texts = ["-" if cell is None else cell if isinstance(cell, str) else f"{cell:.4g}" for cell in cells]
    print(f"{name:26}" + "".join(f"{text:>11}" for text in texts))


def mean(rows, column):
    values = [row[column] for row in rows if row[column]]
    return geometric_mean(values) if values else None


def report_workloads(ours, peer):
    line("", "speed", "", "vs Triton", "vs PyTorch", "first, ms", "vs Triton", "to PTX, ms", "asm, ms", "registers")
    rows = []
    for name, row in ours.items():
        if "failure" in row or row.get("correct") is False:
            print(f"{name:26} FAILED: {row.get('failure') or 'relative error ' + str(row['error'])}")
        elif "rate" in row:
            theirs = peer.get(name, {})
            speeds = [ratio(theirs.get("ms"), row["ms"]), ratio(row["torch_ms"], row["ms"])]
            first = [row["first_ms"], ratio(theirs.get("first_ms"), row["first_ms"])]
            rows.append([*speeds, *first, row.get("to_ptx_ms"), row.get("assemble_ms")])
            registers = f"{row['registers']}{'+spills' if row['spills'] else ''}" if "registers" in row else None
            line(name, row["rate"], row["unit"], *rows[-1], registers)
    line("geometric mean", "", "", *(mean(rows, column) for column in range(6)))


def report_host(ours, peer, native):
    print()
    line("", "tilec", "Triton", "ratio")
    figures = [
        ("import, ms", "start_up", ["import_ms"]),
        ("import + first launch, ms", "start_up", ["import_ms", "first_ms"]),
        ("warm launch, us", "start_up", ["launch_us"]),
        ("tuned launch, us", "start_up", ["tuned_launch_us"]),
        ("tuning 16 configs, ms", "tuning", ["first_ms"]),
        ("the winner's time, ms", "tuning", ["ms"]),
    ]
    for label, name, keys in figures:
        mine, theirs = (sum(side.get(name, {}).get(key, 0) for key in keys) or None for side in (ours, peer))
        if mine:
            line(label, mine, theirs, ratio(theirs, mine))
    if bare := native.get("bare_us"):
        print()
        line("", "us", "over bare")
        line("bare cuLaunchKernel", bare)
        start_up = ours["start_up"]
        for label, time in [
            ("tilec from C++", native.get("tilec_us")),
            ("tilec from Python", start_up["launch_us"]),
            ("torch.add", start_up["torch_launch_us"]),
            ("Triton", peer.get("start_up", {}).get("launch_us")),
        ]:
            line(label, time, ratio(time, bare))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="workloads, `tuning` or `start_up`; default: all")
    parser.add_argument("--json", type=Path, help="write every figure here")
    parser.add_argument("--peer", help="a file that --json wrote, or `none`")
    parser.add_argument("--build", type=Path, default=HERE.parent / "build", help="the CMake build folder")
    args = parser.parse_args()

    sys.path.insert(0, str(PACKAGE))
    import compileall

    import tilec

    compileall.compile_dir(PACKAGE / "tilec", quiet=1)  # As pip does on installing, and did for Triton.
    on_gpu = tilec.get_device() == "cuda"
    words = [*args.names, *["--small"] * (not on_gpu)]
    ours = measure(True, words, on_gpu)
    if args.peer is None:
        peer = measure(False, words, on_gpu)
    else:
        peer = {} if args.peer == "none" else json.loads(Path(args.peer).read_text())["triton"]
    native = native_launches(args.build) if on_gpu else {}
    if on_gpu:
        retime_launches(ours, peer if args.peer is None else None, native, args.build)
    if args.json:
        args.json.write_text(json.dumps({"tilec": ours, "triton": peer, "native": native}, indent=1))
    report_workloads(ours, peer)
    report_host(ours, peer, native)
    return int(any("failure" in row or row.get("correct") is False for row in ours.values()))


if __name__ == "__main__":
    sys.exit(main())
