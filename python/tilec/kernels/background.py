"""Compiling in the background: inside an AsyncCompileMode, `kernel.warmup` returns at once."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tilec.kernels.jit import finish_warmup

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

    from tilec.kernels.compiled import CompiledKernel


class FutureKernel:
    """A kernel that is being compiled. Using it as a CompiledKernel waits for that."""

    def __init__(self, kernel: CompiledKernel, future: Future[None]) -> None:
        self.kernel = kernel
        self.future = future

    def result(self, ignore_errors: bool = False) -> CompiledKernel | None:
        if ignore_errors and self.future.exception() is not None:
            return None
        self.future.result()
        return self.kernel

    def __getattr__(self, name: str) -> Any:
        return getattr(self.result(), name)


class AsyncCompileMode:
    """Hands the compiles that `warmup` starts to a pool of threads, and waits for them all on leaving."""

    def __init__(self, executor: Executor, *, ignore_errors: bool = False) -> None:
        self.executor = executor
        self.ignore_errors = ignore_errors
        self._pending: list[FutureKernel] = []

    def _submit(self, kernel: CompiledKernel) -> FutureKernel:
        self._pending.append(FutureKernel(kernel, self.executor.submit(kernel._executable.prepare, True)))
        return self._pending[-1]

    def __enter__(self) -> AsyncCompileMode:
        self._token = finish_warmup.set(self._submit)
        return self

    def __exit__(self, *exception: object) -> None:
        finish_warmup.reset(self._token)
        pending, self._pending = self._pending, []
        for kernel in pending:
            kernel.result(self.ignore_errors)
