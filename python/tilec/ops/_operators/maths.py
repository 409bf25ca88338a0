"""The pointwise operators. Each is named as in ATen, and takes its operands in that order."""

# mypy: allow-untyped-defs, allow-incomplete-defs, disable-error-code="operator"

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import tilec
import tilec.language as tl
from tilec.language.extra import libdevice
from tilec.ops._base.autograd import differentiable_as
from tilec.ops._base.operands import FLOATS, INTEGERS, NUMBERS, Function, check_cast
from tilec.ops._generators.pointwise import Pointwise

OPERATORS: dict[str, Pointwise] = {}
"""By the name of the ATen operator that takes the same arguments."""

_BITS = (*INTEGERS, torch.bool)
_SQRT_HALF = tl.constexpr(0.7071067811865476)
_SQRT_2_OVER_PI = tl.constexpr(0.7978845608028654)
_GELU_CUBIC = tl.constexpr(0.044715)


def _aten(**options: Any) -> Function:
    def make(function: Any) -> Pointwise:
        name = function.__name__
        OPERATORS[name] = Pointwise(function, like=getattr(torch.ops.aten, name), **options)
        return OPERATORS[name]

    return make


def _from_libdevice(name: str, function: Any) -> Pointwise:
    def apply(input):
        return function(input)

    apply.__name__ = name
    operator: Pointwise = _aten(promotion="float")(apply)
    return operator


@tilec.jit
def _divide(x, y):
    """Correctly rounded, which `/` on float32 is not."""
    return x / y if x.dtype.is_fp64() else tl.div_rn(x, y)


@tilec.jit
def larger(x, y):
    return tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL)


@tilec.jit
def smaller(x, y):
    return tl.minimum(x, y, propagate_nan=tl.PropagateNan.ALL)


# Arithmetic


@_aten()
def add(input, other, alpha=1):
    return input + alpha * other


@_aten(dtypes=NUMBERS)
def sub(input, other, alpha=1):
    return input - alpha * other


@_aten(dtypes=NUMBERS)
def rsub(input, other, alpha=1):
    return other - alpha * input


@_aten()
def mul(input, other):
    return input * other


@_aten(promotion="float")
def div(input, other):
    return _divide(input, other)


@_aten(dtypes=NUMBERS)
def addcmul(self, tensor1, tensor2, value=1):
    return self + value * (tensor1 * tensor2)


@_aten(dtypes=FLOATS)
def addcdiv(self, tensor1, tensor2, value=1):
    return self + value * _divide(tensor1, tensor2)


@_aten(dtypes=FLOATS)
def lerp(input, end, weight):
    # Measuring from the nearer end gives that end exactly when the weight is 0 or 1.
    return tl.where(tl.abs(weight) < 0.5, input + weight * (end - input), end - (end - input) * (1 - weight))


@_aten(dtypes=NUMBERS)
def neg(input):
    return input * -1 if input.dtype.is_floating() else 0 - input


@_aten()
def abs(input):
    return tl.abs(input)


@_aten()
def sign(input):
    return (input > 0).to(tl.int8) - (input < 0).to(tl.int8)


@_aten(promotion="float")
def reciprocal(input):
    return _divide(tl.zeros_like(input) + 1, input)


@_aten(promotion="float")
def sqrt(input):
    return tl.sqrt(input) if input.dtype.is_fp64() else tl.sqrt_rn(input)


@_aten(dtypes=FLOATS)
def pow(input, exponent):
    if len(exponent.shape) == 0:  # One exponent for all, and the commonest needs no logarithm.
        return input * input if exponent == 2 else libdevice.pow(input, exponent)
    else:
        return libdevice.pow(input, exponent)


@_aten(promotion="float")
def atan2(input, other):
    return libdevice.atan2(input, other)


@_aten()
def maximum(input, other):
    return larger(input, other)


@_aten()
def minimum(input, other):
    return smaller(input, other)


@_aten()
def clamp_min(input, min):
    return larger(input, min)


@_aten()
def clamp_max(input, max):
    return smaller(input, max)


@_aten(conditions=["condition"])
def where(condition, input, other):
    return tl.where(condition, input, other)


# Rounding


@_aten(dtypes=NUMBERS)
def floor(input):
    return tl.floor(input) if input.dtype.is_floating() else input


@_aten(dtypes=NUMBERS)
def ceil(input):
    return tl.ceil(input) if input.dtype.is_floating() else input


@_aten(dtypes=NUMBERS)
def trunc(input):
    return libdevice.trunc(input) if input.dtype.is_floating() else input


@_aten(dtypes=NUMBERS)
def round(input):
    return libdevice.rint(input) if input.dtype.is_floating() else input


# Transcendental functions. libdevice's are the ones that PyTorch uses on a GPU.

exp = _from_libdevice("exp", libdevice.exp)
exp2 = _from_libdevice("exp2", libdevice.exp2)
expm1 = _from_libdevice("expm1", libdevice.expm1)
log = _from_libdevice("log", libdevice.log)
log2 = _from_libdevice("log2", libdevice.log2)
log10 = _from_libdevice("log10", libdevice.log10)
log1p = _from_libdevice("log1p", libdevice.log1p)
rsqrt = _from_libdevice("rsqrt", libdevice.rsqrt)
sin = _from_libdevice("sin", libdevice.sin)
cos = _from_libdevice("cos", libdevice.cos)
tan = _from_libdevice("tan", libdevice.tan)
atan = _from_libdevice("atan", libdevice.atan)
tanh = _from_libdevice("tanh", libdevice.tanh)
erf = _from_libdevice("erf", libdevice.erf)


