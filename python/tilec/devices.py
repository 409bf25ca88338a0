"""Where kernels run, and what they are compiled for."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tilec._core import runtime as core


class GPUTarget(NamedTuple):
    backend: str
    arch: int | str
    """The compute capability, such as 90."""
    warp_size: int


def get_device() -> str:
    """Where kernels run: "cuda", "cpu" or "sim"."""
    return core.selection()[0]


_listeners: list[Callable[[], None]] = []


def after_device_change(listener: Callable[[], None]) -> Callable[[], None]:
    _listeners.append(listener)
    return listener


def _select(device: str, capability: int) -> None:
    core.select(device, capability or core.overridden_architecture() or 0)
    os.environ["TILEC_DEVICE"] = device
    os.environ["TILEC_ARCH"] = f"sm_{capability}" if capability else ""
    for listener in _listeners:
        listener()


def set_device(device: str, arch: str | None = None) -> None:
    """Runs kernels on "cuda", "cpu" or "sim" from now on, in every thread and in child processes.

    `arch`, such as "sm_80", is what they are compiled for. The default is the current GPU's own, or sm_90 without one.
    """
    _select(device, core.parse_architecture(arch) if arch else 0)


@contextlib.contextmanager
def using_device(device: str, arch: str | None = None) -> Iterator[None]:
    """`set_device` for the length of a `with` block."""
    previous = core.selection()
    variables = {name: os.environ.get(name) for name in ("TILEC_DEVICE", "TILEC_ARCH")}
    set_device(device, arch)
    try:
        yield
    finally:
        _select(*previous)
        for name, value in variables.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
