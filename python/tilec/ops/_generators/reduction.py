"""`@reduction`, which makes an operator over any dimensions from a function that combines two partial results."""

# mypy: allow-untyped-defs, allow-incomplete-defs, disable-error-code="assignment, arg-type"

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

import tilec
import tilec.language as tl
from tilec.ops._base import geometry, operands
from tilec.ops._base.autograd import needs_grad, record_as
from tilec.ops._base.geometry import Dimension, block_for, cdiv, decode_number, offsets_of
from tilec.ops._base.operands import Function
from tilec.ops._generators.pointwise import MOST_PLANS

Promotion = Literal["same", "widen", "float", "bool", "index"]
Dims = int | Sequence[int] | None

_TILE = 2048
_TALLEST = 128
_WARPS = 4
_SHORTEST_SHARE = 8
"""In tiles. A program that shares a row with others gets at least this much of it."""


@tilec.jit
def _as_tuple(value):
    return value if isinstance(value, tl.tuple) else (value,)


@tilec.jit
def reduction_kernel(
    outs,
    inputs,
    coefficients,
    out_strides,
    row_strides,
    column_strides,
    row_sizes,
    column_sizes,
    row_count,
    column_count,
    share,
    total,
    STEPS: tl.constexpr,
    IDENTITY: tl.constexpr,
    TYPES: tl.constexpr,
    COMMON: tl.constexpr,
    INDEX: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Reduces `share` columns of some rows. With no START it reads partial results, and with no FINISH writes them."""
    START: tl.constexpr = STEPS[0]
    COMBINE: tl.constexpr = STEPS[1]
    FINISH: tl.constexpr = STEPS[2]
    row = tl.program_id(0).to(INDEX) * ROWS + tl.arange(0, ROWS)
    first = tl.program_id(1).to(INDEX) * share
    starts = offsets_of(row, row_sizes, row_strides)[:, None]

    state = ()
    for i in tl.static_range(len(TYPES)):
        state += (tl.full((ROWS, COLUMNS), IDENTITY[i], TYPES[i]),)
    for start in range(first, tl.minimum(first + share, column_count), COLUMNS):
        column = start + tl.arange(0, COLUMNS)[None, :]
        at = starts + offsets_of(column, column_sizes, column_strides)
        live = (row < row_count)[:, None] & (column < column_count)
        fresh = [tl.load(each + at, live, other=0) for each in inputs]
        if START is not None:
            fresh = _as_tuple(START(fresh[0].to(COMMON).to(TYPES[0])))
            if len(fresh) < len(TYPES):
                fresh += (tl.broadcast_to(column, (ROWS, COLUMNS)),)
        merged = _as_tuple(COMBINE(*state, *fresh))
        kept = ()
        for i in tl.static_range(len(TYPES)):
            kept += (tl.where(live, merged[i].to(TYPES[i]), state[i]),)
        state = kept
    state = _as_tuple(tl.reduce(state, 1, COMBINE))

    if FINISH is not None:
        state = (FINISH(*state, tl.cast(total, TYPES[0]), *[decode_number(each, TYPES[0]) for each in coefficients]),)
    at = tl.program_id(1).to(INDEX) * row_count + offsets_of(row, row_sizes, out_strides)
    for i in tl.static_range(len(outs)):
        tl.store(outs[i] + at, state[i], row < row_count)


@tilec.jit
def _unchanged(x):
    return x


@tilec.jit
def _value(value, count):
    return value


@tilec.jit
def _position(value, position, count):
    return position


def _jit(function: Any) -> Any:
    return function if isinstance(function, tilec.JITFunction) else tilec.jit(function)


def _fit(number: Any, dtype: Any) -> Any:
    """Infinities stand for an integer type's limits."""
    if dtype.is_floating_point:
        return float(number)
    return int(max(torch.iinfo(dtype).min, min(torch.iinfo(dtype).max, number)))


class _Pass(NamedTuple):
    launch: Function
    arguments: tuple[Any, ...]
    splits: int


class _Plan(NamedTuple):
    shape: tuple[int, ...]
    result: Any
    state_types: tuple[Any, ...]
    passes: tuple[_Pass, ...]
    """None for an empty result. Two if the rows are too few to fill the GPU, so that programs share each."""


def _tile_for(rows: list[Dimension], columns: list[Dimension]) -> tuple[int, int]:
    """Longest along whichever side is closer together in memory."""
    row_count, column_count = geometry.count_of(rows), geometry.count_of(columns)
    if rows and columns and 0 < rows[0].strides[0] < columns[0].strides[0]:
        height = block_for(row_count, _TALLEST)
        return height, block_for(column_count, _TILE // height)
    # With rows to spare, each warp takes one of its own, and needs no other's help to finish it.
    width = block_for(column_count, _TILE // (_WARPS if row_count >= _WARPS * geometry.PROGRAMS_TO_FILL_GPU else 1))
    return block_for(row_count, _TILE // width), width


def _reduced_dims(dim: Dims, rank: int) -> list[int]:
    dims = [operands.wrap_dim(each, rank) for each in ([dim] if isinstance(dim, int) else dim or ())]
    if repeated := [each for each in dims if dims.count(each) > 1]:
        raise RuntimeError(f"dim {repeated[0]} appears multiple times in the list of dims")
    return [each for each in range(rank) if each in dims or not dims]


class Reduction:
    """An operator made by `reduction`."""

    def __init__(
        self,
        combine: Any,
        *,
        identity: Any,
        start: Any = _unchanged,
        finish: Any = None,
        promotion: Promotion = "same",
        dtypes: Sequence[Any] = operands.ALL_TYPES,
        allows_empty: bool = True,
        name: str | None = None,
        like: Function | None = None,
    ) -> None:
        if promotion not in ("same", "widen", "float", "bool", "index"):
            raise ValueError(f"promotion must be 'same', 'widen', 'float', 'bool' or 'index', got {promotion!r}")
        self.__name__, self.__doc__ = name or combine.__name__, combine.__doc__
        self._steps = (_jit(start), _jit(combine), _jit(finish or (_position if promotion == "index" else _value)))
        self._identity = identity if isinstance(identity, tuple) else (identity,)
        defaults = self._steps[2].fn.__defaults__ or ()
        self._coefficients = dict(zip(self._steps[2].arg_names[::-1], defaults[::-1], strict=False))
        self._promotion = promotion
        self._dtypes = dtypes
        self._allows_empty = allows_empty
        self._like = like
        self._plans: dict[tuple[Any, ...], _Plan] = {}

    def __repr__(self) -> str:
        return f"<reduction operator {self.__name__}>"

    def __call__(
        self,
        input: Tensor,
        dim: Dims = None,
        keepdim: bool = False,
        *,
        dtype: Any = None,
        out: Any = None,
        **given: Any,
    ) -> Tensor:
        if unknown := given.keys() - self._coefficients.keys():
            raise TypeError(f"{self.__name__} got an unexpected keyword argument {min(unknown)!r}")
        dim = tuple(dim) if isinstance(dim, list) else dim
        if dim == () and self._like in (torch.any, torch.all):  # For these it means no dimension, and not all.
            return self(input.unsqueeze(0), 0, out=out)
        if dim == () and self._like is torch.logsumexp and input.dim() and input.numel() and not keepdim:
            raise RuntimeError("logsumexp needs a dimension to reduce")
        if dtype is None and out is not None and self._promotion == "widen":
            dtype = out.dtype
        device = operands.check_tensors(self.__name__, input, out)
        key = (input.dtype, input.shape, input.stride(), device, dim, keepdim, dtype, torch.get_default_dtype())
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = self._plan(input, dim, keepdim, dtype)

        if plan.result.is_floating_point and needs_grad((input, out)):
            optional = {name: value for name, value in (("dtype", dtype), ("out", out)) if value is not None}
            dims = _reduced_dims(dim, input.dim())
            return record_as(self.__name__, self._like, (input, dims), {"keepdim": keepdim, **optional, **given})
        if out is None:
            return self._run(plan, input, given)
        operands.check_no_internal_overlap(out)
        operands.check_cast(plan.result, out)
        if out.shape != plan.shape:
            operands.resize_out(out, plan.shape)
        return out.copy_(self._run(plan, input, given))

    def _run(self, plan: _Plan, input: Tensor, given: dict[str, Any]) -> Tensor:
        result = input.new_empty(plan.shape, dtype=plan.result)
        encode = operands.number_encoder(plan.state_types[0])
        coefficients = tuple(map(encode, reversed((self._coefficients | given).values())))
        inputs: tuple[Tensor, ...] = (input,)
        for launch, arguments, splits in plan.passes:
            outs: tuple[Tensor, ...] = (result,)
            if splits > 1:
                outs = tuple(input.new_empty(splits * result.numel(), dtype=dtype) for dtype in plan.state_types)
            launch(outs, inputs, coefficients, *arguments)
            inputs = outs
        return result

    def _types(self, input: Tensor, dtype: Any) -> tuple[Any, Any]:
        """The type that the elements are converted to, and the result's."""
        operands.check_type(self.__name__, input.dtype, operands.ALL_TYPES)
        common = dtype or input.dtype
        if dtype is None and not common.is_floating_point:
            common = {"widen": torch.int64, "float": torch.get_default_dtype()}.get(self._promotion, common)
        operands.check_type(self.__name__, common, self._dtypes)
        if self._promotion == "bool":
            return torch.bool, torch.uint8 if common == torch.uint8 else torch.bool
        return common, torch.int64 if self._promotion == "index" else common

    def _plan(self, input: Tensor, dim: Dims, keepdim: bool, dtype: Any) -> _Plan:
        common, result = self._types(input, dtype)
        reduced = _reduced_dims(dim, input.dim())
        kept = [each for each in range(input.dim()) if each not in reduced]
        shape = tuple(1 if d in reduced else size for d, size in enumerate(input.shape) if keepdim or d in kept)
        if not self._allows_empty and (empty := [each for each in reduced if input.shape[each] == 0]):
            if dim is None or dim == ():
                raise RuntimeError(f"{self.__name__}(): Expected reduction dim to be specified for input.numel() == 0.")
            raise IndexError(f"{self.__name__}(): Expected reduction dim {empty[0]} to have non-zero size.")

        strides = zip(input.stride(), geometry.dense_strides(input.shape, reversed(kept)), strict=True)
        dimensions = list(map(Dimension, input.shape, strides))
        # A position counts elements in their logical order. Otherwise they are best visited in memory's.
        order = None if self._promotion == "index" else input.stride
        rows = geometry.merge(dimensions[each] for each in sorted(kept, key=input.stride))
        columns = geometry.merge(dimensions[each] for each in (sorted(reduced, key=order) if order else reduced[::-1]))
        index = geometry.index_type(rows + columns)
        state_types = (operands.compute_type(common),) * len(self._identity)
        if self._promotion == "index":
            state_types += (torch.int32 if index == tl.int32 else torch.int64,)
        if 0 in shape:
            return _Plan(shape, result, state_types, ())

        plan_pass = functools.partial(self._pass, input.device, geometry.count_of(columns), common, state_types, index)
        passes = [plan_pass(rows, columns, is_first=True)]
        if passes[0].splits > 1:
            count = geometry.count_of(rows)
            rows, columns = geometry.merge([Dimension(count, (1, 1))]), [Dimension(passes[0].splits, (count, 0))]
            passes.append(plan_pass(rows, columns, is_first=False))
        return _Plan(shape, result, state_types, tuple(passes))

    def _pass(
        self,
        device: Any,
        total: int,
        common: Any,
        state_types: tuple[Any, ...],
        index: Any,
        rows: list[Dimension],
        columns: list[Dimension],
        is_first: bool,
    ) -> _Pass:
        height, width = _tile_for(rows, columns)
        row_count, column_count = geometry.count_of(rows), geometry.count_of(columns)
        programs, tiles = cdiv(row_count, height), max(1, cdiv(column_count, width))
        wanted = cdiv(geometry.PROGRAMS_TO_FILL_GPU, programs) if is_first else 1
        share = max(_SHORTEST_SHARE, cdiv(tiles, wanted))
        splits = cdiv(tiles, share)
        start, combine, finish = self._steps
        arguments = (
            geometry.strides_of(rows, 1), geometry.strides_of(rows, 0), geometry.strides_of(columns, 0),
            geometry.sizes_of(rows), geometry.sizes_of(columns), row_count, column_count, share * width, total,
            (start if is_first else None, combine, finish if splits == 1 else None),
            tuple(map(_fit, (*self._identity, math.inf), state_types)),
            tuple(map(operands.tile_type, state_types)), operands.tile_type(common), index, height, width,
        )  # fmt: skip
        return _Pass(operands.launcher(reduction_kernel, (programs, splits), device), arguments, splits)


def reduction(**options: Any) -> Function:
    """Makes `operator(input, dim=None, keepdim=False, *, dtype=None, out=None)` from a function that combines.

    A partial result is a number or a tuple of them. The function takes the members of two, and must be associative
    and commutative. 16-bit floats are combined in float32.

    - `identity`: the result for no elements. An infinity also stands for an integer type's limit.
    - `start(x)`: makes a partial result from one element. The default is the element.
    - `finish(*members, count)`: makes the answer. Further parameters with defaults become the operator's keywords.
    - `promotion`: "same"; "widen" makes integers int64; "float" makes them floats; "bool" converts the elements to
      bool; "index" appends each element's position to its partial result, and gives the position that remains.
    - `dtypes`: the promoted types that are accepted.
    - `allows_empty`: if false, reducing no elements is an error.
    """
    return functools.partial(Reduction, **options)
