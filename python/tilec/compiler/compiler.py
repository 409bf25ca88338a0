"""Triton's `compiler.compiler`, as names for what is defined elsewhere."""

from tilec.kernels.ahead import compile
from tilec.kernels.backend import BaseBackend as make_backend
from tilec.kernels.compiled import CompiledKernel, LazyDict
from tilec.kernels.signature import ASTSource

__all__ = ["ASTSource", "CompiledKernel", "LazyDict", "compile", "make_backend"]
