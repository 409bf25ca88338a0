"""Stand-ins for tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


class MockTensor:
    """An aligned tensor with no memory, for `kernel.warmup`."""

    def __init__(self, dtype: Any, shape: Sequence[int] | None = None) -> None:
        self.dtype = dtype
        self.shape = [1] if shape is None else shape

    @staticmethod
    def wrap_dtype(argument: Any) -> Any:
        """A PyTorch dtype stands for a tensor of that type."""
        kind = type(argument)
        return MockTensor(argument) if (kind.__module__, kind.__name__) == ("torch", "dtype") else argument

    def stride(self) -> tuple[int, ...]:
        strides = [1]
        for extent in reversed(self.shape[1:]):
            strides.insert(0, strides[0] * extent)
        return tuple(strides)

    @staticmethod
    def data_ptr() -> int:
        return 0

    ptr_range = data_ptr


class TensorWrapper:
    """A tensor's memory under another dtype, such as one that PyTorch lacks."""

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base = base
        self.dtype = dtype

    def __getattr__(self, name: str) -> Any:
        if name in ("data", "device", "shape", "stride", "element_size"):
            return getattr(self.base, name)
        raise AttributeError(f"'TensorWrapper' object has no attribute {name!r}")

    def __str__(self) -> str:
        return f"TensorWrapper[{self.dtype}]({self.base})"

    def data_ptr(self) -> int:
        base = self.base
        return int(base.data_ptr() if hasattr(base, "data_ptr") else base.__array_interface__["data"][0])

    def copy_(self, other: TensorWrapper) -> None:
        self.base.copy_(other.base)

    def clone(self) -> TensorWrapper:
        return TensorWrapper(self.base.clone(), self.dtype)

    def cpu(self) -> TensorWrapper:
        return TensorWrapper(self.base.cpu(), self.dtype)

    def to(self, device: Any) -> TensorWrapper:
        return TensorWrapper(self.base.to(device), self.dtype)

    def new_empty(self, sizes: Sequence[int]) -> TensorWrapper:
        return TensorWrapper(self.base.new_empty(sizes), self.dtype)


def reinterpret(tensor: Any, dtype: Any) -> Any:
    """The same memory, which kernels read as `dtype`."""
    if isinstance(tensor, TensorWrapper):
        return tensor.base if tensor.base.dtype is dtype else TensorWrapper(tensor.base, dtype)
    if not hasattr(tensor, "data_ptr") and not hasattr(tensor, "__array_interface__"):
        raise TypeError(f"Cannot reinterpret a {type(tensor)}.")
    return TensorWrapper(tensor, dtype)
