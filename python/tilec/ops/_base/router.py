"""Sends ATen calls to tilec's operators, and counts where each went."""

from __future__ import annotations

import collections
import functools
import threading
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode, _pop_mode_temporarily

from tilec.devices import get_device
from tilec.ops._base.operands import Function

ROUTES: dict[Any, Function] = {}
"""The operators that autograd records itself. A function may refuse a call with NotImplementedError."""
COMPOSITE_ROUTES: dict[Any, Function] = {}
"""The operators that PyTorch would break into others before autograd sees them. Ours bring their own backward."""

_PLAIN_TYPES = frozenset({torch.Tensor, torch.nn.Parameter})
_REFUSED = object()

_to_tilec: collections.Counter[Any] = collections.Counter()
_to_pytorch: collections.Counter[Any] = collections.Counter()


class Stats(NamedTuple):
    """How many calls of each ATen operator, such as "aten.add.Tensor", went to each side."""

    tilec: dict[str, int]
    pytorch: dict[str, int]

    def __str__(self) -> str:
        names = sorted(self.tilec.keys() | self.pytorch.keys())
        rows = [f"{self.tilec.get(name, 0):8} {self.pytorch.get(name, 0):8}  {name}" for name in names]
        return "\n".join([f"{'tilec':>8} {'PyTorch':>8}  operator", *rows])


def stats(*, reset: bool = False) -> Stats:
    """Where the calls under `enable()` have gone. With `reset`, counting then starts again."""
    sides = (_to_tilec, _to_pytorch)
    result = Stats(*({str(operator): count for operator, count in side.items()} for side in sides))
    if reset:
        for side in sides:
            side.clear()
    return result


def _are_reachable(args: tuple[Any, ...]) -> bool:
    """Whether the tensors are ordinary ones, in memory that kernels can access."""
    on_gpu = on_cpu = False
    for each in args:
        if isinstance(each, torch.Tensor):
            if type(each) not in _PLAIN_TYPES or each._is_zerotensor():
                return False
            on_gpu, on_cpu = on_gpu or each.is_cuda, on_cpu or each.is_cpu
            if not (each.is_cuda or each.is_cpu):
                return False
    return on_gpu or (on_cpu and get_device() != "cuda")


def _try(route: Function, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not _are_reachable(args):
        return _REFUSED
    try:
        result = route(*args, **kwargs)
    except NotImplementedError:
        return _REFUSED
    _to_tilec[operator] += 1
    return result


@functools.cache
def _is_composite(operator: Any) -> bool:
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    is_registered = operator.namespace == "aten" and torch._C._dispatch_has_kernel(operator.name())
    return bool(is_registered and has_kernel("CompositeImplicitAutograd") and not any(map(has_kernel, ("CPU", "CUDA"))))


class Router(TorchDispatchMode):  # type: ignore[misc]
    """Sees every call of this thread below autograd, and those of the backward passes that it starts."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # The wrapper that this would add imports Dynamo, and slows every call.

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            if (route := ROUTES.get(operator) or COMPOSITE_ROUTES.get(operator)) is not None:
                was_recording = torch.is_grad_enabled()
                torch._C._set_grad_enabled(False)  # Autograd has dealt with the call already.
                try:
                    result = _try(route, operator, args, kwargs)
                finally:
                    torch._C._set_grad_enabled(was_recording)
                if result is not _REFUSED:
                    return result
            if not types and _is_composite(operator):  # They come here whole in inference mode.
                with self:
                    return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
            _to_pytorch[operator] += 1
            return operator(*args, **kwargs)


def _route_composite(operator: Any, *args: Any, **kwargs: Any) -> Any:
    """Runs in the place of autograd's kernel, on every thread."""
    is_transformed = torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0
    if isinstance(_get_current_dispatch_mode(), Router) and not is_transformed:
        with _pop_mode_temporarily(), torch._C.DisableTorchFunction():
            result = _try(COMPOSITE_ROUTES[operator], operator, args, kwargs)
        if result is not _REFUSED:
            return result
        _to_pytorch[operator] += 1
    return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


class _CompositeKernels:
    """Keeps `_route_composite` registered for as long as any thread has routing on."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._library: Any = None

    def acquire(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._library = torch.library.Library("aten", "IMPL")
                for operator in COMPOSITE_ROUTES:
                    for key in ("AutogradCPU", "AutogradCUDA"):
                        self._library.impl(operator, functools.partial(_route_composite, operator), key)

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._library._destroy()


_composite_kernels = _CompositeKernels()


class _Enabled(threading.local):
    def __init__(self) -> None:
        self.routers: list[Router] = []


_enabled = _Enabled()


class _Scope:
    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        disable()


def enable() -> _Scope:
    """Routes this thread's PyTorch calls to tilec's operators where there is one, and leaves the rest to PyTorch.

    It lasts until `disable()` or, in a `with` statement, until the block ends. Calls nest.
    """
    _composite_kernels.acquire()
    _enabled.routers.append(Router().__enter__())
    return _Scope()


def disable() -> None:
    """Undoes this thread's latest `enable()`, if there is one."""
    if _enabled.routers:
        _enabled.routers.pop().__exit__(None, None, None)
        _composite_kernels.release()
