"""The kernels of the test. Their annotations are the language's, which a type checker cannot follow."""

# mypy: ignore-errors

import tilec
import tilec.language as tl


@tilec.jit
def matmul(a, b, c, M, N, K, am, ak, bk, bn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(a + m * am + k[None, :] * ak, (m < M) & (k[None, :] < K))
        right = tl.load(b + k[:, None] * bk + n * bn, (k[:, None] < K) & (n < N))
        total = tl.dot(left, right, total)
    tl.store(c + m * N + n, total, (m < M) & (n < N))


@tilec.jit
def scaled_matmul(
    a, a_scales, b, b_scales, c, K, FORMAT: tl.constexpr, GROUP: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    """`K` counts bytes, and so do `BK` and `GROUP`, the bytes that share a scale."""
    m, n = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.arange(0, BN)[:, None]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k, groups = start + tl.arange(0, BK)[None, :], start // GROUP + tl.arange(0, BK // GROUP)[None, :]
        left, left_scales = tl.load(a + m * K + k), tl.load(a_scales + m * (K // GROUP) + groups)
        right, right_scales = tl.load(b + n * K + k), tl.load(b_scales + n * (K // GROUP) + groups)
        total = tl.dot_scaled(left, left_scales, FORMAT, right.T, right_scales, FORMAT, total)
    tl.store(c + m * BN + n.T, total)


@tilec.jit
def attention(q, k, v, out, length, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head = tl.program_id(1) * length * D + tl.arange(0, D)[None, :]
    rows = head + (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * D
    queries = tl.load(q + rows)
    peak, weight = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, length, BN):
        keys = head + (start + tl.arange(0, BN))[:, None] * D
        scores = tl.dot(queries, tl.load(k + keys).T) * (4 / D)
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        peak, weight = higher, weight * fade + tl.sum(weights, 1)
        total = tl.dot(weights.to(queries.dtype), tl.load(v + keys), total * fade[:, None])
    tl.store(out + rows, total / weight[:, None])


@tilec.jit
def rows(x, out, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """A scan, reductions along both axes and atomics, on a ragged tile."""
    row, column = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    values = tl.load(x + row * width + column, column < width, 0).to(tl.float32)
    mixed = tl.cumsum(values, 1) + tl.max(values, 1, keep_dims=True) - tl.sum(values, 0, keep_dims=True)
    tl.atomic_add(out + row % 3 * width + column, mixed, column < width)


@tilec.jit
def moved_rows(x, order, out, HEIGHT: tl.constexpr, COUNT: tl.constexpr, WIDTH: tl.constexpr):
    """Through descriptors. Some of the rows are outside, as are the last columns."""
    source = tl.make_tensor_descriptor(x, [HEIGHT, WIDTH - 8], [WIDTH, 1], [1, WIDTH])
    target = tl.make_tensor_descriptor(out, [HEIGHT, WIDTH - 8], [WIDTH, 1], [1, WIDTH])
    places = tl.load(order + tl.program_id(0) * COUNT + tl.arange(0, COUNT))
    target.scatter(source.gather(HEIGHT - places, 0) + 1, places, 0)
