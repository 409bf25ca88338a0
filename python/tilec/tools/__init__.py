"""Triton's `tools` package."""

from tilec.tools import tensor_descriptor

__all__ = ["tensor_descriptor"]
