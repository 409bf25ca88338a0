"""An ordinary file of Triton kernels. C++ reads the kernels and passes over the PyTorch wrapper."""

import torch
import triton
import triton.language as tl
from tiling import block_of


@triton.jit
def add_kernel(a, b, out, n, BLOCK: tl.constexpr):
    i = block_of(0, BLOCK)
    tl.store(out + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)


@triton.jit
def softmax_kernel(x, out, cols, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + c
    row = tl.load(x + at, c < cols, -float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + at, weights / tl.sum(weights), c < cols)


@triton.autotune(
    configs=[triton.Config({"BM": side, "BN": side}, num_warps=warps) for side in (32, 64) for warps in (2, 4)],
    key=["M", "N", "K"],
)
@triton.jit
def matmul_kernel(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr = 32):
    m, n = block_of(0, BM)[:, None], block_of(1, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(a + m * K + k[None, :], (m < M) & (k[None, :] < K), 0.0)
        right = tl.load(b + k[:, None] * N + n, (k[:, None] < K) & (n < N), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + m * N + n, total, (m < M) & (n < N))


def add(a, b):
    out = torch.empty_like(a)
    add_kernel[(triton.cdiv(a.numel(), 1024),)](a, b, out, a.numel(), BLOCK=1024)
    return out
