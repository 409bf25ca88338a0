"""Triton's `compiler` package: compiling for an explicit signature."""

from tilec.compiler import errors
from tilec.compiler.compiler import ASTSource, CompiledKernel, LazyDict, compile, make_backend
from tilec.errors import CompilationError

__all__ = ["ASTSource", "CompilationError", "CompiledKernel", "LazyDict", "compile", "errors", "make_backend"]
