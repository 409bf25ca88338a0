"""What kernels are compiled for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tilec._core import runtime as core

if TYPE_CHECKING:
    from tilec.runtime.options import Options


class GPUTarget(NamedTuple):
    backend: str
    arch: int | str
    """The compute capability, such as 90."""
    warp_size: int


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
        from tilec.runtime.options import parse_options

        return parse_options(options)
