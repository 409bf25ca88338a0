"""Arrays on the GPU, for programs that have only NumPy."""

from __future__ import annotations

from typing import Any

from tilec._core import cuda
from tilec._core import runtime as core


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
