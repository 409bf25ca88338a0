"""Attention at any head width, with no padding or masks for it: `tilec run examples/attention.py`."""

import numpy as np

import tilec
import tilec.language as tl


@tilec.jit
def attention_kernel(q, k, v, out, scale, length, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr):
    """The tensors are [heads, length, WIDTH], and `length` is a multiple of QUERIES and of KEYS."""
    head = tl.program_id(1) * length * WIDTH
    columns = tl.arange(0, WIDTH)
    own = head + (tl.program_id(0) * QUERIES + tl.arange(0, QUERIES))[:, None] * WIDTH + columns
    queries = tl.load(q + own)
    scale *= 1.44269504  # exp2 is the cheaper instruction.

    peak = tl.full((QUERIES,), -float("inf"), tl.float32)
    total = tl.zeros((QUERIES,), tl.float32)
    result = tl.zeros((QUERIES, WIDTH), tl.float32)
    for start in range(0, length, KEYS):
        others = head + (start + tl.arange(0, KEYS))[:, None] * WIDTH + columns
        scores = tl.dot(queries, tl.load(k + others).T)
        higher = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - higher[:, None])
        shrink = tl.exp2(peak - higher)
        total = total * shrink + tl.sum(weights, 1)
        result = tl.dot(weights.to(queries.dtype), tl.load(v + others), result * shrink[:, None])
        peak = higher
    tl.store(out + own, result / total[:, None])


def attention(q, k, v, out, block=(128, 64), **options):
    heads, length, width = q.shape
    assert length % max(block) == 0
    return attention_kernel[(length // block[0], heads)](q, k, v, out, width**-0.5, length, width, *block, **options)


def main():
    q, k, v = np.random.default_rng(0).standard_normal((3, 2, 256, 96)).astype(np.float16)
    out = np.empty_like(q)
    attention(q, k, v, out, num_warps=8)
    weights = np.exp(q.astype(float) @ k.astype(float).swapaxes(1, 2) * 96**-0.5)
    error = np.abs(out - weights / weights.sum(2, keepdims=True) @ v).max()
    print(f"largest error: {error:.1e}")
    assert error < 1e-2


if __name__ == "__main__":
    main()
