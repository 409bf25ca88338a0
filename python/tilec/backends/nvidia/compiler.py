"""What the assembler and the tensor cores can do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilec import knobs
from tilec.devices import GPUTarget
from tilec.kernels.backend import BaseBackend as CUDABackend
from tilec.kernels.backend import CUDAOptions
from tilec.toolkit import NvidiaTool

__all__ = ["CUDABackend", "CUDAOptions", "get_ptxas", "min_dot_size", "ptx_get_version"]


def get_ptxas(arch: int = 90) -> NvidiaTool:
    tool: NvidiaTool = knobs.nvidia.ptxas_blackwell if arch >= 100 else knobs.nvidia.ptxas
    return tool


def ptx_get_version(cuda_version: str) -> int:
    """Ten times the newest PTX that a release of CUDA takes. CUDA 12.6 brought no new one."""
    major, minor = map(int, cuda_version.split(".")[:2])
    return 10 * (major - 4) + minor - (major == 12 and minor >= 6)


def min_dot_size(target: GPUTarget) -> Callable[[Any, Any], tuple[int, int, int]]:
    """The least M, N and K for the operands' types that fill one instruction's K."""
    return lambda left, right: (1, 1, max(256 // left.scalar.primitive_bitwidth, 16))
