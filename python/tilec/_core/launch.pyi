from collections.abc import Callable
from typing import Any

from tilec._core.runtime import Executable
from tilec.compiler import CompiledKernel
from tilec.runtime.parameters import KernelParam

class Launchable:
    def __getitem__(self, grid: Any) -> Callable[..., Any]: ...

class Specialization:
    @property
    def capability(self) -> int: ...
    def describe(self) -> list[tuple[Any, ...]]: ...
    def lower(
        self,
        function: object,
        name: str,
        num_warps: int,
        num_stages: int,
        max_registers: int,
        fuse_multiply_add: bool,
        flush_subnormals: bool,
        cooperative: bool,
        debug: bool,
        sanitize_overflow: bool,
        coverage: bool,
        dot_precision: str | None,
        num_threads: int | None,
        ptxas_options: str | None,
    ) -> Executable: ...

class Dispatcher:
    def __init__(
        self,
        name: str,
        parameters: list[KernelParam],
        options: tuple[str, ...],
        ignored: tuple[str, ...],
        hooks: list[Callable[..., object]],
    ) -> None: ...
    def launch(
        self, function: object, args: tuple[Any, ...], kwargs: dict[str, Any], grid: Any, stream: int | None
    ) -> CompiledKernel: ...
    def warm_up(self, function: object, args: tuple[Any, ...], kwargs: dict[str, Any], grid: Any) -> CompiledKernel: ...
    def compile(self, function: object, kwargs: dict[str, Any], capability: int) -> CompiledKernel: ...
    def kernels(self) -> list[CompiledKernel]: ...
    def clear(self) -> None: ...

def register_jit(run: object) -> None: ...
def register_wrappers(autotuner_run: object, heuristics_run: object, config_class: type) -> None: ...
def set_has_launch_hooks(any: bool) -> None: ...
def set_intercepted(on: bool) -> None: ...
def invalidate_all() -> None: ...
def validate_descriptor(descriptor: object) -> None: ...
