"""`@pointwise`, which makes an operator on tensors from a function on numbers."""

# mypy: allow-untyped-defs, allow-incomplete-defs, disable-error-code="assignment"

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

import tilec
import tilec.language as tl
from tilec.ops._base import geometry, operands
from tilec.ops._base.autograd import record_as
from tilec.ops._base.geometry import Dimension, block_for, cdiv, decode_number, offsets_of
from tilec.ops._base.operands import Function
from tilec.torch_support import is_emulating_cuda

Promotion = Literal["same", "float", "bool"]

MOST_PLANS = 4096
"""An operator that has planned for this many different calls forgets them all."""

_TILE = 1024
_TRANSPOSING_SIDE = 64


@tilec.jit
def _read(operand, strides, rows, columns, COMMON: tl.constexpr, COMPUTE: tl.constexpr):
    """An operand's tile. Along a side where it is broadcast it has one element. `COMMON` is what to round it to."""
    if strides is None:
        value = decode_number(operand, COMPUTE)
    else:
        mask = True
        for side in tl.static_range(2):
            if strides[side] is not None:
                index, count, sizes = (rows, columns)[side]
                operand += offsets_of(index, sizes, strides[side])
                mask &= index < count
        value = tl.load(operand, mask, other=1)  # Idle lanes must not divide by zero.
    return (value if COMMON is None else value.to(COMMON)).to(COMPUTE)


