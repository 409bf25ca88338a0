"""Maths functions, libdevice, inline PTX and random numbers."""

import math

import numpy as np
import pytest
from language.kernels import assert_matches, check, define, kernel, random

import tilec
import tilec.language as tl

erf = np.vectorize(math.erf)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
@pytest.mark.parametrize("shape", [(), (256,)])
def test_core_functions(device, dtype, tolerance, shape):
    x = np.asarray(random(shape, dtype) * 3)
    p = np.asarray(np.abs(x) + x.dtype.type(0.01))
    wide, positive = x.astype("f8"), p.astype("f8")
    expected = {f"tl.{name}(x)": getattr(np, name)(wide) for name in ("exp", "exp2", "sin", "cos", "floor", "ceil")}
    expected |= {f"tl.math.{name}(p)": getattr(np, name)(positive) for name in ("log", "log2", "sqrt")}
    expected |= {
        "tl.erf(x)": erf(wide),
        "p.rsqrt()": positive**-0.5,
        "tl.sigmoid(x)": 1 / (1 + np.exp(-wide)),
        "tl.fdiv(x, p)": wide / positive,
        "tl.fma(x, p, x)": wide * positive + wide,
    }
    check(
        device,
        {source: value.astype(dtype) for source, value in expected.items()},
        {"x": x, "p": p},
        tolerance=tolerance,
    )


def test_correctly_rounded_functions(device):
    x, y = np.abs(random((512,))), random((512,), seed=1)
    check(device, {"tl.sqrt_rn(x)": np.sqrt(x), "tl.div_rn(x, y)": x / y}, {"x": x, "y": y})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_special_values(device):
    x = np.array([0, -0.0, np.inf, -np.inf, np.nan, -1, 1e30, -200], "float32")
    expected = {f"tl.{name}(x)": getattr(np, name)(x) for name in ("exp", "log", "sqrt", "floor")}
    expected |= {
        "libdevice.isnan(x)": np.isnan(x),
        "libdevice.isinf(x)": np.isinf(x),
        "libdevice.finitef(x)": np.isfinite(x),
    }
    check(device, expected | {"tl.erf(x)": erf(x).astype("f4")}, {"x": x}, tolerance=1e-6)


