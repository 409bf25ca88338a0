"""The core of the language. The compiler implements these functions; here are their names and signatures."""

from __future__ import annotations

import builtins

from ._aggregates import aggregate, aggregate_replace
from ._types import (
    TRITON_MAX_TENSOR_NUMEL,
    PropagateNan,
    base_type,
    bfloat16,
    block_type,
    constexpr_type,
    dtype,
    float8e4b8,
    float8e4b15,
    float8e4nv,
    float8e5,
    float8e5b16,
    float16,
    float32,
    float64,
    get_int_dtype,
    int1,
    int8,
    int16,
    int32,
    int64,
    pi32_t,
    pointer_type,
    str_to_ty,
    tuple_type,
    uint8,
    uint16,
    uint32,
    uint64,
    void,
)
from ._values import (
    _unwrap_if_constexpr,
    base_value,
    const,
    constexpr,
    library_function,
    library_function_in,
    tensor,
    tensor_descriptor,
    tuple,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = [
    "CONSTEXPR_0", "PropagateNan", "TRITON_MAX_TENSOR_NUMEL", "add", "advance", "aggregate", "aggregate_replace",
    "arange", "associative_scan", "assume", "atomic_add", "atomic_and", "atomic_cas", "atomic_load", "atomic_max",
    "atomic_min", "atomic_or", "atomic_poll", "atomic_store", "atomic_xchg", "atomic_xor", "base_type", "base_value",
    "bfloat16", "block_type", "broadcast", "broadcast_to", "builtin", "cast", "cat", "clamp", "condition", "const",
    "constexpr", "constexpr_type", "debug_barrier", "device_assert", "device_print", "dot", "dot_scaled", "dtype",
    "expand_dims", "expect_zero", "extern", "extern_elementwise", "float16", "float32", "float64", "float8e4b15",
    "float8e4b8", "float8e4nv", "float8e5", "float8e5b16", "full", "gather", "get_int_dtype", "histogram",
    "inline_asm_elementwise", "int1", "int16", "int32", "int64", "int8", "is_builtin", "item", "join", "load",
    "load_tensor_descriptor", "make_block_ptr", "make_tensor_descriptor", "map_elementwise", "max_constancy",
    "max_contiguous", "maximum", "minimum", "mul", "multiple_of", "must_use_result", "num_programs", "permute",
    "pi32_t", "pointer_type", "program_id", "range", "reduce", "reshape", "slice", "split", "static_assert",
    "static_print", "static_range", "store", "store_tensor_descriptor", "str_to_ty", "sub", "tensor",
    "tensor_descriptor", "tensor_descriptor_base", "to_tensor", "trans", "tuple", "tuple_type", "uint16", "uint32",
    "uint64", "uint8", "view", "void", "where",
]  # fmt: skip


# The grid


@library_function
def program_id(axis: Any) -> Any:
    """This program's coordinate on axis 0, 1 or 2 of the grid."""


@library_function
def num_programs(axis: Any) -> Any:
    """The grid's extent on axis 0, 1 or 2."""


# Making and shaping tiles


@library_function
def arange(start: Any, end: Any) -> Any:
    """The int32 tile `start`, `start + 1` ... `end - 1`."""


@library_function
def full(shape: Any, value: Any, dtype: Any) -> Any:
    """A tile with `value` in every element."""


@library_function
def to_tensor(x: Any) -> Any:
    """A compile-time number as a run-time scalar."""


@library_function
def broadcast(input: Any, other: Any) -> Any:
    """Both operands in their common shape."""


@library_function
def broadcast_to(input: Any, *shape: Any) -> Any:
    """Repeats a scalar, or a tile along its axes of extent 1."""


@library_function
def expand_dims(input: Any, axis: Any) -> Any:
    """Inserts an axis of extent 1 at each given position of the result."""


@library_function
def reshape(input: Any, *shape: Any, can_reorder: bool = False) -> Any:
    """The same elements, in row-major order, in another shape."""


@library_function
def view(input: Any, *shape: Any, _semantic: Any = None) -> Any:
    """The older name of `reshape`."""


@library_function
def item(input: Any) -> Any:
    """The only element of a tile, as a scalar."""


@library_function
def permute(input: Any, *dims: Any) -> Any:
    """Reorders the axes: axis `i` of the result is axis `dims[i]` of the input."""


@library_function
def trans(input: Any, *dims: Any) -> Any:
    """As `permute`; with no axes, swaps the last two."""


@library_function
def join(a: Any, b: Any) -> Any:
    """Stacks two tiles along a new last axis of extent 2."""


@library_function
def split(a: Any) -> Any:
    """The two halves of a last axis of extent 2, which undoes `join`."""


@library_function
def cat(input: Any, other: Any, can_reorder: bool = False, dim: Any = 0) -> Any:
    """Concatenates two tiles that differ only along `dim`."""


@library_function
def gather(src: Any, index: Any, axis: Any) -> Any:
    """Picks the elements of `src` that `index` names along `axis`."""


# Elementwise operations


@library_function
def cast(input: Any, dtype: Any, fp_downcast_rounding: Any = None, bitcast: bool = False) -> Any:
    """Converts each element, or reinterprets its bits. A narrower float rounds by "rtne" or "rtz"."""


@library_function
def add(x: Any, y: Any, sanitize_overflow: bool = True) -> Any:
    """`x + y`. Without `sanitize_overflow` it may wrap even in debug mode."""


@library_function
def sub(x: Any, y: Any, sanitize_overflow: bool = True) -> Any:
    """`x - y`. Without `sanitize_overflow` it may wrap even in debug mode."""


@library_function
def mul(x: Any, y: Any, sanitize_overflow: bool = True) -> Any:
    """`x * y`. Without `sanitize_overflow` it may wrap even in debug mode."""


@library_function
def where(condition: Any, x: Any, y: Any) -> Any:
    """`x` where `condition` holds and `y` elsewhere. Both are always evaluated."""


@library_function
def maximum(x: Any, y: Any, propagate_nan: Any = PropagateNan.NONE) -> Any:
    """The larger of each pair. By default a NaN loses to a number."""


@library_function
def minimum(x: Any, y: Any, propagate_nan: Any = PropagateNan.NONE) -> Any:
    """The smaller of each pair. By default a NaN loses to a number."""


@library_function
def clamp(x: Any, min: Any, max: Any, propagate_nan: Any = PropagateNan.NONE) -> Any:
    """Limits each element to the range from `min` to `max`."""


@library_function
def map_elementwise(scalar_fn: Any, *args: Any, pack: Any = 1) -> Any:
    """Applies a jit function of scalars, which may branch and loop, to each element."""


@library_function
def inline_asm_elementwise(asm: Any, constraints: Any, args: Any, dtype: Any, is_pure: Any, pack: Any) -> Any:
    """Runs PTX on `pack` elements at a time. A tuple of types gives a tuple of results."""


# Reductions and products


@library_function
def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: bool = False) -> Any:
    """Reduces a tile, or a tuple of tiles, with an associative and commutative jit function."""


