"""The class of the `_semantic` that users' builtins get."""

from ._semantic import _Semantic as TritonSemantic

__all__ = ["TritonSemantic"]
