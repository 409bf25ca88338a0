"""`triton.compile`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tilec._core import runtime as core
from tilec.backends.compiler import BaseBackend, GPUTarget
from tilec.compiler.stand_ins import stand_ins
from tilec.kernels.compiled import CompiledKernel, LazyDict
from tilec.kernels.signature import ASTSource

__all__ = ["ASTSource", "CompiledKernel", "LazyDict", "compile", "make_backend"]


def make_backend(target: GPUTarget) -> BaseBackend:
    return BaseBackend(target)


def _capability_of(target: GPUTarget) -> int:
    arch = make_backend(target).target.arch
    return core.parse_architecture(str(core.capability_to_compile_for(arch) if isinstance(arch, int) else arch))


def compile(src: ASTSource, target: GPUTarget | None = None, options: Any = None) -> CompiledKernel:
    """Compiles a jit function for a signature. With a `target`, it needs no GPU. `options` are launch options."""
    if not isinstance(src, ASTSource):
        raise TypeError(f"compile takes an ASTSource, got {src!r}: tilec does not read Triton's IR files")
    capability = 0 if target is None else core.overridden_architecture() or _capability_of(target)
    keywords = dict(options or {}) if options is None or isinstance(options, Mapping) else options._asdict()
    function, arguments = stand_ins(src)
    kernel: CompiledKernel = function._dispatcher.compile(function, {**keywords, **arguments}, capability, False)
    kernel._executable.prepare()
    kernel.src = src
    return kernel
