"""Runs a sample of a library's own tests under tilec, with a few from every file, so that it spans the operators.

    python tests/conformance/library_suite.py --device cpu --small FlagGems/tests --quick
    python tests/conformance/library_suite.py --per-file 8 Liger-Kernel/test/transformers -n 8
    python tests/conformance/library_suite.py --triton --per-file 8 Liger-Kernel/test/transformers -n 8

The library must be importable. Arguments that are not listed here go to pytest. The sample depends only on the names
of the tests and on `--seed`, so `--triton` runs the same one under Triton.
"""

import argparse
import collections
import json
import math
import os
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from library_patches import keep_one_config, lift_refusals

HERE = Path(__file__).resolve().parent
VARIABLE = "TILEC_LIBRARY_SAMPLE"
ONE_CONFIG = "TILEC_LIBRARY_ONE_CONFIG"
NO_REFUSALS = "TILEC_LIBRARY_NO_REFUSALS"
LARGEST_SMALL_SIZE = 17


def size_of(value):
    """The logarithm of the product of the integers in a test's parameters, which roughly ranks the work."""
    if isinstance(value, (tuple, list, dict)):
        return sum(map(size_of, value.values() if isinstance(value, dict) else value))
    return math.log2(max(abs(value), 1)) if isinstance(value, int) else 0


def sample_of(items, per_file, small, seed):
    """Takes a case of each of a file's functions before it takes a second of any."""
    taken, ranked = collections.Counter(), []
    for item in sorted(items, key=lambda item: zlib.crc32(f"{seed}{item.name}".encode())):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if not small or size_of(parameters) <= LARGEST_SMALL_SIZE:
            ranked.append((taken[item.originalname], item))
            taken[item.originalname] += 1
    return [item for _, item in sorted(ranked, key=lambda pair: pair[0])[:per_file]]


def pytest_load_initial_conftests():
    """This comes before a conftest.py can import the library."""
    if os.environ.get(ONE_CONFIG):
        keep_one_config(0)


@pytest.fixture(autouse=True)
def isolate_test():
    """Keeps a test from leaving its default device to the next, or its cached memory to the other workers."""
    import torch

    before = torch.get_default_device()
    yield
    if torch.get_default_device() != before:
        torch.set_default_device(None if before.type == "cpu" else before)
    torch.cuda.empty_cache()


def pytest_collection_modifyitems(items):
    if os.environ.get(NO_REFUSALS):
        lift_refusals()
    by_file = collections.defaultdict(list)
    for item in items:
        by_file[item.path].append(item)
    options = json.loads(os.environ[VARIABLE])
    items[:] = [item for each in by_file.values() for item in sample_of(each, **options)]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--device", choices=["cuda", "cpu", "sim"])
    parser.add_argument("--triton", action="store_true", help="run under the installed Triton instead")
    parser.add_argument("--per-file", type=int, default=2, help="how many tests to take from each file")
    parser.add_argument("--small", action="store_true", help="take only tests whose parameters are small")
    parser.add_argument("--one-config", action="store_true", help="do not autotune, which takes most of a GPU's time")
    parser.add_argument("--no-refusals", action="store_true", help="run what a library refuses on Triton 3.6")
    parser.add_argument("--seed", type=int, default=0)
    args, for_pytest = parser.parse_known_args()

    paths = [HERE, HERE.parents[1] / "python", os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
        VARIABLE: json.dumps({"per_file": args.per_file, "small": args.small, "seed": args.seed}),
        ONE_CONFIG: "1" * args.one_config,
        NO_REFUSALS: "1" * args.no_refusals,
    }
    runner = [] if args.triton else ["-m", "tilec", "run", *(["--device", args.device] if args.device else [])]
    tests = ["-m", "pytest", "-p", Path(__file__).stem, "-q", "--tb=line", "--continue-on-collection-errors"]
    return subprocess.run([sys.executable, *runner, *tests, *for_pytest], env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
