"""Intercepts PyTorch's functions, to run on the CPU what they were asked to run on "cuda".

PyTorch suspends a function mode while the mode handles a call. So the program sees "cuda" tensors, while PyTorch's
own implementations see CPU tensors. Where they call back into the program, `resumed` brings the emulation back.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.utils._device
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor

from tilec.torch_support.emulation import autocast, generators, mixing, originals
from tilec.torch_support.emulation.placement import HOST, bearer, place_named, settle, settle_all, state, tensors_in

Function = Callable[..., Any]

_convert = Tensor.to
"""PyTorch's own method, whatever a program or a subclass later puts in its place."""

_FAKE = torch._C._TorchDispatchModeKey.FAKE

_HANDLERS: dict[Any, Function] = {}
"""For the functions that `_call` is not right for. Each takes the function, and then its arguments."""

_UNAFFECTED = frozenset(
    [torch.device, torch._C._nn._parse_to, torch._C._set_grad_enabled]
    + [getattr(Tensor, name).__get__ for name in ("shape", "dtype", "ndim", "requires_grad", "grad_fn", "layout")]
    + [getattr(Tensor, name) for name in ("size", "stride", "dim", "numel", "element_size", "is_contiguous")]
    + [Tensor.data_ptr, Tensor.untyped_storage, Tensor.storage_offset]
)
"""Functions that mean the same everywhere: those that parse devices and, for speed, the commonest queries."""


def _is_on_fake_tensors(args: Any) -> bool:
    """Those need no emulation."""
    first = next(tensors_in(args), None)
    return isinstance(first, FakeTensor) if first is not None else torch._C._get_dispatch_mode(_FAKE) is not None


