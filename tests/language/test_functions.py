"""Calls, constexprs, tuples, aggregates, and what a kernel can reach outside itself."""

import enum
import inspect
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from language.kernels import check, define, kernel

import tilec
import tilec.language as tl

X = np.arange(8, dtype="int32")
SCALE = tl.constexpr(3)


class Mode(enum.Enum):
    FAST = "fast"
    EXACT = "exact"


class Affine(NamedTuple):
    function: tl.constexpr
    shift: int = 100


@tl.aggregate
class Accumulator:
    total: tl.tensor
    WEIGHT: tl.constexpr = 2

    @tilec.jit
    def add(self, x):
        return Accumulator(self.total + self.WEIGHT * x, self.WEIGHT)

    @tilec.jit
    def __neg__(self):
        return -self.total

    @tilec.constexpr_function
    def squared_weight(self):
        return self.WEIGHT**2

    @staticmethod
    @tilec.jit
    def like(x):
        return Accumulator(tl.zeros_like(x))


@tl.aggregate
class Ramp(Accumulator):
    def __init__(self, length, _semantic=None):
        self.total = tl.arange(0, length, _semantic=_semantic) * 10


@tilec.jit
def twice(x):
    return 2 * x


@tilec.jit
def combine(first, *rest, scale=SCALE, **named):
    return (first + sum(rest)) * scale + named.get("shift", 0)


@tilec.jit
def tree_sum(x):
    if x.numel == 1:
        return x.item()
    even, odd = x.reshape(x.numel // 2, 2).split()
    return tree_sum(even) + tree_sum(odd)


@tilec.constexpr_function
def wider(dtype):
    return tl.get_int_dtype(2 * dtype.primitive_bitwidth, dtype.is_int_signed())


@tl.constexpr
def wrapped_successor(n):
    return n.value + 1


@tl.builtin
def python_polynomial(x, degree, _semantic=None):
    return sum((x * power for power in range(degree.value)), start=x.to(tl.int64))


def make_adder(amount):
    @tilec.jit
    def adder(x):
        return x + amount

    return adder


add_five = make_adder(tl.constexpr(5))


def test_calls(device):
    expected = {
        "combine(x)": 3 * X,
        "combine(x, *(1, x), scale=2, **{'shift': 7})": 4 * X + 9,
        "add_five(twice(x))": 2 * X + 5,
        "[f(x) for f in (twice, add_five)][1]": X + 5,
        "getattr(tl, 'max' + 'imum')(x, 4)": np.maximum(X, 4),
        "tree_sum(x)": np.int32(28),
        "tl.arange(0, twice(4))": X,
        "x.to(wider(x.dtype))": X.astype("int64"),
        "tl.float64(x)": X.astype("float64"),
        "wrapped_successor(SCALE)": np.int32(4),
        "python_polynomial(x, 3)": 4 * X.astype("int64"),
        "triton.cdiv(x, 3) + triton.next_power_of_2(9)": (X + 2) // 3 + 16,
        "min(x, 5, 6) + max(1, 2)": np.minimum(X, 5) + 2,
    }
    check(device, expected, {"x": X}, scope={**globals(), "triton": tilec})


def test_tuples_and_aggregates(device):
    setup = """
        head, *middle, (last, _) = (x, x + 1, x + 2, (x + 3, None))
        step = Affine(twice)
        sums = Accumulator.like(x)
        for i in range(4):
            if i != 1:
                sums = sums.add(x + i)
    """
    expected = {
        "head + middle[-1] + last": 3 * X + 5,
        "step.function(x) + step.shift + step[1]": 2 * X + 200,
        "-sums": -6 * X - 10,
        "tl.aggregate_replace(sums, WEIGHT=5).squared_weight()": np.int32(25),
        "Ramp(8).add(x).total": 12 * X,
        "isinstance(Ramp(8), Accumulator) and not isinstance(sums, (Ramp, tl.tensor))": np.True_,
    }
    check(device, expected, {"x": X}, setup=setup, scope=globals())


def test_tuple_arguments_are_specialised_item_by_item(device):
    body = """
        tl.static_assert(sizes[0] == 1 and sizes[1][1] is None)
        for i in tl.static_range(len(outs)):
            tl.store(outs[i], step.function(sizes[1][0]) + step.shift + i)
    """
    outs = device.empty(1, "int32"), device.empty(1, "float64")
    kernel("outs, sizes, step", body)[(1,)](outs, (1, (20, None)), Affine(twice, 5))
    assert [out[0] for out in outs] == [45, 46]


@pytest.mark.parametrize(
    "condition",
    [
        "MODE == Mode.FAST and MODE != Mode.EXACT and MODE.value is Mode.FAST and Mode.FAST.value == 'fast'",
        "f'{SCALE:03d} {x.dtype} {1.0} {None!r}' == '003 pointer<fp16> 1.0 None'",
        "'fp16'.upper().startswith('FP') and 'p1' in 'fp16' and 'abc'[1:] == 'bc'",
        "(1, 2) + (3,) * 2 == (1, 2, 3, 3) and (1, 2, 3)[::-1] == (3, 2, 1) and (1, 2) < (1, 3)",
        "[i * j for i in range(3) for j in (1, 2) if i] == [1, 2, 2, 4]",
        "(0 or 5) == 5 and (() and x) == () and (None is None) and x is not None",
        "x.dtype.element_ty == tl.float16 and x.type.is_ptr() and x.dtype == tl.pointer_type(tl.float16)",
        "tl.float16.primitive_bitwidth == 16 and tl.bfloat16.fp_mantissa_width == 7 and tl.dtype('uint8').is_int()",
        "tl.int8.get_int_min_value() == -128 and tl.int32.int_signedness == tl.dtype.SIGNEDNESS.SIGNED",
        "isinstance(SCALE, int) and isinstance(x, tl.tensor) and isinstance(SCALE.type, tl.constexpr_type)",
        "hasattr(tl, 'gather') and not hasattr(tl.math, 'tanh') and getattr(x, 'absent', 4) == 4",
        "math.floor(math.log2(1000)) == 9 and round(math.pi, 2) == 3.14 and tl.standard._log2(64) == 6",
        "tl.target_info.is_cuda() and tl.target_info.cuda_capability_geq(8) and tl.extra.cuda.num_threads() == 128",
    ],
)
def test_compile_time_python(condition):
    holds = kernel("x, MODE: tl.constexpr", f"tl.store(x, 1 if {condition} else 2)", Mode=Mode, SCALE=SCALE)
    x = np.zeros(1, "float16")
    holds[(1,)](x, Mode.FAST)
    assert x[0] == 1


def test_names_resolve_when_the_kernel_is_compiled():
    scope = define("@triton.jit\ndef kernel(out):\n    tl.store(out, helpers.twice(Größe) + ﬁve)")
    scope.update(helpers=type("helpers", (), {"twice": twice}), Größe=tl.constexpr(4), five=5)
    out = np.zeros(1, "int32")
    scope["kernel"][(1,)](out)
    assert out[0] == 13


def test_static_print(capsys):
    kernel("N: tl.constexpr", "tl.static_print('size', N, tl.arange(0, N), sep='|')")[(1,)](4)
    assert capsys.readouterr().out == "size|4|int32[4]\n"


@pytest.mark.devices("cpu", "sim")
def test_device_print(device, capfd):
    kernel("x", "tl.device_print('value', tl.load(x + tl.arange(0, 2)))")[(1,)](device.array([-7, 9], "int32"))
    lines = sorted(capfd.readouterr().out.splitlines())
    assert [line.split("value: ")[1] for line in lines] == ["-7", "9"]


@pytest.mark.devices("cpu", "sim")
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("tl.device_assert(tl.arange(0, 4) < n, 'too few')", "too few"),
        ("assert n > 3, 'too few'", "too few"),
        ("tl.store(out, n * 1000000000)", "overflow"),
    ],
)
def test_assertions_run_only_in_debug_mode(device, body, message):
    function, out = kernel("out, n", body), device.empty(1, "int32")
    function[(1,)](out, 3)
    with pytest.raises(tilec.TritonError, match=message):
        function[(1,)](out, 3, debug=True)


