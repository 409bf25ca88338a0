"""The reduction operators."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from __future__ import annotations

from math import inf
from typing import Any

import torch

import tilec
import tilec.language as tl
from tilec.language.extra import libdevice
from tilec.ops._base.operands import FLOATS, NUMBERS
from tilec.ops._generators.reduction import Reduction
from tilec.ops._operators.maths import larger, smaller


def _aten(name: str, combine: Any, **options: Any) -> Reduction:
    return Reduction(combine, name=name, **{"like": getattr(torch, name), **options})


def _add(a, b):
    return a + b


def _multiply(a, b):
    return a * b


def _nan_to_zero(x):
    return tl.where(x == x, x, 0)


def _average(total, count):
    return total / count


def _product_over(input: Any, dims: list[int], **options: Any) -> Any:
    """PyTorch's `prod` takes one dimension at a time."""
    keepdim = options.pop("keepdim")
    for dim in reversed(dims or [0]):
        input = torch.prod(input, dim, keepdim, **options)
    return input


sum = _aten("sum", _add, identity=0, promotion="widen")
nansum = _aten("nansum", _add, identity=0, start=_nan_to_zero, promotion="widen")
prod = _aten("prod", _multiply, identity=1, promotion="widen", like=_product_over)
mean = _aten("mean", _add, identity=0, finish=_average, dtypes=FLOATS)
amax = _aten("amax", larger, identity=-inf, allows_empty=False)
amin = _aten("amin", smaller, identity=inf, allows_empty=False)
any = _aten("any", larger, identity=0, promotion="bool")
all = _aten("all", smaller, identity=1, promotion="bool")


@tilec.jit
def _first_best(a_is_better, a, at_a, b, at_b):
    """NaN beats every number, and of equals the first wins."""
    is_tie = (a == b) | ((a != a) & (b != b))
    keeps_a = tl.where(is_tie, at_a < at_b, a_is_better | (a != a))
    return tl.where(keeps_a, a, b), tl.where(keeps_a, at_a, at_b)


def _first_largest(a, at_a, b, at_b):
    return _first_best(a > b, a, at_a, b, at_b)


def _first_smallest(a, at_a, b, at_b):
    return _first_best(a < b, a, at_a, b, at_b)


argmax = _aten("argmax", _first_largest, identity=-inf, promotion="index", dtypes=NUMBERS, allows_empty=False)
argmin = _aten("argmin", _first_smallest, identity=inf, promotion="index", dtypes=NUMBERS, allows_empty=False)


def _moments_of(x):
    return x, x - x, tl.zeros_like(x) + 1  # The difference is NaN for an infinity, as the variance is.


def _merge_moments(mean_a, squares_a, count_a, mean_b, squares_b, count_b):
    """Chan's update of a mean and a sum of squared deviations, which does not cancel as a sum of squares does."""
    count, gap = count_a + count_b, mean_b - mean_a
    divisor = tl.maximum(count, 1)
    share_b = count_b / divisor if count.dtype.is_fp64() else libdevice.fast_dividef(count_b, divisor)
    return mean_a + gap * share_b, squares_a + squares_b + (gap * count_a) * (gap * share_b), count


@tilec.jit
def _variance(mean, squares, weight, count, correction=1):
    return squares / tl.maximum(count - correction, 0)


def _deviation(mean, squares, weight, count, correction=1):
    return tl.sqrt(_variance(mean, squares, weight, count, correction))


var = _aten("var", _merge_moments, identity=(0, 0, 0), start=_moments_of, finish=_variance, dtypes=FLOATS)
std = _aten("std", _merge_moments, identity=(0, 0, 0), start=_moments_of, finish=_deviation, dtypes=FLOATS)


@tilec.jit
def rescale(total, peak, new_peak):
    """A sum of exp(x - peak), as a sum of exp(x - new_peak). The peaks may be infinite."""
    return tl.where(peak == new_peak, total, total * tl.exp(peak - new_peak))


def _one_exponential(x):
    return x, tl.zeros_like(x) + 1


def _merge_exponentials(peak_a, total_a, peak_b, total_b):
    peak = larger(peak_a, peak_b)
    return peak, rescale(total_a, peak_a, peak) + rescale(total_b, peak_b, peak)


def _logarithm(peak, total, count):
    return peak + tl.log(total)


logsumexp = _aten(
    "logsumexp", _merge_exponentials, identity=(-inf, 0), start=_one_exponential, finish=_logarithm, promotion="float"
)
