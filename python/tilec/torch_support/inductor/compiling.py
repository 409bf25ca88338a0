"""Compiles Inductor's kernels once each, on threads of this process."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from tilec.errors import OutOfResources
from tilec.kernels import ahead
from tilec.kernels.compiled import CompiledKernel


def _finish_if_it_fits(finish: Callable[[CompiledKernel], object], kernel: CompiledKernel) -> None:
    """Inductor logs a traceback if compiling fails, but quietly drops a config that is refused when it is loaded."""
    with contextlib.suppress(OutOfResources):
        finish(kernel)


def adapt_tuner(heuristics: Any) -> bool:
    """Tells `triton.compile` who will launch the kernel: tilec, or C++ that Inductor writes round the bare cubin."""
    tuner = getattr(heuristics, "CachingAutotuner", None)
    original = getattr(tuner, "_precompile_config", None)
    if tuner is None or original is None:
        ahead.style = contextvars.ContextVar("style", default=ahead.Style(is_standalone=True))  # noqa: B039
        return False

    @functools.wraps(original)
    def precompile_config(self: Any, *args: Any, **kwargs: Any) -> Any:
        is_standalone = bool(self.inductor_meta.get("store_cubin"))
        finish = functools.partial(_finish_if_it_fits, ahead.style.get().finish)
        token = ahead.style.set(ahead.Style(guesses=not is_standalone, is_standalone=is_standalone, finish=finish))
        try:
            return original(self, *args, **kwargs)
        finally:
            ahead.style.reset(token)

    tuner._precompile_config = precompile_config
    return True


class _ThreadsForWorkers:
    """Stands for Inductor's pool of processes, which starts only if there is work for it other than Triton's."""

    def __init__(self, module: Any, start_processes: Callable[[], Any]) -> None:
        self._module = module
        self._start_processes = start_processes
        self._builders = ThreadPoolExecutor(module.get_compile_threads(), "tilec-build")

    def submit(self, job: Callable[..., Any], *args: Any, **kwargs: Any) -> Future[Any]:
        done: Future[Any] = Future()
        if job is self._module.AsyncCompile._get_ready:
            done.set_result(job())
        elif job is self._module._worker_compile_triton:
            contextvars.copy_context().run(self._load, args[0], done)
        else:
            return self._start_processes().submit(job, *args, **kwargs)  # type: ignore[no-any-return]
        return done

    def _load(self, load_kernel: Callable[[], Any], done: Future[Any]) -> None:
        """Takes every config to tile IR, which needs the GIL, and leaves the rest to the threads.

        A config that fails there does so again when Inductor makes its launcher, which then drops it.
        """
        start = time.perf_counter()
        builds: list[Future[None]] = []

        def build(kernel: CompiledKernel) -> None:
            builds.append(self._builders.submit(kernel._executable.prepare, True))

        def finish() -> None:
            wait(builds)
            done.set_result((tuner, int((time.perf_counter() - start) * 1e6)))

        try:
            ahead.style.set(ahead.style.get()._replace(finish=build))
            tuner = load_kernel()
            with tuner.lock:
                tuner.precompile(warm_cache_only=True)
            self._builders.submit(finish)
        except Exception as error:
            done.set_exception(error)


def adapt_pool(module: Any) -> bool:
    compiler = getattr(module, "AsyncCompile", None)
    if compiler is None or not hasattr(compiler, "process_pool") or not hasattr(module, "_worker_compile_triton"):
        config: Any = sys.modules["torch._inductor.config"]
        config.compile_threads = 1
        return False
    start_processes = compiler.process_pool
    threads = functools.cache(lambda process: _ThreadsForWorkers(module, start_processes))

    def process_pool() -> _ThreadsForWorkers:
        return threads(os.getpid())

    process_pool.cache_clear = start_processes.cache_clear  # type: ignore[attr-defined]
    compiler.process_pool = staticmethod(process_pool)
    return True
