"""tilec: a compiler, runtime and sanitizer for tile kernels that runs Triton programs unchanged.

It has Triton's interface, so `import tilec as triton` works. After `tilec.install()`, so does `import triton`.
"""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, Any

from tilec.alias import install
from tilec.errors import CompilationError, InterpreterError, OutOfResources, TritonError
from tilec.runtime._allocation import set_allocator
from tilec.runtime.autotuner import Config, autotune, heuristics
from tilec.runtime.constexpr import cdiv, constexpr_function, must_use_result, next_power_of_2
from tilec.runtime.devices import DeviceArray, get_device, set_device, to_device, to_host, using_device
from tilec.runtime.jit import JITFunction, KernelInterface, jit
from tilec.runtime.tensors import MockTensor, TensorWrapper, reinterpret

if TYPE_CHECKING:
    from tilec.compiler import compile
    from tilec.language.core import aggregate
    from tilec.runtime._async_compile import AsyncCompileMode, FutureKernel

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
    "AsyncCompileMode": "tilec.runtime._async_compile",
    "FutureKernel": "tilec.runtime._async_compile",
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
