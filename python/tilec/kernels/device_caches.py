"""Triton's `JITFunction.device_caches`, as a view of the kernels that the dispatcher holds."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from typing import Any

from tilec import driver
from tilec.kernels.backend import BaseBackend, binder_of
from tilec.kernels.compiled import CompiledKernel


class KernelCache(MutableMapping[str, CompiledKernel]):
    """The kernels that a function has compiled, and those that a library has put here. Launches use only the first."""

    def __init__(self, function: Any) -> None:
        self._dispatcher = function._dispatcher
        self._added: dict[str, CompiledKernel] = vars(function).setdefault("_added_kernels", {})

    def _by_key(self) -> dict[str, CompiledKernel]:
        return {f"{kernel.name}:{id(kernel):x}": kernel for kernel in self._dispatcher.kernels()} | self._added

    def __getitem__(self, key: str) -> CompiledKernel:
        return self._by_key()[key]

    def __setitem__(self, key: str, kernel: CompiledKernel) -> None:
        self._added[key] = kernel

    def __delitem__(self, key: str) -> None:
        if self._added.pop(key, None) is None:
            self._dispatcher.clear()

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_key())

    def __len__(self) -> int:
        return len(self._by_key())

    def clear(self) -> None:
        self._dispatcher.clear()
        self._added.clear()


def entry_of(function: Any) -> tuple[Any, ...]:
    """The kernels, a dict for `compute_cache_key`, the target, the back end and the binder."""
    target = driver.default.get_current_target()
    return KernelCache(function), {}, target, BaseBackend(target), binder_of(function)


class DeviceCaches(dict[Any, tuple[Any, ...]]):
    """One entry serves every device."""

    def __init__(self, function: Any) -> None:
        super().__init__({0: entry_of(function)} if KernelCache(function) else {})
        self._function = function

    def __missing__(self, device: object) -> tuple[Any, ...]:
        return entry_of(self._function)

    def clear(self) -> None:
        KernelCache(self._function).clear()
        super().clear()
