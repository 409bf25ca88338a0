"""The parts of JITFunction and CompiledKernel that libraries touch."""

import copy
import importlib.util
import inspect
import linecache
import pickle
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

OFFSET = tl.constexpr(3)


@triton.jit(do_not_specialize=["seed"])
def scale(x, n, seed, factor=2, BLOCK: tl.constexpr = 8):
    """Multiplies in place."""
    i = tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) * factor, i < n)


def test_function_describes_itself():
    assert scale.arg_names == ["x", "n", "seed", "factor", "BLOCK"]
    assert [each.num for each in scale.params if each.is_constexpr] == scale.constexprs == [4]
    assert [each.name for each in scale.params if each.do_not_specialize] == ["seed"]
    assert [each.default for each in scale.params[2:]] == [inspect.Parameter.empty, 2, 8]
    assert list(scale.signature.parameters) == scale.arg_names
    assert scale.src.startswith("def scale(x,") and scale.src.endswith("i < n)\n")
    assert scale.parse().body[0].name == scale.__name__ == "scale"
    assert scale.__doc__ == "Multiplies in place."
    assert copy.deepcopy(scale) is pickle.loads(pickle.dumps(scale)) is scale
    with pytest.raises(RuntimeError, match=r"launch it as scale\[grid\]"):
        scale(1)


def test_replacing_a_callees_source_recompiles_its_callers():
    @triton.jit
    def answer():
        return 1

    @triton.jit
    def ask(out):
        tl.store(out, answer())

    out = np.zeros(1, "int32")
    ask[(1,)](out)
    key = answer.cache_key
    answer._unsafe_update_src(answer.src.replace("1", "42"))
    ask[(1,)](out)
    assert out.tolist() == [42] and answer.cache_key != key


@pytest.mark.parametrize("route", ["closure", "module", "comprehension", "default", "constexpr_function"])
def test_cache_key_follows_what_a_kernel_reaches(route):
    def key_with(number):
        constant = tl.constexpr(number)

        @triton.jit
        def helper():
            return constant

        @triton.constexpr_function
        def folded():
            return number

        helpers = types.ModuleType("helpers")
        helpers.helper = helper
        return triton.jit(routes(helper, helpers, folded)[route]).cache_key

    def routes(helper, helpers, folded):
        def closure():
            return helper()

        def module():
            return helpers.helper()

        def comprehension():
            return [helper() for _ in (1, 2)]

        def default(given=helper):
            return given()

        def constexpr_function():
            return folded()

        return {each.__name__: each for each in (closure, module, comprehension, default, constexpr_function)}

    assert key_with(1) == key_with(1) != key_with(2)


def test_changed_global_is_an_error_rather_than_stale_code(monkeypatch):
    @triton.jit
    def uses_global(out):
        tl.store(out, OFFSET)

    out = np.zeros(1, "int32")
    uses_global[(1,)](out)
    monkeypatch.setitem(globals(), "OFFSET", tl.constexpr(3))
    uses_global[(1,)](out)
    monkeypatch.setitem(globals(), "OFFSET", tl.constexpr(4))
    with pytest.raises(RuntimeError, match="Global variable OFFSET has changed"):
        uses_global[(1,)](out)


GENERATED = "import triton, triton.language as tl\n@triton.jit\ndef made(out):\n    tl.store(out, {})\n"


def test_generated_module_may_be_rewritten_and_deleted_before_its_launch(tmp_path):
    path, modules = tmp_path / "generated.py", []
    for value in (5, 6):
        path.write_text(GENERATED.format(value))
        modules.append(importlib.util.module_from_spec(importlib.util.spec_from_file_location("generated", path)))
        exec(compile(path.read_text(), str(path), "exec"), vars(modules[-1]))
    path.unlink()
    out = np.zeros(2, "int32")
    for index, module in enumerate(modules):
        module.made[(1,)](out[index:])
    assert out.tolist() == [5, 6]


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: ("# coding: latin-1\n\x0c\n" + text.replace("out", "sorti\xe9")).encode("latin-1"),
        lambda text: text.replace("    ", "\t").rstrip().encode(),
    ],
    ids=["BOM and CRLF", "coding line and form feed", "tabs and no final newline"],
)
def test_source_as_people_save_it(tmp_path, encode):
    import runpy

    (path := tmp_path / "saved.py").write_bytes(encode(GENERATED.format(9)))
    out = np.zeros(1, "int32")
    runpy.run_path(str(path))["made"][(1,)](out)
    assert out.tolist() == [9]