@library_function
def associative_scan(input: Any, axis: Any, combine_fn: Any, reverse: bool = False) -> Any:
    """The inclusive scan of a tile, or a tuple of tiles, with an associative jit function."""


@library_function
def histogram(input: Any, num_bins: Any, mask: Any = None) -> Any:
    """Counts the integers equal to each of 0 to `num_bins - 1`."""


@library_function
def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: Any = None,
    allow_tf32: Any = None,
    max_num_imprecise_acc: Any = None,
    out_dtype: Any = None,
) -> Any:
    """The matrix product, added to `acc`.

    Leading axes are batch axes. fp32 operands are read as tf32 unless `input_precision` is "ieee", "tf32x3", "bf16x3"
    or "bf16x6".
    """


@library_function
def dot_scaled(
    lhs: Any,
    lhs_scale: Any,
    lhs_format: Any,
    rhs: Any,
    rhs_scale: Any,
    rhs_format: Any,
    acc: Any = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: Any = float32,
) -> Any:
    """The product of block-scaled matrices.

    A format is "e2m1", "e4m3", "e5m2", "bf16" or "fp16", and the scales have the shapes [M, K / 32] and [N, K / 32].
    """


# Memory


@library_function
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
) -> Any:
    """Reads through pointers or a block pointer. Masked-off elements are `other`, or zero."""


@library_function
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> Any:
    """Writes through pointers or a block pointer, casting `value` to the type in memory."""


