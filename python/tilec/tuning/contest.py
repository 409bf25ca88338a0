"""One launch's configs, as the native autotuner and the sanitizer see them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from tilec import knobs
from tilec._core import cuda
from tilec._core import runtime as core
from tilec.devices import get_device
from tilec.errors import CompileTimeAssertionFailure, OutOfResources, PTXASError
from tilec.kernels.compiled import CompiledKernel
from tilec.kernels.jit import JITFunction, finish_warmup
from tilec.memory import kinds, views
from tilec.memory.arrays import array_of
from tilec.tuning.config import Config

RULES_OUT_CONFIG = (OutOfResources, CompileTimeAssertionFailure, PTXASError)
"""The errors that make the tuner skip a config. Any other ends the tuning."""

NEVER = [float("inf")] * 3


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, (tuple, list)):
        return [leaf for member in value for leaf in _leaves(member)]
    return [value.base if hasattr(value, "block_shape") else value]


def sizes_of(given: Mapping[str, Any]) -> list[int]:
    """A launch's integers, and the bytes of its tensors. `given` has its arguments by name, and perhaps `grid`."""
    sizes = []
    for value in _leaves(list(given.values())):
        if type(value) is int:
            sizes.append(abs(value))
        elif kinds.kind_of(value) in (kinds.TORCH, kinds.POINTER, kinds.ARRAY):
            sizes.append((views.footprint_of(value) or (0, 0, 0))[2])
    return sizes


def _stream_of(given: Mapping[str, Any]) -> int:
    if get_device() != "cuda":
        return 0
    arrays = (value for value in _leaves(list(given.values())) if kinds.kind_of(value) == kinds.ARRAY)
    named = next(filter(None, (array_of(value).stream for value in arrays)), 0)
    return cuda.current_stream(cuda.current_device(), named)


class Contest:
    """The binding reads the attributes that `__init__` documents, and calls the four methods that follow it."""

    def __init__(self, tuner: Any, configs: list[Config], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if conflicts := kwargs.keys() & {name for config in configs for name in config.kwargs}:
            raise ValueError(
                f"Conflicting meta-parameters: {', '.join(sorted(conflicts))}. "
                "The autotuner chooses these, so the launch must not pass them."
            )
        self.tuner = tuner
        self.configs = configs
        self.kernels: dict[int, CompiledKernel] = {}
        self.own_timings: dict[int, Any] = {}
        self._args = args
        self._kwargs = kwargs
        self._given = {**dict(zip(tuner.arg_names, args, strict=False)), **kwargs}
        self._launches = "warmup" in kwargs and not kwargs["warmup"]

        self.kernel: str = tuner.base_fn.__name__
        """This and the next seven are the fields of `tilec::runtime::Contest`."""
        self.spellings = list(map(str, configs))
        self.key = ""
        self.sizes: list[int] = []
        self.stream = _stream_of(self._given) if self._launches else None
        self.has_own_timing = False
        self.stores_winner = self.can_compile_alone
        # Triton times these in every process, and then resets the arguments, which a first launch may count on.
        self.recalls_winner = tuner.cache_results or not (tuner.reset_to_zero or tuner.user_defined_pre_hook)

    def lower(self, index: int) -> core.Executable | None:
        if not self.can_compile_alone:
            return None
        config = self.configs[index]
        takes_descriptor = any(hasattr(value, "block_shape") for value in self._given.values())
        if config.pre_hook is not None and self._launches and takes_descriptor:  # It may set the block shape.
            config.pre_hook(self.arguments(index))
        token = finish_warmup.set(lambda kernel: kernel)
        try:
            keywords = {"grid": None, **self._kwargs, **config.all_kwargs(), "warmup": True}
            self.kernels[index] = self.tuner.fn.run(*self._args, **keywords)
        finally:
            finish_warmup.reset(token)
        return self.kernels[index]._executable

    def launch(self, index: int) -> None:
        config, given = self.configs[index], self.arguments(index)
        if config.pre_hook is not None:
            config.pre_hook(given)
        self.tuner.pre_hook(given)
        try:
            self.tuner.fn.run(*self._args, **self._kwargs, **config.all_kwargs())
        except Exception as error:
            self.tuner.post_hook(given, exception=error)
            raise
        self.tuner.post_hook(given, exception=None)

    def time(self, index: int) -> list[float]:
        """By the tuner's own timing, which gives a number or a list that starts with one."""
        timing = self.own_timings[index] = self.tuner._bench(*self._args, config=self.configs[index], **self._kwargs)
        return as_times(timing)

    def rules_out(self, index: int, error: BaseException) -> bool:
        if isinstance(error, RULES_OUT_CONFIG) and knobs.autotuning.print:
            print(f"Autotuning skips {self.configs[index]}: {error}")
        return isinstance(error, RULES_OUT_CONFIG)

    @property
    def can_compile_alone(self) -> bool:
        """Whether `warmup=True` is sure to launch nothing. An unknown wrapper might ignore it."""
        kernel = self.tuner.fn
        while getattr(kernel, "passes_warmup_on", False):
            kernel = kernel.fn
        return isinstance(kernel, JITFunction)

    def arguments(self, index: int) -> dict[str, Any]:
        return {**self._given, **self.configs[index].all_kwargs()}

    def measure(self) -> None:
        """Fills in `sizes`."""
        grid = self._kwargs.get("grid")
        self.sizes = sizes_of(self._given)
        if callable(grid):
            with contextlib.suppress(KeyError):  # It may need what `heuristics` will add.
                self.sizes.append(math.prod(map(int, grid(self.arguments(0)))))

    def timings_of(self, choice: core.Choice) -> dict[Config, Any]:
        rows = zip(self.configs, choice.timings, strict=False)
        return {config: self.own_timings.get(index, times or NEVER) for index, (config, times) in enumerate(rows)}


def as_times(timing: Any) -> list[float]:
    return list(map(float, timing if isinstance(timing, (list, tuple)) else [timing]))