def test_notebook_cell_is_read_from_linecache(monkeypatch):
    text, scope, out = GENERATED.format(8), {}, np.zeros(1, "int32")
    exec(compile(text, "<cell>", "exec"), scope)
    with pytest.raises(triton.CompilationError, match="the source of made cannot be found"):
        scope["made"][(1,)](out)
    monkeypatch.setitem(linecache.cache, "<cell>", (len(text), None, text.splitlines(True), "<cell>"))
    scope["made"][(1,)](out)
    assert out.tolist() == [8]


def test_overridden_run_is_called_however_it_was_overridden(monkeypatch):
    calls = []

    class Wrapper(triton.KernelInterface):
        def run(self, *args, grid, warmup, **kwargs):
            calls.append((grid, warmup, kwargs))

    Wrapper()[(2,)](1, BLOCK=4)
    assert calls == [((2,), False, {"BLOCK": 4})]

    kernel, x = triton.jit(scale.fn), np.ones(8, "float32")
    kernel[(1,)](x, 8, 0)
    kernel.run = lambda *args, **kwargs: calls.append("instance")
    kernel[(1,)](x, 8, 0)
    monkeypatch.setattr(triton.JITFunction, "run", lambda *args, **kwargs: calls.append("class"))
    scale[(1,)](x, 8, 0)
    assert calls[1:] == ["instance", "class"] and x.tolist() == [2] * 8


def test_hooks_see_compiles_and_launches():
    events = []
    kernel = triton.jit(scale.fn, launch_metadata=lambda grid, metadata, args: {"work": args["n"] * grid[0]})
    kernel.add_pre_run_hook(lambda x, n, seed: events.append(n))
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.jit_post_compile_hook = lambda compile, **_: events.append(compile["signature"]["n"])
        triton.knobs.runtime.launch_enter_hook = lambda metadata: events.append(metadata.get()["work"])
        triton.knobs.runtime.launch_exit_hook = lambda metadata: events.append(metadata.get()["name"])
        kernel[(3,)](np.zeros(8), 5, 0)
    kernel[(3,)](np.zeros(8), 6, 0)
    assert events == [5, "i32", 15, "scale", 6]


def test_compiled_kernel_relaunches_with_or_without_its_constexprs(device):
    x = device.full(8, 1, "int32")
    compiled = scale.warmup(x, 16, 0, 2, 4, grid=(1,))
    assert x.tolist() == [1] * 8
    compiled[(1, 1, 1)](x, 16, 0, 2, 4)
    compiled[(1, 1, 1)](x, 16, 0, 3)
    compiled.run(1, 1, 1, 0, compiled.function, compiled.packed_metadata, None, None, None, x, 16, 0, 5, 4)
    assert x.tolist() == [30] * 4 + [1] * 4
    with pytest.raises(TypeError, match="takes 5 arguments, or 4 without its constexprs, but 1 were given"):
        compiled[(1,)](x)


def test_relaunch_is_right_for_arguments_that_the_kernel_was_not_compiled_for(device):
    x = device.full(9, 1, "int32")
    scale.warmup(x, 16, 0, grid=(1,))[(1,)](x[1:], 3, 0, -2)
    assert x.tolist() == [1, -2, -2, -2, 1, 1, 1, 1, 1]


