"""Matmul and attention kernels in the styles that people write them. The sweep loads this once for each compiler."""

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, M, N, K, am, ak, bk, bn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
           STYLE: tl.constexpr, PRECISION: tl.constexpr):  # fmt: skip
    per_band = 8 * tl.cdiv(N, BN)
    band, place = tl.program_id(0) // per_band, tl.program_id(0) % per_band
    height = min(tl.cdiv(M, BM) - band * 8, 8)
    m0, n0 = (band * 8 + place % height) * BM, (place // height) * BN
    m, n, k = m0 + tl.arange(0, BM), n0 + tl.arange(0, BN), tl.arange(0, BK)
    acc = tl.zeros((BM, BN), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    if STYLE == "block":
        left = tl.make_block_ptr(a, (M, K), (am, ak), (m0, 0), (BM, BK), (1, 0))
        right = tl.make_block_ptr(b, (K, N), (bk, bn), (0, n0), (BK, BN), (1, 0))
        for _ in range(0, K, BK):
            x, y = tl.load(left, boundary_check=(0, 1)), tl.load(right, boundary_check=(0, 1))
            acc += tl.dot(x, y, input_precision=PRECISION)
            left, right = tl.advance(left, (0, BK)), tl.advance(right, (BK, 0))
    else:
        # Rows and columns past the end either wrap around or are masked.
        WRAPS: tl.constexpr = STYLE == "wrap"
        left = a + (m % M if WRAPS else m)[:, None] * am + k[None, :] * ak
        right = b + k[:, None] * bk + (n % N if WRAPS else n)[None, :] * bn
        rows, columns = (m[:, None] < M) | WRAPS, (n[None, :] < N) | WRAPS
        for step in range(tl.cdiv(K, BK)):
            x = tl.load(left, (k[None, :] < K - step * BK) & rows, 0.0)
            y = tl.load(right, (k[:, None] < K - step * BK) & columns, 0.0)
            acc = tl.dot(x, y, acc, input_precision=PRECISION, out_dtype=acc.dtype)
            left += BK * ak
            right += BK * bk
    tl.store(c + m[:, None] * N + n[None, :], acc.to(c.dtype.element_ty), (m[:, None] < M) & (n[None, :] < N))


@triton.jit
def attention(q, k, v, out, sums, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
              CAUSAL: tl.constexpr):  # fmt: skip
    head = tl.program_id(1).to(tl.int64) * length
    m, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    queries = tl.load(q + (head + m[:, None]) * D + d[None, :])
    acc = tl.zeros((BM, D), tl.float32)
    peak, total = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    for n0 in range(0, (tl.program_id(0) + 1) * BM if CAUSAL else length, BN):
        n = n0 + tl.arange(0, BN)
        scores = tl.dot(queries, tl.load(k + (head + n[None, :]) * D + d[:, None])) * scale
        if CAUSAL:
            scores = tl.where(m[:, None] >= n[None, :], scores, -1e9)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        values = tl.load(v + (head + n[:, None]) * D + d[None, :])
        acc = tl.dot(weights.to(values.dtype), values, acc * decay[:, None])
        peak = new_peak
    tl.store(sums + head + m, peak + tl.log2(total))
    tl.store(out + (head + m[:, None]) * D + d[None, :], (acc / total[:, None]).to(out.dtype.element_ty))


@triton.jit
def attention_dk_dv(q, k, v, do, sums, delta, out, length, scale, D: tl.constexpr, BM: tl.constexpr,
                    BN: tl.constexpr, dq=None):  # fmt: skip
    """With `dq`, it is the whole backward pass, and adds to that by atomics."""
    head = tl.program_id(1).to(tl.int64) * length
    n, d = tl.program_id(0) * BN + tl.arange(0, BN), tl.arange(0, D)
    at = (head + n[:, None]) * D + d[None, :]
    keys, values = tl.load(k + at), tl.load(v + at)
    dk, dv = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for m0 in range(0, length, BM):
        m = head + m0 + tl.arange(0, BM)
        queries, grads = tl.load(q + m[:, None] * D + d[None, :]), tl.load(do + m[:, None] * D + d[None, :])
        weights = tl.exp2(tl.dot(keys, tl.trans(queries)) * scale - tl.load(sums + m)[None, :])
        dv += tl.dot(weights.to(grads.dtype), grads)
        d_scores = weights * (tl.dot(values, tl.trans(grads)) - tl.load(delta + m)[None, :])
        dk += tl.dot(d_scores.to(queries.dtype), queries)
        if dq is not None:
            share = tl.dot(tl.trans(d_scores.to(keys.dtype)), keys) * scale
            tl.atomic_add(dq + m[:, None] * D + d[None, :], share, sem="relaxed")
    both = out + (head + n[:, None]) * (2 * D) + d[None, :]
    tl.store(both, (dk * scale).to(out.dtype.element_ty))
    tl.store(both + D, dv.to(out.dtype.element_ty))


@triton.jit
def attention_dq(q, k, v, do, sums, delta, out, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head = tl.program_id(1).to(tl.int64) * length
    m, d = head + tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    at = m[:, None] * D + d[None, :]
    queries, grads = tl.load(q + at), tl.load(do + at)
    row_sums, row_delta = tl.load(sums + m)[:, None], tl.load(delta + m)[:, None]
    dq = tl.zeros((BM, D), tl.float32)
    for n0 in range(0, length, BN):
        columns = (head + n0 + tl.arange(0, BN))[None, :] * D + d[:, None]
        keys = tl.load(k + columns)
        weights = tl.exp2(tl.dot(queries, keys) * scale - row_sums)
        d_scores = weights * (tl.dot(grads, tl.load(v + columns)) - row_delta)
        dq += tl.dot(d_scores.to(keys.dtype), tl.trans(keys))
    tl.store(out + at, (dq * scale).to(out.dtype.element_ty))
