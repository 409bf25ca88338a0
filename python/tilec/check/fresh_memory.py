"""Marks what `torch.empty` and its relatives return, so that the sanitizer can tell what was never written.

A new storage is filled with a pattern. Whatever overwrites it, be that a kernel, PyTorch or NumPy, has initialised it.
"""

from __future__ import annotations

import enum
import functools
import importlib.util
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

from tilec._core import check as core
from tilec.check.callers import Caller, find_caller
from tilec.runtime.arguments import is_instance
from tilec.runtime.memory import View, view_of

LARGEST_FILLED = 128 << 20
"""In bytes. Filling more CPU memory would be slow and would commit it, so it is tracked by page."""

_FUNCTIONS = ("empty", "empty_like", "empty_strided", "empty_permuted")
_METHODS = ("new_empty", "new_empty_strided")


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


def _mark(torch: Any, tensor: Any) -> None:
    try:
        view = view_of(tensor)
    except (RuntimeError, NotImplementedError):  # Sparse, fake and functional tensors have no memory of their own.
        return
    if view is None or view.storage_address == 0:
        return
    storage, tracking = tensor.untyped_storage(), Tracking.POISON
    if view.device == "cuda":
        words = torch.tensor([], dtype=torch.int16, device=tensor.device).set_(storage, 0, (view.storage_bytes // 2,))
        words.fill_(core.POISON - (1 << 16))
    elif view.device != "cpu":
        return
    elif view.storage_bytes <= LARGEST_FILLED:
        core.fill_with_poison(view.storage_address, view.storage_bytes)
    else:
        tracking = Tracking.PAGES
    storage._tilec_allocation = Allocation(
        view.storage_address, view.storage_bytes, tracking, _poison_bytes(torch, tensor.dtype), find_caller()
    )


class _Hooks:
    """Wraps PyTorch's functions for as long as anyone needs it, from whenever PyTorch is imported."""

    def __init__(self) -> None:
        self._users = 0
        self._lock = threading.RLock()
        self._wrapped: list[tuple[Any, str, Any, Any]] = []

    def acquire(self) -> None:
        with self._lock:
            self._users += 1
            if self._users > 1:
                return
            if "torch" in sys.modules:
                self._wrap_all(sys.modules["torch"])
            else:
                sys.meta_path.insert(0, self)

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users > 0:
                return
            if self in sys.meta_path:
                sys.meta_path.remove(self)
            for owner, name, original, wrapper in self._wrapped:
                if getattr(owner, name) is wrapper:  # One that has been wrapped in its turn stays, and does nothing.
                    setattr(owner, name, original)
            self._wrapped.clear()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "torch" or self not in sys.meta_path:
            return None
        sys.meta_path.remove(self)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_wrap(module: ModuleType) -> None:
                execute(module)
                if self._users:
                    self._wrap_all(module)

            spec.loader.exec_module = execute_and_wrap  # type: ignore[method-assign]
        return spec

    def _wrap_all(self, torch: Any) -> None:
        # PyTorch finds the functions that a default device applies to by identity, in a table that it builds once.
        importlib.import_module("torch.utils._device")._device_constructors()
        for owner, names in ((torch, _FUNCTIONS), (torch.Tensor, _METHODS)):
            for name in names:
                original = getattr(owner, name)
                wrapper = self._wrap(torch, original)
                self._wrapped.append((owner, name, original, wrapper))
                setattr(owner, name, wrapper)
                if owner is torch:
                    torch.jit._builtins._register_builtin(wrapper, f"aten::{name}")

    def _wrap(self, torch: Any, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def allocate(*args: Any, **kwargs: Any) -> Any:
            tensor = original(*args, **kwargs)
            if not torch.compiler.is_compiling() and self._users and kwargs.get("out") is None:
                is_plain = isinstance(tensor, torch.Tensor) and type(tensor).__torch_dispatch__ is plain_dispatch
                if is_plain:
                    _mark(torch, tensor)
            return tensor

        plain_dispatch = torch.Tensor.__torch_dispatch__
        return allocate


_hooks = _Hooks()


@contextmanager
def tracking_allocations() -> Iterator[None]:
    _hooks.acquire()
    try:
        yield
    finally:
        _hooks.release()
