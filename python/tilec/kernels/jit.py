"""`@jit`, and the classes behind it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Generic, TypeVar, overload

from tilec import knobs
from tilec._core import launch as core
from tilec.kernels import coverage, intercept
from tilec.kernels.callable import JITCallable
from tilec.kernels.compiled import CompiledKernel, launch
from tilec.kernels.constexpr import ConstexprFunction, constexpr_function
from tilec.kernels.options import IGNORED_OPTIONS, Options, parse_options
from tilec.kernels.parameters import KernelParam, parameters_of
from tilec.kernels.signature import source_of
from tilec.memory.kinds import type_canonicalisation_dict
from tilec.memory.stand_ins import MockTensor, TensorWrapper, reinterpret

__all__ = [
    "ConstexprFunction",
    "JITCallable",
    "JITFunction",
    "KernelInterface",
    "KernelParam",
    "MockTensor",
    "TensorWrapper",
    "constexpr_function",
    "jit",
    "reinterpret",
    "type_canonicalisation_dict",
]

T = TypeVar("T")


def _prepare(kernel: CompiledKernel) -> CompiledKernel:
    if intercept.get_interceptor() is None:
        kernel._executable.prepare()
    return kernel


finish_warmup: ContextVar[Callable[[CompiledKernel], Any]] = ContextVar("finish_warmup", default=_prepare)
"""What `warmup` does with a kernel that has reached tile IR. The autotuner defers the rest, to do many at once."""


class KernelInterface(core.Launchable, Generic[T]):
    """Something that `kernel[grid](*args, **kwargs)` launches, by calling `run`."""

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        raise NotImplementedError("run not implemented")

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        """Compiles for these arguments without launching. A PyTorch dtype may stand for a tensor."""
        return self.run(*map(MockTensor.wrap_dtype, args), grid=grid, warmup=True, **kwargs)


class _KernelCache(Mapping[str, CompiledKernel]):
    """A live view of the kernels that a function has compiled."""

    def __init__(self, dispatcher: core.Dispatcher) -> None:
        self._dispatcher = dispatcher

    def _by_key(self) -> dict[str, CompiledKernel]:
        return {f"{kernel.hash}:{id(kernel):x}": kernel for kernel in self._dispatcher.kernels()}

    def __getitem__(self, key: str) -> CompiledKernel:
        return self._by_key()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_key())

    def __len__(self) -> int:
        return len(self._dispatcher.kernels())

    def clear(self) -> None:
        self._dispatcher.clear()


class _DeviceCaches(dict[int, tuple[_KernelCache]]):
    """Triton's `device_caches`. One cache serves every device."""

    def __init__(self, cache: _KernelCache) -> None:
        super().__init__({0: (cache,)} if cache else {})
        self._cache = cache

    def __missing__(self, device: int) -> tuple[_KernelCache]:
        return (self._cache,)

    def clear(self) -> None:
        self._cache.clear()
        super().clear()


