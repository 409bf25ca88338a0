"""The element types that generated kernels use."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np


@dataclass(frozen=True)
class DType:
    name: str
    numpy: type
    exact: int = 0
    """For a float, the magnitude up to which it holds every integer."""

    @property
    def is_float(self):
        return self.exact != 0

    @property
    def is_signed(self):
        return self.name.startswith("int") and self.name != "int1"

    @property
    def size(self):
        return np.dtype(self.numpy).itemsize

    def __str__(self):
        return f"tl.{self.name}"


BOOL = DType("int1", np.bool_)
I8, U8, I16 = DType("int8", np.int8), DType("uint8", np.uint8), DType("int16", np.int16)
I32, U32, I64 = DType("int32", np.int32), DType("uint32", np.uint32), DType("int64", np.int64)
E4M3, E5M2 = DType("float8e4nv", ml_dtypes.float8_e4m3fn, 16), DType("float8e5", ml_dtypes.float8_e5m2, 8)
F16, BF16 = DType("float16", np.float16, 2**11), DType("bfloat16", ml_dtypes.bfloat16, 2**8)
F32, F64 = DType("float32", np.float32, 2**24), DType("float64", np.float64, 2**53)

INTEGERS = (I8, U8, I16, I32, U32, I64)
FLOATS = (F16, BF16, F32, F64)
FP8 = (E4M3, E5M2)
BY_NAME = {dtype.name: dtype for dtype in (BOOL, *INTEGERS, *FLOATS, *FP8)}