def test_every_stage_is_at_hand_with_no_gpu():
    kernel = scale.warmup(np.zeros(8, "float32"), 8, 0, grid=(1,), num_warps=2)
    assert kernel.asm["ttir"] == kernel.asm["tile"] and "kernel scale(" in kernel.asm["tile"]
    assert kernel.asm["ttgir"] == kernel.asm["layout"] and kernel.asm["llir"] == kernel.asm["thread"]
    assert ".entry scale" in kernel.asm["ptx"] and kernel.asm["cubin"].startswith(b"\x7fELF")
    assert (kernel.metadata.num_warps, kernel.metadata.shared, kernel.metadata.target.arch) == (2, 0, 90)
    assert 0 < kernel.n_regs < 64 and kernel.n_spills == 0


def test_compile_takes_a_signature_and_a_target(device):
    signature = {"x": "*i64", "n": "i32", "seed": "u32", "factor": "i64", "BLOCK": "constexpr"}
    source = ASTSource(scale, signature, {"BLOCK": 4}, {(0,): [["tt.divisibility", 16]]})
    kernel = triton.compile(source, target=GPUTarget("cuda", 80, 32), options={"num_warps": 1})
    assert ".target sm_80" in kernel.asm["ptx"]
    assert '(%0: *i64 "x" divisible=16, %1: i32 "n", %2: i32 "seed", %3: i64 "factor")' in kernel.asm["tile"]
    x = device.full(4, 1, "int64")
    kernel[(1, 1, 1)](x, 3, 0, 7)
    assert x.tolist() == [7, 7, 7, 1]
    with pytest.raises(TypeError, match="parameter `n` of scale has the unknown type 'i33'"):
        triton.compile(ASTSource(scale, {**signature, "n": "i33"}, {"BLOCK": 4}))


def test_warmup_in_the_background():
    kernel, x = triton.jit(scale.fn), np.ones(8, "float32")
    with ThreadPoolExecutor(2) as pool, triton.AsyncCompileMode(pool):
        futures = [kernel.warmup(x, 8, 0, BLOCK=block, grid=(1,)) for block in (2, 4)]
    assert kernel[(1,)](x, 8, 0, BLOCK=4) is futures[1].result()
    assert len(kernel.device_caches[0][0]) == 2
    kernel.device_caches.clear()
    assert not kernel.device_caches[0][0]


@pytest.mark.devices("cpu", "sim")
def test_threads_compile_and_launch_at_once(device):
    kernel = triton.jit(scale.fn)

    def work(index):
        x = np.ones(64, "int32")
        for _ in range(5):
            kernel[(1,)](x, 64, 0, BLOCK=2 << index % 4)
        return int(x.sum())

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(16))) == [64 + 31 * (2 << index % 4) for index in range(16)]


def test_debug_keeps_assertions():
    @triton.jit
    def checked(n):
        tl.device_assert(n < 4, "n is too large")

    checked[(1,)](5)
    with pytest.raises(RuntimeError, match="n is too large"):
        checked[(1,)](5, debug=True)
    with triton.knobs.runtime.scope(), pytest.raises(RuntimeError, match="n is too large"):
        triton.knobs.runtime.debug = True
        checked[(1,)](5)
    checked[(1,)](5)


def test_resetting_knobs_undoes_assignments_and_keeps_the_environment(monkeypatch):
    monkeypatch.setenv("TRITON_PRINT_AUTOTUNING", "1")
    group = triton.knobs.autotuning.copy().reset()
    group.print, group.cache = False, True
    assert group.knobs == {"cache": True, "print": False}
    assert group.reset().knobs == {"cache": False, "print": True}


def test_helpers_on_the_host():
    assert [triton.next_power_of_2(n) for n in (0, 1, 3, 4, 2**40 + 1, tl.constexpr(5))] == [0, 1, 4, 4, 2**41, 8]
    assert [triton.cdiv(7, 2), triton.cdiv(tl.constexpr(8), 2)] == [4, 4]
    assert triton.constexpr_function(lambda x: type(x))(tl.constexpr(2)) is int
