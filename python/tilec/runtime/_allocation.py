"""`triton.set_allocator`."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

Allocator = Callable[[int, int, "int | None"], object]
"""Takes a size, an alignment and a stream, and gives an object with `data_ptr()`."""


class NullAllocator:
    """What libraries compare with, to see whether they must set an allocator."""

    def __call__(self, size: int, alignment: int, stream: int | None) -> object:
        raise RuntimeError("no allocator was set with triton.set_allocator")


_NULL_ALLOCATOR = NullAllocator()
_allocator: ContextVar[Allocator] = ContextVar("_allocator", default=_NULL_ALLOCATOR)


def set_allocator(allocator: Allocator) -> None:
    """Sets the source of the scratch memory in which Triton builds tensor descriptors.

    tilec encodes descriptors on the host and passes them as parameters, so kernels run with or without an allocator.
    """
    _allocator.set(allocator)
