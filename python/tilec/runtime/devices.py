"""Where kernels run, and arrays for programs that have only NumPy."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from tilec._core import cuda
from tilec._core import runtime as core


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


class DeviceArray:
    """A contiguous copy of a NumPy array on the current GPU."""

    def __init__(self, array: Any) -> None:
        self.shape: tuple[int, ...] = array.shape
        self.dtype = array.dtype
        self.nbytes: int = array.nbytes
        self._buffer = cuda.Buffer(self.nbytes)
        self._address = self._buffer.address
        contiguous = array if array.flags.c_contiguous else array.copy()
        cuda.copy(self._address, contiguous.ctypes.data, self.nbytes)

    def data_ptr(self) -> int:
        return self._address

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": (self._address, False)}

    def numpy(self) -> Any:
        """Waits for the kernels that are queued, and copies the array back."""
        import numpy

        array = numpy.empty(self.shape, self.dtype)
        cuda.copy(array.ctypes.data, self._address, self.nbytes)
        return array

    def zero_(self) -> None:
        cuda.fill_zero(self._address, self.nbytes)

    def clone(self) -> DeviceArray:
        return DeviceArray(self.numpy())

    def copy_(self, other: DeviceArray) -> None:
        if other.nbytes != self.nbytes:
            raise ValueError(f"cannot copy {other.nbytes} bytes into an array of {self.nbytes}")
        cuda.copy(self._address, other._address, self.nbytes)


def to_device(array: Any) -> Any:
    """A contiguous copy of a NumPy array, in the memory of the device that kernels run on."""
    return DeviceArray(array) if core.selection(for_launch=True)[0] == "cuda" else array.copy()


def to_host(array: Any) -> Any:
    """The contents of an array from `to_device`, as a NumPy array."""
    return array.numpy() if isinstance(array, DeviceArray) else array
