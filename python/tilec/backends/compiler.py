"""What kernels are compiled for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tilec._core import runtime as core
from tilec.devices import GPUTarget
from tilec.kernels.options import Options, parse_options

__all__ = ["BaseBackend", "GPUTarget"]


class BaseBackend:
    """What `triton.compiler.make_backend` gives."""

    binary_ext = "cubin"

    def __init__(self, target: GPUTarget) -> None:
        if not self.supports_target(target):
            raise ValueError(f"tilec compiles for NVIDIA GPUs, not for {target.backend}")
        self.target = target

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend == "cuda"

    def hash(self) -> str:
        return f"tilec-{core.build_identity()}-{self.target.arch}"

    def parse_options(self, options: Mapping[str, Any]) -> Options:
        return parse_options(options)
