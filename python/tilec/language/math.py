"""Elementwise maths. `tilec.language.extra.libdevice` has much more."""

from __future__ import annotations

from ._values import library_function

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = [
    "abs", "ceil", "cos", "div_rn", "erf", "exp", "exp2", "fdiv", "floor", "fma", "log", "log2", "rsqrt", "sin",
    "sqrt", "sqrt_rn", "umulhi",
]  # fmt: skip


@library_function
def abs(x: Any) -> Any:
    """The absolute value."""


@library_function
def ceil(x: Any) -> Any:
    """Rounds fp32 or fp64 up."""


@library_function
def floor(x: Any) -> Any:
    """Rounds fp32 or fp64 down."""


@library_function
def exp(x: Any) -> Any:
    """e to the power `x`, for fp32 or fp64."""


@library_function
def exp2(x: Any) -> Any:
    """2 to the power `x`, for fp32 or fp64."""


@library_function
def log(x: Any) -> Any:
    """The natural logarithm of fp32 or fp64."""


@library_function
def log2(x: Any) -> Any:
    """The base-2 logarithm of fp32 or fp64."""


@library_function
def sin(x: Any) -> Any:
    """The sine of fp32 or fp64."""


@library_function
def cos(x: Any) -> Any:
    """The cosine of fp32 or fp64."""


@library_function
def erf(x: Any) -> Any:
    """The error function of fp32 or fp64."""


@library_function
def sqrt(x: Any) -> Any:
    """The square root of fp32 or fp64, fast."""


@library_function
def sqrt_rn(x: Any) -> Any:
    """The square root, correctly rounded."""


@library_function
def rsqrt(x: Any) -> Any:
    """One over the square root of fp32 or fp64."""


@library_function
def fdiv(x: Any, y: Any, ieee_rounding: bool = False, approx: bool = False) -> Any:
    """The quotient of floats, fast unless `ieee_rounding` is set."""


@library_function
def div_rn(x: Any, y: Any) -> Any:
    """The quotient of floats, correctly rounded."""


@library_function
def fma(x: Any, y: Any, z: Any) -> Any:
    """`x * y + z` with one rounding."""


@library_function
def umulhi(x: Any, y: Any) -> Any:
    """The upper half of the unsigned product of integers of 32 or 64 bits."""
