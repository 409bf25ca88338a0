"""Kernels for the real Triton to compile and the simulator to run. Prints each case's error, or null, in JSON.

test_calibration.py runs this in a process of its own, where `import triton` is not tilec.
"""

import functools
import json
import re
import sys

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

from tilec._core import sim

F16, BF16, F32, F64, I8 = torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int8
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def whole_numbers(*shape, dtype, by_columns=False):
    values = torch.randint(-3, 4, shape).to(dtype)
    return values.T.contiguous().T if by_columns else values


@triton.jit
def matmul_kernel(a, b, c, K, am, ak, bk, bn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n, k = tl.arange(0, BM)[:, None], tl.arange(0, BN)[None, :], tl.arange(0, BK)
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for start in range(0, K, BK):
        left = tl.load(a + m * am + (start + k)[None, :] * ak, (start + k)[None, :] < K, 0.0)
        right = tl.load(b + (start + k)[:, None] * bk + n * bn, (start + k)[:, None] < K, 0.0)
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(c + m * BN + n, total)


def matmul(dtype, order, m, n, k, result=F32, warps=4):
    """`order` has a letter for A and one for B: "r" if it is stored by rows, and "c" if by columns."""
    depth = 4 * k + 16
    a = whole_numbers(m, depth, dtype=dtype, by_columns=order[0] == "c")
    b = whole_numbers(depth, n, dtype=dtype, by_columns=order[1] == "c")
    c = torch.empty(m, n, dtype=result)
    kernel = matmul_kernel[(1,)](a, b, c, depth, *a.stride(), *b.stride(), m, n, k, num_warps=warps)
    assert torch.equal(c.double(), a.double() @ b.double())
    return kernel


@triton.jit
def descriptor_kernel(a, b, c, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TRANSPOSED: tl.constexpr):
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        total = tl.dot(a.load([0, start]), b.load([0, start]).T if TRANSPOSED else b.load([start, 0]), total)
    c.store([0, 0], total.to(c.dtype))


def descriptor_matmul(m, n, k, transposed):
    depth = 3 * k + 8
    a, b = whole_numbers(m - 3, depth, dtype=F16), whole_numbers(depth, n, dtype=F16, by_columns=transposed)
    c = torch.full((m, n), 99, dtype=F16)
    views = [(a, [m, k]), (b.T, [n, k]) if transposed else (b, [k, n]), (c[: m - 3], [m, n])]
    descriptors = [TensorDescriptor.from_tensor(*view) for view in views]
    kernel = descriptor_kernel[(1,)](*descriptors, depth, m, n, k, transposed)
    assert torch.equal(c[: m - 3].float(), a.float() @ b.float())
    assert c[m - 3 :].eq(99).all()
    return kernel


@triton.jit
def device_descriptor_kernel(x, y):
    source = tl.make_tensor_descriptor(x, [3, 5, 24], [120, 24, 1], [2, 4, 16], "nan")
    tile = source.load([2, -1, 16])
    tl.make_tensor_descriptor(y, [2, 4, 16], [64, 16, 1], [2, 4, 16]).atomic_add([0, 0, 0], tile)


def device_descriptor():
    x, y = whole_numbers(3, 5, 24, dtype=F32), torch.ones(2, 4, 16)
    expected = torch.full_like(y, torch.nan)
    expected[0, 1:, :8] = x[2, :3, 16:] + 1
    kernel = device_descriptor_kernel[(1,)](x, y)
    torch.testing.assert_close(y, expected, rtol=0, atol=0, equal_nan=True)
    return kernel


@triton.jit
def attention_kernel(q, k, v, out, length, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    m, n, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, D)
    queries = tl.load(q + m[:, None] * D + d)
    total, peak, norm = tl.zeros((BM, D), tl.float32), tl.full((BM,), -1e9, tl.float32), tl.zeros((BM,), tl.float32)
    for start in range(0, length, BN):
        at = (start + n)[:, None] * D + d
        scores = tl.where(m[:, None] >= start + n, tl.dot(queries, tl.load(k + at).T) * D**-0.5, -1e9)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        total = tl.dot(weights.to(queries.dtype), tl.load(v + at), total * decay[:, None])
        norm, peak = norm * decay + tl.sum(weights, 1), new_peak
    tl.store(out + m[:, None] * D + d, total / norm[:, None])


def attention(dtype, depth, rows, warps):
    q, k, v, out = (torch.randn(256, depth).to(dtype) for _ in range(4))
    kernel = attention_kernel[(256 // rows,)](q, k, v, out, 256, depth, rows, 64, num_warps=warps)
    expected = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=True)
    torch.testing.assert_close(out.float(), expected, rtol=0, atol=8 * torch.finfo(dtype).eps)
    return kernel


@triton.jit
def rows_kernel(x, out, counts):
    r, c = tl.arange(0, 32)[:, None], tl.arange(0, 128)[None, :]
    tile = tl.load(x + r * 100 + c, c < 100, 0.0)
    tl.store(out + c.T * 32 + r.T, (tl.cumsum(tile, 1) - tl.sum(tile, 0)[None, :]).T)
    tl.atomic_add(counts + tl.argmax(tile, 1), 1)


def rows():
    x, out, counts = whole_numbers(32, 100, dtype=F32), torch.empty(128, 32), torch.zeros(128, dtype=torch.int32)
    kernel = rows_kernel[(1,)](x, out, counts)
    padded = torch.nn.functional.pad(x, (0, 28))
    assert torch.equal(out, (padded.cumsum(1) - padded.sum(0)).T)
    assert torch.equal(counts.long(), padded.argmax(1).bincount(minlength=128))
    return kernel


@triton.jit
def maths_kernel(x, out):
    i = tl.arange(0, 64)
    value = tl.load(x + i)
    tl.store(out + i, tl.sin(value * 1e6))
    tl.store(out + 64 + i, libdevice.pow(tl.abs(value), value))
    tl.store(out + 128 + i, tl.erf(value))


def maths(dtype):
    x, out = torch.randn(64, dtype=dtype), torch.empty(3, 64, dtype=dtype)
    kernel = maths_kernel[(1,)](x, out)
    expected = torch.stack([(x * 1e6).double().sin(), x.double().abs() ** x.double(), x.double().erf()])
    torch.testing.assert_close(out.double(), expected, rtol=8 * torch.finfo(dtype).eps, atol=0)
    return kernel


# The capability, an instruction that the PTX must have for the case to mean anything, and the call.
CASES = [
    (90, "wgmma.*f16.f16", matmul, F16, "rr", 64, 64, 64),
    (90, "wgmma.*f16.f16", matmul, F16, "cc", 128, 32, 16),
    (90, "wgmma.*n16k16", matmul, F16, "rc", 64, 16, 32),
    (90, "wgmma.*n256k16.f32.bf16", matmul, BF16, "cr", 128, 256, 32, F32, 8),
    (90, "wgmma.*bf16", matmul, BF16, "rr", 64, 16, 16),
    (90, "wgmma.*tf32", matmul, F32, "rc", 64, 32, 32),
    (90, "wgmma.*s8", matmul, I8, "rc", 64, 64, 128, torch.int32),
    (90, "wgmma.*e4m3", matmul, E4M3, "rr", 64, 32, 64),
    (90, "mma.sync.*f64", matmul, F64, "rr", 32, 32, 16, F64),
    (90, "cp.async.bulk.tensor", descriptor_matmul, 64, 64, 64, True),
    (90, "cp.async.bulk.tensor", descriptor_matmul, 128, 128, 16, False),
    (90, "cp.async.bulk.tensor", descriptor_matmul, 64, 32, 32, False),
    (90, "tensormap.replace", device_descriptor),
    (90, "wgmma", attention, F16, 64, 64, 4),
    (90, "wgmma", attention, BF16, 128, 128, 8),
    (90, "shfl", rows),
    (90, r"\.local", maths, F32),
    (90, "call", maths, F64),
    (89, "mma.sync.*e4m3", matmul, E4M3, "rc", 32, 32, 64),
    (89, "mma.sync.*e5m2", matmul, E5M2, "cr", 64, 16, 32),
    (80, "ldmatrix.*trans", matmul, F16, "rr", 64, 64, 32),
    (80, "mma.sync.*f16.f16.f16.f16", matmul, F16, "rc", 32, 16, 16, F16, 2),
    (80, "mma.sync.*bf16", matmul, BF16, "cc", 32, 128, 64),
    (80, "mma.sync.*tf32", matmul, F32, "rr", 32, 32, 16),
    (80, "mma.sync.*s8", matmul, I8, "rc", 64, 32, 64, torch.int32),
    (80, "mma.sync", attention, F16, 32, 64, 4),
]

# A case, the instructions to take out of its PTX, and the report that must follow.
REMOVALS = [
    (0, r"bar\.sync", "shared-memory race"),
    (0, r"cp\.async\.wait_group", "missing wait"),
    (0, r"wgmma\.wait_group", "missing wait"),
    (0, r"wgmma\.fence", "no wgmma.fence"),
    (9, r"fence\.proxy\.async", "missing proxy fence"),
    (9, r"@%p\d+ mbarrier\.arrive\.expect_tx", "deadlock"),
    (9, r"cp\.async\.bulk\.wait_group", "the block ends"),
]


def run_case(driver, capability, instruction, function, *arguments):
    driver.capability = capability
    assert re.search(instruction, function(*arguments).asm["ptx"]), f"the PTX has no {instruction}"


def run_removal(driver, cases, case, instruction, report):
    driver.edit_ptx = lambda ptx: re.sub(f"{instruction}[^;]*;", "", ptx)
    for kernel in (matmul_kernel, descriptor_kernel):
        kernel.device_caches.clear()
    error = error_of(functools.partial(run_case, driver, *cases[case]))
    assert error and report in error and f"{__file__}:" in error, error


def error_of(call):
    try:
        call()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def main(cases, removals):
    from tilec.replay import triton_on_sim  # It needs the real Triton, and the kernels above do not.

    torch.manual_seed(0)
    driver = triton_on_sim.install(90, sys.argv[1])
    errors = {str(case): error_of(functools.partial(run_case, driver, *case)) for case in cases}
    forms = sim.take_blackwell_forms()
    errors |= {str(row): error_of(functools.partial(run_removal, driver, cases, *row)) for row in removals}
    print(json.dumps({"errors": errors, "forms": forms}))


if __name__ == "__main__":
    main(CASES, REMOVALS)
