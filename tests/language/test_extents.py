"""Tiles of any extent, slices, and grids of any height."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from language.kernels import bfloat16, check, define, kernel, random

import tilec
from tilec.errors import CompilationError

INDICES = [
    "1", "-1", ":, 2", "1:", ":, :16", ":, 16:", ":, 3:-5", "::-1", "..., ::2", "..., 1::3", "-2:, 20:3:-4", "2, 7",
    "None, 1, ..., None", ":, 5:1000", "i", ":, i", "-i", ":, i:i + 16", ":, 2 * i:(i + 4) * 2:3", "i, i - 1",
]  # fmt: skip


@pytest.mark.parametrize("shape", [(4, 32), (3, 96), (7, 41)])
@pytest.mark.parametrize("dtype", ["float16", "int64"])
def test_indexing_is_numpys(device, shape, dtype):
    inputs = {"x": random(shape, dtype), "i": np.int32(2)}
    check(device, {f"x[{index}]": eval(f"x[{index}]", dict(inputs)) for index in INDICES}, inputs)


@pytest.mark.parametrize("shape", [(4, 32), (5, 80)])
@pytest.mark.parametrize("statement", ["= 7", "= y[{}]", "-= y[{}]"])
def test_assignment_rebinds_only_that_name(device, shape, statement):
    inputs = {"x": random(shape, "int32"), "y": random(shape, "int32", seed=1), "i": np.int32(2)}
    lines = [f"z{n}[{index}] {statement.format(index)}" for n, index in enumerate(INDICES)]
    copies = {f"z{n}": inputs["x"].copy() for n in range(len(INDICES))}
    with np.errstate(over="ignore"):
        exec("\n".join(lines), {**inputs, **copies})
    check(device, {**copies, "x": inputs["x"]}, inputs, setup="\n".join([" = ".join([*copies, "x"]), *lines]))


def test_assignment_in_loops_and_branches(device):
    x = random((6, 20), "int32", -9, 9)
    expected = x.cumsum(0, dtype="int32")
    expected[0, 3] = 5
    setup = "for i in range(1, 6):\n    x[i] += x[i - 1]\n"
    setup += "if tl.program_id(0) == 0:\n    half = 6 // 2\n    x[0][half] = 5.5"
    check(device, {"x": expected}, {"x": x}, setup=setup)


@pytest.mark.parametrize("shape", [(3, 5), (6, 100), (17, 96), (2, 1000)])
def test_padding_never_shows(device, shape):
    x = random(shape, "float32", -99, -1)
    places = random(shape, "int32", 0, shape[1] - 1)
    scope = define("@triton.jit\ndef later(a, b):\n    return tl.where(b < -50, b, a)")
    latest = np.frompyfunc(lambda a, b: b if b < -50 else a, 2, 1)
    expected = {
        "tl.sum(x)": x.sum(),
        "tl.max(x, 1)": x.max(1),
        "tl.min(-x, 0)": (-x).min(0),
        "tl.argmax(x, 1)": x.argmax(1).astype("int32"),
        "tl.argmin(-x, None)": np.int32(x.argmax()),
        "tl.cumsum(x, 1, reverse=True)": x[:, ::-1].cumsum(1)[:, ::-1],
        "tl.associative_scan(x, 1, later)": latest.accumulate(x, 1).astype("float32"),
        "tl.associative_scan(x, 1, later, reverse=True)": latest.accumulate(x[:, ::-1], 1)[:, ::-1].astype("float32"),
        "tl.flip(x, 1)": x[:, ::-1],
        "tl.gather(x, places, 1)": np.take_along_axis(x, places, 1),
        f"tl.reshape(x, {shape[::-1]})": x.reshape(shape[::-1]),
        "tl.cat(x, x[:, :2], dim=1)": np.concatenate([x, x[:, :2]], 1),
        "tl.histogram(places, 5)": np.bincount(places.ravel(), minlength=5)[:5].astype("int32"),
    }
    if x.size <= 600:
        expected |= {"tl.sort(x)": np.sort(x), "tl.topk(x, 3)": -np.sort(-x)[:, :3]}
    check(device, expected, {"x": x, "places": places}, scope={"later": scope["later"]})


@pytest.mark.parametrize(("m", "n", "k"), [(64, 96, 80), (3, 5, 7), (72, 40, 100)])
def test_dots_ignore_what_padding_holds(device, m, n, k):
    a, b = random((m, k), "float16", 1, 4), random((k, n), "float16", 1, 4, seed=1)
    expected = {"tl.dot(a, b)": a.astype("f4") @ b, "tl.dot(ones, (b / b).to(tl.float16))": np.full((m, n), k, "f4")}
    check(device, expected, {"a": a, "b": b}, setup="ones = (a / a).to(tl.float16)  # NaN in padding")


def ptx_of(body, *arguments):
    return kernel("x, out", body).warmup(*arguments, grid=(1,)).asm["ptx"]


def test_a_dot_of_width_96_does_the_work_of_96():
    x = np.zeros(16384, "float16")
    body = "a = tl.load(x + tl.arange(0, 64)[:, None] * 96 + tl.arange(0, 96))\n"
    body += "tl.store(out + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64), tl.dot(a, a.T))"
    assert len(re.findall(r"mma_async\S+m64n64k16", ptx_of(body, x, x.copy()))) == 96 // 16


def test_the_halves_of_a_dot_cost_no_instruction():
    x = np.zeros(16384, "float16")
    body = "a = tl.load(x + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64))\nc = tl.dot(a, a)\n"
    sliced, whole = (
        ptx_of(body + f"tl.store(out + tl.arange(0, 64), tl.sum({c}, 1))", x, x.copy())
        for c in ("c[:, :32] + c[:, 32:]", "c")
    )
    assert [sliced.count(word) for word in ("shfl", "shared", "selp")] == [
        whole.count(word) for word in ("shfl", "shared", "selp")
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x[4]", "index 4 is out of range for axis 0"),
        ("x[0, -9] = 1", "index -9 is out of range for axis 1"),
        ("x[0, 0, 0]", "too many indices"),
        ("x[2:2]", "cannot be empty"),
        ("x[:tl.program_id(0)]", "must have a constant length"),
        ("x[::0]", "step must be a constant, and not 0"),
        ("x[x]", "tl.gather"),
        ("x[0] = x", "cannot be assigned to a slice of shape"),
    ],
)
def test_bad_indices_are_errors_at_their_line(line, message):
    with pytest.raises(CompilationError, match=message) as raised:
        kernel("", f"x = tl.zeros((4, 8), tl.int32)\n{line}")[(1,)]()
    assert line in str(raised.value)


PICK = "tl.store(out + tl.arange(0, 4), (tl.arange(0, 12) * 2)[i:i + 4])"


@pytest.mark.parametrize(("start", "first"), [(9, 8), (2**31 - 1, 8), (-13, 0), (-6, 6), (2**40, 8)])
def test_a_run_time_start_stays_in_the_tile(device, start, first):
    out = device.empty(4, "int32")
    kernel("out, i", PICK)[(1,)](out, start)
    np.testing.assert_array_equal(out, 2 * np.arange(first, first + 4))


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(("start", "kinds"), [(8, []), (9, ["bad-index"]), (-13, ["bad-index"])])
def test_check_reports_a_run_time_start_outside(symbolic, start, kinds):
    with tilec.check(symbolic=symbolic, raises=False) as report:
        kernel("out, i", PICK)[(1,)](np.zeros(4, "int32"), start)
    assert [finding.kind for finding in report.findings] == kinds
    assert all(f"from {start} " in finding.message for finding in report.findings)


@pytest.mark.parametrize("grid", [(1, 65537, 1), (1, 2, 65537)])
def test_grids_past_65535(device, grid):
    out = device.array(np.zeros(grid[::-1], "int32"))
    place = "tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)"
    kernel("out", f"tl.atomic_add(out + {place}, {place} + tl.num_programs(2), sem='relaxed')")[grid](out, num_warps=1)
    np.testing.assert_array_equal(np.asarray(out).ravel(), np.arange(grid[1] * grid[2]) + grid[2])


@pytest.mark.parametrize("dtype", ["float16", bfloat16])
def test_atomic_extremes_of_16_bits(device, dtype):
    x = random((20, 5), dtype)
    out = device.array(np.zeros((2, 5), dtype))
    body = "at = tl.arange(0, 100)\ntl.atomic_max(out + at % 5, tl.load(x + at))\n"
    body += "tl.atomic_min(out + 5 + at % 5, tl.load(x + at))"
    kernel("x, out", body)[(1,)](device.array(x), out)
    np.testing.assert_array_equal(np.asarray(out), [x.max(0), x.min(0)])


def test_the_attention_example(device):
    attention = runpy.run_path(str(Path(__file__).parents[2] / "examples/attention.py"))["attention"]
    q, k, v = random((3, 1, 192, 80), "float16")
    out = device.empty(q.shape, "float16")
    attention(*map(device.array, (q, k, v)), out, (64, 64))
    weights = np.exp(q.astype(float) @ k.astype(float).swapaxes(1, 2) * 80**-0.5)
    np.testing.assert_allclose(out, weights / weights.sum(2, keepdims=True) @ v, atol=3e-3)
