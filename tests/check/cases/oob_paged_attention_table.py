"""Paged attention counts pages as len // PAGE + 1, so a full last sequence reads past the block table."""

import sys

import torch
import triton
import triton.language as tl

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FIXED = "--fixed" in sys.argv


@triton.jit
def paged_decode(
    q_ptr,
    k_ptr,
    v_ptr,
    table_ptr,
    lens_ptr,
    out_ptr,
    max_pages,
    PAGE: tl.constexpr,
    D: tl.constexpr,
    FIXED: tl.constexpr,
):
    seq = tl.program_id(0)
    d = tl.arange(0, D)
    t = tl.arange(0, PAGE)
    q = tl.load(q_ptr + seq * D + d)
    length = tl.load(lens_ptr + seq)
    if FIXED:
        n_pages = tl.cdiv(length, PAGE)
    else:
        n_pages = length // PAGE + 1
    top = -float("inf")
    denom = 0.0
    acc = tl.zeros((D,), dtype=tl.float32)
    for i in range(0, n_pages):
        page = tl.load(table_ptr + seq * max_pages + i)  # expect: out-of-bounds
        live = i * PAGE + t < length
        offs = (page.to(tl.int64) * PAGE + t[:, None]) * D + d[None, :]
        k = tl.load(k_ptr + offs, mask=live[:, None], other=0.0)
        v = tl.load(v_ptr + offs, mask=live[:, None], other=0.0)
        score = tl.where(live, tl.sum(k * q[None, :], axis=1), -float("inf"))
        new_top = tl.maximum(top, tl.max(score, axis=0))
        p = tl.exp(score - new_top)
        decay = tl.exp(top - new_top)
        denom = denom * decay + tl.sum(p, axis=0)
        acc = acc * decay + tl.sum(p[:, None] * v, axis=0)
        top = new_top
    tl.store(out_ptr + seq * D + d, acc / denom)


torch.manual_seed(0)
lengths = [11, 21, 32]
q = torch.randn(3, 16, device=DEVICE)
k = torch.randn(12, 8, 16, device=DEVICE)
v = torch.randn(12, 8, 16, device=DEVICE)
table = torch.randperm(12, device=DEVICE).int().view(3, 4)
lens = torch.tensor(lengths, dtype=torch.int32, device=DEVICE)
out = torch.empty_like(q)
paged_decode[(3,)](q, k, v, table, lens, out, 4, PAGE=8, D=16, FIXED=FIXED)
if FIXED:
    for s, n in enumerate(lengths):
        keys, values = (c[table[s].long()].flatten(0, 1)[:n] for c in (k, v))
        torch.testing.assert_close(out[s], torch.softmax(keys @ q[s], 0) @ values, atol=1e-4, rtol=1e-4)