# Activations, and their derivatives


@_aten(dtypes=NUMBERS)
def relu(input):
    return larger(input, tl.zeros_like(input))


@_aten(dtypes=NUMBERS)
def threshold_backward(grad_output, input, threshold=0):
    return tl.where(input <= threshold, 0, grad_output)


@_aten(dtypes=FLOATS)
def leaky_relu(input, negative_slope=0.01):
    return tl.where(input > 0, input, input * negative_slope)


@_aten(promotion="float")
def sigmoid(input):
    return tl.sigmoid(input)


@_aten(dtypes=FLOATS)
def sigmoid_backward(grad_output, output):
    return grad_output * (1 - output) * output


@_aten(dtypes=FLOATS)
def tanh_backward(grad_output, output):
    return grad_output * (1 - output * output)


@_aten(dtypes=FLOATS)
def silu(input):
    return input * tl.sigmoid(input)


@_aten(dtypes=FLOATS)
def silu_backward(grad_output, input):
    gate = tl.sigmoid(input)
    return grad_output * gate * (1 + input * (1 - gate))


@tilec.jit
def _gelu_gate(x):
    """(1 + tanh(u)) / 2, as sigmoid(2u), which is quicker and does not cancel."""
    return tl.sigmoid(2 * _SQRT_2_OVER_PI * x * (1 + _GELU_CUBIC * x * x))


def _gelu_erf(input):
    return 0.5 * input * (1 + tl.erf(input * _SQRT_HALF))


def _gelu_tanh(input):
    return input * _gelu_gate(input)


def _gelu_erf_backward(grad_output, input):
    density = 0.5 * _SQRT_2_OVER_PI * tl.exp(-0.5 * input * input)
    return grad_output * (0.5 * (1 + tl.erf(input * _SQRT_HALF)) + input * density)


def _gelu_tanh_backward(grad_output, input):
    gate = _gelu_gate(input)
    slope = 2 * _SQRT_2_OVER_PI * (1 + 3 * _GELU_CUBIC * input * input)
    return grad_output * gate * (1 + input * (1 - gate) * slope)


# Comparisons and logic


@_aten(promotion="bool")
def eq(input, other):
    return input == other


@_aten(promotion="bool")
def ne(input, other):
    return input != other


@_aten(promotion="bool")
def lt(input, other):
    return input < other


@_aten(promotion="bool")
def le(input, other):
    return input <= other


@_aten(promotion="bool")
def gt(input, other):
    return input > other


@_aten(promotion="bool")
def ge(input, other):
    return input >= other


@_aten(promotion="bool")
def isnan(input):
    return input != input


@_aten(promotion="bool")
def logical_not(input):
    return input == 0


@_aten(promotion="bool")
def logical_and(input, other):
    return (input != 0) & (other != 0)


@_aten(promotion="bool")
def logical_or(input, other):
    return (input != 0) | (other != 0)


@_aten(dtypes=_BITS)
def bitwise_and(input, other):
    return input & other


@_aten(dtypes=_BITS)
def bitwise_or(input, other):
    return input | other


@_aten(dtypes=_BITS)
def bitwise_xor(input, other):
    return input ^ other


# Operators that choose among functions


def _clamp(input, min, max):
    return smaller(larger(input, min), max)


_clamp_both = Pointwise(_clamp, dtypes=NUMBERS, like=torch.ops.aten.clamp)
_GELU = {"none": _gelu_erf, "tanh": _gelu_tanh}
_GELU_BACKWARD = {"none": _gelu_erf_backward, "tanh": _gelu_tanh_backward}
_gelu = {name: Pointwise(function, dtypes=FLOATS) for name, function in _GELU.items()}
_gelu_backward = {name: Pointwise(function, dtypes=FLOATS) for name, function in _GELU_BACKWARD.items()}


def _approximation(variants: dict[str, Pointwise], approximate: str) -> Pointwise:
    if approximate not in variants:
        raise RuntimeError("approximate argument must be either none or tanh.")
    return variants[approximate]


@differentiable_as(torch.ops.aten.gelu)
def gelu(input: Tensor, *, approximate: str = "none", out: Tensor | None = None) -> Tensor:
    return _approximation(_gelu, approximate)(input, out=out)


@differentiable_as(torch.ops.aten.gelu_backward)
def gelu_backward(grad_output: Tensor, input: Tensor, *, approximate: str = "none") -> Tensor:
    return _approximation(_gelu_backward, approximate)(grad_output, input)


def clamp(input: Tensor, min: Any = None, max: Any = None, *, out: Tensor | None = None) -> Tensor:
    if min is None and max is None:
        raise RuntimeError("torch.clamp: At least one of 'min' or 'max' must not be None")
    if min is None or max is None:
        return clamp_max(input, max, out=out) if min is None else clamp_min(input, min, out=out)
    return _clamp_both(input, min, max, out=out)


class _InTypeOfSelf(Pointwise):
    def _common_type(self, args: tuple[Any, ...]) -> Any:
        check_cast(super()._common_type(args), args[0])
        return args[0].dtype


_addcmul_in_type_of_self = _InTypeOfSelf(addcmul.function, dtypes=NUMBERS, like=torch.ops.aten.addcmul)


def addcmul_(self: Tensor, tensor1: Tensor, tensor2: Tensor, value: Any = 1) -> Tensor:
    """`self += value * tensor1 * tensor2`. The operands are broadcast and cast to `self`, which is returned."""
    return _addcmul_in_type_of_self.inplace(self, tensor1, tensor2, value)
