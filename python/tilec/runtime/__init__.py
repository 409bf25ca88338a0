"""Triton's `runtime` package, as names for what is defined elsewhere."""

import sys

from tilec import driver
from tilec.errors import InterpreterError, OutOfResources
from tilec.kernels import background as _async_compile
from tilec.kernels import jit
from tilec.kernels.jit import JITFunction, KernelInterface
from tilec.memory.stand_ins import MockTensor, TensorWrapper, reinterpret
from tilec.runtime import _allocation, cache, errors, interpreter
from tilec.tuning import autotuner
from tilec.tuning.autotuner import Autotuner, Config, Heuristics, autotune, heuristics

# They are the very modules, so that what a library patches in one takes effect.
_MODULES = {"_async_compile": _async_compile, "autotuner": autotuner, "driver": driver, "jit": jit}
sys.modules.update({f"{__name__}.{name}": module for name, module in _MODULES.items()})

__all__ = [
    "Autotuner",
    "Config",
    "Heuristics",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "_allocation",
    "autotune",
    "cache",
    "driver",
    "errors",
    "heuristics",
    "interpreter",
    "reinterpret",
]