@tilec.jit
def pointwise_kernel(
    out,
    inputs,
    out_strides,
    input_strides,
    row_sizes,
    column_sizes,
    row_count,
    column_count,
    FUNCTION: tl.constexpr,
    TYPES: tl.constexpr,
    RESULT: tl.constexpr,
    INDEX: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    program = tl.program_id(0).to(INDEX)
    row = tl.arange(0, ROWS)[:, None].to(INDEX)
    if len(row_sizes) > 0:
        across = tl.cdiv(column_count, COLUMNS)
        row += program // across * ROWS
        program %= across
    column = program * COLUMNS + tl.arange(0, COLUMNS)[None, :]

    rows, columns = (row, row_count, row_sizes), (column, column_count, column_sizes)
    values = ()
    for i in tl.static_range(len(inputs)):
        values += (_read(inputs[i], input_strides[i], rows, columns, TYPES[i][0], TYPES[i][1]),)
    out += offsets_of(row, row_sizes, out_strides[0]) + offsets_of(column, column_sizes, out_strides[1])
    tl.store(out, tl.cast(FUNCTION(*values), RESULT), (row < row_count) & (column < column_count))


class _Shortcut(NamedTuple):
    """For repeating a call that has only tensors, and a result like the first. Small calls are mostly Python's time."""

    matches: Function
    """Compares tensors' types, devices, shapes and strides with the call's, in C++. It fails if one is repeated."""
    coefficients: tuple[Any, ...]
    launch: Function
    arguments: tuple[Any, ...]


class _Plan(NamedTuple):
    """All that follows from the types, shapes and strides of a call."""

    shape: tuple[int, ...]
    allocate: Callable[[], Tensor]
    launch: Function | None
    """None if there is nothing to compute, or `out` has yet to be resized."""
    arguments: tuple[Any, ...]
    numbers: tuple[int, ...]
    """The positions of the operands that are passed by value."""
    encode: Function
    requires_grad: bool
    limits: tuple[float, float]
    """Of the numbers that the operands' type holds."""
    shortcut: _Shortcut | None = None


def _broadcast_strides(tensor: Tensor, rank: int) -> tuple[int, ...]:
    strides = (0 if size == 1 else stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (*[0] * (rank - tensor.dim()), *strides)


def _memory_order(rank: int, strides: Sequence[tuple[int, ...]]) -> list[int]:
    """Dimensions, innermost first. The first tensor that steps through both of two decides between them."""
    order: list[int] = []
    for dim in reversed(range(rank)):
        position = len(order)
        for at in reversed(range(len(order))):
            gaps = (each[order[at]] - each[dim] for each in strides if each[order[at]] and each[dim])
            gap = next(filter(None, gaps), 0)
            if gap < 0:
                break
            if gap > 0:
                position = at
        order.insert(position, dim)
    return order


def _choose_tile(dimensions: list[Dimension], elements: int) -> tuple[list[Dimension], list[Dimension], int, int]:
    """The output's innermost dimension makes the columns. Gives the two groups, and the tile's height and width."""
    columns, rows = dimensions[:1], dimensions[1:]
    if not rows:
        return rows, columns, 1, elements if columns else 1
    (length, steps), width = columns[0], elements
    for across in rows:
        if any(stride == 1 and step > 1 for stride, step in zip(across.strides, steps, strict=True)):
            # An input is contiguous along another dimension. In a square tile, it and the output both move in runs.
            rows = [across, *(each for each in rows if each is not across)]
            width = max(_TRANSPOSING_SIDE, elements // block_for(across.size, elements))
            elements = _TRANSPOSING_SIDE**2
            break
    width = block_for(length, width)
    while width > 128 and -length % width > length // 8:
        width //= 2
    return rows, columns, block_for(geometry.count_of(rows), elements // width), width


def _matcher(tensors: list[Tensor], dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    """`_Shortcut.matches` for a call with this result, or None if it can have no shortcut."""
    first = tensors[0]
    # Emulated devices look alike to the check, and so do default dtypes, which integers may be promoted to.
    if is_emulating_cuda() or not dtype.is_floating_point:
        return None
    if (first.dtype, first.shape, first.stride()) != (dtype, shape, strides):
        return None
    return torch._C._dynamo.guards.TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check


class Pointwise:
    """An operator made by `pointwise`."""

    def __init__(
        self,
        function: Any,
        *,
        promotion: Promotion = "same",
        dtypes: Sequence[Any] = operands.ALL_TYPES,
        conditions: Sequence[str] = (),
        like: Function | None = None,
    ) -> None:
        if promotion not in ("same", "float", "bool"):
            raise ValueError(f"promotion must be 'same', 'float' or 'bool', got {promotion!r}")
        self.function = function if isinstance(function, tilec.JITFunction) else tilec.jit(function)
        """The function on numbers, which kernels may call."""
        self.__name__, self.__doc__ = self.function.__name__, self.function.__doc__
        self._names = self.function.arg_names
        self._defaults = self.function.fn.__defaults__ or ()
        self._operand_count = len(self._names) - len(self._defaults)
        self._promotion = promotion
        self._dtypes = dtypes
        self._conditions = [self._names.index(name) for name in conditions]
        self._like = like
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._latest: _Shortcut | None = None

    def __repr__(self) -> str:
        return f"<pointwise operator {self.__name__}({', '.join(self._names)})>"

    def __call__(self, /, *args: Any, out: Tensor | None = None, **kwargs: Any) -> Tensor:
        if self._latest is not None and out is None and not kwargs and len(args) == self._operand_count:
            matches, coefficients, launch, arguments = self._latest
            if matches(*args):
                out = torch.empty_like(args[0])
                launch(out, args + coefficients, *arguments)
                return out
        return self._run(self._bind(args, kwargs), out, False)

    def inplace(self, /, *args: Any, **kwargs: Any) -> Tensor:
        """Writes the result to the first operand, and gives that."""
        args = self._bind(args, kwargs)
        if not isinstance(args[0], Tensor):
            raise TypeError(f"{self.__name__} works in place only on a tensor, got {type(args[0]).__name__}")
        return self._run(args, args[0], True)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if not kwargs and len(args) == self._operand_count:
            return args + self._defaults
        for position in range(len(args), len(self._names)):
            if self._names[position] in kwargs:
                args += (kwargs.pop(self._names[position]),)
            elif position >= self._operand_count:
                args += (self._defaults[position - self._operand_count],)
        if kwargs or len(args) != len(self._names):
            raise TypeError(f"{self.__name__} takes the arguments {', '.join(self._names)}")
        return args

    def _run(self, args: tuple[Any, ...], out: Tensor | None, in_place: bool) -> Tensor:
        key: tuple[Any, ...] = (in_place, torch.get_default_dtype())
        for each in args if out is None or in_place else (*args, out):
            if isinstance(each, Tensor):
                key += (each.dtype, each.shape, each.stride(), each.device, each.requires_grad, each.is_neg())
            else:
                key += (type(each),)
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) >= MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = self._plan(args, out, in_place)
        shape, allocate, launch, arguments, numbers, encode, requires_grad, (low, high), self._latest = plan
        for position in numbers:
            if not low <= args[position] <= high:
                self._check_extreme_number(args, position)

        if requires_grad and torch.is_grad_enabled():
            return self._record(args, out, in_place)
        if out is None:
            out = allocate()
        else:
            for each in args:
                if each is not out and isinstance(each, Tensor):
                    operands.check_no_overlap(out, each, may_coincide=True)
            if out.shape != shape:
                operands.resize_out(out, shape)
                return self._run(args, out, in_place)
            operands.mark_written(out)
        if launch is not None:
            inputs = list(args)
            for position in numbers:
                inputs[position] = encode(args[position])
            launch(out, tuple(inputs), *arguments)
        return out

    def _let_pytorch_refuse(self, args: tuple[Any, ...]) -> None:
        if self._like is not None:
            coefficients = zip(self._names[self._operand_count :], args[self._operand_count :], strict=True)
            # The functions of `torch` convert numbers as users see them converted.
            operator = getattr(torch, self._like.__name__, self._like)
            operands.let_pytorch_refuse(operator, args[: self._operand_count], dict(coefficients))

    def _check_extreme_number(self, args: tuple[Any, ...], position: int) -> None:
        """For a number that the operands' type cannot hold. Where PyTorch takes it, it wraps, unless it is a bound."""
        name, number = self._names[position], args[position]
        if isinstance(number, Tensor) or not math.isfinite(number) or self._like is None:
            return
        self._let_pytorch_refuse(args)
        if name in ("min", "max") and not self._common_type(args).is_floating_point:
            raise NotImplementedError(f"{self.__name__}: the tensor's type cannot hold the bound {number}")

    def _record(self, args: tuple[Any, ...], out: Tensor | None, in_place: bool) -> Tensor:
        like, count = self._like, self._operand_count
        kwargs = dict(zip(self._names[count:], args[count:], strict=True))
        if like is not None and in_place:
            like = getattr(torch.ops.aten, like.__name__ + "_")
        elif out is not None:
            kwargs["out"] = out
        return record_as(self.__name__, like, args[:count], kwargs)

    def _common_type(self, args: tuple[Any, ...]) -> Any:
        """The type that the operands are converted to."""
        for position, each in enumerate(args):
            if isinstance(each, Tensor):
                operands.check_type(self.__name__, each.dtype, operands.ALL_TYPES)
            elif not isinstance(each, Number):
                raise TypeError(f"{self.__name__}: `{self._names[position]}` is a {type(each).__name__}, not a number")
        common = operands.promote(args[i] for i in range(self._operand_count) if i not in self._conditions)
        if self._promotion == "float" and common in (*operands.INTEGERS, torch.bool):
            common = torch.get_default_dtype()
        operands.check_type(self.__name__, common, self._dtypes)
        for name, each in zip(self._names[self._operand_count :], args[self._operand_count :], strict=True):
            if not torch.can_cast(operands.promote([each]), operands.compute_type(common)):
                raise NotImplementedError(f"{self.__name__}: for {common}, `{name}` cannot be {each!r}")
        for position in self._conditions:
            operands.check_type(self.__name__, operands.promote([args[position]]), [torch.bool])
        return common

    def _types_of(self, position: int, by_value: bool, common: Any) -> tuple[Any, Any]:
        """For `_read`. Arithmetic keeps a number's precision, but a comparison rounds it as it does a tensor."""
        if position in self._conditions:
            return None, tl.int1
        is_rounded = not by_value or (self._promotion == "bool" and position < self._operand_count)
        return operands.tile_type(common) if is_rounded else None, operands.tile_type(operands.compute_type(common))

    def _plan(self, args: tuple[Any, ...], out: Tensor | None, in_place: bool) -> _Plan:
        common = self._common_type(args)
        kinds = {each.dtype if isinstance(each, Tensor) else type(each) for each in args}
        if kinds & {bool, torch.bool} or len(kinds - {int, float}) > 1 or (float in kinds and common not in kinds):
            self._let_pytorch_refuse(args)
        limits = operands.range_of(common)
        result = torch.bool if self._promotion == "bool" else common
        tensors = {position: each for position, each in enumerate(args) if isinstance(each, Tensor)}
        requires_grad = result.is_floating_point and any(each.requires_grad for each in tensors.values())
        if any(not each.is_cpu for each in tensors.values()):
            by_value = (p for p, each in tensors.items() if operands.is_cpu_scalar(each) and p not in self._conditions)
            tensors = {position: tensors[position] for position in sorted(tensors.keys() - by_value)}
        shape = operands.broadcast(each.shape for each in tensors.values())
        if (device := operands.check_tensors(self.__name__, out, *tensors.values())) is None:
            raise TypeError(f"{self.__name__} needs at least one tensor")

        strides = [_broadcast_strides(each, len(shape)) for each in tensors.values()]
        if out is not None:
            self._check_out(out, shape, result, in_place)
            requires_grad |= out.requires_grad
        is_ready = out is None or out.shape == shape
        written = [_broadcast_strides(out, len(shape))] if out is not None and is_ready else []
        order = _memory_order(len(shape), written + strides)
        strides.insert(0, written[0] if written else geometry.dense_strides(shape, order))
        allocate = functools.partial(torch.empty_strided, shape, strides[0], dtype=result, device=device)
        numbers = tuple(position for position in range(len(args)) if position not in tensors)
        encode = operands.number_encoder(operands.compute_type(common))
        if 0 in shape or not is_ready:
            return _Plan(shape, allocate, None, (), numbers, encode, requires_grad, limits)

        dimensions = geometry.merge(Dimension(shape[dim], tuple(each[dim] for each in strides)) for dim in order)
        rows, columns, height, width = _choose_tile(dimensions, _TILE * (2 if common.itemsize <= 2 else 1))
        out_strides, *sides = [
            (geometry.strides_of(rows, i), geometry.strides_of(columns, i)) for i in range(len(strides))
        ]
        by_position = dict(zip(tensors, sides, strict=True))
        row_count, column_count = geometry.count_of(rows), geometry.count_of(columns)
        arguments = (
            out_strides, tuple(map(by_position.get, range(len(args)))),
            geometry.sizes_of(rows), geometry.sizes_of(columns), row_count, column_count, self.function,
            tuple(self._types_of(position, position in numbers, common) for position in range(len(args))),
            operands.tile_type(result), geometry.index_type(dimensions), height, width,
        )  # fmt: skip
        launch = operands.launcher(pointwise_kernel, (cdiv(row_count, height) * cdiv(column_count, width),), device)
        shortcut = None
        if out is None and not requires_grad and list(tensors) == list(range(self._operand_count)):
            matches = _matcher(list(tensors.values()), result, shape, strides[0])
            shortcut = matches and _Shortcut(matches, tuple(map(encode, self._defaults)), launch, arguments)
        return _Plan(shape, allocate, launch, arguments, numbers, encode, requires_grad, limits, shortcut)

    def _check_out(self, out: Tensor, shape: tuple[int, ...], result: Any, in_place: bool) -> None:
        operands.check_no_internal_overlap(out)
        if in_place and out.shape != shape:
            raise RuntimeError(f"output with shape {list(out.shape)} doesn't match the broadcast shape {list(shape)}")
        operands.check_cast(result, out)
        operands.check_type(self.__name__, out.dtype, operands.ALL_TYPES)


def pointwise(function: Any = None, /, **options: Any) -> Any:
    """Makes an operator on tensors from a jit function, or a plain one, on numbers.

    Operands are tensors or numbers. They broadcast and promote as in PyTorch, and the function gets them in one type,
    with 16-bit floats widened to float32. A parameter that has a default is a coefficient, which takes no part in
    promotion. The operator also takes `out=`, and `operator.inplace(...)` writes to the first operand.

    - `promotion`: "same" gives the promoted type, "float" also turns integers into floats, and "bool" gives bool.
    - `dtypes`: the promoted types that are accepted.
    - `conditions`: the names of operands that are bool tensors, and stay so.
    """
    return functools.partial(pointwise, **options) if function is None else Pointwise(function, **options)
