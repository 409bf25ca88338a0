"""One run of the autotuner: compile every config at once, then race them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilec import knobs
from tilec._core import cuda
from tilec._core import runtime as core
from tilec.compiler.kernel import CompiledKernel
from tilec.runtime import intercept
from tilec.runtime.autotuner import RULES_OUT_CONFIG, Autotuner, Heuristics
from tilec.runtime.config import Config
from tilec.runtime.devices import get_device
from tilec.runtime.jit import JITFunction, finish_warmup
from tilec.runtime.tensors import MockTensor

_NEVER = [float("inf")] * 3


def _can_compile_alone(kernel: Any) -> bool:
    """Whether `warmup=True` is sure to launch nothing. An unknown wrapper might ignore it."""
    while isinstance(kernel, Heuristics):
        kernel = kernel.fn
    return isinstance(kernel, JITFunction)


class Candidate:
    """One config, with the arguments of the launch that is being tuned."""

    def __init__(self, tuner: Autotuner, config: Config, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if conflicts := kwargs.keys() & config.kwargs.keys():
            raise ValueError(
                f"Conflicting meta-parameters: {', '.join(sorted(conflicts))}. "
                "The autotuner chooses these, so the launch must not pass them."
            )
        self.tuner = tuner
        self.config = config
        self.args = args
        self.kwargs = {**kwargs, **config.all_kwargs()}
        self.arguments = {**dict(zip(tuner.arg_names, args, strict=False)), **self.kwargs}
        self.kernel: CompiledKernel | None = None
        self.error: BaseException | None = None
        """What ruled the config out."""

    def _warm_up(self) -> Any:
        if not _can_compile_alone(self.tuner.fn):
            return None
        if self.config.pre_hook is not None:  # It may set a descriptor's block shape.
            self.config.pre_hook(self.arguments)
        return self.tuner.fn.run(*self.args, **{"grid": None, **self.kwargs, "warmup": True})

    def compile(self) -> None:
        self.kernel = self._warm_up()

    def lower(self) -> None:
        """Compiles only to tile IR, the part that needs the GIL."""
        token = finish_warmup.set(lambda kernel: kernel)
        try:
            self.compile()
        finally:
            finish_warmup.reset(token)

    def launch(self) -> None:
        if self.config.pre_hook is not None:
            self.config.pre_hook(self.arguments)
        self.tuner.pre_hook(self.arguments)
        try:
            self.tuner.fn.run(*self.args, **self.kwargs)
        except Exception as error:
            self.tuner.post_hook(self.arguments, exception=error)
            raise
        self.tuner.post_hook(self.arguments, exception=None)

    def survives(self, step: Callable[[], object]) -> bool:
        """Takes a step, unless the config is ruled out already, and says whether it is still in."""
        if self.error is None:
            try:
                step()
            except RULES_OUT_CONFIG as error:
                self.rule_out(error)
        return self.error is None

    def rule_out(self, error: BaseException) -> None:
        if not isinstance(error, RULES_OUT_CONFIG):
            raise error
        # Its traceback would keep the launch's tensors alive.
        self.error = error.with_traceback(None)
        if knobs.autotuning.print:
            print(f"Autotuning skips {self.config}: {error}")


def _first_survivor(candidates: list[Candidate], step: Callable[[Candidate], object] = lambda _: None) -> Candidate:
    for candidate in candidates:
        if candidate.survives(lambda: step(candidate)):  # noqa: B023
            return candidate
    assert candidates[0].error is not None
    raise candidates[0].error


def _lower_all(candidates: list[Candidate]) -> None:
    for candidate in candidates:
        candidate.survives(candidate.lower)


def _prepare_all(candidates: list[Candidate], tuning: core.Tuning) -> None:
    lowered = [(candidate, candidate.kernel._executable) for candidate in candidates if candidate.kernel is not None]
    errors = tuning.prepare([executable for _, executable in lowered])
    for (candidate, _), error in zip(lowered, errors, strict=True):
        if error is not None:
            candidate.rule_out(error)


def _try_every_config(candidates: list[Candidate], interceptor: intercept.Interceptor) -> Candidate:
    for candidate in candidates:
        with interceptor.trial():
            candidate.survives(candidate.launch)
    return _first_survivor(candidates)


def _has_own_timing(tuner: Autotuner) -> bool:
    from tilec.testing import do_bench

    return getattr(tuner._bench, "__func__", None) is not Autotuner._bench or tuner.do_bench is not do_bench


def _race(candidates: list[Candidate], tuning: core.Tuning) -> tuple[list[Any], int]:
    """Each config's median, low and high times in milliseconds, and the winner."""
    samples, best = tuning.race(len(candidates), lambda index: candidates[index].survives(candidates[index].launch))
    return [
        [times[int(len(times) * at)] for at in (0.5, 0.2, 0.8)] if times else _NEVER for times in samples
    ], best or 0


