"""The functions that build on the core."""

from __future__ import annotations

from . import core
from ._values import library_function

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = [
    "argmax", "argmin", "bitonic_merge", "cdiv", "cumprod", "cumsum", "flip", "interleave", "max", "min", "ravel",
    "reduce_or", "sigmoid", "softmax", "sort", "squeeze", "sum", "swizzle2d", "topk", "unsqueeze", "xor_sum", "zeros",
    "zeros_like",
]  # fmt: skip


@library_function
def zeros(shape: Any, dtype: Any) -> Any:
    """A tile of zeros."""


@library_function
def zeros_like(input: Any) -> Any:
    """Zeros in the shape and type of `input`."""


@library_function
def cdiv(x: Any, div: Any) -> Any:
    """`(x + (div - 1)) // div`."""


@library_function
def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))`."""


@library_function
def softmax(x: Any, dim: Any = None, keep_dims: bool = False, ieee_rounding: bool = False) -> Any:
    """The softmax along `dim`, which defaults to 0."""


@library_function
def ravel(x: Any, can_reorder: bool = False) -> Any:
    """The elements as a tile of rank 1."""


@library_function
def squeeze(x: Any, dim: Any) -> Any:
    """Removes an axis of extent 1."""


@library_function
def unsqueeze(x: Any, dim: Any) -> Any:
    """Inserts an axis of extent 1."""


@library_function
def interleave(a: Any, b: Any) -> Any:
    """Alternates the elements of two tiles along the last axis."""


@library_function
def flip(x: Any, dim: Any = None) -> Any:
    """Reverses an axis, by default the last."""


@library_function
def swizzle2d(i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> Any:
    """Maps row-major positions to ones that run down groups of `size_g` rows."""


@library_function
def sum(input: Any, axis: Any = None, keep_dims: bool = False, dtype: Any = None) -> Any:
    """The sum along `axis`, or of everything. Integers narrower than 32 bits widen first."""


@library_function
def max(
    input: Any,
    axis: Any = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """The largest value along `axis`, or of everything, and perhaps its first position."""


@library_function
def min(
    input: Any,
    axis: Any = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """The smallest value along `axis`, or of everything, and perhaps its first position."""


@library_function
def argmax(input: Any, axis: Any, tie_break_left: bool = True, keep_dims: bool = False) -> Any:
    """The first position of the largest value."""


@library_function
def argmin(input: Any, axis: Any, tie_break_left: bool = True, keep_dims: bool = False) -> Any:
    """The first position of the smallest value."""


@library_function
def xor_sum(input: Any, axis: Any = None, keep_dims: bool = False) -> Any:
    """The bitwise xor along `axis`, or of everything."""


@library_function
def reduce_or(input: Any, axis: Any, keep_dims: bool = False) -> Any:
    """The bitwise or along `axis`."""


@library_function
def cumsum(input: Any, axis: Any = 0, reverse: bool = False, dtype: Any = None) -> Any:
    """The inclusive running sum."""


@library_function
def cumprod(input: Any, axis: Any = 0, reverse: bool = False, dtype: Any = None) -> Any:
    """The inclusive running product."""


@library_function
def sort(x: Any, dim: Any = None, descending: bool = False) -> Any:
    """Sorts along an axis, by default the last."""


@library_function
def topk(x: Any, k: Any, dim: Any = None, descending: bool = True) -> Any:
    """The `k` largest values, or smallest, in order."""


@library_function
def bitonic_merge(x: Any, dim: Any = None, descending: bool = False) -> Any:
    """Sorts sequences that rise and then fall."""


def _log2(n: Any) -> int:
    return int(n).bit_length() - 1 if n > 1 else 0


# Libraries pass these private functions of Triton's to `reduce` and `associative_scan`.
_sum_combine = core.add
_prod_combine = core.mul
_elementwise_max = core.maximum
_elementwise_min = core.minimum
