"""What Triton has gained since 3.6."""

import inspect

import numpy as np
import pytest
from language.kernels import assert_matches, check, define, kernel, random

import tilec
import tilec.language as tl
from tilec.tools.tensor_descriptor import TensorDescriptor


@pytest.mark.parametrize("dtype", ["int8", "float16", "int32", "uint64", "float32", "float64"])
def test_atomic_loads_and_stores(device, dtype):
    x, out = device.array(random(64, dtype)), device.zeros(64, dtype)
    body = "i = tl.arange(0, 64)\ntl.atomic_store(out + i, tl.atomic_load(x + i, sem='relaxed'), i < 50)"
    kernel("x, out", body)[(1,)](x, out)
    assert_matches(out, np.where(np.arange(64) < 50, random(64, dtype), 0))
    assert_matches(x, random(64, dtype))


@pytest.mark.parametrize("poll", ["atomic_load(x)", "atomic_add(x, 0)", "atomic_add(x, 0, sem='acquire', scope='sys')"])
def test_polling_writes_nothing(device, poll):
    x, out = device.array([7], "int32"), device.zeros(1, "int32")
    ptx = kernel("x, out", f"tl.store(out, tl.{poll})")[(1,)](x, out).asm["ptx"]
    assert out[0] == 7
    assert "ld.acquire" in ptx and "atom." not in ptx and " red." not in ptx


@tilec.jit
def gather_when_ready(values, flags, total):
    me = tl.program_id(0)
    tl.store(values + me, me + 1)
    tl.atomic_store(flags + me, 1)
    if me == 0:
        tl.atomic_poll(flags + 3, 1)
        tl.atomic_poll(flags + tl.arange(0, 4), 1)
        tl.store(total, tl.sum(tl.load(values + tl.arange(0, 4))))


def test_polling_orders_programs(device):
    values, flags, total = (device.zeros(4, "int32") for _ in range(3))
    gather_when_ready[(4,)](values, flags, total)
    assert total[0] == 10


def test_polling_is_clean_under_the_sanitizer():
    with tilec.check() as report:
        gather_when_ready[(4,)](*(np.zeros(4, "int32") for _ in range(3)))
    assert report.launches == 1


@pytest.mark.parametrize(
    "line, message",
    [
        ("tl.atomic_load(p, sem='release')", "'acquire'.*'relaxed'"),
    ],
)
def test_what_the_atomics_refuse(line, message):
    with pytest.raises(tilec.CompilationError, match=message) as caught:
        kernel("p", line)[(1,)](np.zeros(1, "int32"))
    assert caught.value.line == 3


def test_new_parameters(device):
    x = np.array([100, 3, 0, 2], "int8")
    expected = {
        "tl.cumprod(x, dtype=tl.int32)": np.cumprod(x, dtype="int32"),
        "tl.fdiv(x * 1.0, 4.0, approx=True)": x / np.float32(4),
        "tl.expect_zero(x, x == 0)": x,
    }
    check(device, expected, {"x": x}, debug=True)


def test_a_descriptor_rounds_to_tf32(device):
    ulp = 2.0**-10
    x = device.array([1 + ulp / 2, 1 + ulp * 1.5, -1 - ulp * 0.51, 1 + ulp * 0.49, np.inf, np.nan, 3.4028e38, 0], "f4")
    out, copy = device.empty(8), kernel("x, out", "tl.store(out + tl.arange(0, 8), x.load([0]))")
    descriptor = TensorDescriptor.from_tensor(x, [8])
    copy[(1,)](descriptor, out)
    assert_matches(out, x)
    descriptor.round_f32_to_tf32 = True
    copy[(1,)](descriptor, out)
    assert_matches(out, np.array([1, 1 + 2 * ulp, -1 - ulp, 1, np.inf, np.nan, np.inf, 0]))


def test_an_empty_function_is_given_a_signature_and_a_source():
    source = "def fill(out, VALUE: tl.constexpr = 7):\n    tl.store(out, 1 // (VALUE - 5) + VALUE)\n"
    scope = define(source + "def empty(): pass")
    scope["empty"].__signature__ = inspect.signature(scope["fill"])
    generated, out = tilec.JITFunction(scope["empty"]), np.zeros(1, "int32")
    generated._unsafe_update_src(source)
    generated.file_name, generated.def_file_line_number = "template.py", 40
    generated[(1,)](out)
    assert out[0] == 7
    with pytest.raises(tilec.CompilationError, match="template.py:41"):
        generated[(1,)](out, 5)


def test_python_tells_descriptors_from_tensors(device):
    @tilec.constexpr_function
    def element_type(x):
        return x.dtype if isinstance(x, tl.tensor_descriptor) else x.dtype.element_ty

    body = "tl.store(out + tl.arange(0, 8), x.load([0]) + (element_type(x) == element_type(out)))"
    out = device.empty(8)
    kernel("x, out", body, element_type=element_type)[(1,)](TensorDescriptor.from_tensor(device.zeros(8), [8]), out)
    assert (out == 1).all()