class _EmulatedCuda(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _UNAFFECTED:
            return func(*args, **kwargs)
        func = originals.function_called(func)
        if _is_on_fake_tensors(args):
            return func(*args, **kwargs)
        return _HANDLERS.get(func, _call)(func, *args, **kwargs)


_MODE = _EmulatedCuda()


def is_active() -> bool:
    return _MODE in torch.overrides._get_current_function_mode_stack()


@contextlib.contextmanager
def resumed() -> Iterator[None]:
    """Has the emulation active in this thread, whether or not it was."""
    if is_active():
        yield
    else:
        with _MODE:
            yield


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """Shows tensors where they really are, as PyTorch's own functions see them."""
    modes = [torch.overrides._pop_mode() for _ in range(torch._C._len_torch_function_stack())]
    try:
        yield
    finally:
        for mode in reversed(modes):
            torch.overrides._push_mode(mode)


@contextlib.contextmanager
def running_on(place: int) -> Iterator[None]:
    outer, state.running_on = state.running_on, place
    try:
        yield
    finally:
        state.running_on = outer


def _call(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Runs a function where its `device` argument says, or else where its tensors are, and leaves the results there."""
    places = {settle(tensor) for tensor in tensors_in((*args, *kwargs.values()))}
    if len(places) > 1:
        mixing.check_one_device(func, args, kwargs)
    place = max(places, default=HOST)
    if (device := kwargs.get("device")) is not None:
        place = place_named(device)
        if place != HOST:
            kwargs["device"] = "cpu"
    pinned = kwargs.get("pin_memory") and kwargs.pop("pin_memory")

    outer, state.running_on = state.running_on, place
    try:
        if place == HOST:
            result = func(*args, **kwargs)
        elif generators.is_random(func):
            with generators.drawing_from(kwargs.pop("generator", None), place):
                result = autocast.call(func, args, kwargs)
        else:
            result = autocast.call(func, args, kwargs)
    finally:
        state.running_on = outer
    settle_all((result,), place)
    if pinned:
        bearer(result)._tilec_pinned = True
    return result


def call_suspended(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function as if it were one of PyTorch's own."""
    with suspended():
        return _call(func, *args, **kwargs)


def handles(*functions: Any) -> Callable[[Function], Function]:
    def register(handler: Function) -> Function:
        _HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def _answer_on_gpu(query: Any, answer: Callable[[int], Any]) -> None:
    @handles(query)
    def handler(func: Function, tensor: Any) -> Any:
        place = settle(tensor)
        return func(tensor) if place == HOST else answer(place)


_answer_on_gpu(Tensor.device.__get__, lambda place: torch.device("cuda", place))
_answer_on_gpu(Tensor.is_cuda.__get__, lambda place: True)
_answer_on_gpu(Tensor.is_cpu.__get__, lambda place: False)
_answer_on_gpu(Tensor.get_device, lambda place: place)


def _move(tensor: Any, place: int, dtype: Any = None, copy: bool = False, **options: Any) -> Any:
    source = settle(tensor)
    moves = source != place
    with running_on(HOST if moves else place):
        result = _convert(tensor, "cpu", dtype, copy=copy or moves, **options)
    settle(result, place)
    if moves and result.grad_fn is not None:

        def move_back(gradients: Any, _: Any) -> Any:
            settle_all(gradients, place)
            with suspended():
                return tuple(None if each is None else _move(each, source) for each in gradients)

        result.grad_fn.register_hook(move_back)
    return result


@handles(Tensor.to)
def _to(func: Function, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
    target = args[0] if args else kwargs.get("device", kwargs.get("tensor"))
    if target is None or isinstance(target, (torch.dtype, type)):
        return _call(func, tensor, *args, **kwargs)
    copy = kwargs.pop("copy", False)
    if len(args) > 2 and isinstance(args[-2], bool):  # `non_blocking` and `copy`, by position.
        args, copy = args[:-1], args[-1]
    place = settle(target) if isinstance(target, Tensor) else place_named(target)
    if isinstance(target, int):  # A build of PyTorch for the CPU cannot parse an index.
        args, kwargs = (("cpu", *args[1:]), kwargs) if args else (args, {**kwargs, "device": "cpu"})
    device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
    options = {} if memory_format is None else {"memory_format": memory_format}
    if place == HOST and device.type != "cpu":
        return func(tensor, device, dtype, copy=copy, **options)
    return _move(tensor, place, dtype, copy, **options)


@handles(Tensor.cuda)
def _cuda(func: Function, tensor: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
    place = place_named("cuda" if device is None else device)
    if place == HOST:
        raise RuntimeError("Invalid device, must be cuda device")
    return _move(tensor, place, **options)


@handles(Tensor.cpu)
def _cpu(func: Function, tensor: Any, **options: Any) -> Any:
    return _move(tensor, HOST, **options)


@handles(Tensor.type_as)
def _type_as(func: Function, tensor: Any, other: Any) -> Any:
    return _to(_convert, tensor, other)


@handles(Tensor.type)
def _type(func: Function, tensor: Any, dtype: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    if dtype is None:
        return func(tensor) if settle(tensor) == HOST else func(tensor).replace("torch.", "torch.cuda.")
    if isinstance(dtype, torch.dtype):
        return _call(func, tensor, dtype, **kwargs)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    place = place_named("cuda" if ".cuda." in name else "cpu")
    return _call(func, _move(tensor, place), name.replace(".cuda.", "."), **kwargs)


@handles(torch.as_tensor, torch.asarray)
def _as_tensor(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """These share their argument's memory if they can, which they cannot from one place to another."""
    if len(args) == 3:
        return _as_tensor(func, args[0], dtype=args[1], device=args[2])
    result = _call(func, *args, **kwargs)
    if kwargs.get("device") is None or result.device.type != "cpu":
        return result
    place = place_named(kwargs["device"])
    source = args[0] if args else kwargs.get("data", kwargs.get("obj"))
    return _move(result, place, copy=place != HOST and not isinstance(source, Tensor))


@handles(torch.mm, torch.bmm, torch.addmm, torch.baddbmm)
def _product(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Only a GPU has kernels for `out_dtype`, which gives a wider result than the operands."""
    if args and isinstance(args[-1], torch.dtype):
        args, kwargs["out_dtype"] = args[:-1], args[-1]
    if "out_dtype" in kwargs and (place := settle_all(args)) != HOST:
        dtype = kwargs.pop("out_dtype")
        args = tuple(_move(each, place, dtype) for each in args)
    return _call(func, *args, **kwargs)


@handles(torch.histc, Tensor.histc)
def _histogram(func: Function, input: Any, *args: Any, **kwargs: Any) -> Any:
    """Only a GPU has a kernel for integers, which mixtures of experts count their tokens with."""
    if input.is_floating_point() or (place := settle(input)) == HOST:
        return _call(func, input, *args, **kwargs)
    return _move(_call(func, _move(input, place, torch.float64), *args, **kwargs), place, input.dtype)


@handles(torch.nn.functional.scaled_dot_product_attention)
def _attention(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The program may have ruled out every implementation but one that only a GPU has."""
    had_fallback = torch.backends.cuda.math_sdp_enabled()
    torch.backends.cuda.enable_math_sdp(True)
    try:
        return _call(func, *args, **kwargs)
    finally:
        torch.backends.cuda.enable_math_sdp(had_fallback)


@handles(Tensor.numpy)
def _numpy(func: Function, tensor: Any, *, force: bool = False) -> Any:
    if (place := settle(tensor)) != HOST and not force:
        raise TypeError(
            f"can't convert cuda:{place} device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first."
        )
    return func(tensor if place == HOST else _move(tensor, HOST), force=force)


@handles(Tensor.__array__)
def _array(func: Function, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
    _numpy(Tensor.numpy, tensor)
    return func(tensor, *args, **kwargs)


@handles(Tensor.pin_memory)
def _pin_memory(func: Function, tensor: Any, device: Any = None) -> Any:
    if _is_pinned(func, tensor):
        return tensor
    with running_on(HOST):  # The caller may be a kernel that was registered for "cuda".
        pinned = tensor.clone()
    bearer(pinned)._tilec_pinned = True
    return pinned


@handles(Tensor.is_pinned)
def _is_pinned(func: Function, tensor: Any, device: Any = None) -> bool:
    return hasattr(bearer(tensor), "_tilec_pinned")


@handles(Tensor.__repr__)
def _repr(func: Function, tensor: Any, **kwargs: Any) -> Any:
    if settle(tensor) == HOST:
        return func(tensor, **kwargs)
    with resumed():
        return torch._tensor_str._str(tensor, **kwargs)


def _with_default_device(context: Any, func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """Replaces the mode behind `torch.set_default_device`, which may lie beneath the emulation's."""
    kwargs = kwargs or {}
    if func in torch.utils._device._device_constructors() and kwargs.get("device") is None:
        kwargs["device"] = context.device
        if not is_active():
            return _MODE.__torch_function__(func, types, args, kwargs)
    return func(*args, **kwargs)


def install() -> None:
    mixing.install()
    originals.install()
    torch.utils._device.DeviceContext.__torch_function__ = _with_default_device
    _MODE.__enter__()
