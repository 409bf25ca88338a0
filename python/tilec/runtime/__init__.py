"""Triton's host classes, and what launches need from Python."""

from tilec.errors import InterpreterError, OutOfResources
from tilec.runtime import cache, driver, errors
from tilec.runtime.autotuner import Autotuner, Config, Heuristics, autotune, heuristics
from tilec.runtime.jit import JITFunction, KernelInterface
from tilec.runtime.tensors import MockTensor, TensorWrapper, reinterpret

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
    "autotune",
    "cache",
    "driver",
    "errors",
    "heuristics",
    "reinterpret",
]
