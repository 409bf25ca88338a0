"""tilec: a compiler, runtime and sanitizer for tile kernels that runs Triton programs unchanged.

It has Triton's interface, so `import tilec as triton` works. After `tilec.install()`, so does `import triton`.
"""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, Any

from tilec.alias import install
from tilec.devices import get_device, set_device, using_device
from tilec.errors import CompilationError, InterpreterError, OutOfResources, TritonError
from tilec.kernels.constexpr import cdiv, constexpr_function, must_use_result, next_power_of_2
from tilec.kernels.jit import JITFunction, KernelInterface, jit
from tilec.memory.device_array import DeviceArray, to_device, to_host
from tilec.memory.stand_ins import MockTensor, TensorWrapper, reinterpret
from tilec.runtime._allocation import set_allocator
from tilec.tuning.autotuner import Config, autotune, heuristics

if TYPE_CHECKING:
    from tilec.compiler import compile
    from tilec.kernels.background import AsyncCompileMode, FutureKernel
    from tilec.language.core import aggregate

__version__ = "0.1.0"

__all__ = [
    "AsyncCompileMode",
    "CompilationError",
    "Config",
    "DeviceArray",
    "FutureKernel",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "TritonError",
    "aggregate",
    "autotune",
    "cdiv",
    "compile",
    "constexpr_function",
    "get_device",
    "heuristics",
    "install",
    "jit",
    "must_use_result",
    "next_power_of_2",
    "reinterpret",
    "set_allocator",
    "set_device",
    "to_device",
    "to_host",
    "using_device",
]

_LAZY_NAMES = {
    "aggregate": "tilec.language.core",
    "compile": "tilec.compiler",
    "AsyncCompileMode": "tilec.kernels.background",
    "FutureKernel": "tilec.kernels.background",
}


def __getattr__(name: str) -> Any:
    """Imports submodules, and the names that few programs use, on first use."""
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(_LAZY_NAMES[name]), name)
    if not name.startswith("_"):
        try:
            return importlib.import_module(f"tilec.{name}")
        except ModuleNotFoundError as error:
            if error.name != f"tilec.{name}":
                raise
    raise AttributeError(f"module 'tilec' has no attribute {name!r}")


if "TILEC_CHECK_PARENT" in os.environ:  # This process was started by a program under `tilec check`.
    importlib.import_module("tilec.check.session").join_parent()
if "TILEC_RECORD" in os.environ:  # Or under `tilec compare` or `tilec tune`.
    importlib.import_module("tilec.replay.recorder").join()
