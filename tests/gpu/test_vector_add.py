"""Vector add against PyTorch, at sizes that only a GPU gets through."""

import pytest

import tilec
import tilec.language as tl
from tilec._core import cuda

pytestmark = pytest.mark.skipif(not cuda.gpu_present(), reason="needs a GPU")


@tilec.jit
def add(a, b, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)


@pytest.mark.parametrize("n", [*(1 << power for power in range(12, 28)), 1, 1023, 98432, 1000003, (1 << 27) - 7])
def test_it_matches_pytorch_exactly_and_stops_at_the_end(n):
    torch = pytest.importorskip("torch")
    a, b, out = torch.randn(n, device="cuda"), torch.randn(n, device="cuda"), torch.zeros(n + 1024, device="cuda")
    with tilec.using_device("cuda"):
        add[(tilec.cdiv(n, 1024),)](a, b, out, n, BLOCK=1024)
    assert torch.equal(out[:n], a + b)
    assert not out[n:].any()
