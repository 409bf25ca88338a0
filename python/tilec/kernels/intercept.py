"""Lets a tool, such as the sanitizer, take over every launch in the process."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from tilec._core import launch as core

if TYPE_CHECKING:
    from tilec._core.runtime import Executable, Footprints
    from tilec.kernels.compiled import CompiledKernel
    from tilec.kernels.options import Options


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


class Trials(Protocol):
    """The configs of one tuned launch."""

    tuner: Any
    configs: list[Any]

    def launch(self, index: int) -> None:
        """Launches a config as timing would, hooks included."""

    def rules_out(self, index: int, error: BaseException) -> bool: ...


def each_that_runs(trials: Trials, attempt: Callable[[int], object]) -> list[int]:
    """Attempts every config, and gives those that are not ruled out. If all are, it raises the first one's error."""
    errors = {}
    for index in range(len(trials.configs)):
        try:
            attempt(index)
        except Exception as error:
            if not trials.rules_out(index, error):
                raise
            errors[index] = error
    if len(errors) == len(trials.configs):
        raise errors[0]
    return [index for index in range(len(trials.configs)) if index not in errors]


class Interceptor(Protocol):
    """It may also have `note_host_fault(kind, message)`, for a bad descriptor or tensors on different devices."""

    def __call__(self, launch: Launch) -> None:
        """Called instead of running the launch. Its tensors may be on any device."""

    def try_configs(self, trials: Trials) -> int:
        """Called instead of timing. It gives the config to launch, and leaves memory as it was."""


_interceptors: list[Interceptor] = []


def get_interceptor() -> Interceptor | None:
    return _interceptors[-1] if _interceptors else None


def interceptors() -> tuple[Interceptor, ...]:
    """Outermost first. Only the last gets launches."""
    return tuple(_interceptors)


@contextlib.contextmanager
def intercepting(interceptor: Interceptor) -> Iterator[None]:
    """Blocks on different threads may end in any order."""
    _interceptors.append(interceptor)
    core.set_intercepted(True)
    try:
        yield
    finally:
        _interceptors.remove(interceptor)
        core.set_intercepted(bool(_interceptors))
