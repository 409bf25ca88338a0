"""`@jit`, and the classes behind it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import cached_property
from types import MappingProxyType, SimpleNamespace
from typing import Any, Generic, TypeVar, overload

from tilec import driver, knobs
from tilec._core import launch as core
from tilec.errors import LaunchError
from tilec.kernels import ahead, coverage, hooks, intercept, winners
from tilec.kernels.callable import JITCallable
from tilec.kernels.compiled import CompiledKernel, launch
from tilec.kernels.constexpr import ConstexprFunction, constexpr_function
from tilec.kernels.hooks import serialize_specialization_data
from tilec.kernels.options import IGNORED_OPTIONS, Options, parse_options
from tilec.kernels.parameters import KernelParam, parameters_of
from tilec.kernels.paths import find_paths_if, get_iterable_path
from tilec.kernels.signature import ASTSource, source_of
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
    "compute_cache_key",
    "constexpr_function",
    "find_paths_if",
    "get_iterable_path",
    "jit",
    "reinterpret",
    "serialize_specialization_data",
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


def compute_cache_key(kernel_key_cache: object, specialization: list[Any], options: Mapping[str, Any]) -> str:
    """Text that is the same for two launches only if one kernel serves both. It takes what a binder gives."""
    return f"{[(each[0], getattr(each[1], 'cache_key', each[1])) for each in specialization]}{options}"


class JITFunction(JITCallable, KernelInterface[T]):
    """A kernel, or a function that kernels call."""

    _option_names: tuple[str, ...] = Options._fields
    _is_standalone = False
    _is_twin = False
    """A twin is compiled by `triton.compile`, which tells no jit hook."""
    used_global_vals: Mapping[Any, Any] | None = MappingProxyType({})
    """tilec watches globals itself, and compiles again when one changes."""
    ASTSource = ASTSource
    compile = staticmethod(ahead.compile_for_launch)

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
        # A parameter called `num_warps` is that option too, but `num_ctas` is a common name for the size of a grid.
        options = tuple(name for name in self._option_names if name != "num_ctas" or name not in self.arg_names)
        return core.Dispatcher(self.__name__, self.params, options, tuple(IGNORED_OPTIONS), self.pre_run_hooks)

    @property
    def debug(self) -> bool | None:
        return self._debug

    @debug.setter
    def debug(self, on: bool | None) -> None:
        self._debug = on
        self._dispatcher.clear()

    @property
    def device_caches(self) -> dict[Any, tuple[Any, ...]]:
        from tilec.kernels.device_caches import DeviceCaches

        return DeviceCaches(self)

    @device_caches.setter
    def device_caches(self, fresh: object) -> None:
        self.device_caches.clear()

    def create_binder(self) -> tuple[Any, ...]:
        return self.device_caches[0]

    def _pack_args(
        self, backend: Any, kwargs: dict[str, Any], bound_args: object, specialization: list[Any], options: object
    ) -> tuple[Any, ...]:
        """From what a binder gave: the options, and the signature, constants and attributes of an ASTSource."""
        from tilec.kernels.backend import source_from

        source = source_from(self, specialization)
        return backend.parse_options(kwargs), source.signature, source.constants, source.attrs

    def preload(self, specialization_data: str) -> Any:
        """Compiles the specialisation that a jit hook was given as `compile["specialization_data"]`."""
        import json

        data = json.loads(specialization_data)
        if data["name"] != (name := f"{self.module}.{self.__qualname__}"):
            raise LaunchError(f"Specialization data is for {data['name']} but trying to preload for {name}")
        if data.get("target") not in (None, (target := driver.default.get_current_target())._asdict()):
            raise LaunchError(f"Specialization data is for {data['target']} but trying to preload for {target}")
        source = ASTSource(self, data["signature"])
        source.constants = dict(
            zip(map(tuple, data["constant_keys"]), hooks.decoded(data["constant_vals"]), strict=True)
        )
        source.attrs = dict(zip(map(tuple, data["attrs_keys"]), data["attrs_vals"], strict=True))
        keywords = {**ahead.launch_options(data["options"]), **ahead.stand_ins(source, guesses=True)}
        kernel = self._dispatcher.compile(self, keywords, 0, True)
        return kernel and finish_warmup.get()(kernel)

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
            kernel = self._dispatcher.warm_up(self, args, kwargs, grid)
            return kernel and finish_warmup.get()(kernel)
        return launch(self, args, kwargs, grid)

    def _compile(
        self, specialization: core.Specialization, constants: dict[str, Any], given: dict[str, Any], is_warmup: bool
    ) -> CompiledKernel | None:
        """Called by the dispatcher for arguments that no kernel fits yet. It goes only as far as tile IR."""
        options = parse_options(given, self._debug)
        if self._notify(knobs.runtime.jit_cache_hook, specialization, given, is_warmup):
            return None
        recorder = coverage.current_recorder()
        start = time.perf_counter()
        name = self.__name__ if self._repr is None else self._repr(self._summary(specialization, constants))
        threads = self._num_threads(given, options)
        executable = specialization.lower(self, name, options, threads, recorder is not None, self._is_standalone)
        if recorder is not None:
            recorder.add(executable)
        if knobs.has_build_hooks():  # Whoever listens expects no new code for a size that Triton would not compile for.
            executable.test_conditions_in_kernel()
        kernel = CompiledKernel(self, executable, specialization, constants, given, options)
        kernel.lower_ms = (time.perf_counter() - start) * 1e3
        if not self._is_twin:
            winners.offer(kernel)
        hooks.inspect_stages(kernel)
        self._notify(knobs.runtime.jit_post_compile_hook, specialization, given, is_warmup, kernel)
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
        given: dict[str, Any],
        is_warmup: bool,
        kernel: CompiledKernel | None = None,
    ) -> object:
        if hook is None or self._is_twin:
            return None
        source, options = source_of(self, specialization), parse_options(given, self._debug)
        key = f"{source.signature}{source.constants}{source.attrs}{options}"
        parts = (source.signature, source.constants, source.attrs, SimpleNamespace(**given), key)
        try:
            target = driver.default.get_current_target()
            data = serialize_specialization_data(f"{self.module}.{self.__qualname__}", *parts, target)
        except TypeError:
            data = None
        details: dict[str, Any] = {"key": key, "kernel": kernel}
        details |= {"signature": source.signature, "constants": source.constants}
        details |= {"attrs": source.attrs, "configs": [source.attrs], "device": driver.default.get_current_device()}
        details |= {"specialization_data": data, "is_warmup": is_warmup, "extern_libs": ()}
        arguments = ", ".join(f"{name}: {kind}" for name, kind in source.signature.items())
        return hook(
            key=key,
            repr=f"{self.__qualname__}[num_warps={options.num_warps}, num_stages={options.num_stages}]({arguments})",
            fn=SimpleNamespace(module=self.module, name=self.__qualname__, jit_function=self),
            compile={**details, **options._asdict()},
            is_manual_warmup=is_warmup,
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
