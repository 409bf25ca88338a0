"""Compares the sectors that `tilec profile` counts with those that Nsight Compute measures. It needs a GPU and `ncu`.

    PYTHONPATH=python python benchmarks/sectors.py

Exits with 1 if they are more than 5% apart for a workload.
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

METRICS = [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{kind}.sum" for kind in ("ld", "st", "red", "atom")]
PROGRAM = f"""
import sys
sys.path.insert(0, {str(Path(__file__).with_name("workloads").resolve())!r})
import rows, streaming, torch, workload
for make in workload.WORKLOADS.values():
    torch.manual_seed(0)
    make(True).run()
"""


def counted(program):
    report = program.with_suffix(".json")
    subprocess.run(
        [sys.executable, "-m", "tilec", "profile", "--json", report, program], check=True, capture_output=True
    )
    kernels = json.loads(report.read_text())["kernels"]
    return {kernel["name"]: sum(line["sectors"] or 0 for line in kernel["lines"]) for kernel in kernels}


def measured(program, names):
    log = program.with_suffix(".csv")
    options = ["--clock-control", "none", "--csv", "--log-file", log, "--metrics", ",".join(METRICS)]
    command = [sys.executable, "-m", "tilec", "run", program]
    subprocess.run(["ncu", *options, "--kernel-name", f"regex:^({'|'.join(names)})$", *command], check=True)
    sectors = dict.fromkeys(names, 0)
    for row in csv.DictReader(line for line in log.read_text().splitlines() if line.startswith('"')):
        sectors[row["Kernel Name"]] += int(row["Metric Value"].replace(",", ""))
    return sectors


def main():
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "program.py")
        program.write_text(PROGRAM)
        ours = counted(program)
        theirs = measured(program, ours)
    print(f"{'kernel':24}{'profile':>10}{'ncu':>10}{'ratio':>8}")
    for name, count in ours.items():
        print(f"{name:24}{count:10.0f}{theirs[name]:10}{count / theirs[name]:8.3f}")
    return any(abs(count / theirs[name] - 1) > 0.05 for name, count in ours.items())


if __name__ == "__main__":
    sys.exit(main())