class JITFunction(JITCallable, KernelInterface[T]):
    """A kernel, or a function that kernels call."""

    _option_names: tuple[str, ...] = Options._fields

    def __init__(
        self,
        fn: T,
        version: object = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[[Any], str] | None = None,
        launch_metadata: Callable[..., dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(fn)
        self.module = self.fn.__module__
        self.version = version
        self.do_not_specialize = list(do_not_specialize or [])
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or [])
        self.noinline = noinline
        self.launch_metadata = launch_metadata
        self.kernel = None
        self._debug = debug
        self._repr = repr
        self.params = parameters_of(self.fn, self.do_not_specialize, self.do_not_specialize_on_alignment)
        self.arg_names: list[str] = [parameter.name for parameter in self.params]
        self.constexprs = [parameter.num for parameter in self.params if parameter.is_constexpr]
        self.pre_run_hooks: list[Callable[..., object]] = []

    @cached_property
    def _dispatcher(self) -> core.Dispatcher:
        return core.Dispatcher(self.__name__, self.params, self._option_names, IGNORED_OPTIONS, self.pre_run_hooks)

    @property
    def debug(self) -> bool | None:
        return self._debug

    @debug.setter
    def debug(self, on: bool | None) -> None:
        self._debug = on
        self._dispatcher.clear()

    @property
    def device_caches(self) -> _DeviceCaches:
        return _DeviceCaches(_KernelCache(self._dispatcher))

    def is_gluon(self) -> bool:
        return False

    def add_pre_run_hook(self, hook: Callable[..., object]) -> None:
        """Calls `hook` with the arguments of every launch, before it."""
        self.pre_run_hooks.append(hook)

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        """Launches, or with `warmup` only compiles, and gives the CompiledKernel."""
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        if warmup:
            return finish_warmup.get()(self._dispatcher.warm_up(self, args, kwargs, grid))
        return launch(self, args, kwargs, grid)

    def _compile(
        self, specialization: core.Specialization, constants: dict[str, Any], given: dict[str, Any]
    ) -> CompiledKernel:
        """Called by the dispatcher for arguments that no kernel fits yet. It goes only as far as tile IR."""
        options = parse_options(given, self._debug)
        self._notify(knobs.runtime.jit_cache_hook, specialization, constants, options)
        # An interceptor wants the kernel's own assertions, and finds overflow better than the traps do.
        is_intercepted = intercept.get_interceptor() is not None
        recorder = coverage.current_recorder()
        start = time.perf_counter()
        executable = specialization.lower(
            self,
            name=self.__name__ if self._repr is None else self._repr(self._summary(specialization, constants)),
            num_warps=options.num_warps,
            num_stages=options.num_stages,
            max_registers=options.maxnreg or 0,
            fuse_multiply_add=bool(options.enable_fp_fusion),
            flush_subnormals=bool(options.enable_reflect_ftz),
            cooperative=bool(options.launch_cooperative_grid),
            debug=options.debug or is_intercepted,
            sanitize_overflow=bool(options.sanitize_overflow) and not is_intercepted,
            coverage=recorder is not None,
            dot_precision=options.default_dot_input_precision,
            num_threads=self._num_threads(given, options),
            ptxas_options=options.ptx_options,
        )
        if recorder is not None:
            recorder.add(executable)
        kernel = CompiledKernel(self, executable, specialization, constants, given, options)
        kernel.lower_ms = (time.perf_counter() - start) * 1e3
        self._notify(knobs.runtime.jit_post_compile_hook, specialization, constants, options, kernel)
        return kernel

    def _num_threads(self, given: dict[str, Any], options: Options) -> int | None:
        """The size of a block, for a thread-level kernel."""
        return None

    def _summary(self, specialization: core.Specialization, constants: dict[str, Any]) -> SimpleNamespace:
        found = source_of(self, specialization)
        by_name = {self.arg_names[path[0]]: value for path, value in found.constants.items() if len(path) == 1}
        return SimpleNamespace(signature=found.signature, constants={**by_name, **constants}, attrs=found.attrs)

    def _notify(
        self,
        hook: Callable[..., object] | None,
        specialization: core.Specialization,
        constants: dict[str, Any],
        options: Options,
        kernel: CompiledKernel | None = None,
    ) -> None:
        if hook is None:
            return
        summary = self._summary(specialization, constants)
        key = f"{summary.signature}{summary.constants}{summary.attrs}{options}"
        arguments = ", ".join(f"{name}: {kind}" for name, kind in summary.signature.items())
        hook(
            key=key,
            repr=f"{self.__qualname__}[num_warps={options.num_warps}, num_stages={options.num_stages}]({arguments})",
            fn=SimpleNamespace(module=self.module, name=self.__qualname__, jit_function=self),
            compile={"key": key, "kernel": kernel, **vars(summary), **options._asdict()},
            is_manual_warmup=False,
            already_compiled=False,
        )

    def repr(self, specialization: Any) -> str:
        return f"{self.module}.{self.__qualname__}" if self._repr is None else self._repr(specialization)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(
            f"Cannot call @triton.jit'd outside of the scope of a kernel: launch it as {self.__name__}[grid](...)"
        )

    def __repr__(self) -> str:
        return f"JITFunction({self.module}:{self.__qualname__})"


core.register_jit(JITFunction.run)


@overload
def jit(fn: T) -> JITFunction[T]: ...
@overload
def jit(**options: Any) -> Callable[[T], JITFunction[T]]: ...
def jit(fn: Any = None, **options: Any) -> Any:
    """Makes a function a kernel. The options are those of JITFunction:

    - `do_not_specialize`: names or positions of parameters whose values must never cause a new compile.
    - `do_not_specialize_on_alignment`: those that are not assumed to be multiples of 16.
    - `debug`: keeps `assert` and `tl.device_assert`.
    - `repr`: gives the compiled kernel's name from its specialisation.
    - `launch_metadata`: adds to what launch hooks get.
    """
    if fn is None:
        return lambda function: JITFunction(function, **options)
    return JITFunction(fn, **options)
