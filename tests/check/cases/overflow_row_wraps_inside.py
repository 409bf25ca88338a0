"""Row times stride is computed in 32 bits and wraps past 2**32, back onto a valid but wrong row."""

import sys

import torch
import triton
import triton.language as tl

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FIXED = "--fixed" in sys.argv


@triton.jit
def dequantize_rows(table_ptr, rows_ptr, out_ptr, stride, scale, WIDTH: tl.constexpr, FIXED: tl.constexpr):
    i = tl.program_id(0)
    cols = tl.arange(0, WIDTH)
    row = tl.load(rows_ptr + i)
    if FIXED:
        row = row.to(tl.int64)
    q = tl.load(table_ptr + row * stride + cols)  # expect: index-overflow
    tl.store(out_ptr + i * WIDTH + cols, q.to(tl.float32) * scale)


torch.manual_seed(0)
picked = [4, 900, 65540]
table = torch.empty(65600, 65536, dtype=torch.int8, device=DEVICE)
values = torch.randint(-100, 100, (3, 64), dtype=torch.int8, device=DEVICE)
for row, value in zip(picked, values, strict=True):
    table[row, :64] = value
rows = torch.tensor(picked, dtype=torch.int32, device=DEVICE)
out = torch.empty(3, 64, device=DEVICE)
dequantize_rows[(3,)](table, rows, out, table.stride(0), 0.25, WIDTH=64, FIXED=FIXED)
if FIXED:
    torch.testing.assert_close(out, values.float() * 0.25)
