"""`@autotune` and `@heuristics`. Libraries subclass these classes, so their attributes and methods are Triton's."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from types import FunctionType
from typing import Any

from tilec import driver, knobs
from tilec._core import launch as core
from tilec._core import runtime as core_runtime
from tilec.devices import after_device_change, get_device
from tilec.errors import AutotunerError, OutOfResources, PTXASError
from tilec.kernels import intercept
from tilec.kernels.jit import JITFunction, KernelInterface
from tilec.memory.stand_ins import MockTensor
from tilec.tuning.config import Config
from tilec.tuning.contest import NEVER, RULES_OUT_CONFIG, Contest, as_times, sizes_of

__all__ = ["Autotuner", "Config", "Heuristics", "JITFunction", "OutOfResources", "PTXASError", "autotune", "heuristics"]

_tuners: weakref.WeakSet[Autotuner] = weakref.WeakSet()
_tuning_lock = threading.RLock()  # Two runs at once would spoil each other's timings.


@after_device_change
def _forget_choices() -> None:
    """Empties every tuner's cache, since a choice for one device or architecture may not even run on another."""
    for tuner in list(_tuners):
        tuner.cache.clear()


def _tensor_of(argument: Any) -> Any:
    return argument.base if hasattr(argument, "block_shape") else argument


def _zero(tensor: Any) -> None:
    if hasattr(tensor, "zero_"):
        tensor.zero_()
    else:
        tensor[...] = 0


def _copy_into(tensor: Any, saved: Any) -> None:
    if hasattr(tensor, "copy_"):
        (tensor.detach() if hasattr(tensor, "detach") else tensor).copy_(saved)
    else:
        tensor[...] = saved


