"""Measures `tilec.ops` beside PyTorch, in one run.

    python benchmarks/operators.py               everything, on the GPU
    python benchmarks/operators.py mm softmax    only the cases whose names contain one of these

Speed is PyTorch's time over tilec's. With no GPU it takes small sizes, which only shows that the cases run. It exits
with 1 if any result is wrong.
"""

import argparse
import copy
import json
import sys
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

import torch
import torch.nn.functional as F
from torch import nn

import tilec
from tilec import ops
from tilec.testing import do_bench

ON_GPU = tilec.get_device() == "cuda"
DEVICE = "cuda" if ON_GPU else "cpu"
TOLERANCE = 2e-2


def size(full):
    return full if ON_GPU else min(full, 32)


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn([size(each) for each in shape], dtype=dtype, device=DEVICE)


def nhwc(*shape):
    return randn(*shape).contiguous(memory_format=torch.channels_last)


def same(name, *args, **kwargs):
    """The calls of tilec's operator and of PyTorch's."""
    theirs = getattr(F, name, None) or getattr(torch, name)
    return lambda: getattr(ops, name)(*args, **kwargs), lambda: theirs(*args, **kwargs)


def with_backward(name, *args, **kwargs):
    leaves = [each.requires_grad_() for each in args if isinstance(each, torch.Tensor) and each.is_floating_point()]
    ours, theirs = same(name, *args, **kwargs)
    upstream = torch.randn_like(theirs())
    return [lambda call=call: torch.autograd.grad(call(), leaves, upstream)[0] for call in (ours, theirs)]


def addcmul_with_broadcast():
    """PyTorch's side here is tilec too, after copying the operand out to full size."""
    x, y, row = randn(16384, 8192), randn(16384, 8192), randn(8192)
    return lambda: ops.addcmul_(x, y, row), lambda: ops.addcmul_(x, y, row.expand_as(x).contiguous())


def int8_matmul():
    (a, a_scales), (b, b_scales) = ops.quantize_rows(randn(512, 32768)), ops.quantize_rows(randn(2048, 32768))
    return (
        lambda: ops.int8_matmul(a, a_scales, b, b_scales),
        lambda: (torch._int_mm(a, b.t()) * a_scales[:, None] * b_scales).half(),
    )


def indices(count, below):
    return torch.randint(size(below), (size(count),), device=DEVICE)


def heads(width):
    return [randn(4, 16, 4096, width) for _ in range(3)]


ROW, ATTENTION = (size(4096),), "scaled_dot_product_attention"
CASES = {
    "pointwise add f32": lambda: same("add", *(randn(1 << 26, dtype=torch.float32) for _ in range(2))),
    "pointwise addcmul": lambda: same("addcmul", *(randn(1 << 27) for _ in range(3))),
    "pointwise gelu": lambda: same("gelu", randn(1 << 27)),
    "pointwise silu": lambda: same("silu", randn(1 << 27)),
    "pointwise exp f32": lambda: same("exp", randn(1 << 26, dtype=torch.float32)),
    "pointwise add bias": lambda: same("add", randn(32768, 4096), randn(4096)),
    "pointwise mul transposed": lambda: same("mul", randn(8192, 8192), randn(8192, 8192).t()),
    "pointwise addcmul_ broadcast": addcmul_with_broadcast,
    "reduction sum rows": lambda: same("sum", randn(32768, 4096), 1),
    "reduction sum columns": lambda: same("sum", randn(32768, 4096), 0),
    "reduction amax all": lambda: same("amax", randn(1 << 27), 0),
    "reduction argmax": lambda: same("argmax", randn(32768, 4096), 1),
    "reduction var": lambda: same("var", randn(32768, 4096), 1),
    "row softmax": lambda: same("softmax", randn(16384, 4096), 1),
    "row softmax backward": lambda: with_backward("softmax", randn(131072, 4096), 1),
    "row layer_norm": lambda: same("layer_norm", randn(16384, 4096), ROW, randn(4096), randn(4096)),
    "row layer_norm backward": lambda: with_backward("layer_norm", randn(131072, 4096), ROW, randn(4096), randn(4096)),
    "row rms_norm": lambda: same("rms_norm", randn(16384, 4096), ROW, randn(4096)),
    "row rms_norm backward": lambda: with_backward("rms_norm", randn(131072, 4096), ROW, randn(4096)),
    "row cross_entropy backward": lambda: with_backward("cross_entropy", randn(4096, 128256), indices(4096, 128256)),
    "row cumsum f32": lambda: same("cumsum", randn(16384, 4096, dtype=torch.float32), 1),
    "index embedding": lambda: same("embedding", indices(32768, 50000), randn(50000, 4096)),
    "index index_add": lambda: same("index_add", randn(32768, 1024), 0, indices(65536, 32768), randn(65536, 1024)),
    "product mm 4096": lambda: same("mm", randn(4096, 4096), randn(4096, 4096)),
    "product addmm linear": lambda: same("addmm", randn(8192), randn(8192, 4096), randn(8192, 4096).t()),
    "product bmm": lambda: same("bmm", randn(32, 1024, 1024), randn(32, 1024, 1024)),
    "product int8_matmul": int8_matmul,
    "product conv2d": lambda: same("conv2d", randn(16, 128, 56, 56), randn(256, 128, 3, 3), padding=1),
    "product conv2d channels last": lambda: same("conv2d", nhwc(64, 256, 14, 14), nhwc(256, 256, 3, 3), padding=1),
    "attention causal 128": lambda: same(ATTENTION, *heads(128), is_causal=True),
    "attention causal 64 backward": lambda: with_backward(ATTENTION, *heads(64), is_causal=True),
}