def _bench_each(
    tuner: Autotuner, candidates: list[Candidate], kwargs: dict[str, Any], tuning: core.Tuning
) -> tuple[list[Any], int]:
    """As `_race`, by the tuner's own timing, which gives a number or a list that starts with one."""
    timings, ranks = [], []
    for index, candidate in enumerate(candidates):
        tuning.show_timing(index, len(candidates))
        timing = _NEVER if candidate.error else tuner._bench(*candidate.args, config=candidate.config, **kwargs)
        timings.append(timing)
        ranks.append((candidate.error is not None, timing[0] if isinstance(timing, (list, tuple)) else timing, index))
    return timings, min(ranks)[2]


def _choose_on_gpu(
    tuner: Autotuner, key: tuple[Any, ...], candidates: list[Candidate], kwargs: dict[str, Any], tuning: core.Tuning
) -> tuple[Candidate, bool]:
    _lower_all(candidates)
    names = [f"{each.config} {each.kernel.hash if each.kernel else tuner.base_fn.__name__}" for each in candidates]
    has_own_timing = _has_own_timing(tuner)
    keeps_winner = _can_compile_alone(tuner.fn) and (tuner.cache_results or not has_own_timing)
    stored = tuning.stored_winner(repr(key), names) if keeps_winner else None
    if stored is not None and (known := stored.load()) is not None:
        return candidates[known], True

    _prepare_all(candidates, tuning)
    fallback = _first_survivor(candidates)
    if kwargs.get("warmup") or cuda.is_capturing():  # Nothing can be timed now, so a later launch will tune.
        return fallback, False
    timings, best = _bench_each(tuner, candidates, kwargs, tuning) if has_own_timing else _race(candidates, tuning)
    tuner.configs_timings = {candidate.config: timing for candidate, timing in zip(candidates, timings, strict=True)}
    winner = _first_survivor([candidates[best]])
    if stored is not None:
        stored.store(best)
    return winner, True


def choose(
    tuner: Autotuner, key: tuple[Any, ...], configs: list[Config], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Config, bool]:
    """The config to launch with, and whether later launches with this key should use it too."""
    candidates = [Candidate(tuner, config, args, kwargs) for config in configs]
    tuner._uncompiled = []
    is_final = not kwargs.get("warmup")
    if (interceptor := intercept.get_interceptor()) is not None:
        winner = _try_every_config(candidates, interceptor) if is_final else candidates[0]
    elif get_device() != "cuda" or len(candidates) == 1:
        winner = _first_survivor(candidates, Candidate.compile)
    else:
        tuning = core.Tuning(tuner.base_fn.__name__)
        try:
            winner, is_final = _choose_on_gpu(tuner, key, candidates, kwargs, tuning)
        finally:
            tuning.finish()
    if not kwargs.get("warmup"):
        # However the winner was found, its first launch starts from the same state as after timing.
        tuner.pre_hook(winner.arguments, reset_only=True)
    return winner.config, is_final


def compile_all(
    tuner: Autotuner, configs: list[Config], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Candidate]:
    tuner._uncompiled = []
    candidates = [Candidate(tuner, config, args, kwargs) for config in configs]
    _lower_all(candidates)
    _prepare_all(candidates, core.Tuning(tuner.base_fn.__name__))
    return candidates


def warm_up(tuner: Autotuner, configs: list[Config], args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    if not _can_compile_alone(tuner.fn):
        return [tuner.fn.warmup(*args, **kwargs, **config.all_kwargs()) for config in configs]
    candidates = compile_all(tuner, configs, tuple(map(MockTensor.wrap_dtype, args)), kwargs)
    _first_survivor(candidates)
    return [candidate.kernel for candidate in candidates if candidate.error is None]


def recall_or_bench(tuner: Autotuner, key: tuple[Any, ...], configs: list[Config], bench: Callable[[], object]) -> bool:
    """Without the arguments there is no tile IR to identify the code by, so this goes by the source text."""
    function = tuner.fn
    while not isinstance(function, JITFunction):
        function = function.fn
    stored = None
    if get_device() == "cuda" and intercept.get_interceptor() is None:
        names = [f"{config} {function.cache_key}" for config in configs]
        stored = core.Tuning(function.__name__).stored_winner(repr(key), names)
        if (known := stored.load()) is not None:
            tuner.cache[key] = configs[known]
            return True
    bench()
    if stored is not None and tuner.cache.get(key) in configs:
        stored.store(configs.index(tuner.cache[key]))
    return False
