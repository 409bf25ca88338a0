"""Tensor descriptors that are made on the host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilec._core import launch as core
from tilec.errors import LaunchError
from tilec.kernels.intercept import get_interceptor
from tilec.memory.views import span_of, view_of


@dataclass
class TensorDescriptor:
    """A view of `base` that kernels load and store a block at a time, through the copy engine where the GPU has one.

    Coordinates count from `base`'s own first element, so `base` may be a view into a larger tensor. It and every
    stride but the last, which is 1, must be multiples of 16 bytes. Loads outside `shape` give `padding`: "zero" or
    "nan". The fields may be changed between launches.
    """

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    """In elements."""
    block_shape: Sequence[int]
    padding: str = "zero"
    round_f32_to_tf32: bool = False
    """Loads round float32 to the nearest tf32, where `tl.dot` would only drop the low bits."""

    def __post_init__(self) -> None:
        if type(self.base).__name__ in ("FakeTensor", "FunctionalTensor"):  # These have no address.
            return
        try:
            core.validate_descriptor(self)
            self._check_storage()
        except LaunchError as error:
            if (note := getattr(get_interceptor(), "note_host_fault", None)) is not None:
                note("bad-descriptor", error.message or str(error))
            raise

    def _check_storage(self) -> None:
        base = self.base
        is_whole = (
            hasattr(base, "stride") and self.shape == getattr(base, "shape", None) and self.strides == base.stride()
        )
        if is_whole or (view := view_of(base)) is None:
            return
        low, high = span_of(self.shape, [stride * view.itemsize for stride in self.strides], view.itemsize)
        before = view.address - view.storage_address
        if low < -before or high > view.storage_bytes - before:
            raise LaunchError(
                f"tensor descriptor: shape {list(self.shape)} with strides {list(self.strides)} passes its storage: "
                f"it reaches byte {high if low >= -before else low} from the base, and the storage ends at "
                f"{view.storage_bytes - before}"
            )

    @staticmethod
    def from_tensor(
        tensor: Any, block_shape: Sequence[int], padding: str = "zero", round_f32_to_tf32: bool = False
    ) -> TensorDescriptor:
        """A descriptor of the whole of `tensor`."""
        if hasattr(tensor, "stride"):
            return TensorDescriptor(tensor, tensor.shape, tensor.stride(), block_shape, padding, round_f32_to_tf32)
        view = view_of(tensor)
        if view is None:
            raise LaunchError(f"tensor descriptor: the strides of a {type(tensor).__name__} are not known")
        strides = [stride // view.itemsize for stride in view.byte_strides]
        return TensorDescriptor(tensor, view.shape, strides, block_shape, padding, round_f32_to_tf32)
