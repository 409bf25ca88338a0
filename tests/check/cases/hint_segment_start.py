"""A segment sum promises that each segment starts at a multiple of 16, but one starts at 40."""

import sys

import torch
import triton
import triton.language as tl

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FIXED = "--fixed" in sys.argv


@triton.jit
def segment_sum(x_ptr, bounds_ptr, out_ptr, BLOCK: tl.constexpr):
    segment = tl.program_id(0)
    start = tl.load(bounds_ptr + segment)
    end = tl.load(bounds_ptr + segment + 1)
    start = tl.multiple_of(start, 16)  # expect: false-hint
    offs = start + tl.arange(0, BLOCK)
    tl.store(out_ptr + segment, tl.sum(tl.load(x_ptr + offs, mask=offs < end, other=0.0), axis=0))


torch.manual_seed(0)
edges = [0, 16, 48 if FIXED else 40, 96, 120]
x = torch.randn(120, device=DEVICE)
bounds = torch.tensor(edges, dtype=torch.int32, device=DEVICE)
out = torch.empty(4, device=DEVICE)
segment_sum[(4,)](x, bounds, out, BLOCK=64)
if FIXED:
    torch.testing.assert_close(out, torch.stack([x[a:b].sum() for a, b in zip(edges[:-1], edges[1:], strict=True)]))
