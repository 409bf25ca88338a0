"""The language's types, as Python objects."""

from __future__ import annotations

from ._values import _unwrap_if_constexpr
from ._values import base_type as base_type
from ._values import constexpr_type as constexpr_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

TRITON_MAX_TENSOR_NUMEL = 1 << 20

# Width, mantissa bits and exponent bias.
_FLOATS = {
    "fp8e4b15": (8, 3, 15),
    "fp8e4nv": (8, 3, 7),
    "fp8e4b8": (8, 3, 8),
    "fp8e5": (8, 2, 15),
    "fp8e5b16": (8, 2, 16),
    "fp16": (16, 10, 15),
    "bf16": (16, 7, 127),
    "fp32": (32, 23, 127),
    "fp64": (64, 52, 1023),
}


class _Member(int):
    """One value of an enumeration. The `enum` module would double the time that importing the language takes."""

    @property
    def value(self) -> int:
        return int(self)


class PropagateNan:
    """Whether `maximum`, `minimum` and `clamp` give NaN when one operand is NaN."""

    NONE = _Member(0)
    ALL = _Member(0xFFFF)


class dtype(base_type):
    """A number type, such as `dtype("fp32")`. It has a predicate for each name: `is_fp32()`, `is_int8()` and so on."""

    __tilec_builtin__ = "dtype"

    SINT_TYPES = ["int8", "int16", "int32", "int64"]
    UINT_TYPES = ["int1", "uint8", "uint16", "uint32", "uint64"]
    FP_TYPES = list(_FLOATS)
    STANDARD_FP_TYPES = ["fp16", "bf16", "fp32", "fp64"]
    OTHER_TYPES = ["void"]

    class SIGNEDNESS:
        SIGNED = _Member(0)
        UNSIGNED = _Member(1)

    class KIND:
        BOOLEAN = _Member(0)
        INTEGRAL = _Member(1)
        FLOATING = _Member(2)

    def __init__(self, name: Any) -> None:
        self.name: str = _unwrap_if_constexpr(name)
        self.primitive_bitwidth = 0
        if self.is_floating():
            self.primitive_bitwidth, self.fp_mantissa_width, self.exponent_bias = _FLOATS[self.name]
        elif self.is_int():
            self.primitive_bitwidth = self.int_bitwidth = int(self.name.partition("int")[2])
            self.int_signedness = dtype.SIGNEDNESS.SIGNED if self.is_int_signed() else dtype.SIGNEDNESS.UNSIGNED
        elif self.name != "void":
            raise ValueError(f"there is no type named {self.name!r}")
        self.itemsize = self.primitive_bitwidth // 8

    @staticmethod
    def is_dtype(name: object) -> bool:
        return name in dtype.SINT_TYPES + dtype.UINT_TYPES + dtype.FP_TYPES + dtype.OTHER_TYPES

    def is_bool(self) -> bool:
        return self.name == "int1"

    def is_int_signed(self) -> bool:
        return self.name in dtype.SINT_TYPES

    def is_int_unsigned(self) -> bool:
        return self.name in dtype.UINT_TYPES

    def is_int(self) -> bool:
        return self.is_int_signed() or self.is_int_unsigned()

    def is_floating(self) -> bool:
        return self.name in _FLOATS

    def is_standard_floating(self) -> bool:
        return self.name in dtype.STANDARD_FP_TYPES

    def is_fp8(self) -> bool:
        return self.name.startswith("fp8")

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    def is_ptr(self) -> bool:
        return isinstance(self, pointer_type)

    def is_const(self) -> bool:
        return isinstance(self, pointer_type) and self.const

    def kind(self) -> _Member:
        if self.is_bool():
            return dtype.KIND.BOOLEAN
        return dtype.KIND.INTEGRAL if self.is_int() else dtype.KIND.FLOATING

    def get_int_min_value(self) -> int:
        return -(1 << self.int_bitwidth - 1) if self.is_int_signed() else 0

    def get_int_max_value(self) -> int:
        return self.get_int_min_value() + (1 << self.int_bitwidth) - 1

    @property
    def scalar(self) -> dtype:
        return self

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return element_ty

    def codegen_name(self) -> str:
        """Its name in this module, such as "float32"."""
        return self.name.replace("fp", "float").replace("bf16", "bfloat16")

    @property
    def cache_key_part(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        other = _unwrap_if_constexpr(other)
        return isinstance(other, dtype) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        # Code generators paste this into kernels.
        return self.name if self.is_ptr() or self.is_block() else f"triton.language.{self.codegen_name()}"


for _name in dtype.SINT_TYPES + dtype.UINT_TYPES + dtype.FP_TYPES + dtype.OTHER_TYPES:
    setattr(dtype, f"is_{_name}", lambda self, name=_name: self.name == name)


class pointer_type(dtype):
    """A pointer to global memory."""

    __tilec_builtin__ = "pointer_type"

    def __init__(self, element_ty: Any, address_space: int = 1, const: bool = False) -> None:
        self.element_ty: dtype = _unwrap_if_constexpr(element_ty)
        if not isinstance(self.element_ty, dtype):
            raise TypeError(f"a pointer needs a type to point to, got {element_ty!r}")
        self.address_space = address_space
        self.const = const
        self.name = f"{'const_' if const else ''}pointer<{self.element_ty}>"


class block_type(dtype):
    """A tile of numbers or of pointers."""

    __tilec_builtin__ = "block_type"

    def __init__(self, element_ty: dtype, shape: Iterable[Any]) -> None:
        self.element_ty = element_ty
        self.shape = tuple(int(extent) for extent in shape)
        self.numel = 1
        for extent in self.shape:
            self.numel *= extent
        self.name = f"<{self.shape}, {element_ty}>"

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    @property
    def nbytes(self) -> int:
        return self.numel * self.element_ty.itemsize

    def get_block_shapes(self) -> tuple[int, ...]:
        return self.shape

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return block_type(element_ty, self.shape)


class tuple_type(base_type):
    """The types of a tuple's items."""

    __tilec_builtin__ = "tuple_type"

    def __init__(self, types: Iterable[base_type], fields: Iterable[str] | None = None) -> None:
        self.types = list(types)
        self.fields = fields

    def __iter__(self) -> Iterator[base_type]:
        return iter(self.types)

    def __getitem__(self, index: int) -> base_type:
        return self.types[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple_type) and self.types == other.types

    def __hash__(self) -> int:
        return hash(tuple(self.types))


void = dtype("void")
int1 = dtype("int1")
int8 = dtype("int8")
int16 = dtype("int16")
int32 = dtype("int32")
int64 = dtype("int64")
uint8 = dtype("uint8")
uint16 = dtype("uint16")
uint32 = dtype("uint32")
uint64 = dtype("uint64")
float8e4b15 = dtype("fp8e4b15")
float8e4b8 = dtype("fp8e4b8")
float8e4nv = dtype("fp8e4nv")
float8e5 = dtype("fp8e5")
float8e5b16 = dtype("fp8e5b16")
float16 = dtype("fp16")
bfloat16 = dtype("bf16")
float32 = dtype("fp32")
float64 = dtype("fp64")
pi32_t = pointer_type(int32)


def get_int_dtype(bitwidth: Any, signed: Any) -> dtype:
    """The integer type of 1, 8, 16, 32 or 64 bits."""
    return dtype(f"{'int' if signed or bitwidth == 1 else 'uint'}{int(bitwidth)}")


def str_to_ty(name: Any, value: Any = None) -> base_type:
    """The type that an entry of a signature spells, such as "i32" or "*fp16"."""
    if isinstance(name, tuple):
        return tuple_type([str_to_ty(item, value) for item in name], getattr(name, "_fields", None))
    if name.startswith("constexpr"):
        return constexpr_type(value)
    if name.startswith("*"):
        return pointer_type(str_to_ty(name[1:].removeprefix("k")), const=name.startswith("*k"))
    return get_int_dtype(int(name[1:]), name[0] == "i") if name[1:].isdigit() else dtype(name)
