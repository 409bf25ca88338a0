"""A kernel that is compiled for one specialisation."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tilec import knobs
from tilec._core import cuda
from tilec._core import runtime as core
from tilec.devices import GPUTarget
from tilec.errors import ArgumentError
from tilec.kernels import hooks
from tilec.kernels.signature import ASTSource, source_of

if TYPE_CHECKING:
    from tilec._core.launch import Dispatcher, Specialization
    from tilec._core.runtime import Build, Executable
    from tilec.kernels.options import Options


class Stages(Mapping[str, Any]):
    """`kernel.asm`: each stage's text, or the cubin's bytes. A stage that the device did not need is made when read."""

    _OWN = ("tile", "layout", "schedule", "thread", "ptx", "cubin")
    _TRITON = (("source", "tile"), ("ttir", "tile"), ("ttgir", "layout"), ("llir", "thread"))

    def __init__(self, executable: Executable) -> None:
        self._executable = executable
        self._stages = {**{name: name for name in self._OWN}, **dict(self._TRITON)}

    def __getitem__(self, key: str) -> Any:
        if key == "sass":
            from tilec.toolkit import get_sass

            return get_sass(self["cubin"])
        stage, executable = self._stages[key], self._executable
        reach = {"tile": executable.to_tile_ir, "cubin": executable.to_cubin}.get(stage, executable.to_ptx)
        return getattr(reach(), stage)

    def __contains__(self, key: object) -> bool:
        return key in self._stages

    def __iter__(self) -> Iterator[str]:
        return iter(self._stages)

    def __len__(self) -> int:
        return len(self._stages)


class Metadata:
    """`kernel.metadata`: the launch options, and what the kernel needs of a GPU."""

    global_scratch_size = 0
    cluster_dims = (1, 1, 1)
    warp_size = 32

    def __init__(self, kernel: CompiledKernel) -> None:
        self._executable = kernel._executable
        self._is_for_gpu = kernel.is_for_gpu
        self.name = kernel.name
        self.hash = kernel.hash
        self.target = GPUTarget("cuda", self._executable.capability, 32)
        vars(self).update(kernel.options._asdict())

    @property
    def shared(self) -> int:
        """Bytes of shared memory for each program."""
        return self._executable.to_ptx().shared_bytes if self._is_for_gpu else 0

    def _asdict(self) -> dict[str, Any]:
        return {**{name: value for name, value in vars(self).items() if name[0] != "_"}, "shared": self.shared}

    def __repr__(self) -> str:
        return f"Metadata({self._asdict()})"


class LazyDict:
    """What a launch hook gets. `get()` calls the kernel's `launch_metadata` function, if it has one."""

    launch: tuple[CompiledKernel, Any, tuple[Any, ...]]
    """The kernel, the grid and the arguments."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.extras: list[tuple[Callable[..., Mapping[str, Any]], tuple[Any, ...]]] = []

    def add(self, function: Callable[..., Mapping[str, Any]], args: tuple[Any, ...]) -> None:
        self.extras.append((function, args))

    def get(self) -> dict[str, Any]:
        while self.extras:
            function, args = self.extras.pop(0)
            self.data = {**self.data, **function(*args)}
        return self.data


class CompiledKernel:
    """What a launch or `warmup` gives. `kernel[grid](*args)` launches it again."""

    packed_metadata = None
    module = None
    lower_ms = 0.0
    """How long the source took to become tile IR."""
    is_for_gpu = True
    """Otherwise it was compiled for a "cpu" target, and has no registers or shared memory to tell of."""
    _was_loaded = False

    def __init__(
        self,
        function: Any,
        executable: Executable,
        specialization: Specialization,
        constants: dict[str, Any],
        given_options: dict[str, Any],
        options: Options,
    ) -> None:
        self._function = function
        self._executable = executable
        self._specialization = specialization
        self._constants = constants
        self._given_options = given_options
        self.options = options
        self.name = executable.name
        executable.observe(functools.partial(hooks.on_build_event, weakref.ref(self)))

    @cached_property
    def hash(self) -> str:
        """The name of its entry in the cache."""
        return self._executable.id()

    @cached_property
    def src(self) -> ASTSource:
        return source_of(self._function, self._specialization)

    @cached_property
    def asm(self) -> Stages:
        return Stages(self._executable)

    @cached_property
    def metadata(self) -> Metadata:
        return Metadata(self)

    @property
    def build(self) -> Build:
        """The build that reaches PTX or beyond: its `folder` in the cache, `remarks`, `log` and timings."""
        return self._executable.to_ptx()

    @property
    def kernel(self) -> bytes:
        return self._executable.to_cubin().cubin

    def _machine_facts(self) -> Sequence[int]:
        """The CUfunction, registers, local bytes and most threads: from the driver, or else the assembler's log."""
        if not self.is_for_gpu:
            return 0, 0, 0, 1024
        if self._executable.device == "cuda" and self._executable.capability == core.current_capability():
            return self._executable.load()
        build = self._executable.to_cubin()
        return 0, build.registers, build.spill_bytes, build.threads

    def _init_handles(self) -> None:
        """Loads the kernel into the current context."""
        if self._executable.device == "cuda":
            self._executable.load()
        elif not self._was_loaded:
            hooks.load_on_host(self)
            self._was_loaded = True

    @property
    def function(self) -> int:
        return self._executable.load()[0] if self._executable.device == "cuda" else 0

    @property
    def n_regs(self) -> int:
        return self._machine_facts()[1]

    @property
    def n_spills(self) -> int:
        return self._machine_facts()[2] // 4

    @property
    def n_max_threads(self) -> int:
        return self._machine_facts()[3]

    def launch_metadata(self, grid: Any, stream: int | None, *args: Any) -> LazyDict:
        metadata = LazyDict({"name": self.name, "function": self.function, "stream": stream})
        metadata.launch = self, grid, args
        if (describe := self._function.launch_metadata) is not None:
            metadata.add(describe, (grid, self.metadata, dict(zip(self._function.arg_names, args, strict=False))))
        return metadata

    @cached_property
    def _pinned(self) -> Dispatcher:
        dispatcher: Dispatcher = self._function._dispatcher
        return dispatcher.pinned(self, self._specialization, {**self._constants, **self._given_options})

    @cached_property
    def run(self) -> Callable[..., None]:
        """Triton's raw launcher: `run(x, y, z, stream, function, packed_metadata, metadata, enter, exit, *args)`."""
        return functools.partial(self._pinned.run, self._function)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def launch_again(*args: Any, stream: int | None = None) -> None:
            with_hooks(self, grid, stream, args, lambda: self._pinned.relaunch(self._function, grid, stream, args))

        return launch_again


