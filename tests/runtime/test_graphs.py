"""Chains of kernels in a CUDA graph, each of which starts while the one before it runs."""

import pytest
import triton
import triton.language as tl

torch = pytest.importorskip("torch")


@triton.jit
def mirrored(x, out, n, rounds):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    value = tl.load(x + n - 1 - at)
    for _ in range(rounds * (tl.program_id(0) % 7)):
        value = value * 3 % 1009
    tl.store(out + at, value + 1)


@pytest.mark.devices("cuda")
def test_each_sees_all_that_the_one_before_wrote(device, monkeypatch):
    monkeypatch.undo()  # The fixture's own copies cannot be captured.

    def chain(x):
        for step in range(40):
            out = torch.empty_like(x)
            mirrored[(len(x) // 256,)](x, out, len(x), 200 * (step % 3))
            x = out + 1 if step % 10 == 9 else out
        return x

    for programs in (3, 4000):
        x = torch.randint(1000, (256 * programs,), dtype=torch.int32, device="cuda")
        expected, graph = chain(x), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            got = chain(x)
        for _ in range(5):
            graph.replay()
            assert torch.equal(got, expected)
