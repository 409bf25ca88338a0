"""A chained scan publishes each carry through a relaxed flag, which does not order the carry itself."""

import sys

import torch
import triton
import triton.language as tl

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FIXED = "--fixed" in sys.argv


@triton.jit
def chained_scan(
    x_ptr, y_ptr, carry_ptr, ready_ptr, ticket_ptr, BLOCK: tl.constexpr, WAIT: tl.constexpr, SIGNAL: tl.constexpr
):
    tile = tl.atomic_add(ticket_ptr, 1, sem="relaxed")
    offs = tile * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offs)
    carry = 0.0
    if tile > 0:
        while tl.atomic_add(ready_ptr + tile - 1, 0, sem=WAIT) == 0:
            pass
        carry = tl.load(carry_ptr + tile - 1)  # expect: race
    tl.store(carry_ptr + tile, carry + tl.sum(x, axis=0))  # expect: race
    tl.debug_barrier()
    tl.atomic_xchg(ready_ptr + tile, 1, sem=SIGNAL)
    tl.store(y_ptr + offs, carry + tl.cumsum(x, axis=0))


torch.manual_seed(0)
x = torch.randn(6 * 32, device=DEVICE)
y = torch.empty_like(x)
carry = torch.zeros(6, device=DEVICE)
ready = torch.zeros(6, dtype=torch.int32, device=DEVICE)
ticket = torch.zeros(1, dtype=torch.int32, device=DEVICE)
wait, signal = ("acquire", "release") if FIXED else ("relaxed", "relaxed")
chained_scan[(6,)](x, y, carry, ready, ticket, BLOCK=32, WAIT=wait, SIGNAL=signal)
if FIXED:
    torch.testing.assert_close(y, x.cumsum(0), atol=1e-4, rtol=1e-4)
