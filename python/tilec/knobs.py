"""Triton's `knobs`: settings that mirror environment variables, and hooks around compiles and launches."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tilec._core import launch as core_launch
from tilec._core import runtime as core

Group = TypeVar("Group", bound="base_knobs")


class _Variable:
    """A knob that lives in the environment, where the compiler and child processes see it too."""

    def __init__(self, key: str, default: bool | str | None = False, *, changes_code: bool = False) -> None:
        self.key = key
        self.default = default
        self.changes_code = changes_code
        self.inherited: list[str | None] = []
        """What the environment held before the first assignment, if there has been one."""

    def __get__(self, group: object, owner: type | None = None) -> Any:
        value = core.switch_variable(self.key) if isinstance(self.default, bool) else os.environ.get(self.key) or None
        return self.default if value is None else value

    def __set__(self, group: object, value: object) -> None:
        self.inherited = self.inherited or [os.environ.get(self.key)]
        self.restore(None if value is None else str(int(value) if isinstance(value, bool) else value))

    def __delete__(self, group: object) -> None:
        if self.inherited:
            self.restore(self.inherited.pop())

    def restore(self, text: str | None) -> None:
        if text == os.environ.get(self.key):
            return
        if text is None:
            del os.environ[self.key]
        else:
            os.environ[self.key] = text
        if self.changes_code:
            core_launch.invalidate_all()


class _CacheFolder(_Variable):
    def __get__(self, group: object, owner: type | None = None) -> str:
        return core.cache_folder()


class _Architecture(_Variable):
    def restore(self, text: str | None) -> None:
        if text == os.environ.get(self.key):
            return
        device = core.selection()[0]
        super().restore(text)
        if not os.environ.get("TILEC_ARCH"):
            core.select(device, core.overridden_architecture() or 0)


class _Tool(_Variable):
    def __init__(self, name: str, key: str) -> None:
        super().__init__(key, None)
        self.name = name

    def __get__(self, group: object, owner: type | None = None) -> Any:
        from tilec.toolkit import find_tool

        return find_tool(self.name, self.key)


class base_knobs:
    """A group of knobs."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        _note_hooks()

    @property
    def knob_descriptors(self) -> dict[str, _Variable]:
        return {name: value for name, value in vars(type(self)).items() if isinstance(value, _Variable)}

    @property
    def knobs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.knob_descriptors}

    def copy(self: Group) -> Group:
        """The knobs that live in the environment are shared with the copy."""
        other = type(self)()
        vars(other).update(vars(self))
        return other

    def reset(self: Group) -> Group:
        """Undoes every assignment to this group's knobs."""
        for name in self.knob_descriptors:
            delattr(self, name)
        vars(self).clear()
        vars(self).update(vars(type(self)()))
        _note_hooks()
        return self

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Undoes, on leaving, every assignment to this group's knobs."""
        variables = {variable: os.environ.get(variable.key) for variable in self.knob_descriptors.values()}
        inherited = {variable: variable.inherited.copy() for variable in variables}
        attributes = dict(vars(self))
        try:
            yield
        finally:
            for variable, text in variables.items():
                variable.restore(text)
                variable.inherited = inherited[variable]
            vars(self).clear()
            vars(self).update(attributes)
            _note_hooks()


class HookChain:
    """Functions that are called in turn."""

    def __init__(self, reversed: bool = False) -> None:
        self.calls: list[Callable[..., object]] = []
        self.reversed = reversed

    def add(self, hook: Callable[..., object]) -> None:
        if hook not in self.calls:
            self.calls.append(hook)
        _note_hooks()

    def remove(self, hook: Callable[..., object]) -> None:
        if hook in self.calls:
            self.calls.remove(hook)
        _note_hooks()

    def __bool__(self) -> bool:
        return bool(self.calls)

    def __call__(self, *args: object, **kwargs: object) -> None:
        for hook in self.calls[::-1] if self.reversed else self.calls:
            hook(*args, **kwargs)


