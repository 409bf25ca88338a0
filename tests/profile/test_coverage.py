"""Kernel bodies in coverage.py's reports."""

import json
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest

import tilec
import tilec.language as tl

coverage = pytest.importorskip("coverage")

KERNELS = """\
import triton
import triton.language as tl


@triton.jit
def larger(a, b):
    return tl.maximum(a, b)


@triton.jit
def clipped(value, limit):
    if limit < 0:
        return value * 0  # negative
    return tl.minimum(value, limit)


@triton.jit
def kernel(x, limit, DOUBLE: tl.constexpr):
    \"\"\"A docstring is not a statement.\"\"\"
    WIDTH: tl.constexpr = 4
    if tl.program_id(0) > 2:
        return  # many
    at = (x + tl.program_id(0) * WIDTH
          + tl.arange(0, WIDTH))
    value = clipped(tl.load(at), limit)
    if DOUBLE:
        value *= 2  # double
    for _ in tl.static_range(2):
        value += 1
    for step in range(limit):
        if step == 7: break
        value += tl.reduce(value, 0, larger)
    tl.store(at, value)
"""

CALLS = {"plain": (2, 3, False), "negative": (2, -2, False), "many": (4, 3, False), "double": (2, 9, True)}


def line_of(text):
    return next(number for number, line in enumerate(KERNELS.splitlines(), 1) if text in line)


def measure(folder, device, calls):
    path = folder / "kernels.py"
    path.write_text(KERNELS)
    measurer = coverage.Coverage(data_file=None, branch=True, include=[str(path)], config_file=False)
    measurer.start()
    try:
        kernel = runpy.run_path(str(path))["kernel"]
        for programs, limit, double in calls:
            kernel[(programs,)](device.zeros(12, "int32"), limit, double)
    finally:
        measurer.stop()
    measurer.json_report(outfile=str(folder / "report.json"))
    [report] = json.loads((folder / "report.json").read_text())["files"].values()
    return report["missing_lines"], sorted(map(tuple, report["missing_branches"]))


def test_all_calls_together_cover_everything(tmp_path, device):
    assert measure(tmp_path, device, CALLS.values()) == ([], [])


@pytest.mark.parametrize("left_out", ["negative", "many", "double"])
def test_without_one_call_exactly_its_lines_are_missing(tmp_path, device, left_out):
    lines, branches = measure(tmp_path, device, [call for name, call in CALLS.items() if name != left_out])
    line = line_of("# " + left_out)
    assert lines == [line]
    never_breaks = [(line_of("break"), line_of("tl.store"))] if left_out == "double" else []
    assert branches == [(line - 1, line), *never_breaks]


def test_a_loop_that_always_breaks_and_a_constexpr_that_is_always_true(tmp_path, device):
    _, branches = measure(tmp_path, device, [CALLS["double"]])
    assert (line_of("for step"), line_of("tl.store")) in branches
    assert (line_of("if DOUBLE"), line_of("static_range")) in branches


@pytest.mark.skipif(coverage.Coverage.current() is not None, reason="coverage is on already")
def test_kernels_are_instrumented_only_while_coverage_is_on():
    @tilec.jit
    def one(x):
        tl.store(x, 1)

    def stores():
        with tilec.using_device("sim"):
            return len(re.findall(r"st\.global", one[(1,)](np.zeros(1, "int32")).asm["ptx"]))

    measurer = coverage.Coverage(data_file=None, include=[__file__], config_file=False)
    before = stores()
    measurer.start()
    during = stores()
    measurer.stop()
    assert (before, during, stores()) == (1, 2, 1)


@pytest.mark.parametrize("workers", ["0", "2"])
def test_pytest_cov_shows_kernels(tmp_path, workers):
    pytest.importorskip("pytest_cov")
    pytest.importorskip("xdist")
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "test_kernels.py").write_text(f"""
import numpy, pytest
from kernels import kernel

@pytest.mark.parametrize("programs, limit, double", {[CALLS[name] for name in ("plain", "negative", "double")]})
def test_kernel(programs, limit, double):
    kernel[(programs,)](numpy.zeros(12, "int32"), limit, double)
""")
    words = ["run", "--device", "cpu", "-m", "pytest", "-n", workers, "--cov=kernels", "--cov-report=term-missing"]
    done = subprocess.run([sys.executable, "-m", "tilec", *words], cwd=tmp_path, capture_output=True, text=True)
    assert re.search(rf"kernels.py +\d+ +1 +\d+% +{line_of('# many')}\n", done.stdout), done.stdout


def test_a_wrapper_that_falls_back_off_the_gpu_still_covers_its_kernel(tmp_path):
    pytest.importorskip("pytest_cov")
    pytest.importorskip("torch")
    (tmp_path / "ops.py").write_text("""\
import triton
import triton.language as tl

@triton.jit
def addcmul_(x, a, b):
    i = tl.arange(0, 8)
    tl.store(x + i, tl.load(x + i) + tl.load(a + i) * tl.load(b + i))

kernel = addcmul_

def addcmul_(x, a, b):
    if not x.is_cuda:
        return x.addcmul_(a, b)
    kernel[(1,)](x, a, b)
""")
    (tmp_path / "test_ops.py").write_text("""
import ops, torch

def test_addcmul():
    x = torch.ones(8, device="cuda")
    ops.addcmul_(x, x + 1, x + 2)
    assert x.tolist() == [7] * 8
""")
    command = [sys.executable, "-m", "tilec", "run", "-m", "pytest", "--cov=ops", "--cov-report=term-missing"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert re.search(r"ops.py +11 +1 +91% +13\n", done.stdout), done.stdout
