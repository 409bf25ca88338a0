"""Runs Triton's own language tests on tilec, and counts the outcomes.

    python tests/conformance/triton_suite.py TRITON_CHECKOUT [--device cpu] [--failures FILE] [PYTEST ARGUMENTS...]

The tests need PyTorch and SciPy. One that fails on the text of Triton's own IR or PTX is counted apart, since it says
nothing about behaviour. Exits with 1 if fewer than 95% of the others pass.
"""

import argparse
import collections
import importlib.util
import linecache
import os
import re
import sys
import traceback
from pathlib import Path

import pytest

import tilec

SUITES = ["core", "standard", "random", "block_pointer", "tensor_descriptor", "conversions", "tuple"]
OUTCOMES = ["passed", "failed", "compiler text", "skipped"]
REQUIRED_RATE = 0.95
EXHAUSTIVE = "test_typeconvert_downcast"
"""It converts every fp32 value, for each type and rounding mode."""

COMPILER_TEXT = re.compile(r"\b(ptx|ttir|ttgir|llir|amdgcn|asm|temp_file)\b|_(ptx|ttir|ttgir|llir)\b")
"""Matches a statement that reads or writes the text of a compiler's stage."""


def failing_statement(trace, path):
    """The innermost source in the test's own file."""
    frames = [frame for frame in traceback.extract_tb(trace) if frame.filename == path]
    if not frames:
        return ""
    first = frames[-1].lineno
    lines = linecache.getlines(path)[first - 1 : getattr(frames[-1], "end_lineno", first)]
    return " ".join("".join(lines).split())


class Tally:
    """A pytest plugin that sorts each test into one of OUTCOMES."""

    def __init__(self, is_exhaustive):
        self.is_exhaustive = is_exhaustive
        self.counts = collections.defaultdict(collections.Counter)
        self.failures = []

    def pytest_runtest_setup(self, item):
        if item.originalname == EXHAUSTIVE and not self.is_exhaustive:
            pytest.skip("needs --exhaustive")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        if call.excinfo is None:
            outcome = "passed" if call.when == "call" else None
        elif call.excinfo.errisinstance((pytest.skip.Exception, pytest.xfail.Exception)):
            outcome = "skipped"
        else:
            statement = failing_statement(call.excinfo.tb, str(item.path))
            # Failing to produce the text is a fault of behaviour.
            is_text = COMPILER_TEXT.search(statement) and not call.excinfo.errisinstance(tilec.TritonError)
            outcome = "compiler text" if is_text else "failed"
            reason = " ".join(call.excinfo.exconly().split())
            self.failures.append("\t".join([outcome, item.name, statement[:200], reason[:400]]))
            # Pytest takes longer to format a traceback than most of these tests take to run.
            item.repr_failure = lambda _: reason
        if outcome:
            self.counts[item.path.name][outcome] += 1

    def report(self):
        """Prints the table, and returns the pass rate."""
        total = sum(self.counts.values(), collections.Counter())
        print(f"\n{'':28}" + "".join(f"{outcome:>15}" for outcome in OUTCOMES))
        for name, counts in [*self.counts.items(), ("all", total)]:
            print(f"{name:28}" + "".join(f"{counts[outcome]:15}" for outcome in OUTCOMES))
        rate = total["passed"] / max(total["passed"] + total["failed"], 1)
        print(f"{rate:.2%} of the tests of behaviour pass")
        return rate


def load_test_helpers(checkout):
    """The tests import their helpers from Triton's package, which tilec stands in for."""
    name = "triton._internal_testing"
    spec = importlib.util.spec_from_file_location(name, checkout / "python/triton/_internal_testing.py")
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help="the root of Triton's repository")
    parser.add_argument("--device", choices=["cpu", "sim", "cuda"], default="cpu")
    parser.add_argument("--suites", default=",".join(SUITES), help="default: %(default)s")
    parser.add_argument("--failures", type=Path, help="write one line for each test that does not pass")
    parser.add_argument("--exhaustive", action="store_true", help=f"also run {EXHAUSTIVE}, which needs a GPU's speed")
    args, pytest_arguments = parser.parse_known_args()

    folder = args.checkout / "python/test/unit/language"
    if not folder.is_dir():
        parser.error(f"{folder} does not exist")
    os.environ["TILEC_DEVICE"] = args.device
    sys.dont_write_bytecode = True
    tilec.install()
    load_test_helpers(args.checkout)

    tally = Tally(args.exhaustive)
    files = [str(folder / f"test_{suite}.py") for suite in args.suites.split(",")]
    quiet = ["-q", "--tb=no", "-rN", "--assert=plain", "--disable-warnings", "-p", "no:cacheprovider"]
    status = pytest.main([*files, "--rootdir", str(args.checkout), *quiet, *pytest_arguments], [tally])
    if args.failures:
        args.failures.write_text("".join(line + "\n" for line in tally.failures))
    has_run = status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    return 0 if tally.report() >= REQUIRED_RATE and has_run else 1


if __name__ == "__main__":
    sys.exit(main())