def with_hooks(
    kernel: CompiledKernel, grid: Any, stream: int | None, values: Sequence[Any], launch: Callable[[], object]
) -> None:
    enter, leave = knobs.runtime.launch_enter_hook, knobs.runtime.launch_exit_hook
    if enter or leave:
        if stream is None:
            stream = cuda.current_stream(cuda.current_device()) if kernel._executable.device == "cuda" else 0
        metadata = kernel.launch_metadata(grid, stream, *values)
    if enter:
        enter(metadata)
    launch()
    if leave:
        leave(metadata)


def launch(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], grid: Any) -> CompiledKernel:
    """The launch path for calls of a jit function that come through Python."""
    if grid is None:
        raise ArgumentError(f"the grid of {function.__name__} must be a tuple of 1 to 3 integers, got None")
    dispatcher: Dispatcher = function._dispatcher
    has_hooks = knobs.runtime.launch_enter_hook or knobs.runtime.launch_exit_hook
    kernel: CompiledKernel = (
        dispatcher.warm_up(function, args, kwargs, grid)
        if has_hooks
        else dispatcher.launch(function, args, kwargs, grid, None)
    )
    if not has_hooks or kernel is None:
        return kernel
    values = [*args, *(kwargs.get(each.name, each.default) for each in function.params[len(args) :])]
    sides = grid(dict(zip(function.arg_names, values, strict=False))) if callable(grid) else grid
    with_hooks(kernel, sides, None, values, lambda: dispatcher.launch(function, args, kwargs, sides, None))
    return kernel
