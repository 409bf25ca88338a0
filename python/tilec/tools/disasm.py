"""SASS, by `cuobjdump`."""

from tilec.toolkit import disassemble as extract
from tilec.toolkit import get_sass

__all__ = ["extract", "get_sass"]
