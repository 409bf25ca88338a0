"""Runs tests in processes of their own, since a process opens the driver and reads its settings once."""

import ctypes
import functools
import inspect
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
BUILD = Path(os.environ.get("TILEC_BUILD_DIR", TESTS.parent / "build"))
MOCK_DRIVER = BUILD / "tests" / "libmock_cuda.so"

FILL_KERNEL = """
import numpy as np
import triton
import triton.language as tl

@triton.jit
def fill(out, value, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), value)

def run_fill(block=16):
    out = triton.to_device(np.zeros(block, "int32"))
    kernel = fill[(1,)](out, 7, BLOCK=block)
    assert triton.to_host(out).tolist() == [7] * block
    return kernel
"""


def environment(**variables):
    """This process's environment with no choice of device, and no GPU unless `TILEC_LIBCUDA` is given.

    A variable given as None is removed.
    """
    no_gpu = {} if "TILEC_LIBCUDA" in variables else {"TILEC_LIBCUDA": "/nonexistent", "CUDA_VISIBLE_DEVICES": ""}
    merged = {**os.environ, "TILEC_DEVICE": None, "TILEC_ARCH": None, **no_gpu, **variables}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run(*command, check=True, cwd=None, **variables):
    done = subprocess.run(
        list(map(str, command)), env=environment(**variables), cwd=cwd, capture_output=True, text=True
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def write_script(folder, *parts, name="script.py"):
    path = Path(folder, name)
    path.write_text("".join(map(textwrap.dedent, parts)))
    return path


def on_mock_gpu(**variables):
    """Runs the test in a child whose libcuda is tests/mock_cuda, with an empty cache. The test takes no fixtures."""

    def decorate(test):
        @functools.wraps(test)
        @pytest.mark.skipif(not MOCK_DRIVER.exists(), reason="the mock driver is not built")
        def in_child():
            code = f"import runpy; runpy.run_path({inspect.getfile(test)!r})[{test.__name__!r}].__wrapped__()"
            with tempfile.TemporaryDirectory() as cache:
                path = os.pathsep.join([os.environ["PYTHONPATH"], str(TESTS)])
                defaults = {"TILEC_LIBCUDA": MOCK_DRIVER, "TILEC_CACHE_DIR": cache, "PYTHONPATH": path}
                run(sys.executable, "-c", code, **{**defaults, **variables})

        return in_child

    return decorate


class _MockState(ctypes.Structure):
    """State in mock_cuda.cpp."""

    _fields_ = [
        (name, ctypes.c_int64)
        for name in (
            *("executes", "capturing", "links", "loads", "launches", "cooperative_launches"),
            *("tensor_maps", "last_stream", "last_device", "clock"),
            *("started_by", "contexts", "early_launches", "waits", "last_waiter", "last_awaited"),
        )
    ]


def mock_state():
    function = ctypes.CDLL(str(MOCK_DRIVER)).mock_cuda_state
    function.restype = ctypes.POINTER(_MockState)
    return function().contents
