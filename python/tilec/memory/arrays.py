"""Arrays that are known through the array interfaces or DLPack."""

from __future__ import annotations

from typing import Any, NamedTuple

from tilec.errors import ArgumentError
from tilec.memory.kinds import is_instance


class Array(NamedTuple):
    """An array that is known through one of the exchange protocols."""

    address: int
    dtype: object
    itemsize: int
    shape: tuple[int, ...]
    byte_strides: tuple[int, ...] | None
    """None for a C-contiguous array."""
    on_gpu: bool
    read_only: bool = False
    stream: int = 0
    owner: object = None


def _from_interface(value: Any, interface: dict[str, Any], on_gpu: bool) -> Array:
    order, kind, itemsize = interface["typestr"][0], interface["typestr"][1], int(interface["typestr"][2:] or 0)
    family = {"b": "bool", "i": "int", "u": "uint", "f": "float"}.get(kind)
    spelled = interface["typestr"] if family is None or order == ">" else family + str(8 * itemsize) * (kind != "b")
    address, read_only = interface["data"]
    return Array(
        address,
        # The interface has no spelling for bfloat16 and fp8, but the array's own dtype may.
        getattr(value, "dtype", spelled),
        itemsize,
        tuple(interface["shape"]),
        # The interface leaves out the strides of what NumPy calls contiguous, which ignores axes of extent 1.
        value.strides if is_instance(value, "numpy", "ndarray") else interface.get("strides"),
        on_gpu,
        # A store to read-only host memory could end the process, so such a pointer is const.
        read_only=bool(read_only) and not on_gpu,
        stream=interface.get("stream") or 0,
    )


def array_of(value: Any) -> Array:
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        return _from_interface(value, interface, on_gpu=True)
    if (interface := getattr(value, "__array_interface__", None)) is not None:
        return _from_interface(value, interface, on_gpu=False)
    if not hasattr(value, "__dlpack__"):
        raise ArgumentError(f"a {type(value).__name__} is not a tensor")
    from tilec.memory.dlpack import read_dlpack

    return Array(*read_dlpack(value))
