"""The sweep's cases. Each builds its tensors and returns (launch, output, FLOPs), where launch takes the kernels."""

from functools import partial

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8": torch.float8_e4m3fn,
    "int8": torch.int8,
    "tf32": torch.float32,
    "ieee": torch.float32,
}


def random(dtype, *shape):
    return (torch.randn(*shape, device=DEVICE) * (20 if dtype == torch.int8 else 1)).to(dtype)


def matmul(shape, kind, order, tile, warps, stages, style):
    (m, n, k), dtype = shape, DTYPES[kind]
    a = random(dtype, m, k) if order[0] == "n" else random(dtype, k, m).T
    b = random(dtype, k, n) if order[1] == "n" else random(dtype, n, k).T
    c = torch.empty(m, n, device=DEVICE, dtype={"fp8": torch.float16, "int8": torch.int32}.get(kind, dtype))
    grid = (-(-m // tile[0]) * -(-n // tile[1]),)
    arguments = (a, b, c, m, n, k, *a.stride(), *b.stride(), *tile, style, "ieee" if kind == "ieee" else "tf32")
    return lambda kernels: kernels.matmul[grid](*arguments, num_warps=warps, num_stages=stages), c, 2 * m * n * k


def attention(length, d, kind, tile, warps, stages, causal):
    heads = 131072 // length
    q, k, v, out = (random(DTYPES[kind], heads, length, d) for _ in range(4))
    arguments = (q, k, v, out, random(torch.float32, heads, length), length, d**-0.5, d, *tile, causal)

    def launch(kernels):
        return kernels.attention[(length // tile[0], heads)](*arguments, num_warps=warps, num_stages=stages)

    return launch, out, (2 if causal else 4) * heads * length * length * d


def backward(name, length, d, tile, warps, stages):
    heads, for_keys = 65536 // length, name != "dq"
    q, k, v, do = (random(torch.float16, heads, length, d) for _ in range(4))
    sums, delta = random(torch.float32, heads, length) + 12, random(torch.float32, heads, length)
    out = random(torch.float16, heads, length, 2 * d if for_keys else d)
    arguments = (q, k, v, do, sums, delta, out, length, d**-0.5, d, *tile)
    extra = {"dq": torch.zeros_like(q, dtype=torch.float32)} if name == "whole" else {}

    def launch(kernels):
        kernel = kernels.attention_dk_dv if for_keys else kernels.attention_dq
        return kernel[(length // tile[for_keys], heads)](*arguments, **extra, num_warps=warps, num_stages=stages)

    return launch, extra.get("dq", out), {"dq": 6, "dk_dv": 8, "whole": 10}[name] * heads * length * length * d


MATMULS = [
    ((512, 512, 512), "f16", "nn", (32, 32, 64), 2, 4, "mask"),
    ((512, 512, 512), "f16", "nn", (64, 64, 64), 4, 4, "wrap"),
    ((1024, 1024, 1024), "f16", "nn", (64, 128, 64), 4, 4, "mask"),
    ((2048, 2048, 2048), "f16", "nn", (32, 64, 32), 2, 5, "wrap"),
    ((2048, 2048, 2048), "f16", "nt", (128, 128, 64), 8, 3, "mask"),
    ((4096, 4096, 4096), "f16", "nn", (128, 256, 64), 8, 3, "wrap"),
    ((4096, 4096, 4096), "f16", "nn", (128, 128, 32), 4, 4, "wrap"),
    ((4096, 4096, 4096), "f16", "nt", (128, 256, 64), 8, 3, "mask"),
    ((4096, 4096, 4096), "f16", "tn", (128, 128, 64), 4, 3, "mask"),
    ((4096, 4096, 4096), "f16", "tt", (256, 128, 64), 8, 4, "mask"),
    ((4096, 4096, 4096), "bf16", "nn", (128, 128, 64), 8, 3, "block"),
    ((8192, 8192, 8192), "bf16", "nt", (128, 256, 64), 8, 4, "mask"),
    ((16, 8192, 8192), "f16", "nt", (16, 64, 128), 4, 4, "mask"),
    ((64, 8192, 4096), "bf16", "nn", (64, 64, 128), 4, 4, "wrap"),
    ((8192, 128, 4096), "f16", "nn", (64, 128, 64), 4, 4, "mask"),
    ((8192, 8192, 512), "f16", "nt", (128, 128, 64), 4, 3, "mask"),
    ((3000, 3024, 3056), "f16", "nn", (128, 128, 64), 8, 3, "mask"),
    ((2001, 2003, 2005), "f16", "nn", (128, 128, 32), 8, 3, "mask"),
    ((4096, 4096, 4096), "fp8", "nt", (128, 256, 128), 8, 3, "mask"),
    ((2048, 2048, 8192), "fp8", "nt", (128, 128, 128), 4, 4, "wrap"),
    ((2048, 2048, 2048), "fp8", "nn", (128, 128, 64), 8, 3, "mask"),
    ((4096, 4096, 4096), "int8", "nt", (128, 128, 128), 8, 3, "mask"),
    ((4096, 4096, 4096), "tf32", "nt", (128, 128, 32), 8, 3, "mask"),
    ((2048, 2048, 2048), "tf32", "nn", (128, 128, 32), 4, 3, "wrap"),
    ((2048, 2048, 2048), "ieee", "nn", (64, 64, 32), 4, 3, "mask"),
]
ATTENTION = [
    (1024, 64, "f16", (64, 64), 4, 3, False),
    (4096, 64, "f16", (128, 64), 8, 3, False),
    (4096, 64, "bf16", (128, 128), 4, 3, True),
    (2048, 128, "f16", (128, 64), 8, 3, True),
    (4096, 128, "bf16", (128, 128), 8, 3, False),
    (8192, 128, "f16", (64, 64), 4, 2, True),
    (4096, 256, "bf16", (128, 64), 8, 2, False),
]
BACKWARD = [
    ("dk_dv", 2048, 64, (32, 128), 4, 5),
    ("dk_dv", 2048, 128, (64, 128), 8, 3),
    ("dq", 2048, 64, (128, 32), 4, 5),
    ("dq", 2048, 128, (128, 64), 8, 3),
    ("whole", 2048, 64, (64, 128), 8, 2),
    ("whole", 2048, 128, (64, 128), 8, 2),
]


def label(word):
    return "x".join(map(str, word)) if isinstance(word, tuple) else str(word)


CASES = {
    " ".join(map(label, (make.__name__, *row))): partial(make, *row)
    for make, rows in ((matmul, MATMULS), (attention, ATTENTION), (backward, BACKWARD))
    for row in rows
}
