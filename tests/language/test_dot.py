"""Matrix products. Operands are small whole numbers, so every precision gives the exact answer."""

import numpy as np
import pytest
from language.kernels import assert_matches, bfloat16, check, float8e4nv, float8e5, random

import tilec
import tilec.language as tl


def product(a, b, dtype="float32"):
    return (a.astype("f8") @ b.astype("f8")).astype(dtype)


def need_fp8e4nv(device, *dtypes):
    if float8e4nv in dtypes and device.capability < 89:
        pytest.skip("fp8e4nv needs sm_89")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int8", float8e4nv, float8e5], ids=str)
@pytest.mark.parametrize(
    ("m", "n", "k", "num_warps"),
    [(1, 1, 1, 1), (2, 8, 4, 4), (16, 16, 16, 1), (16, 8, 32, 4), (32, 64, 8, 2), (64, 32, 64, 4), (128, 64, 32, 8)],
)
def test_shapes_and_types(device, dtype, m, n, k, num_warps):
    need_fp8e4nv(device, dtype)
    a, b = random((m, k), dtype, -4, 4), random((k, n), dtype, -4, 4, seed=1)
    c = random((m, n), {"int8": "int32", "float64": "float64"}.get(dtype, "float32"), -9, 9)
    check(device, {"tl.dot(a, b, c)": product(a, b, c.dtype) + c}, {"a": a, "b": b, "c": c}, num_warps=num_warps)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
@pytest.mark.parametrize(("m", "num_warps"), [(16, 1), (64, 4)])
def test_transposed_operands_and_result(device, dtype, m, num_warps):
    a, b = random((32, m), dtype, -4, 4), random((64, 32), dtype, -4, 4, seed=1)
    c = product(a.T, b.T, "int32" if dtype == "int8" else "float32")
    check(device, {"tl.dot(a.T, tl.trans(b))": c, "tl.dot(b, a).T": c}, {"a": a, "b": b}, num_warps=num_warps)


@pytest.mark.parametrize(("m", "num_warps"), [(16, 1), (32, 4), (64, 4), (128, 8)])
def test_chains_and_epilogues(device, m, num_warps):
    q, k, v = (random(shape, "float16", -2, 2, seed) for seed, shape in enumerate([(m, 32), (32, 64), (64, 16)]))
    s = product(q, k)
    expected = {
        "tl.dot((s - tl.max(s, 1)[:, None]).to(tl.float16), v)": product(s - s.max(1, keepdims=True), v),
        "tl.dot(tl.trans(s.to(tl.float16)), q)": product(s.T, q),
        "tl.sum(s, 0)": s.sum(0),
        "tl.cumsum(s, 1)": s.cumsum(1),
        "tl.argmax(s, 1)": s.argmax(1).astype("int32"),
        "tl.dot(q, k, out_dtype=tl.float16)": s.astype("float16"),
    }
    check(device, expected, {"q": q, "k": k, "v": v}, setup="s = tl.dot(q, k)", num_warps=num_warps)


@pytest.mark.parametrize(("batch", "m", "num_warps"), [((2,), 16, 4), ((8,), 4, 2), ((1,), 64, 4), ((2, 2), 32, 1)])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_batches(device, batch, m, num_warps, dtype):
    a, b = random((*batch, m, 32), dtype, -4, 4), random((*batch, 32, 16), dtype, -4, 4, seed=1)
    check(device, {"tl.dot(a, b)": product(a, b)}, {"a": a, "b": b}, num_warps=num_warps)


def test_fp8_kinds_mix(device):
    need_fp8e4nv(device, float8e4nv)
    a, b = random((64, 64), float8e4nv, -4, 4), random((64, 32), float8e5, -4, 4, seed=1)
    check(
        device,
        dict.fromkeys(["tl.dot(a, b)", "tl.dot(a, b, max_num_imprecise_acc=32)"], product(a, b)),
        {"a": a, "b": b},
    )


@pytest.mark.parametrize(
    ("option", "tolerance"),
    [
        ("", 3e-2),
        ("allow_tf32=False", 1e-5),
        ("input_precision='ieee'", 1e-5),
        ("input_precision='tf32x3'", 5e-5),
        ("input_precision='bf16x3'", 5e-4),
        ("input_precision='bf16x6'", 2e-5),
    ],
)
def test_fp32_precision(device, option, tolerance):
    a, b = random((64, 32)), random((32, 32), seed=1)
    check(device, {f"tl.dot(a, b, {option})": product(a, b)}, {"a": a, "b": b}, tolerance=tolerance)


@tilec.jit
def matmul(a, b, c, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    columns = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    inner = tl.arange(0, BLOCK_K)
    a += rows * K + inner[None, :]
    b += inner[:, None] * N + columns
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for k in range(0, K, BLOCK_K):
        left = tl.load(a, (rows < M) & (inner[None, :] < K - k), 0.0)
        total += tl.dot(left, tl.load(b, (inner[:, None] < K - k) & (columns < N)))
        a += BLOCK_K
        b += BLOCK_K * N
    tl.store(c + rows * N + columns, total, (rows < M) & (columns < N))


@pytest.mark.parametrize("num_stages", [1, 2, 4])
@pytest.mark.parametrize(("m", "n", "k"), [(64, 32, 0), (64, 32, 16), (80, 48, 64), (70, 33, 101), (64, 64, 208)])
def test_pipelined_loop_with_any_trip_count(device, m, n, k, num_stages):
    a, b = random((m, k), "float16", -4, 4), random((k, n), "float16", -4, 4, seed=1)
    c = device.empty((m, n))
    matmul[tilec.cdiv(m, 64), tilec.cdiv(n, 32)](
        device.array(a), device.array(b), c, m, n, k, 64, 32, 32, num_stages=num_stages
    )
    assert_matches(c, product(a, b))


@pytest.mark.parametrize("other", ["bf16", "fp16", "e5m2"])
def test_dot_scaled(device, other):
    codes, scales = random((32, 64), "uint8", 0, 15), random((32, 2), "uint8", 125, 129)
    values = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * np.where(codes >> 3, -1, 1)
    values *= np.repeat(2.0 ** (scales - 127.0), 32, 1)
    b = random((64, 16), {"bf16": bfloat16, "fp16": "float16", "e5m2": float8e5}[other], -4, 4)
    inputs = {"a": codes[:, ::2] | codes[:, 1::2] << 4, "tall": codes[::2] | codes[1::2] << 4, "scales": scales, "b": b}
    expected = {
        f"tl.dot_scaled(a, scales, 'e2m1', b, None, '{other}')": product(values, b),
        f"tl.dot_scaled(tall, scales, 'e2m1', b, None, '{other}', lhs_k_pack=False)": product(values, b),
        f"tl.dot_scaled(b.T, None, '{other}', a.T, scales, 'e2m1')": product(values, b).T,
    }
    check(device, expected, inputs)