@pytest.mark.parametrize(("dim", "axis"), [(None, 0), (1, 1), (-1, 1)])
def test_softmax(device, dim, axis):
    x = random((16, 32))
    check(device, {f"tl.softmax(x, {dim})": np.exp(x) / np.exp(x).sum(axis, keepdims=True)}, {"x": x}, tolerance=1e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
def test_libdevice(device, dtype, tolerance):
    x, y, n = random((64,), dtype), np.abs(random((64,), dtype, seed=1)), random((64,), "int32", -3, 3)
    expected = {
        f"libdevice.{name}(x)": getattr(np, name)(x) for name in ("tanh", "expm1", "rint", "trunc", "cbrt", "exp")
    }
    expected |= {
        "libdevice.atan2(x, y)": np.arctan2(x, y),
        "libdevice.pow(y, x)": y**x,
        "libdevice.pow(x, n)": (x**n).astype(dtype),
        "libdevice.pow(y, 1.5)": y**1.5,
        "libdevice.ldexp(x, n)": np.ldexp(x, n),
        "libdevice.llrint(x * 9)": np.rint(x * 9).astype("int64"),
        "tl.extra.cuda.libdevice.log1p(y)": np.log1p(y),
        "libdevice.popc(n)": np.array([(int(value) & 0xFFFFFFFF).bit_count() for value in n], "int32"),
    }
    try:
        check(device, expected, {"x": x, "y": y, "n": n}, tolerance=tolerance)
    except tilec.TritonError as error:
        if "tilec[cuda]" not in str(error):
            raise
        pytest.skip("libdevice comes from NVRTC, which is not installed")


def test_every_libdevice_name_is_known_to_the_compiler():
    scope = define("@triton.jit\ndef kernel(f: tl.constexpr):\n    f()")
    for name in tl.extra.libdevice.__all__:
        with pytest.raises(tilec.CompilationError, match=rf"libdevice\.{name} is missing its argument 'arg0'"):
            scope["kernel"][(1,)](getattr(tl.extra.libdevice, name))


@pytest.mark.parametrize("num_warps", [1, 4])
def test_inline_ptx(device, num_warps):
    x, b = random((256,), "uint32"), random((512,), "uint8")
    setup = """
        low, high = tl.inline_asm_elementwise(
            "and.b32 $0, $2, 0xffff; shr.u32 $1, $2, $3;", "=r,=r,r,r", [x, 16], (tl.uint32, tl.uint32), True, 1)
        packed = tl.inline_asm_elementwise("and.b32 $0, $1, 0x0f0f0f0f;", "=r,r", [b], tl.uint8, is_pure=True, pack=4)
    """
    check(
        device,
        {"low": x & 0xFFFF, "high": x >> 16, "packed": b & 15},
        {"x": x, "b": b},
        setup=setup,
        num_warps=num_warps,
    )


def test_map_elementwise_branches_and_loops(device):
    scope = define("""
        @triton.jit
        def collatz(n):
            steps = 0
            while n != 1:
                if steps == 50:
                    return -1
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                steps += 1
            return steps

        @triton.jit
        def triangle(n):
            total = 0
            for i in range(n):
                total += i
            return total

        @triton.jit
        def swap_pairs(a, b):
            return b, a
    """)
    x = np.arange(1, 65, dtype="int32").reshape(4, 16)
    expected = {
        f"tl.map_elementwise({name}, x)": np.vectorize(scope[name].fn)(x).astype("int32")
        for name in ("collatz", "triangle")
    }
    expected["tl.map_elementwise(swap_pairs, x, pack=2)[0]"] = x.reshape(-1, 2)[:, ::-1].reshape(x.shape)
    check(device, expected, {"x": x}, scope=scope)


def philox(seed, offset):
    counter, key = [offset & 0xFFFFFFFF, offset >> 32 & 0xFFFFFFFF, 0, 0], [seed & 0xFFFFFFFF, seed >> 32 & 0xFFFFFFFF]
    for _ in range(10):
        first, second = divmod(0xD2511F53 * counter[0], 2**32), divmod(0xCD9E8D57 * counter[2], 2**32)
        counter = [second[0] ^ counter[1] ^ key[0], second[1], first[0] ^ counter[3] ^ key[1], first[1]]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return counter


def test_philox_reference_has_the_published_value():
    assert philox(0, 0) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize(
    ("seed", "dtype", "first"), [(0, "int32", 0), (-7, "int32", 99), (2**40 + 3, "int64", 2**32 - 5)]
)
def test_random_numbers(device, seed, dtype, first):
    at = np.arange(first, first + 64, dtype=dtype)
    words = np.array([philox(seed, int(offset)) for offset in at], "uint32").T
    uniform = np.where(words >> 31, ~words, words).astype("f4") * np.float32(4.6566127342e-10)
    exact = {f"tl.randint4x(seed, at)[{index}]": words[index] for index in range(4)}
    exact |= {
        f"tl.randint({seed}, at)": words[0],
        "tl.rand(seed, at)": uniform[0],
        "tl.rand4x(seed, at)[3]": uniform[3],
    }
    inputs = {"seed": np.array(seed, dtype), "at": at}
    check(device, exact, inputs)
    radius, angle = np.sqrt(-2 * np.log(uniform[::2])), np.float32(2 * np.pi) * uniform[1::2]
    normal = {
        "tl.randn(seed, at)": radius[0] * np.cos(angle[0]),
        "tl.randn4x(seed, at)[3]": radius[1] * np.sin(angle[1]),
    }
    check(device, normal, inputs, tolerance=1e-5)


def test_subnormals_survive_without_reflect_ftz(device):
    x = np.array([1e-40, 4e-42], "float32")
    expected = {"tl.sqrt(x) * 1e20": np.sqrt(x) * 1e20, "libdevice.log1p(x) * 1e30 * 1e10": x * 1e30 * 1e10}
    check(device, expected, {"x": x}, tolerance=1e-2, enable_reflect_ftz=False)


@pytest.mark.parametrize("num_warps", [1, 8])
@pytest.mark.parametrize("shape", [(4, 8), (16, 64), (64, 32)])
@pytest.mark.parametrize(
    "source", ["tl.load(x + at)", "tl.load(x + at.T).T", "tl.load(x + at.T)", "tl.dot(eye, tl.load(x + at))"]
)
def test_a_pack_is_of_neighbours_in_memory(device, source, shape, num_warps):
    body = f"""
        rows = tl.arange(0, M)[:, None]
        at, eye = rows * N + tl.arange(0, N), (rows == rows.T).to(tl.int8)
        tile = ({source}).to(tl.int8)
        tile = tl.inline_asm_elementwise("prmt.b32 $0, $1, 0, 0x0123;", "=r,r", [tile], tl.int8, True, 4)
        tl.store(out + {"at.T" if source.endswith("at.T)") else "at"}, tile)
    """
    x, out = random(shape, "int8"), device.empty(shape, "int8")
    kernel("x, out, M: tl.constexpr, N: tl.constexpr", body)[(1,)](device.array(x), out, *shape, num_warps=num_warps)
    assert_matches(out, x.reshape(-1, 4)[:, ::-1].reshape(shape))


def test_a_slice_parts_no_pack(device):
    x = random(96, "int8")
    call = "tl.inline_asm_elementwise('prmt.b32 $0, $1, 0, 0x0123;', '=r,r', [x], tl.int8, True, 4)[21:60]"
    check(device, {call: x.reshape(-1, 4)[:, ::-1].ravel()[21:60]}, {"x": x})


@pytest.mark.devices("sim", "cuda")
@pytest.mark.parametrize(("text", "mixes"), [("not.b32 $0, $1;", False), ("shl.b32 $0, $1, 1;", True)])
def test_a_pack_costs_a_conversion_only_if_its_elements_mix(device, text, mixes):
    body = f"""
        i = tl.arange(0, 128)
        tl.store(x + i, tl.inline_asm_elementwise("{text}", "=r,r", [tl.load(x + i)], tl.uint8, True, 4))
    """
    x = random(128, "uint8")
    out = device.array(x)
    ptx = kernel("x", body)[(1,)](out).asm["ptx"]
    assert_matches(out, (x.view("uint32") << 1).view("uint8") if mixes else ~x)
    assert ("shfl" in ptx or "ld.shared" in ptx) == mixes


def test_inline_assembly_takes_immediates(device):
    x = random(64, "int32")
    assembly = "'lop3.b32 $0, $1, $2, $3, ${4};', '=r,r,r,n,n'"
    call = f"tl.inline_asm_elementwise({assembly}, [x, x + 1, 5, 0xEA], tl.int32, True, 1)"
    check(device, {call: x & (x + 1) | 5}, {"x": x})
    with pytest.raises(tilec.CompilationError, match="must be a constant integer"):
        check(device, {call.replace("0xEA", "x"): x}, {"x": x})
