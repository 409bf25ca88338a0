"""Marks what `torch.empty` and its relatives return, so that the sanitizer can tell what was never written.

A new storage is filled with a pattern. Whatever overwrites it, be that a kernel, PyTorch or NumPy, has initialised it.
"""

from __future__ import annotations

import enum
import functools
import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tilec._core import check as core
from tilec.check.callers import Caller, find_caller
from tilec.memory.kinds import is_instance
from tilec.memory.views import View, view_of
from tilec.torch_support.import_hook import after_import

LARGEST_FILLED = 128 << 20
"""In bytes. Filling more CPU memory would be slow and would commit it, so it is tracked by page."""

_FUNCTIONS = ("empty", "empty_like", "empty_strided", "empty_permuted")
_METHODS = ("new_empty", "new_empty_strided")
_COPIES = (
    "to cuda cpu clone contiguous pin_memory type type_as half bfloat16 float double char byte short int long bool"
)
"""The methods that may give a copy, which is unwritten wherever the original is."""


class Tracking(enum.IntEnum):
    """As `tilec::check::Tracking`."""

    NONE = 0
    POISON = 1
    PAGES = 2


class Allocation(NamedTuple):
    address: int
    size: int
    tracking: Tracking
    poison_bytes: int
    caller: Caller


def allocation_of(tensor: Any, view: View) -> Allocation | None:
    """How the storage of an argument came about, if it was left uninitialised and has not moved since."""
    if not is_instance(tensor, "torch", "Tensor"):
        tensor = getattr(tensor, "base", None)
    if not is_instance(tensor, "torch", "Tensor"):
        return None
    allocation: Allocation | None = getattr(tensor.untyped_storage(), "_tilec_allocation", None)
    return allocation if allocation and allocation[:2] == (view.storage_address, view.storage_bytes) else None


def _poison_bytes(torch: Any, dtype: Any) -> int:
    """Enough of the pattern that real data of this type is all but certain not to match it."""
    if dtype in (torch.float16, torch.bfloat16, torch.bool):
        return 2
    return 4 if dtype.itemsize == 4 else 8


def _plain_view(torch: Any, tensor: Any) -> View | None:
    if not isinstance(tensor, torch.Tensor) or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return None
    try:
        view = view_of(tensor)
    except (RuntimeError, NotImplementedError):  # Sparse, fake and functional tensors have no memory of their own.
        return None
    return view if view is not None and view.storage_address != 0 and view.device in ("cpu", "cuda") else None


def _track(torch: Any, tensor: Any, view: View, tracking: Tracking, caller: Caller) -> None:
    tensor.untyped_storage()._tilec_allocation = Allocation(
        view.storage_address, view.storage_bytes, tracking, _poison_bytes(torch, tensor.dtype), caller
    )


