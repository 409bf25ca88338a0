"""Tiles and their operators."""

import operator

import numpy as np

from fuzz.dtypes import BOOL, F32, FP8, I32, I64


class Invalid(Exception):
    """The kernel has no single right answer, or uses the language in a way that is not modelled."""


def require(condition, why):
    if not condition:
        raise Invalid(why)


def require_exact(magnitudes, dtype):
    require(not dtype.is_float or np.all(magnitudes <= dtype.exact), "a float result may be rounded")


def as_tile(value, dtype=None):
    """A constant takes `dtype`, if that is given and holds it."""
    if isinstance(value, Tile):
        return value
    require(isinstance(value, (int, float)), "not a number")
    dtype = dtype or (F32 if isinstance(value, float) else I32)
    tile = Tile(np.array(value).astype(dtype.numpy), dtype)
    require(tile.data == value and (dtype.is_float or not isinstance(value, float)), "a constant does not fit")
    return tile


def pair(left, right):
    """Both as tiles of one type. Of Triton's promotions only that of int32 to int64 is modelled."""
    left = as_tile(left, getattr(right, "dtype", None))
    right = as_tile(right, left.dtype)
    if {left.dtype, right.dtype} == {I32, I64}:
        return left.to(I64), right.to(I64)
    require(left.dtype == right.dtype and left.dtype not in FP8, "mixed types")
    return left, right


def truncating_divide(left, right):
    return (left - np.fmod(left, right)) // right


def arithmetic(function, floats=True, bools=False, check=None):
    def apply(left, right):
        if not isinstance(right, (Tile, int, float)):
            return NotImplemented
        left, right = pair(left, right)
        dtype = left.dtype
        require((floats or not dtype.is_float) and (bools or dtype != BOOL), "not for this type")
        require(check is None or np.all(check(right.data, dtype)), "the right operand is out of range")
        result = function(left.data, right.data)
        require_exact(np.abs(result) if dtype.is_float else 0, dtype)
        if dtype == I32 and not Tile.has_wrapped:
            Tile.has_wrapped = np.any(result != function(left.data.astype(np.int64), right.data.astype(np.int64)))
        return Tile(result, dtype)

    return apply, lambda right, left: apply(left, right)


def comparison(function):
    return lambda left, right: Tile(function(*(side.data for side in pair(left, right))), BOOL)


def is_divisor(value, dtype):
    return (value != 0) & (value.astype(np.int64) != -1)


def is_shift(value, dtype):
    return (value >= 0) & (value < 8 * dtype.size)


class Tile:
    """Floats are held as float64, and are always whole numbers or NaN."""

    has_wrapped = False
    """Whether any int32 arithmetic has, since this was last cleared."""

    def __init__(self, data, dtype):
        self.data = np.asarray(data).astype(np.float64 if dtype.is_float else dtype.numpy, copy=False)
        self.dtype = dtype
        require(self.data.size, "a tile cannot be empty")

    __add__, __radd__ = arithmetic(operator.add)
    __sub__, __rsub__ = arithmetic(operator.sub)
    __mul__, __rmul__ = arithmetic(operator.mul)
    __floordiv__, __rfloordiv__ = arithmetic(truncating_divide, floats=False, check=is_divisor)
    __mod__, __rmod__ = arithmetic(np.fmod, floats=False, check=is_divisor)
    __and__, __rand__ = arithmetic(operator.and_, floats=False, bools=True)
    __or__, __ror__ = arithmetic(operator.or_, floats=False, bools=True)
    __xor__, __rxor__ = arithmetic(operator.xor, floats=False, bools=True)
    __lshift__, __rlshift__ = arithmetic(operator.lshift, floats=False, check=is_shift)
    __rshift__, __rrshift__ = arithmetic(operator.rshift, floats=False, check=is_shift)
    __lt__, __le__, __gt__ = comparison(operator.lt), comparison(operator.le), comparison(operator.gt)
    __ge__, __eq__, __ne__ = comparison(operator.ge), comparison(operator.eq), comparison(operator.ne)

    def __neg__(self):
        return 0 - self

    def __invert__(self):
        return Tile(~self.data, self.dtype)

    def __bool__(self):
        require(self.shape == (), "a condition must be a scalar")
        return bool(self.data)

    def __index__(self):
        require(self.shape == () and not self.dtype.is_float, "not an integer scalar")
        return int(self.data)

    def __getitem__(self, axes):
        return Tile(self.data[self._plain(axes)], self.dtype)

    def __setitem__(self, axes, value):
        """Generated kernels assign only to a name that no other shares."""
        self.data = self.data.copy()
        self.data[self._plain(axes)] = as_tile(value, self.dtype).to(self.dtype).data

    def _plain(self, axes):
        axes = axes if isinstance(axes, tuple) else (axes,)
        for extent, each in zip(self.shape, [each for each in axes if each is not None], strict=False):
            if isinstance(each, slice) and isinstance(each.start, Tile):
                require(0 <= int(each.start) < int(each.stop) <= extent, "a run-time slice leaves the tile")
        return tuple(int(each) if isinstance(each, Tile) else each for each in axes)

    @property
    def shape(self):
        return self.data.shape

    def to(self, dtype):
        if dtype == BOOL:
            return Tile(self.data != 0, BOOL)
        if dtype in FP8 or self.dtype in FP8:
            require(dtype.is_float and self.dtype.is_float, "fp8 converts only to and from floats")
        if not dtype.is_float:
            limits = np.iinfo(dtype.numpy)
            require(
                not self.dtype.is_float or np.all((self.data >= limits.min) & (self.data <= limits.max)), "too large"
            )
            return Tile(self.data, dtype)
        wide = self.data.astype(np.float64)
        require(not np.any(np.abs(wide) > F32.exact), "it may be rounded twice")
        rounded = wide.astype(np.float32).astype(dtype.numpy).astype(np.float64)
        require(np.all(np.isfinite(rounded) | np.isnan(wide)), "too large")
        return Tile(rounded, dtype)
