"""What the native launch path asks about Python objects. It remembers the answer for each type and dtype."""

from __future__ import annotations

import numbers
import sys
from typing import Any

from tilec._core import runtime as core

_OTHER_NAMES = {
    "bool": "i1",
    "uint1": "i1",
    "u1": "i1",
    "int": "i32",
    "half": "fp16",
    "float": "fp32",
    "double": "fp64",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
    "float8_e4m3fnuz": "fp8e4b8",
    "float8_e5m2fnuz": "fp8e5b16",
}
type_canonicalisation_dict = {
    name: "u1" if spelling == "i1" else spelling for name, spelling in (core.dtype_spellings() | _OTHER_NAMES).items()
}
"""From the names that Python, Triton, PyTorch and NumPy give number types, to their spelling in a signature."""

# Numbered as in python/binding/launch_arguments.cpp.
UNKNOWN, CONSTANT, CONSTEXPR, BOOL, INTEGER, REAL, TUPLE, NAMED_TUPLE = range(8)
TORCH, POINTER, ARRAY, DESCRIPTOR, CONVERTIBLE = range(8, 13)

_ARRAY_PROTOCOLS = ("__cuda_array_interface__", "__array_interface__", "__dlpack__")


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class of a module that need not be installed, and is never imported for this."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_plain_tensor_type(kind: Any) -> bool:
    """A subclass may give `data_ptr()` or `dtype` another meaning, or have no memory of its own."""
    torch = sys.modules["torch"]
    names = ("data_ptr", "dtype", "__torch_dispatch__")
    has_no_hook = kind is torch.Tensor or kind.__torch_function__ is torch.nn.Parameter.__torch_function__
    return has_no_hook and all(getattr(kind, name) is getattr(torch.Tensor, name) for name in names)


def kind_of(value: Any) -> int:
    """How to read arguments of this one's type. A type with `__tilec_argument__()` is read as what that returns."""
    if hasattr(type(value), "__tilec_argument__"):
        return CONVERTIBLE
    if is_instance(value, "torch", "Tensor"):
        return TORCH if _is_plain_tensor_type(type(value)) else POINTER
    if isinstance(value, bool) or is_instance(value, "numpy", "bool_"):
        return BOOL
    if isinstance(value, numbers.Integral):
        return INTEGER
    if isinstance(value, numbers.Real) or (is_instance(value, "numpy", "generic") and "float" in value.dtype.name):
        return REAL
    if isinstance(value, (tuple, list)):
        return NAMED_TUPLE if hasattr(value, "_fields") else TUPLE
    if is_instance(value, "tilec.language", "constexpr"):
        return CONSTEXPR
    if (
        isinstance(value, (str, type))
        or is_instance(value, "tilec.language", "dtype")
        or hasattr(value, "__tilec_jit__")
    ):
        return CONSTANT
    if hasattr(value, "block_shape") and hasattr(value, "base"):
        return DESCRIPTOR
    if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
        return POINTER
    return ARRAY if any(hasattr(value, protocol) for protocol in _ARRAY_PROTOCOLS) else UNKNOWN


def dtype_name(dtype: object) -> str:
    """A signature's spelling of a dtype from any library. Empty if kernels have no such type."""
    return type_canonicalisation_dict.get(str(dtype).rpartition(".")[2], "")


def describe_place(value: Any) -> str:
    """Completes "argument `x` is ..." for memory that the current GPU cannot reach."""
    device = str(getattr(value, "device", "cpu"))
    if is_instance(value, "numpy", "ndarray"):
        return "a NumPy array in CPU memory"
    if device == "cpu":
        return "a CPU tensor"
    return f"a tensor on {device}"


def torch_stream(ordinal: int) -> int:
    """PyTorch's current stream on a GPU, for releases whose C interface does not give it."""
    return int(sys.modules["torch"]._C._cuda_getCurrentRawStream(ordinal))