def _mark(torch: Any, tensor: Any, kept_bytes: int = 0, is_touched: bool = False) -> None:
    """Marks all but the first bytes of a tensor's storage as unwritten."""
    if (view := _plain_view(torch, tensor)) is None or (start := kept_bytes + kept_bytes % 2) >= view.storage_bytes:
        return
    tracking, size = Tracking.POISON, view.storage_bytes - start
    if view.device == "cuda":
        words = torch.tensor([], dtype=torch.int16, device=tensor.device)
        words.set_(tensor.untyped_storage(), start // 2, (size // 2,)).fill_(core.POISON - (1 << 16))
    elif view.storage_bytes <= LARGEST_FILLED or start or is_touched:
        core.fill_with_poison(view.storage_address + start, size)
    else:
        tracking = Tracking.PAGES
    _track(torch, tensor, view, tracking, find_caller())


def _pattern(torch: Any, tensor: Any) -> tuple[Any, int]:
    """The tensor's elements as integers, and the one that an unwritten element holds. Bytes hold too little to tell."""
    size = tensor.element_size()
    poison = int.from_bytes(core.POISON.to_bytes(2, "little") * (size // 2), "little", signed=True)
    return tensor.detach().view({2: torch.int16, 4: torch.int32, 8: torch.int64}[size]), poison


def _is_all_poison(torch: Any, tensor: Any) -> bool:
    storage = tensor.untyped_storage()
    words = torch.tensor([], dtype=torch.int16, device=storage.device).set_(storage, 0, (storage.nbytes() // 2,))
    return bool(words.numel() and (words == core.POISON - (1 << 16)).all())


def _copy(torch: Any, method: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
    before = _plain_view(torch, source)
    if before is None or (allocation := allocation_of(source, before)) is None:
        return method(source, *args, **kwargs)
    by_page = allocation.tracking == Tracking.PAGES
    was_untouched = by_page and core.is_untouched(before.storage_address, before.storage_bytes)
    copy = method(source, *args, **kwargs)
    if (after := _plain_view(torch, copy)) is None or before.storage_address == after.storage_address:
        return copy
    with torch._C.DisableTorchFunction():
        if by_page or (source.dtype != copy.dtype and not {source.element_size(), copy.element_size()} <= {2, 4, 8}):
            if was_untouched or (not by_page and _is_all_poison(torch, source)):
                _mark(torch, copy, is_touched=True)
            return copy
        if source.dtype != copy.dtype:
            (old, old_poison), (new, new_poison) = _pattern(torch, source), _pattern(torch, copy)
            new.data.masked_fill_(torch._C.TensorBase.to(old == old_poison, new.device), new_poison)
    _track(torch, copy, after, Tracking.POISON, allocation.caller)
    return copy


def _are_sizes(args: tuple[Any, ...]) -> bool:
    """Whether `torch.Tensor(*args)` or `tensor.new(*args)` takes them as a shape, and not as data."""
    return bool(args) and (type(args[0]).__name__ == "Size" or all(type(each) is int for each in args))


def _wrappers(torch: Any) -> Iterator[tuple[Any, str, Callable[..., Any]]]:
    """For each function: its owner, its name, and what stands for it. That gets the original as its first argument."""

    def allocate(original: Any, *args: Any, **kwargs: Any) -> Any:
        tensor = original(*args, **kwargs)
        if kwargs.get("out") is None:
            _mark(torch, tensor)
        return tensor

    def resize(original: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        before = _plain_view(torch, tensor)
        result = original(tensor, *args, **kwargs)
        _mark(torch, tensor, before.storage_bytes if before else 0)
        return result

    def new(original: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(tensor, *args, **kwargs)
        if _are_sizes(args):
            _mark(torch, result)
        return result

    def initialize(original: Any, tensor: Any, *args: Any, **kwargs: Any) -> None:
        if type(tensor) is torch.Tensor and _are_sizes(args):
            _mark(torch, tensor)

    yield from ((torch, name, allocate) for name in _FUNCTIONS)
    yield from ((torch.Tensor, name, allocate) for name in _METHODS)
    yield from ((torch.Tensor, name, functools.partial(_copy, torch)) for name in _COPIES.split())
    yield from ((torch.Tensor, name, resize) for name in ("resize_", "resize_as_"))
    yield from ((torch.Tensor, "new", new), (torch.Tensor, "__init__", initialize))


class _Hooks:
    """Wraps PyTorch's functions for as long as anyone needs it, from whenever PyTorch is imported."""

    def __init__(self) -> None:
        self._users = 0
        self._lock = threading.RLock()
        self._wrapped: list[tuple[Any, str, Any, Any]] = []

    def acquire(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                after_import("torch", self._wrap_all)

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users > 0:
                return
            for owner, name, original, wrapper in self._wrapped:
                if (
                    getattr(owner, name) is not wrapper
                ):  # One that has been wrapped in its turn stays, and does nothing.
                    continue
                if original is None:
                    delattr(owner, name)
                else:
                    setattr(owner, name, original)
            self._wrapped.clear()

    def _wrap_all(self) -> None:
        if not self._users or self._wrapped:
            return
        torch = sys.modules["torch"]
        # PyTorch finds the functions that a default device applies to by identity, in a table that it builds once.
        importlib.import_module("torch.utils._device")._device_constructors()
        for owner, name, action in _wrappers(torch):
            wrapper = self._wrap(torch, getattr(owner, name), action)
            self._wrapped.append((owner, name, vars(owner).get(name), wrapper))
            setattr(owner, name, wrapper)
            if owner is torch:
                torch.jit._builtins._register_builtin(wrapper, f"aten::{name}")

    def _wrap(self, torch: Any, original: Callable[..., Any], action: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or not self._users:
                return None if original is object.__init__ else original(*args, **kwargs)
            return action(original, *args, **kwargs)

        return wrapper


_hooks = _Hooks()


@contextmanager
def tracking_allocations() -> Iterator[None]:
    _hooks.acquire()
    try:
        yield
    finally:
        _hooks.release()
