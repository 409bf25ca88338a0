"""Lets a tool, such as the sanitizer, take over every launch in the process."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from tilec._core import launch as core

if TYPE_CHECKING:
    from tilec._core.runtime import Executable, Footprints
    from tilec.compiler import CompiledKernel
    from tilec.runtime.options import Options


class Launch(NamedTuple):
    """A launch that is compiled as far as tile IR, with the kernel's assertions kept, and has not run."""

    compiled: CompiledKernel
    grid: tuple[int, int, int]
    arguments: list[tuple[str, Any]]
    """For each parameter of the IR: its name, and the tensor that it points into or None. See `memory.view_of`."""
    values: list[int]
    """For each parameter of the IR: an address, or a number's bits."""
    footprints: Footprints
    """Where the tensors lie, which selects the code."""

    @property
    def kernel(self) -> Executable:
        """In C++, a `tilec::runtime::Executable`."""
        return self.compiled._executable

    @property
    def name(self) -> str:
        return self.compiled.name

    @property
    def options(self) -> Options:
        return self.compiled.options


class Interceptor(Protocol):
    """It may also have `refused_descriptor(message)`, which a TensorDescriptor calls just before it raises."""

    def __call__(self, launch: Launch) -> None:
        """Called instead of running the launch. Its tensors may be on any device."""

    def trial(self) -> AbstractContextManager[object]:
        """The autotuner runs each of its configs once inside this, which must undo the launches' effects."""


_interceptor: Interceptor | None = None


def get_interceptor() -> Interceptor | None:
    return _interceptor


def set_interceptor(interceptor: Interceptor | None) -> Interceptor | None:
    """Gives the one that was set before."""
    global _interceptor
    previous, _interceptor = _interceptor, interceptor
    core.set_intercepted(interceptor is not None)
    return previous