@library_function
def atomic_add(pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> Any:
    """Adds atomically, and returns the old values."""


@library_function
def atomic_and(pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> Any:
    """Applies bitwise and atomically, and returns the old values."""


@library_function
def atomic_max(pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> Any:
    """Keeps the larger value atomically, and returns the old values."""


@library_function
def atomic_min(pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> Any:
    """Keeps the smaller value atomically, and returns the old values."""


@library_function
def atomic_or(pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> Any:
    """Applies bitwise or atomically, and returns the old values."""


@library_function
def atomic_xchg(pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> Any:
    """Stores atomically, and returns the old values."""


@library_function
def atomic_xor(pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> Any:
    """Applies bitwise xor atomically, and returns the old values."""


@library_function
def atomic_cas(pointer: Any, cmp: Any, val: Any, sem: Any = None, scope: Any = None) -> Any:
    """Stores `val` where memory holds `cmp`, atomically, and returns the old values."""


@library_function
def atomic_load(pointer: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> Any:
    """Loads atomically, by default with acquire semantics."""


@library_function
def atomic_store(pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> None:
    """Stores atomically, by default with release semantics."""


@library_function
def atomic_poll(pointer: Any, expected_value: Any, sem: Any = None, scope: Any = None, timeout_ns: Any = None) -> Any:
    """Waits until each integer has been seen to equal `expected_value`, and returns true for each."""


@library_function
def expect_zero(x: Any, mask: Any) -> Any:
    """Returns `x`. With `debug=True`, it asserts that `x` is zero wherever `mask` holds."""


@library_function
def make_block_ptr(base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any) -> Any:
    """A pointer to one block of a strided tensor."""


@library_function
def advance(base: Any, offsets: Any) -> Any:
    """A block pointer moved by `offsets` elements."""


@library_function
def make_tensor_descriptor(base: Any, shape: Any, strides: Any, block_shape: Any, padding_option: Any = "zero") -> Any:
    """A descriptor of a tensor of rank 1 to 5.

    The last stride must be 1, and the base and the other strides multiples of 16 bytes.
    """


@library_function
def load_tensor_descriptor(desc: Any, offsets: Any) -> Any:
    """The block at `offsets`, padded where it leaves the tensor."""


@library_function
def store_tensor_descriptor(desc: Any, offsets: Any, value: Any) -> Any:
    """Writes the part of the block at `offsets` that lies inside the tensor."""


@library_function
def debug_barrier() -> Any:
    """Orders the program's memory accesses before it ahead of those after it."""


# Loops


@library_function
def range(
    arg1: Any,
    arg2: Any = None,
    step: Any = None,
    num_stages: Any = None,
    loop_unroll_factor: Any = None,
    disallow_acc_multi_buffer: bool = False,
    flatten: bool = False,
    warp_specialize: bool = False,
    disable_licm: bool = False,
) -> Any:
    """Python's `range`, with hints on how to compile the loop."""


@library_function
def static_range(arg1: Any, arg2: Any = None, step: Any = None) -> Any:
    """A range whose loop is unrolled, so that its variable is a constexpr."""


@library_function
def condition(arg1: Any, disable_licm: bool = False) -> Any:
    """The condition of a `while` loop."""


@library_function
def slice(start: Any, stop: Any, step: Any) -> Any:
    """A slice of a tuple."""


# Promises and debugging


@library_function
def multiple_of(input: Any, values: Any) -> Any:
    """Promises that each run of consecutive integers starts at a multiple, for each axis."""


@library_function
def max_contiguous(input: Any, values: Any) -> Any:
    """Promises runs of this many consecutive integers, for each axis."""


@library_function
def max_constancy(input: Any, values: Any) -> Any:
    """Promises runs of this many equal values, for each axis."""


@library_function
def assume(cond: Any) -> Any:
    """Promises that `cond` holds."""


@library_function
def static_assert(cond: Any, msg: str = "") -> Any:
    """Fails the compilation unless a compile-time condition holds."""


@library_function
def static_print(*values: Any, sep: Any = " ", end: Any = "\n", file: Any = None, flush: bool = False) -> Any:
    """Prints while the kernel is compiled."""


@library_function
def device_assert(cond: Any, msg: str = "", mask: Any = None) -> Any:
    """Fails the launch unless `cond` holds, in debug mode only."""


@library_function
def device_print(prefix: Any, *args: Any, hex: bool = False) -> Any:
    """Prints each element while the kernel runs."""


# Extending the library


def builtin(function: Any) -> Any:
    """Marks a Python function that kernels call with tensors and wrapped constexprs, and that uses the library."""
    function.__triton_builtin__ = True
    return function


def is_builtin(function: Any) -> bool:
    return bool(getattr(function, "__triton_builtin__", False))


def must_use_result(subject: Any, message: Any = True) -> Any:
    """Documents that a function has no effect but its result."""
    return (lambda function: function) if isinstance(subject, str) else subject


def extern_elementwise(
    lib_name: str, lib_path: str, args: Any, arg_type_symbol_dict: Any, is_pure: bool, _semantic: Any = None
) -> Any:
    """Calls the libdevice symbol that the table gives, with its result type, for the types of the arguments."""
    tensors = [to_tensor(arg) for arg in args]
    key = builtins.tuple(argument.dtype for argument in tensors)
    if key not in arg_type_symbol_dict:
        raise TypeError(f"there is no overload for {key}; there are {list(arg_type_symbol_dict)}")
    return _call_symbol(*arg_type_symbol_dict[key], *tensors)


@library_function_in("extra.libdevice")
def _call_symbol(symbol: str, dtype: Any, *args: Any) -> Any:
    """Calls one libdevice symbol."""


extern = builtin
tensor_descriptor_base = tensor_descriptor
CONSTEXPR_0 = constexpr(0)
_aggregate = aggregate
_constexpr_to_value = _unwrap_if_constexpr
