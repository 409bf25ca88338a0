"""A launch changes nothing but its tensors, and never runs code that is out of date."""

import types

import numpy as np
import pytest
import triton
import triton.language as tl
from runtime.harness import mock_state, on_mock_gpu
from runtime.test_autotune import N, arrays, grid, tuned

import tilec


@triton.jit
def steps(out, stride, x):
    i = tl.arange(0, 4)
    tl.store(out + i, i * stride + tl.load(x + i, stride < 0, 0))


@pytest.mark.devices("cpu", "sim")
def test_a_compiled_kernel_keeps_its_types(device):
    out = np.zeros(4, "int64")
    kernel = steps.warmup(out, 2**40 + 3, out.copy(), grid=(1,))
    compiled = []
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.jit_cache_hook = lambda **_: compiled.append(1)
        for stride in (2**30 + 3, 1, 16):
            kernel[(1, 1, 1)](out, stride, None)
            assert out.tolist() == [i * stride for i in range(4)]
        kernel.run(1, 1, 1, 0, kernel.function, None, None, None, None, out.ctypes.data, 5, 0)
        assert out.tolist() == [0, 5, 10, 15] and not compiled
        kernel[(1,)](out, -(2**30), np.ones(4, "int64"))
    assert out.tolist() == [1 - i * 2**30 for i in range(4)] and compiled


class Settings:
    SCALE = 2


SIZES, TABLE, HOLDER, WRAPPED = [2], {"scale": 2, "inner": [2]}, types.SimpleNamespace(scale=2), tl.constexpr([2])


@triton.constexpr_function
def from_settings():
    return Settings.SCALE


@triton.jit
def put_global(out, WHICH: tl.constexpr):
    if WHICH == "attribute":
        tl.store(out, Settings.SCALE)
    elif WHICH == "instance":
        tl.store(out, HOLDER.scale)
    elif WHICH == "list":
        tl.store(out, SIZES[0])
    elif WHICH == "constexpr":
        tl.store(out, WRAPPED[0])
    elif WHICH == "item":
        tl.store(out, TABLE["scale"])
    elif WHICH == "method":
        tl.store(out, TABLE.get("inner")[0])
    else:
        tl.store(out, from_settings())


@pytest.mark.parametrize("which", ["attribute", "instance", "list", "constexpr", "item", "method", "function"])
def test_a_change_inside_a_global_is_seen(which):
    out = np.zeros(1, "int32")
    with tilec.using_device("cpu"):
        for value in (2, 3):
            Settings.SCALE = HOLDER.scale = SIZES[0] = WRAPPED.value[0] = TABLE["scale"] = TABLE["inner"][0] = value
            kernel = put_global[(1,)](out, which)
            assert out[0] == value and put_global[(1,)](out, which) is kernel


def test_the_compiler_reads_one_function_and_not_the_rest_of_its_file():
    assert steps._source()[2].count("\n") < 8


class OnStream:
    def __init__(self, array, stream):
        self.__cuda_array_interface__ = {**array.__cuda_array_interface__, "stream": stream}
        self.owner = array


@on_mock_gpu()
def test_a_launch_and_its_tuning_follow_the_streams_of_arrays():
    (out, x), kernel = arrays(), tuned()
    kernel[grid](OnStream(out, 0x100), OnStream(x, 0x200), N)
    state = mock_state()
    assert kernel.best_config.kwargs == {"BLOCK": 64} and state.last_stream == 0x100
    assert (state.waits, state.last_waiter, state.last_awaited) == (2 * state.launches, 0x200, 0x100)


def test_warming_up_runs_no_hook():
    configs = [triton.Config({"BLOCK": block}, pre_hook=pytest.fail) for block in (16, 32)]
    kernel = triton.autotune(configs, ["n"], pre_hook=pytest.fail)(tuned().fn)
    assert len(kernel.warmup(*arrays(), N, grid=(1,))) == 2
    assert kernel.run(*arrays(), N, grid=(1,), warmup=True).name == "accumulate"


@on_mock_gpu()
def test_a_reset_comes_only_with_timing():
    def first_launch(**options):
        (out, x), kernel = arrays(start=5), tuned(reset_to_zero=["out"], **options)
        kernel[grid](out, x, N)
        assert len(kernel.configs_timings) == 4
        return out.numpy()[0]

    assert [first_launch(cache_results=True), first_launch(cache_results=True), first_launch()] == [0, 5, 0]
    (out, x), kernel = arrays(start=5), tuned(reset_to_zero=["out"])
    mock_state().capturing = 1
    kernel[grid](out, x, N)
    mock_state().capturing = 0
    assert out.numpy()[0] == 5 and kernel.best_config.kwargs == {"BLOCK": 64}


def launches_of_a_new_tuner(n):
    before, kernel = mock_state().launches, tuned()
    kernel.keys = []
    kernel[grid](*arrays(), n)
    return mock_state().launches - before


@on_mock_gpu()
def test_a_stored_winner_binds_only_launches_of_about_its_size():
    assert [launches_of_a_new_tuner(n) > 1 for n in (130, 194, 18)] == [True, False, True]


@on_mock_gpu(TRITON_CACHE_AUTOTUNING="0")
def test_storing_can_be_turned_off():
    assert launches_of_a_new_tuner(N) > 1 and launches_of_a_new_tuner(N) > 1