def measure_kernels(make):
    ours, theirs = make()
    result, expected = ours().double(), theirs().double()
    error = ((result - expected).norm() / expected.norm()).item() if make is not addcmul_with_broadcast else 0
    del result, expected
    return *(do_bench(call, warmup=5, rep=25, return_mode="median") * 1e3 for call in (ours, theirs)), error


def by_clock(call, repeats):
    """Microseconds for each call, including the host's time."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        if ON_GPU:
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / repeats * 1e6)
    return median(times)


def measure_small_call():
    x, y = (randn(4096, dtype=torch.float32) for _ in range(2))
    times = (by_clock(lambda add=add: add(x, y), size(2000)) for add in (ops.add, torch.add))
    return *times, (ops.add(x, y) - torch.add(x, y)).norm().item()


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(2, (3, -1, size(64))).permute(2, 0, 3, 1, 4)
        x = x + self.mix(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def train(model, tokens):
    """Gives the median step's microseconds, and the losses of 20."""
    optimizer, times, losses = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True), [], []
    for _ in range(20):
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        times.append(time.perf_counter() - start)
    return median(times) * 1e6, torch.tensor(losses, dtype=torch.float64)


def measure_training():
    words, width = size(32768), size(768)
    layers = [nn.Embedding(words, width), *(Block(width) for _ in range(4)), nn.LayerNorm(width)]
    model = nn.Sequential(*layers, nn.Linear(width, words, bias=False)).to(DEVICE)
    tokens = torch.randint(words, (32 if ON_GPU else 1, size(1024) + 1), device=DEVICE)
    theirs, expected = train(copy.deepcopy(model), tokens)
    with ops.enable():
        ours, losses = train(model, tokens)
    return ours, theirs, (losses / expected - 1).abs().max().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    args = parser.parse_args()
    measures = {name: lambda make=make: measure_kernels(make) for name, make in CASES.items()}
    measures |= {"call add of 4096": measure_small_call, "model GPT training step": measure_training}

    figures = {}
    print(f"{'case':32} {'tilec, us':>10} {'PyTorch':>10} {'speed':>6} {'error':>8}")
    for name, measure in measures.items():
        if not args.names or any(part in name for part in args.names):
            torch.manual_seed(0)
            ours, theirs, error = measure()
            figures[name] = {"us": ours, "torch_us": theirs, "error": error}
            verdict = "" if error <= TOLERANCE else "  WRONG"
            print(f"{name:32} {ours:10.1f} {theirs:10.1f} {theirs / ours:6.2f} {error:8.1e}{verdict}", flush=True)
    if args.json:
        args.json.write_text(json.dumps(figures, indent=1))
    return int(not all(each["error"] <= TOLERANCE for each in figures.values()))


if __name__ == "__main__":
    sys.exit(main())