class _Runtime(base_knobs):
    interpret = _Variable("TRITON_INTERPRET")
    debug = _Variable("TRITON_DEBUG", changes_code=True)
    override_arch = _Architecture("TRITON_OVERRIDE_ARCH", None)
    jit_cache_hook: Callable[..., object] | None = None
    """Told of each new specialisation before it is compiled. If it returns true, nothing is compiled or launched."""
    jit_post_compile_hook: Callable[..., object] | None = None
    add_stages_inspection_hook: Callable[..., Any] | None = None
    """May wrap the stages, to look at them. One that changes a stage's result is an error."""
    launch_enter_hook: Any
    """Gets each launch's metadata. While there is such a hook, launches take the slower path through Python."""
    launch_exit_hook: Any
    kernel_load_start_hook: Any
    kernel_load_end_hook: Any

    def __init__(self) -> None:
        vars(self).update(launch_enter_hook=HookChain(), launch_exit_hook=HookChain(reversed=True))
        vars(self).update(kernel_load_start_hook=HookChain(), kernel_load_end_hook=HookChain(reversed=True))


class _Cache(base_knobs):
    dir = _CacheFolder("TILEC_CACHE_DIR", None)
    home_dir = _Variable("TRITON_HOME", os.path.expanduser("~/"))


class _Compilation(base_knobs):
    always_compile = _Variable("TRITON_ALWAYS_COMPILE")
    disable_line_info = _Variable("TRITON_DISABLE_LINE_INFO")
    instrumentation_mode = _Variable("TRITON_INSTRUMENTATION_MODE", "")
    fpsan_homomorphic_casts = _Variable("TRITON_FPSAN_HOMOMORPHIC_CASTS")
    listener: Callable[..., object] | None = None
    """Told of each build, and whether the cache had it."""


class _Autotuning(base_knobs):
    cache = _Variable("TRITON_CACHE_AUTOTUNING")
    print = _Variable("TRITON_PRINT_AUTOTUNING")
    listener: Callable[..., object] | None = None


class _Language(base_knobs):
    fp32_default = _Variable("TRITON_F32_DEFAULT", None, changes_code=True)
    default_fp_fusion = _Variable("TRITON_DEFAULT_FP_FUSION", True, changes_code=True)


class _Nvidia(base_knobs):
    ptxas = _Tool("ptxas", "TRITON_PTXAS_PATH")
    ptxas_blackwell = _Tool("ptxas", "TRITON_PTXAS_BLACKWELL_PATH")
    cuobjdump = _Tool("cuobjdump", "TRITON_CUOBJDUMP_PATH")
    nvdisasm = _Tool("nvdisasm", "TRITON_NVDISASM_PATH")
    libdevice_path = _Variable("TRITON_LIBDEVICE_PATH", None)
    """Not read: tilec takes libdevice from NVRTC."""
    ptxas_options = _Variable("PTXAS_OPTIONS", None, changes_code=True)
    libcuda_path = _Variable("TRITON_LIBCUDA_PATH", None)


class _Amd(base_knobs):
    """Libraries set these on any GPU. They have no effect."""


def has_build_hooks() -> bool:
    return bool(compilation.listener or runtime.kernel_load_start_hook or runtime.kernel_load_end_hook)


def _note_hooks() -> None:
    core.set_has_build_hooks(has_build_hooks())
    core_launch.set_has_launch_hooks(bool(runtime.launch_enter_hook or runtime.launch_exit_hook))


def refresh_knobs() -> None:
    """Makes kernels that are already compiled notice a change to the environment."""
    core_launch.invalidate_all()


runtime = _Runtime()
cache = _Cache()
compilation = _Compilation()
autotuning = _Autotuning()
language = _Language()
nvidia = _Nvidia()
amd = _Amd()
propagate_env = True
"""Always so: a knob is its environment variable."""
