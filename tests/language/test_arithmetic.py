"""Operators, promotion and casts."""

import itertools

import numpy as np
import pytest
from language.kernels import (
    FLOATS,
    INTEGERS,
    assert_matches,
    bfloat16,
    check,
    float8e4nv,
    float8e5,
    kernel,
    language_type,
    random,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
SHAPES = [((), 1), ((1,), 4), ((8,), 2), ((512,), 4), ((16, 64), 8), ((2, 4, 32), 1)]


def with_shapes(cases):
    """Gives each case a shape and a number of warps in turn, which covers them without multiplying the tests."""
    return [(case, *shape) for case, shape in zip(cases, itertools.cycle(SHAPES[::-1]))]


def by_numpy(sources, **names):
    return {source: eval(source, names) for source in sources}


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize(("shape", "num_warps"), [((), 1), ((256,), 1), ((8, 32), 4)])
def test_integer_operators(device, dtype, shape, num_warps):
    x, y = random(shape, dtype), np.asarray(random(shape, dtype, seed=1) >> 3 | 2)
    count = random(shape, dtype, 0, 8 * x.itemsize - 1)
    operators = ["+", "-", "*", "&", "|", "^", *COMPARISONS]
    expected = by_numpy([*(f"x {op} y" for op in operators), "x << n", "x >> n", "-x", "~x"], x=x, y=y, n=count)
    expected |= {
        "x % y": np.fmod(x, y),
        "x // y": (x - np.fmod(x, y)) // y,
        "tl.abs(x)": np.abs(x),
        "tl.maximum(x, y)": np.maximum(x, y),
        "tl.minimum(x, y)": np.minimum(x, y),
        "tl.where(x < y, y, x)": np.maximum(x, y),
    }
    check(device, expected, {"x": x, "y": y, "n": count}, num_warps=num_warps)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_division_by_constants_truncates(device, dtype):
    x = random((128,), dtype)
    divisors = [1, 2, 3, 7, 64, 100] + ([-2, -5] if dtype.startswith("int") else [])
    expected = {f"x % {d}": np.fmod(x, d) for d in divisors} | {f"x // {d}": (x - np.fmod(x, d)) // d for d in divisors}
    check(device, expected, {"x": x})


@pytest.mark.parametrize(
    ("dtype", "wider"),
    [(dtype, dtype) for dtype in ["int32", "uint32", "int64", "uint64"]]
    + [("uint16", "int32"), ("int32", "int64"), ("uint32", "int64"), ("uint32", "uint64")],
)
@pytest.mark.parametrize("halved", [False, True])
def test_division_by_constants_is_exact_around_every_extreme(device, dtype, wider, halved):
    low, high, top = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(wider).max
    divisors = [3, 6, 7, 12, 641, 2**16, 2**16 + 1, 2**30, 2**31 - 1, 2**31 + 1, 2**32 - 1, 2**32 + 1, 2**62]
    divisors = [d for d in [*divisors, top // 2, top // 2 + 2, top] if d <= top]
    anchors = [0, low, high]
    anchors += [sign * each for d in divisors for each in (d, high // d * d, high // 2 // d * d) for sign in (1, -1)]
    numbers = [min(max(anchor + step, low), high) for anchor in anchors for step in (-1, 0, 1)]
    x = np.concatenate([np.array(numbers, dtype), random((512 - len(numbers),), dtype)])
    values = [int(each) & high // 2 if halved else int(each) for each in x]
    expected = {}
    for d in divisors:
        quotients = [abs(value) // d * (-1 if value < 0 else 1) for value in values]
        expected[f"y // tl.full((), {d}, y.dtype)"] = np.array(quotients, wider)
        expected[f"y % tl.full((), {d}, y.dtype)"] = np.array(values, wider) - np.array(quotients, wider) * d
    narrow = f"(x & {high // 2})" if halved else "x"
    check(device, expected, {"x": x}, setup=f"y = {narrow}.to(tl.{wider})")


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_64_bit_division_on_either_side_of_32_bits(device, dtype):
    edges = [1, 7, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**32 + 5, 2**63 - 1]
    numbers = edges + [-edge if dtype == "int64" else 2**64 - edge for edge in edges]
    pairs = [(x, y) for x in numbers for y in numbers]
    quotients = [abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) for x, y in pairs]
    x, y = np.array(pairs, dtype).T.copy()
    expected = {"x // y": np.array(quotients, dtype), "x % y": x - np.array(quotients, dtype) * y}
    check(device, expected, {"x": x, "y": y})


def test_constants_divide_as_python_does(device):
    sources = ["-7 // 2", "-7 % 2", "7 // -2", "7 % -2", "2**70 >> 65", "(2**200) // (2**190)", "int(-7.5 // 2)", "~5"]
    check(device, {source: np.int32(eval(source)) for source in sources})


def test_booleans_are_one_bit_integers(device):
    x, y = random((64,), "bool"), random((64,), "bool", seed=1)
    expected = by_numpy(["x & y", "x | y", "x ^ y", "~x", "x > y", "x == y"], x=x, y=y)
    expected |= {"x + y": x ^ y, "x * y": x & y, "x and y": x & y, "x or y or False": x | y, "not x": ~x}
    check(device, expected | {"x + 1": x + np.int32(1), "x * 0.5": x * np.float32(0.5)}, {"x": x, "y": y})


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("shape", "num_warps"), [((), 2), ((512,), 2), ((4, 16), 4)])
def test_float_operators(device, dtype, shape, num_warps):
    x, y = random(shape, dtype), random(shape, dtype, seed=1)
    exact = by_numpy([*(f"x {op} y" for op in ["+", "-", "*", *COMPARISONS]), "-x", "abs(x)"], x=x, y=y)
    wide = "float64" if dtype == "float64" else "float32"
    exact["x % y"] = np.fmod(x.astype(wide), y.astype(wide))
    exact["tl.maximum(x, y)"] = np.maximum(x, y).astype(wide if dtype == "bfloat16" else dtype)
    check(device, exact, {"x": x, "y": y}, num_warps=num_warps)
    check(device, {"x / y": x.astype(wide) / y.astype(wide)}, {"x": x, "y": y}, tolerance=3 * np.finfo(wide).eps)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nan(device, dtype):
    x, y = np.array([np.nan, 1, np.nan, -np.inf], dtype), np.array([2, np.nan, np.nan, 3], dtype)
    expected = by_numpy([f"x {op} y" for op in COMPARISONS], x=x, y=y) | {
        "tl.maximum(x, y)": np.fmax(x, y),
        "tl.minimum(x, y)": np.fmin(x, y),
        "tl.maximum(x, y, tl.PropagateNan.ALL)": np.maximum(x, y),
        "tl.minimum(x, y, propagate_nan=tl.PropagateNan.ALL)": np.minimum(x, y),
        "tl.clamp(x, -y, y)": np.fmin(np.fmax(x, -y), y),
        "x.to(tl.int1)": np.ones(4, bool),
    }
    check(device, expected, {"x": x, "y": y})


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("int8", "int32", "int32"),
        ("uint8", "int8", "uint8"),
        ("uint16", "int32", "int32"),
        ("uint32", "int32", "uint32"),
        ("int64", "uint32", "int64"),
        ("bool", "int16", "int16"),
        ("int64", "float16", "float16"),
        ("int32", "bfloat16", "float32"),
        ("float16", "bfloat16", "float16"),
        ("float16", "float32", "float32"),
        ("float32", "float64", "float64"),
    ],
)
def test_tensors_promote(device, left, right, result):
    x, y = random((32, 1), left, 0, 11), random((16,), right, 0, 11, seed=1)
    product = x.astype(result) * y.astype(result)
    check(device, {"x * y": product, "y * x": product, "x < y": x.astype(result) < y.astype(result)}, {"x": x, "y": y})


def test_constants_are_weak_only_in_arithmetic(device):
    h, b = np.array([0.1, 0.5], "float16"), np.array([100, -3], "int8")
    expected = {
        "h + 1.5": h + np.float16(1.5),
        "h * c": h.astype("float32") * np.float32(1.5),
        "h / 2": h.astype("float32") / 2,
        "h < 0.1": np.array([True, False]),
        "tl.maximum(h, 0.0)": h.astype("float32"),
        "tl.where(h > 0.2, h, 0.0)": np.array([0, 0.5], "float16"),
        "b + 100": b + np.int8(100),
        "b < 300": np.array([True, True]),
        "b * 0.5": b * np.float32(0.5),
        "b / 4": b / np.float32(4),
        "2147483648": np.uint32(2**31),
        "-2147483649": np.int64(-(2**31) - 1),
        "1 << 63": np.uint64(2**63),
        "1e-300": np.float64(1e-300),
        "float('-inf')": np.float32(-np.inf),
    }
    check(device, expected, {"h": h, "b": b}, setup="c = 1.5")


@pytest.mark.parametrize(
    ("source", "shape", "num_warps"), with_shapes(["bool", *INTEGERS, *FLOATS]) + [("float16", (256,), 1)]
)
def test_casts(device, source, shape, num_warps):
    is_float = source in FLOATS
    x = np.asarray(abs(random(shape, "float64")) * 25).astype(source) if is_float else random(shape, source)
    expected = {}
    for target in ["bool", *INTEGERS, *FLOATS]:
        via = "float32" if not is_float and target in ("float16", "bfloat16") else source
        expected[f"x.to(tl.{language_type(target).codegen_name()})"] = x.astype(via).astype(target)
    check(device, expected, {"x": x}, num_warps=num_warps)


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_truncate_to_integers(device, dtype):
    x = np.array([-2.75, -0.5, 0.5, 99.5], dtype)
    check(device, {f"x.to(tl.{name})": np.array([-2, 0, 0, 99], name) for name in ("int8", "int32", "int64")}, {"x": x})


def test_rounding_toward_zero(device):
    x = random((256,))
    expected = {
        "x.to(tl.bfloat16, fp_downcast_rounding='rtz')": (x.view("uint32") >> 16).astype("uint16").view(bfloat16),
        "tl.cast(x, tl.float16, 'rtz')": (x.view("uint32") & ~np.uint32(0x1FFF)).view("float32").astype("float16"),
    }
    check(device, expected, {"x": x})


@pytest.mark.parametrize("narrow", [float8e4nv, float8e5], ids=str)
@pytest.mark.parametrize("wide", ["float16", "bfloat16", "float32"])
def test_fp8_round_trip_rounds_to_even_and_saturates(device, narrow, wide):
    if narrow == float8e4nv and device.capability < 89:
        pytest.skip("fp8e4nv needs sm_89")
    codes = np.arange(256, dtype="uint8").view(narrow)
    largest = np.nanmax(np.where(np.isinf(codes.astype("f4")), 0, codes.astype("f4")))
    finite = np.nan_to_num(codes.astype("f4"), posinf=largest, neginf=-largest)
    x = np.stack([finite, (finite + np.roll(finite, 1)) / 2, finite * 1.03, finite * 1.125]).astype(wide)
    expected = {
        f"codes.to(tl.{wide})": codes.astype("f4").astype(wide),
        "x.to(codes.dtype)": np.clip(x.astype("f4"), -largest, largest).astype(narrow),
        "tl.abs(codes)": np.abs(codes),
    }
    check(device, expected, {"codes": codes, "x": x})


def test_fp8e4b15(device):
    codes = np.arange(256, dtype="uint8")
    exponent, mantissa = (codes >> 3 & 15).astype(int), codes & 7
    values = np.where(exponent, (8 + mantissa) * 2.0 ** (exponent - 18), mantissa * 2.0**-17) * np.where(
        codes >> 7, -1, 1
    )
    expected = {
        "wide": values.astype("f4"),
        "wide.to(narrow.dtype).to(tl.uint8, bitcast=True)": codes - (codes & 127 == 127),
    }
    setup = "narrow = codes.to(tl.float8e4b15, bitcast=True)\nwide = narrow.to(tl.float32)"
    check(device, expected, {"codes": codes}, setup=setup)


@pytest.mark.parametrize(
    ("source", "target"), [("float32", "int32"), ("float64", "uint64"), ("float16", "int16"), ("bfloat16", "uint16")]
)
def test_bitcast(device, source, target):
    x = random((128,), source)
    there = f"x.to(tl.{target}, bitcast=True)"
    check(
        device,
        {there: x.view(target), f"({there} ^ 1).to(x.dtype, bitcast=True)": (x.view(target) ^ 1).view(source)},
        {"x": x},
    )


@pytest.mark.parametrize("dtype", ["uint32", "int32", "uint64"])
def test_umulhi(device, dtype):
    x, y = random((64,), dtype), random((64,), dtype, seed=1)
    unsigned = f"uint{8 * x.itemsize}"
    high = x.view(unsigned).astype(object) * y.view(unsigned).astype(object) >> 8 * x.itemsize
    check(device, {"tl.umulhi(x, y)": high.astype(unsigned).view(dtype)}, {"x": x, "y": y})


def test_chained_comparisons_and_membership(device):
    x = np.arange(16, dtype="int32")
    expected = {"2 < x <= 9": (x > 2) & (x <= 9), "x in (1, 5)": np.isin(x, [1, 5]), "x not in [3]": x != 3}
    check(device, expected, {"x": x})


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("operator", COMPARISONS)
def test_a_64_bit_index_compares_with_any_bound(device, dtype, operator):
    body = f"""
        at, steps = tl.program_id(0), tl.arange(0, 512)
        index = tl.load(starts + at).to(tl.{dtype}) * 1024 + steps.to(tl.{dtype})
        other = tl.load(starts + at // 2).to(tl.{dtype}) * 1024 + (511 - steps).to(tl.uint32).to(tl.{dtype})
        bound = tl.load(bounds + at)
        flags = (index {operator} bound) + 2 * (bound {operator} index) + 4 * (index {operator} other)
        tl.store(out + at * 512 + steps, flags + 8 * (index {operator} 300))
    """
    near = [0, 1, 300, 511, 512, -1, -(2**30), 2**30, 2**30 + 5, 2**32, 2**32 + 7, -(2**32) + 7]
    pairs = [(start, start * 1024 + gap) for start in [0, 2**22, 2**32 - 1] for gap in near]
    pairs += [(start, bound) for start in [0, 2**32 - 1] for bound in [-(2**63), 2**63 - 1]]
    starts, bounds = np.array(pairs, "int64").T.astype(dtype)
    out = device.empty((len(pairs), 512), "int32")
    kernel("starts, bounds, out", body)[(len(pairs),)](
        device.array(starts.astype("uint32")), device.array(bounds.copy()), out, num_warps=1
    )
    steps = np.arange(512, dtype=dtype)
    index, other = starts[:, None] * 1024 + steps, np.repeat(starts, 2)[: len(pairs), None] * 1024 + steps[::-1]
    sides = [(index, bounds[:, None]), (bounds[:, None], index), (index, other), (index, 300)]
    flags = [eval(f"left {operator} right", {"left": left, "right": right}) for left, right in sides]
    assert_matches(out, sum(flag << bit for bit, flag in enumerate(flags)))


@pytest.mark.parametrize("source", ["float32", "float64"])
def test_a_float_saturates_in_16_bits_on_its_way_to_a_narrow_integer(device, source):
    x = np.array([-70000, -200, -1.5, 0.9, 200, 300, 40000, 70000], source)
    signed, unsigned = x.clip(-32768, 32767).astype("int16"), x.clip(0, 65535).astype("uint16")
    expected = {"int16": signed, "uint16": unsigned, "int8": signed.astype("int8"), "uint8": unsigned.astype("uint8")}
    check(device, {f"x.to(tl.{dtype})": values for dtype, values in expected.items()}, {"x": x})


@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
def test_nan_becomes_the_integer_that_a_gpu_gives(device, source):
    expected = {}
    for dtype in map(np.dtype, ["int8", "int16", "int32", "uint32", "int64", "uint64"]):
        is_top_bit = dtype.itemsize == 8 or (source == "float64" and dtype.itemsize > 1)
        expected[f"x.to(tl.{dtype})"] = (np.full(2, is_top_bit, "uint64") << 8 * dtype.itemsize - 1).astype(dtype)
    check(device, expected, {"x": np.full(2, np.nan, source)})


@pytest.mark.parametrize("operator", ["==", "!=", "<", "<=", ">", ">="])
def test_booleans_compare_as_zero_and_one(device, operator):
    a, b, out = device.array([0, 0, 1, 1], "bool"), device.array([0, 1, 0, 1], "bool"), device.empty(4, "bool")
    body = f"i = tl.arange(0, 4)\ntl.store(out + i, tl.load(a + i) {operator} tl.load(b + i))"
    kernel("a, b, out", body)[(1,)](a, b, out)
    assert np.array_equal(out, eval(f"a {operator} b"))
