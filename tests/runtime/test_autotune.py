"""Autotuning and heuristics. On the mock GPU a launch takes a microsecond for each program, so larger blocks win."""

import os
import pty
import sys
import time

import numpy as np
import pytest
import triton
import triton.language as tl
from runtime.harness import mock_state, on_mock_gpu

import tilec
from tilec.kernels import intercept

N = 256


@triton.jit
def accumulate(out, x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr = False):
    tl.static_assert(BLOCK <= 128)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out + i, tl.load(x + i, i < n) + EVEN, i < n)


def grid(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


def tuned(blocks=(16, 256, 64, 32), kernel=accumulate, **options):
    return triton.autotune([triton.Config({"BLOCK": block}) for block in blocks], key=["n"], **options)(kernel)


def arrays(start=0):
    return tilec.to_device(np.full(N, start, "int32")), tilec.to_device(np.arange(N, dtype="int32"))


@pytest.mark.devices("cpu", "sim")
def test_off_a_gpu_the_first_config_that_compiles_runs_once(device):
    kernel, (out, x) = tuned((256, 32, 16)), arrays()
    kernel[grid](out, x, N)
    assert kernel.best_config.kwargs == {"BLOCK": 32} and out.tolist() == x.tolist()
    assert kernel.cache == {(N, "int32", "int32"): kernel.best_config}


def test_error_is_raised_when_no_config_compiles():
    with pytest.raises(triton.compiler.errors.CompileTimeAssertionFailure):
        tuned((256, 512))[grid](*arrays(), N)
    with pytest.raises(triton.CompilationError, match="above its start"):
        tuned((0, 32))[grid](*arrays(), N)
    with pytest.raises(ValueError, match="Conflicting meta-parameters: BLOCK"):
        tuned()[grid](*arrays(), N, BLOCK=8)


@pytest.mark.devices("sim")
def test_config_with_too_much_shared_memory_is_skipped(device):
    @triton.jit
    def transpose(out, x, SIDE: tl.constexpr):
        i = tl.arange(0, SIDE)
        at = i[:, None] * SIDE + i[None, :]
        tl.store(out + at, tl.dot(tl.load(x + at), tl.load(x + at).T))

    out, x = device.zeros((16, 16)), device.array(np.eye(16), "float32")
    with pytest.raises(triton.OutOfResources, match="shared memory") as caught:
        transpose[(1,)](out, x, 512)
    assert caught.value.required > caught.value.limit > 0
    triton.autotune([triton.Config({"SIDE": side}) for side in (512, 16)], key=[])(transpose)[(1,)](out, x)
    assert (out == x).all()


def test_pruning_narrows_the_configs():
    seen = []

    def early(configs, named_args, **kwargs):
        seen.append((list(named_args), kwargs["n"]))
        return configs[1:]

    pruning = {"early_config_prune": early, "perf_model": lambda BLOCK, **_: abs(BLOCK - 60), "top_k": 1}
    kernel = tuned(prune_configs_by=pruning)
    kernel[grid](*arrays(), n=N)
    assert kernel.best_config.kwargs == {"BLOCK": 64} and seen == [(["out", "x"], N)]
    with pytest.raises(triton.runtime.errors.AutotunerError):
        tuned(prune_configs_by={"early_config_prune": lambda *_, **__: []})[grid](*arrays(), N)


@pytest.mark.parametrize("heuristics_first", [False, True])
def test_warm_launch_through_wrappers_does_not_enter_their_python(heuristics_first):
    even = triton.heuristics({"EVEN": lambda args: args["n"] % args.get("BLOCK", 32) == 0})
    kernel = even(tuned((32, 16))) if heuristics_first else tuned((32, 16), even(accumulate))
    out, x = arrays()
    kernel[grid](out, x, n=N)
    kernel[grid](out, x, n=N - 1)
    entered = []
    sys.setprofile(lambda frame, event, _: entered.append(frame.f_code.co_name))
    kernel[grid](out, x, n=N)
    sys.setprofile(None)
    assert "run" not in entered and "grid" in entered
    assert out[:-1].tolist() == (3 * x + 2)[:-1].tolist()


def test_tuned_launch_follows_edits_to_the_cache_and_calls_the_configs_hook():
    kernel, (out, x) = tuned((32, 16)), arrays()
    kernel[grid](out, x, N)
    seen = []
    kernel.cache[next(iter(kernel.cache))] = triton.Config({"BLOCK": 8}, num_warps=2, pre_hook=seen.append)
    compiled = kernel[grid](out, x, N)
    assert compiled.metadata.num_warps == 2 and kernel.best_config.kwargs == {"BLOCK": 8}
    assert seen[0]["BLOCK"] == 8 and seen[0]["out"] is out


def test_warmup_compiles_every_config_and_launches_none():
    out, x = arrays()
    kernels = tuned().warmup(out, x, N, grid=(1,))
    assert [kernel.src.constants[(3,)] for kernel in kernels] == [16, 64, 32] and not out.any()


def test_interceptor_tries_every_config_once():
    class Recorder:
        def __init__(self):
            self.grids, self.trials = [], 0

        def __call__(self, launch):
            self.grids.append(launch.grid[0])

        def try_configs(self, trials):
            self.trials += len(trials.configs)
            return intercept.each_that_runs(trials, trials.launch)[0]

    kernel, recorder = tuned(), Recorder()
    kernel[grid](*arrays(), N)
    with intercept.intercepting(recorder):
        kernel[grid](*arrays(), N)
        kernel[grid](*arrays(), N)
    assert (recorder.grids, recorder.trials) == ([16, 4, 8, 16, 16], 4)


@on_mock_gpu()
def test_fastest_config_wins_and_hopeless_ones_are_timed_less():
    launches = []
    configs = [
        triton.Config({"BLOCK": block}, num_warps=warps, pre_hook=lambda args: launches.append(args["BLOCK"]))
        for block, warps in [(16, 1), (256, 1), (64, 1), (64, 2)]
    ]
    kernel, (out, x) = triton.autotune(configs, key=["n"], reset_to_zero=["out"])(accumulate), arrays(start=5)
    kernel[grid](out, x, N)
    assert kernel.best_config is configs[2] and out.numpy().tolist() == list(range(N))
    assert launches.count(16) <= 4 and launches.count(64) > 20
    assert [times[0] for times in kernel.configs_timings.values()] == pytest.approx([0.016, np.inf, 0.004, 0.004])


@on_mock_gpu()
def test_restore_value_undoes_the_timing_runs():
    out, x = arrays(start=5)
    tuned(restore_value=["out"])[grid](out, x, N)
    assert out.numpy().tolist() == list(range(5, N + 5))


@on_mock_gpu()
def test_winner_is_kept_on_disk_for_the_same_code_and_key():
    def launches_of(kernel, n):
        before = mock_state().launches
        kernel[grid](*arrays(), n)
        assert kernel.best_config.kwargs == {"BLOCK": 64}
        return mock_state().launches - before

    assert launches_of(tuned(), N) > 1
    assert launches_of(tuned(kernel=triton.jit(accumulate.fn)), N) == 1
    assert launches_of(tuned(), N - 1) > 1
    edited = triton.jit(accumulate.fn)
    edited._unsafe_update_src(edited.src.replace("+ EVEN", "+ 2"))
    assert launches_of(tuned(kernel=edited), N) > 1


@on_mock_gpu()
def test_own_timing_and_subclasses_decide_instead():
    times = iter([3.0, 2.0, 1.0])

    def do_bench(launch, quantiles):
        launch()
        return [next(times)] * 3

    kernel = tuned(do_bench=do_bench)
    kernel[grid](*arrays(), N)
    assert kernel.best_config.kwargs == {"BLOCK": 32}

    class Contrary(triton.runtime.Autotuner):
        def _bench(self, *args, config, **meta):
            assert self.nargs["n"] == N
            return [config.kwargs["BLOCK"]] * 3

    kernel = Contrary(accumulate, accumulate.arg_names, tuned().configs, ["n"], None, None)
    kernel[grid](*arrays(), N)
    assert kernel.best_config.kwargs == {"BLOCK": 16}


@on_mock_gpu()
def test_subclass_with_its_own_run_still_compiles_in_parallel_and_keeps_its_winner():
    compiled_before_timing = []

    class Library(triton.runtime.Autotuner):
        def run(self, *args, **kwargs):
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            configs = self.prune_configs(kwargs)

            def bench():
                self.cache["key"] = min(configs, key=lambda config: self._bench(*args, config=config, **kwargs))

            self.check_disk_cache("key", configs, bench)
            return self.fn.run(*args, **kwargs, **self.cache["key"].all_kwargs())

    def do_bench(launch, quantiles):
        compiled_before_timing.append(mock_state().loads)
        return triton.testing.do_bench(launch, 0.01, 0.01, quantiles=quantiles)

    for _ in range(2):
        kernel = Library(accumulate, accumulate.arg_names, tuned().configs, [], None, None, do_bench=do_bench)
        kernel[grid](*arrays(), N)
        assert kernel.cache["key"].kwargs == {"BLOCK": 64} and compiled_before_timing == [3] * 4


@on_mock_gpu()
def test_tuning_is_put_off_during_graph_capture():
    kernel, (out, x), state = tuned(), arrays(), mock_state()
    state.capturing = 1
    kernel[grid](out, x, N)
    assert (state.launches, kernel.cache) == (1, {})
    state.capturing = 0
    kernel[grid](out, x, N)
    assert kernel.best_config.kwargs == {"BLOCK": 64}


@on_mock_gpu()
def test_long_tuning_shows_progress_on_a_terminal():
    terminal, stderr = pty.openpty()
    saved = os.dup(2)
    os.dup2(stderr, 2)
    delays = iter([1.05])
    try:
        tuned(pre_hook=lambda *_, **__: time.sleep(next(delays, 0)))[grid](*arrays(), N)
    finally:
        os.dup2(saved, 2)
    shown = os.read(terminal, 4096)
    assert b"tilec: tuning accumulate: warming up 1/4" in shown
