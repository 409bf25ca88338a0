"""What serving stacks and Helion reach for: hooks, the binder, preloading and Gluon's imports."""

import numpy as np
import pytest
import triton
import triton.language as tl
from runtime.harness import mock_state, on_mock_gpu
from triton import knobs
from triton.runtime.jit import compute_cache_key

import tilec


def shifted():
    @triton.jit
    def shift(out, by, KIND: tl.constexpr = tl.int32):
        tl.store(out + tl.arange(0, 16), (tl.arange(0, 16) + by).to(KIND))

    return shift


def test_binder_keys_differ_just_when_a_launch_would_compile(device):
    function, out = shifted(), device.zeros(16, "int32")
    _, key_cache, target, _, binder = function.device_caches[0]
    assert target.arch == device.capability
    bound, facts, options = binder(out, by=32, num_warps=2)
    assert (list(bound), options) == (["out", "by", "KIND"], {"num_warps": 2})
    assert facts == [("*i32", "D"), ("i32", "D"), ("constexpr", tl.int32)]
    keys = set()
    for by in (3, 5, 16, 1, -3, 2**40):
        keys.add(compute_cache_key(key_cache, *binder(out, by)[1:]))
        function[(1,)](out, by)
        assert len(keys) == len(function.device_caches[0][0])


def test_preload_compiles_what_a_hook_declined(device):
    function, out, seen = shifted(), device.zeros(16, "int32"), []
    with knobs.runtime.scope():
        knobs.runtime.jit_cache_hook = lambda compile, **_: seen.append(compile["specialization_data"]) or True
        assert function[(1,)](out, 5, num_warps=2) is None and not out.any()
    kernel = function.preload(seen[0])
    assert function[(1,)](out, 7, num_warps=2) is kernel
    assert out.tolist() == list(range(7, 23))


@on_mock_gpu()
def test_load_hooks_and_the_listener_see_each_build_once():
    events, function, out = [], shifted(), tilec.to_device(np.zeros(16, "int32"))
    knobs.compilation.listener = lambda src, times, cache_hit, **_: events.append(
        (src.name, times.total > 0, cache_hit)
    )
    knobs.runtime.kernel_load_start_hook.add(lambda module, function, name, files, hash: events.append(name))
    for by in (3, 5):
        function[(1,)](out, by)
    assert events == [("shift", True, False), "shift"]

    def refuse(*_):
        raise RuntimeError("late load")

    knobs.runtime.kernel_load_start_hook.add(refuse)
    with pytest.raises(RuntimeError, match="late load"):
        function[(1,)](out, 16)
    assert mock_state().launches == 2


@on_mock_gpu()
def test_launches_start_early_only_if_they_wait():
    function, out, state = shifted(), tilec.to_device(np.zeros(16, "int32")), mock_state()
    assert "griddepcontrol.wait" in function[(1,)](out, 3).asm["ptx"]
    assert "griddepcontrol" not in function[(1,)](out, 3, launch_pdl=True).asm["ptx"]
    assert "griddepcontrol" not in function[(1,)](out, 3, launch_cooperative_grid=True).asm["ptx"]
    assert (state.early_launches, state.cooperative_launches) == (1, 1)


@on_mock_gpu()
def test_what_is_compiled_from_a_binder_serves_the_launch():
    @triton.jit
    def wrapped(out, n):
        at = (tl.program_id(0) * 256 + tl.arange(0, 256)) % n
        tl.store(out + at, at)

    out = tilec.to_device(np.zeros(512, "int32"))
    _, _, target, backend, binder = wrapped.device_caches[0]
    options, *source = wrapped._pack_args(backend, {}, *binder(out, 512))
    wrapped.compile(wrapped.ASTSource(wrapped, *source), target=target, options=vars(options))
    assert wrapped[(2,)](out, 512).build.from_cache
    assert tilec.to_host(out).tolist() == list(range(512))


def test_a_stage_hook_may_look_and_not_change():
    seen, out = [], np.zeros(16, "int32")

    def hook(backend, stages, options, language, capability):
        make = stages["ptx"]
        stages["ptx"] = lambda source, metadata: seen.append(make(source, metadata)) or seen[-1] + suffix

    with knobs.runtime.scope():
        knobs.runtime.add_stages_inspection_hook, suffix = hook, ""
        shifted()[(1,)](out, 3)
        suffix = "// changed"
        with pytest.raises(triton.CompilationError, match="changed the stage 'ptx'"):
            shifted()[(1,)](out, 3)
    assert ".entry shift" in seen[0]


def test_a_parameter_may_be_called_num_ctas(device):
    @triton.jit
    def store(out, num_ctas):
        tl.store(out, num_ctas)

    out = device.zeros(1, "int32")
    kernel = store[(1,)](out, num_ctas=132, min_shared_mem=4096, clc=True, sched4reg=True)
    assert (out[0], kernel.metadata.shared) == (132, 4096)


def test_a_poll_gives_up_when_its_time_is_out(device):
    @triton.jit
    def poll(flags, out):
        at = tl.arange(0, 2)
        tl.store(out + at, tl.atomic_poll(flags + at, 1, timeout_ns=1000))

    out = device.empty(2, "int32")
    poll[(1,)](device.array([1, 0], "int32"), out)
    assert out.tolist() == [1, 0]


def test_gluon_imports_and_its_kernels_are_refused_at_their_line():
    from triton.experimental import gluon
    from triton.experimental.gluon import language as gl
    from triton.experimental.gluon.language.nvidia.hopper import mbarrier

    layout = gl.constexpr(gl.SliceLayout(0, gl.BlockedLayout([1], [32], [4], [0])))

    @gluon.jit
    def kernel(out, LAYOUT: gl.constexpr = layout):
        mbarrier.wait(out, 0)

    with pytest.raises(triton.CompilationError, match=r"test_hooks.py:\d+: kernel is written in Gluon"):
        kernel[(1,)](np.zeros(1, "int32"))


def test_check_reports_an_access_before_the_wait():
    @triton.jit
    def copy(x, out):
        early = tl.load(x)
        tl.extra.cuda.gdc_wait()
        tl.store(out, early + tl.load(x))

    x = np.ones(1, "int32")
    for launch_pdl in (False, True):
        with tilec.check(raises=False) as session:
            copy[(1,)](x, x.copy(), launch_pdl=launch_pdl)
        assert [finding.kind for finding in session.findings] == ["early-access"] * launch_pdl
