"""The process that runs the test. It prints a line of JSON for each step, so that a hang or a crash has a name."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tilec
from tilec._core import runtime as core
from tilec.selftest import cases
from tilec.timing import do_bench

_PATHS = {"default": "", "mma.sync": "wgmma,tensor-memory"}


def _say(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def _compile(case: cases.Case) -> None:
    with contextlib.suppress(tilec.TritonError):  # The launch reports it.
        case.launch(case.place(), only_compiles=True)


def _check(case: cases.Case) -> None:
    _say(started=str(case))
    try:
        actual = case.result()
    except tilec.OutOfResources as error:
        return _say(skipped=str(error).splitlines()[0])
    except tilec.TritonError as error:
        return _say(failed=str(error))
    with tilec.using_device("cpu"):
        expected = case.result()
    wrong = np.count_nonzero(~np.isclose(actual, expected, rtol=0, atol=case.tolerance))
    return _say(failed=f"{wrong} of {actual.size} results differ from the CPU's") if wrong else _say(passed=True)


def _time() -> None:
    timed = {
        "matmul": (cases.matmul("float16", "rc", (4096,) * 3, (128, 128, 64), 8, 3), 2 * 4096**3),
        "attention": (cases.attention("float16", 16, 4096, 128, (128, 64), 8), 4 * 16 * 4096**2 * 128),
    }
    for path, disabled in _PATHS.items():
        os.environ["TILEC_DISABLE"] = disabled
        for name, (case, operations) in timed.items():
            _say(started=f"timing {name} on the {path} path")
            milliseconds = do_bench(functools.partial(case.afresh().launch, case.place()))
            _say(timed={"kernel": name, "path": path, "tflops": round(operations / milliseconds / 1e9, 1)})


def main(pattern: str) -> None:
    has_fp8 = core.current_capability() >= 89
    chosen = [case for case in cases.all_cases() if re.search(pattern, str(case))]
    chosen = [
        case for case in chosen if has_fp8 or all(each.dtype != tilec.language.float8e4nv for each in case.inputs)
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for case, _ in zip(chosen, pool.map(_compile, chosen), strict=True):
            _check(case)
    if tilec.get_device() == "cuda" and not pattern:
        _time()


if __name__ == "__main__":
    main(sys.argv[1])
