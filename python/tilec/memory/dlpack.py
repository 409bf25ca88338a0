"""Reads DLPack capsules."""

from __future__ import annotations

import ctypes
from typing import Any

_CUDA_DEVICE_TYPES = (2, 13)  # kDLCUDA and kDLCUDAManaged
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
_NAMED_TYPES = {6: "bool", 10: "float8_e4m3fn", 12: "float8_e5m2"}


class _Tensor(ctypes.Structure):
    """DLTensor, which is also the start of a DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(_Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def read_dlpack(value: Any) -> tuple[Any, ...]:
    """The fields of an Array. The capsule is left unconsumed, as its owner, and frees the export when it goes."""
    capsule = value.__dlpack__()
    tensor = _capsule_pointer(capsule, b"dltensor").contents
    dtype = _NAMED_TYPES.get(tensor.code) or f"{_FAMILIES.get(tensor.code, f'dlpack{tensor.code}_')}{tensor.bits}"
    itemsize = (tensor.bits + 7) // 8
    on_gpu = tensor.device_type in _CUDA_DEVICE_TYPES
    return (
        tensor.data + tensor.byte_offset,
        dtype if tensor.lanes == 1 else f"{dtype}x{tensor.lanes}",
        itemsize,
        tuple(tensor.shape[: tensor.rank]),
        tuple(stride * itemsize for stride in tensor.strides[: tensor.rank]) if tensor.strides else None,
        on_gpu,
        False,
        int(on_gpu),  # Asked for no stream, it is ready on the default one.
        capsule,
    )