def test_the_library_outside_a_kernel():
    assert list(inspect.signature(tl.load).parameters)[:3] == ["pointer", "mask", "other"]
    assert (tl.constexpr(7) // 2 + 1).value == 4
    assert repr(tl.bfloat16) == "triton.language.bfloat16"
    assert tl.str_to_ty("*kfp16") == tl.pointer_type(tl.float16, const=True)
    with pytest.raises(ValueError, match="only inside a kernel"):
        tl.arange(0, 4)


def test_python_declares_the_parameters_that_the_compiler_takes():
    functions = [value for value in vars(tl).values() if hasattr(value, "__wrapped__")]
    assert len(functions) > 100
    for function in functions:
        for name in inspect.signature(function).parameters.keys() - {"_semantic"}:
            try:
                kernel("", f"function({name}=None, unknown=0)", function=function)[(1,)]()
            except tilec.CompilationError as error:
                assert f"no parameter '{name}'" not in error.message


def test_importing_the_language_loads_no_other_module():
    folder = tl.__path__[0].rpartition("/")[0]
    code = f"import sys; sys.path.insert(0, {folder!r}); known = set(sys.modules); import language; "
    code += "print(*{name.partition('.')[0] for name in sys.modules.keys() - known})"
    loaded = subprocess.run(
        [sys.executable, "-S", "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert set(loaded) <= {"language", "__future__", "_operator"}
