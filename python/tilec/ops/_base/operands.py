"""PyTorch's rules for operands: types, promotion, broadcasting, devices and overlap, with PyTorch's errors.

What PyTorch accepts and these operators do not raises NotImplementedError, which `enable()` takes as a refusal.
"""

from __future__ import annotations

import functools
import struct
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

import tilec.language as tl
from tilec import driver
from tilec._core import runtime as core

Function = Callable[..., Any]

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
NUMBERS = (*FLOATS, *INTEGERS)
ALL_TYPES = (*NUMBERS, torch.bool)


def tile_type(dtype: Any) -> Any:
    return tl.int1 if dtype == torch.bool else getattr(tl, str(dtype).removeprefix("torch."))


def compute_type(dtype: Any) -> Any:
    """The type that arithmetic on `dtype` is done in. A kernel's booleans wrap around, and PyTorch's do not."""
    return {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.bool: torch.int32}.get(dtype, dtype)


def check_type(name: str, dtype: Any, allowed: Sequence[Any]) -> None:
    if dtype not in allowed:
        raise NotImplementedError(f"tilec.ops.{name} is not implemented for {dtype}")


def promote(operands: Iterable[Any]) -> Any:
    """Tensors with dimensions decide. Those without, and then numbers, count only if they are of a higher kind."""
    by_priority: list[list[Any]] = [[], [], []]
    for operand in operands:
        if isinstance(operand, Tensor):
            by_priority[operand.dim() == 0].append(operand.dtype)
        else:
            by_priority[2].append(torch.int64 if type(operand) is int else torch.result_type(operand, operand))
    dtypes = [functools.reduce(torch.promote_types, group) for group in by_priority if group]
    return max(dtypes, key=lambda dtype: (dtype.is_complex, dtype.is_floating_point, dtype != torch.bool))


def range_of(dtype: Any) -> tuple[float, float]:
    if dtype == torch.bool:
        return 0, 1
    if dtype.is_floating_point:  # Past the second limit, PyTorch takes an integer for an unsigned one.
        largest = min(torch.finfo(dtype).max, 2.0**62)
        return -largest, largest
    return torch.iinfo(dtype).min, torch.iinfo(dtype).max


def let_pytorch_refuse(operator: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Raises what PyTorch's operator raises for these types and numbers, by calling it on single elements."""

    def stand_in(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return torch.ones((1,) * min(value.dim(), 1), dtype=value.dtype, device=value.device)

    with torch.utils._python_dispatch._disable_current_modes(), torch.no_grad():
        try:
            operator(*map(stand_in, args), **kwargs)
        except NotImplementedError as error:
            if "_cpu" not in str(error):  # Kernels on the CPU stand for those on a GPU, which has more.
                raise


def broadcast(shapes: Iterable[Sequence[int]]) -> tuple[int, ...]:
    result: list[int] = []
    for shape in shapes:
        result[:0] = [1] * (len(shape) - len(result))
        for dim, size in zip(reversed(range(len(result))), reversed(shape), strict=False):
            if result[dim] == 1:
                result[dim] = size
            elif size not in (1, result[dim]):
                raise RuntimeError(
                    f"The size of tensor a ({result[dim]}) must match the size of tensor b ({size}) "
                    f"at non-singleton dimension {dim}"
                )
    return tuple(result)


def wrap_dim(dim: int, rank: int) -> int:
    rank = max(rank, 1)
    if not -rank <= dim < rank:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-rank}, {rank - 1}], but got {dim})")
    return dim % rank


def is_cpu_scalar(tensor: Tensor) -> bool:
    """Such a tensor may be used with those of any device."""
    return bool(tensor.dim() == 0 and tensor.is_cpu)


def check_tensors(name: str, *tensors: Tensor | None) -> Any:
    """Gives the one device that the tensors are on."""
    device = None
    for tensor in tensors:
        if tensor is None:
            continue
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
            raise NotImplementedError(f"tilec.ops.{name} takes no sparse, nested or lazily negated tensors")
        if device is None:
            device = tensor.device
        elif tensor.device != device:
            raise RuntimeError(
                "Expected all tensors to be on the same device, "
                f"but found at least two devices, {device} and {tensor.device}!"
            )
    return device


def check_no_internal_overlap(out: Tensor) -> None:
    if out.numel() and any(stride == 0 and size > 1 for size, stride in zip(out.shape, out.stride(), strict=True)):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a single memory "
            "location. Please clone() the tensor before performing the operation."
        )


def _is_dense(tensor: Tensor) -> bool:
    expected = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True


def check_no_overlap(out: Tensor, operand: Tensor, *, may_coincide: bool) -> None:
    """As PyTorch does, this lets views with gaps pass, since whether they overlap is hard to tell."""
    distance = operand.data_ptr() - out.data_ptr()
    if not -operand.nbytes < distance < out.nbytes or not (out.numel() and operand.numel()):
        return
    if may_coincide and distance == 0 and (out.nbytes, out.stride()) == (operand.nbytes, operand.stride()):
        return
    if _is_dense(out) and _is_dense(operand):
        raise RuntimeError(
            "unsupported operation: some elements of the input tensor and the written-to tensor refer to a single "
            "memory location. Please clone() the tensor before performing the operation."
        )


def check_cast(result: Any, out: Tensor) -> None:
    if not torch.can_cast(result, out.dtype):
        names = [dtype_name(result), dtype_name(out.dtype)]
        raise RuntimeError(f"result type {names[0]} can't be cast to the desired output type {names[1]}")


def dtype_name(dtype: Any) -> str:
    """As PyTorch's errors spell it."""
    names = ("Half", "BFloat16", "Float", "Double", "Byte", "Char", "Short", "Int", "Long", "Bool")
    return dict(zip(ALL_TYPES, names, strict=True)).get(dtype, str(dtype))


def resize_out(out: Tensor, shape: Sequence[int]) -> None:
    if out.numel():
        message = f"An output with one or more elements was resized since it had shape {list(out.shape)}"
        warnings.warn(f"{message}, which does not match the required output shape {list(shape)}.", stacklevel=4)
    out.resize_(shape)


def mark_written(tensor: Tensor) -> None:
    """Lets autograd notice if it has saved the old contents for a backward pass."""
    torch._C._increment_version((tensor,))


def _float64_bits(number: Any) -> int:
    return int(struct.unpack("q", struct.pack("d", float(number)))[0])


def number_encoder(compute: Any) -> Callable[[Any], Any]:
    """How to pass a number to a kernel that reads it with `decode_number`. A float argument has only 32 bits."""
    return {torch.float32: float, torch.float64: _float64_bits}.get(compute, int)


def launcher(kernel: Any, grid: tuple[int, ...], device: Any) -> Function:
    """`kernel[grid]`, on the GPU that the tensors are on, which need not be the current one."""
    launch: Function = kernel[grid]
    if device.type != "cuda" or _gpu_count() == 1:
        return launch

    def launch_there(*args: Any, **kwargs: Any) -> Any:
        with torch.cuda.device(device):
            return launch(*args, **kwargs)

    return launch_there


def device_properties(device: Any) -> dict[str, int]:
    """Those of the GPU that kernels on these tensors are compiled for."""
    return _device_properties(core.selection(), device.index)


@functools.cache
def _device_properties(selection: tuple[str, int], index: int | None) -> dict[str, int]:
    return driver.default.utils.get_device_properties(index)


@functools.cache
def _gpu_count() -> int:
    return int(torch.cuda.device_count())
