"""The first stage of a ragged sum skips empty splits, but the second stage adds up every split's slot."""

import sys

import torch
import triton
import triton.language as tl

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FIXED = "--fixed" in sys.argv


@triton.jit
def split_sums(x_ptr, lens_ptr, parts_ptr, SPLITS: tl.constexpr, BLOCK: tl.constexpr, FIXED: tl.constexpr):
    row = tl.program_id(0)
    split = tl.program_id(1)
    length = tl.load(lens_ptr + row)
    if not FIXED and split * BLOCK >= length:
        return
    cols = split * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * SPLITS * BLOCK + cols, mask=cols < length, other=0.0)
    tl.store(parts_ptr + row * SPLITS + split, tl.sum(x, axis=0))


@triton.jit
def combine(parts_ptr, out_ptr, SPLITS: tl.constexpr):
    row = tl.program_id(0)
    parts = tl.load(parts_ptr + row * SPLITS + tl.arange(0, SPLITS))
    tl.store(out_ptr + row, tl.sum(parts, axis=0))  # expect: uninitialized


torch.manual_seed(0)
x = torch.randn(3, 128, device=DEVICE)
lens = torch.tensor([128, 70, 101], dtype=torch.int32, device=DEVICE)
parts = torch.empty(3, 4, device=DEVICE)
out = torch.empty(3, device=DEVICE)
split_sums[(3, 4)](x, lens, parts, SPLITS=4, BLOCK=32, FIXED=FIXED)
combine[(3,)](parts, out, SPLITS=4)
if FIXED:
    torch.testing.assert_close(out, (x * (torch.arange(128, device=DEVICE) < lens[:, None])).sum(1))