class Autotuner(KernelInterface[Any]):
    """Launches a kernel with whichever config is fastest for the arguments. See `autotune`."""

    def __init__(
        self,
        fn: Any,
        arg_names: list[str],
        configs: list[Config] | None,
        key: Sequence[str],
        reset_to_zero: Iterable[str] | None,
        restore_value: Iterable[str] | None,
        pre_hook: Callable[..., object] | None = None,
        post_hook: Callable[..., object] | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: int | None = None,
        rep: int | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn = fn
        self.base_fn = fn
        while not isinstance(self.base_fn, FunctionType):
            self.base_fn = self.base_fn.fn
        self.arg_names = arg_names
        self.configs = configs or [Config({})]
        self.keys = key
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.cache_results = cache_results or knobs.autotuning.cache
        self.nargs: dict[str, Any] | None = None
        """While tuning, the positional arguments by name."""
        self.configs_timings: dict[Config, Any] = {}
        self.bench_time = 0.0

        self.reset_to_zero = list(reset_to_zero or [])
        self.restore_value = list(restore_value or [])
        self.restore_copies: dict[str, Any] = {}
        self.user_defined_pre_hook = pre_hook is not None
        self.user_defined_post_hook = post_hook is not None
        self.pre_hook: Callable[..., object] = pre_hook or self._reset_and_save
        self.post_hook: Callable[..., object] = post_hook or self._restore

        pruning = prune_configs_by or {}
        self.perf_model = pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)
        self.early_config_prune = pruning.get("early_config_prune")

        self._do_bench = do_bench
        self.num_warmups = warmup
        self.num_reps = rep
        self.use_cuda_graph = use_cuda_graph
        self._trials: tuple[object, dict[tuple[Any, ...], Config]] = (None, {})
        self._uncompiled: list[Config] = []
        self._sizes: list[int] = []
        _tuners.add(self)

    def _reset_and_save(self, arguments: Mapping[str, Any], reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if arguments.get(name) is not None:
                _zero(_tensor_of(arguments[name]))
        if not reset_only:
            tensors = {
                name: _tensor_of(arguments[name]) for name in self.restore_value if arguments.get(name) is not None
            }
            self.restore_copies = {name: x.clone() if hasattr(x, "clone") else x.copy() for name, x in tensors.items()}

    def _restore(self, arguments: Mapping[str, Any], exception: BaseException | None) -> None:
        copies, self.restore_copies = self.restore_copies, {}
        for name, saved in copies.items():
            _copy_into(_tensor_of(arguments[name]), saved)

    @cached_property
    def do_bench(self) -> Callable[..., Any]:
        return self._do_bench or driver.active.get_benchmarker()

    def _key(self, given: Mapping[str, Any]) -> tuple[Any, ...]:
        """The named arguments, then the dtype of each tensor. The native launch path makes the same tuple."""
        arguments = {name: value for name, value in given.items() if name in self.arg_names}
        named = [arguments[name] for name in self.keys if name in arguments]
        return (*named, *(str(value.dtype) for value in arguments.values() if hasattr(value, "dtype")))

    def prune_configs(self, kwargs: Mapping[str, Any]) -> list[Config]:
        """The configs that are worth trying for `self.nargs` and these keywords."""
        configs = self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs) or [])
            if not configs:
                raise AutotunerError("No valid autotuner configs after pruning: `early_config_prune` must keep one")
        if self.perf_model:
            keep = self.configs_top_k
            if isinstance(keep, float) and keep <= 1:
                keep = max(1, int(len(self.configs) * keep))
            if not isinstance(keep, int):
                raise TypeError(f"top_k must be an int, or a float of at most 1.0, got {keep!r}")
            if len(configs) > keep:
                model, arguments = self.perf_model, {**(self.nargs or {}), **kwargs}
                configs = sorted(configs, key=lambda config: model(**{**arguments, **config.all_kwargs()}))[:keep]
        self._uncompiled = configs
        self._sizes = sizes_of({**(self.nargs or {}), **kwargs}) if type(self).run is not Autotuner.run else []
        return configs

    def _bench(self, *args: Any, config: Config, **meta: Any) -> Any:
        """One config's median, low and high times by `do_bench`. Off a GPU, all that compile take no time."""
        contest = Contest(self, [config], args, {"warmup": False, **meta})
        try:
            if get_device() == "cuda" and intercept.get_interceptor() is None:
                # A subclass with its own `run` prunes and then times one config at a time. Compile them all now.
                if uncompiled := self._uncompiled:
                    self._uncompiled = []
                    core_runtime.compile_all(Contest(self, uncompiled, args, meta))
                return self.do_bench(lambda: contest.launch(0), quantiles=(0.5, 0.2, 0.8))
            if (interceptor := intercept.get_interceptor()) is None:
                core_runtime.compile_all(contest)
            else:
                interceptor.try_configs(contest)
            return [0.0] * 3
        except RULES_OUT_CONFIG:
            return list(NEVER)

    def check_disk_cache(
        self, tuning_key: tuple[Any, ...], configs: list[Config], bench_fn: Callable[[], object]
    ) -> bool:
        """For subclasses with their own `run`: fills `self.cache[tuning_key]` from disk, or else by `bench_fn`."""
        if get_device() != "cuda" or intercept.get_interceptor() is not None:
            bench_fn()
            return False
        function = self.fn
        while not isinstance(function, JITFunction):
            function = function.fn
        contest = Contest(self, configs, (), {})
        contest.key, contest.sizes, contest.stores_winner = repr(tuning_key), self._sizes, True
        code = [function.cache_key] * len(configs)  # Without the arguments there is no tile IR to go by.
        if (known := core_runtime.load_choice(contest, code)) is not None:
            self.cache[tuning_key], self.configs_timings = configs[known.config], contest.timings_of(known)
            return True
        bench_fn()
        if (winner := self.cache.get(tuning_key)) in configs:
            timings = [as_times(self.configs_timings.get(config, [])) for config in configs]
            core_runtime.store_choice(contest, code, configs.index(winner), timings)
        return False

    def _choose(self, key: tuple[Any, ...], contest: Contest) -> tuple[int, bool]:
        """The winner, and whether later launches with this key should use it too."""
        self._uncompiled = []
        if (interceptor := intercept.get_interceptor()) is not None:
            is_final = needs_reset = contest.stream is not None
            winner = interceptor.try_configs(contest) if is_final else 0
        else:
            if get_device() == "cuda":
                is_overridden = getattr(self._bench, "__func__", None) is not Autotuner._bench
                contest.has_own_timing = is_overridden or self.do_bench is not driver.default.get_benchmarker()
                contest.stores_winner &= self.cache_results or not contest.has_own_timing
                contest.key = repr(key)
                contest.measure()
            choice = core_runtime.choose(contest)
            winner, is_final, needs_reset = choice.config, choice.is_final, choice.needs_reset
            self.configs_timings = contest.timings_of(choice) or self.configs_timings
        if needs_reset:
            self.pre_hook(contest.arguments(winner), reset_only=True)
        return winner, is_final

    def _choices(self) -> dict[tuple[Any, ...], Config]:
        """Under an interceptor every config must be tried again, and what is chosen must not outlast it."""
        interceptor = intercept.get_interceptor()
        if interceptor is None:
            return self.cache
        if self._trials[0] is not interceptor:
            self._trials = (interceptor, {})
        return self._trials[1]

    def _tune(self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Config:
        with _tuning_lock:
            choices = self._choices()
            if key in choices:
                return choices[key]
            start = time.perf_counter()
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            try:
                configs = self.prune_configs(kwargs)
                winner, is_final = self._choose(key, Contest(self, configs, args, {"warmup": False, **kwargs}))
            finally:
                self.nargs = None
            config = configs[winner]
            self.bench_time = time.perf_counter() - start
            if is_final:
                choices[key] = config
        if (listener := knobs.autotuning.listener) is not None:
            timings, seconds = self.configs_timings, self.bench_time
            listener(
                fn=self.fn, key=key, best_config=config, configs_timings=timings, duration=seconds, cache_hit=False
            )
        if knobs.autotuning.print:
            print(
                f"Triton autotuning for function {self.base_fn.__name__},\nwith key as {key},\n"
                f"finished after {self.bench_time:.2f}s,\nbest config selected: {config};"
            )
        return config

    def run(self, *args: Any, **kwargs: Any) -> Any:
        given = {**dict(zip(self.arg_names, args, strict=False)), **kwargs}
        config = self.configs[0]
        if len(self.configs) > 1:
            key = self._key(given)
            config = self._choices().get(key) or self._tune(key, args, kwargs)
        self.best_config = config
        if config.pre_hook is not None and not kwargs.get("warmup"):
            config.pre_hook({**given, **config.all_kwargs()})
        return self.fn.run(*args, **kwargs, **config.all_kwargs())

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compiles every config that pruning leaves, in parallel, and gives the kernels of those that can run."""
        with _tuning_lock:
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            try:
                configs, self._uncompiled = self.prune_configs(kwargs), []
            finally:
                self.nargs = None
        contest = Contest(self, configs, tuple(map(MockTensor.wrap_dtype, args)), kwargs)
        if not contest.can_compile_alone:
            return [self.fn.warmup(*args, **kwargs, **config.all_kwargs()) for config in configs]
        return [contest.kernels[index] for index in core_runtime.compile_all(contest)]


class Heuristics(KernelInterface[Any]):
    """Launches a kernel with some arguments worked out from the others. See `heuristics`."""

    passes_warmup_on = True

    def __init__(self, fn: Any, arg_names: list[str], values: Mapping[str, Callable[[dict[str, Any]], Any]]) -> None:
        self.fn = fn
        self.arg_names = arg_names
        self.values = values

    def run(self, *args: Any, **kwargs: Any) -> Any:
        given = {**dict(zip(self.arg_names, args, strict=False)), **kwargs}
        for name, heuristic in self.values.items():
            given[name] = kwargs[name] = heuristic(given)
        return self.fn.run(*args, **kwargs)


core.register_wrappers(Autotuner.run, Heuristics.run, Config)


def autotune(
    configs: list[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: int | None = None,
    rep: int | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Picks the fastest of `configs` for each value of the arguments named in `key` and of the tensors' dtypes.

    Timing runs the kernel many times on the real arguments. Name those that it accumulates into in `reset_to_zero`,
    and those that it updates in place in `restore_value`; or give `pre_hook(arguments, reset_only=False)` and
    `post_hook(arguments, exception)` instead. On the CPU and in the simulator, the first config that compiles is taken.

    - `prune_configs_by`: `early_config_prune(configs, named_args, **kwargs)`, and a `perf_model` with `top_k`.
    - `do_bench(launch, quantiles)` replaces tilec's own timing, which sizes itself and ignores `warmup`, `rep` and
      `use_cuda_graph`.
    - The winner is kept on disk. With a `do_bench`, `reset_to_zero` or a `pre_hook`, that takes `cache_results`.
    """
    options: dict[str, Any] = {
        "pre_hook": pre_hook,
        "post_hook": post_hook,
        "prune_configs_by": prune_configs_by,
        "warmup": warmup,
        "rep": rep,
        "use_cuda_graph": use_cuda_graph,
        "do_bench": do_bench,
        "cache_results": cache_results,
    }
    return lambda fn: Autotuner(fn, fn.arg_names, configs, key, reset_to_zero, restore_value, **options)


def heuristics(values: Mapping[str, Callable[[dict[str, Any]], Any]]) -> Callable[[Any], Heuristics]:
    """Computes each named argument from those that were passed, by name. Each sees the results before it."""
    return lambda fn: Heuristics(fn, fn.arg_names, values)
