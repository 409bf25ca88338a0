"""The `tilec selftest` command."""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import tilec
from tilec._core import runtime as core
from tilec.environment import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["cuda", "sim"], default="cuda", help="default: cuda")
    parser.add_argument("--arch", help="for the simulator, such as sm_100; default: sm_90")
    parser.add_argument("--report", type=Path, default=Path("tilec-selftest.json"), help="default: %(default)s")
    parser.add_argument("--timeout", type=float, default=600, metavar="SECONDS", help="default: %(default)s")
    parser.add_argument("--only", default="", metavar="REGEX", help="run some kernels; this turns nothing on")


def _run_child(args: argparse.Namespace) -> tuple[list[dict[str, Any]], str | None]:
    """What it said, and why it did not finish."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"TILEC_BLACKWELL": "1", "TILEC_CACHE_DIR": cache, "TILEC_DISABLE": ""}
        environment |= {"TILEC_REQUIRE_CACHE": "0", "TILEC_TUNING": ""}
        command = [sys.executable, "-m", "tilec.selftest", args.only]
        try:
            done = subprocess.run(command, env=environment, capture_output=True, timeout=args.timeout, check=False)
        except subprocess.TimeoutExpired as error:
            output, trouble = error.stdout or b"", f"it had not ended after {args.timeout:g} s"
        else:
            last_words = done.stderr.decode(errors="replace")[-2000:]
            output, trouble = done.stdout, f"it ended with {done.returncode}: {last_words}" if done.returncode else ""
    return [json.loads(line) for line in output.splitlines() if line.startswith(b"{")], trouble or None


def run(args: argparse.Namespace) -> int:
    if importlib.util.find_spec("numpy") is None:
        raise tilec.TritonError("the test needs NumPy: pip install numpy")
    args.report.write_text("")  # A path that cannot be written must not cost the run.
    is_whole = tilec.get_device() == "cuda" and not args.only and not os.environ.get("TILEC_ARCH")
    record = Path(core.selftest_record()) if is_whole else None
    report: dict[str, Any] = {"version": 1, "environment": describe(), "passed": 0}
    report |= {"failed": [], "skipped": [], "timed": []}
    steps, trouble = _run_child(args)
    name = "the start"
    for step in [*steps, *([{"failed": trouble}] if trouble else [])]:
        ((kind, content),) = step.items()
        if kind == "started":
            name = content
        elif kind == "passed":
            report[kind] += 1
        else:
            report[kind].append(content if kind == "timed" else {"kernel": name, "why": content})
    args.report.write_text(text := json.dumps(report, indent=1) + "\n")

    for failure in report["failed"][:10]:
        print(f"{failure['kernel']}: {failure['why']}")
    for timing in report["timed"]:
        print("{kernel:10} {path:9} {tflops:7} TFLOP/s".format(**timing))
    print(f"{report['passed']} passed, {len(report['failed'])} failed, {len(report['skipped'])} too large for this GPU")
    print(f"the report is in {args.report}")
    has_passed = report["passed"] > 0 and not report["failed"]
    if record and has_passed:
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(text)
    elif record:
        record.unlink(missing_ok=True)
    return 0 if has_passed else 1
