"""Calls Triton's tutorials at small, ragged shapes. TRITON_TUTORIALS names their folder."""

import os
from pathlib import Path

import torch
from conformance.differential.programs.excerpts import excerpt_of_script, run_each


def tutorial(name):
    return excerpt_of_script(Path(os.environ["TRITON_TUTORIALS"], f"{name}.py"))


def random(*shape, dtype=torch.float16):
    return torch.randn(shape, device="cuda").to(dtype)


def elementwise():
    x, y, out = (random(3001, dtype=torch.float32) for _ in range(3))
    tutorial("01-vector-add").add_kernel[(3,)](x, y, out, 3001, BLOCK_SIZE=1024)
    dropout = tutorial("04-low-memory-dropout")
    dropout.dropout(x, (y > 0).int(), 0.5)
    dropout.seeded_dropout(x, 0.5, 123)
    tutorial("07-extern-functions").asin_kernel[(3,)](x, out, 3001, BLOCK_SIZE=1024)


def rows():
    x, out = random(37, 784, dtype=torch.float32), random(37, 784, dtype=torch.float32)
    tutorial("02-fused-softmax").softmax_kernel[(8,)](out, x, 784, 784, 37, 784, 1024, 4, num_warps=8)
    x, weight, bias = (random(*shape).requires_grad_() for shape in [(70, 1000), (1000,), (1000,)])
    tutorial("05-layer-norm").LayerNorm.apply(x, (1000,), weight, bias, 1e-5).backward(random(70, 1000))


def matmuls():
    plain, persistent = tutorial("03-matrix-multiplication"), tutorial("09-persistent-matmul")
    for m, dtype in [(200, torch.float16), (256, torch.float8_e4m3fn), (256, torch.bfloat16)]:
        a, b = random(m, 208, dtype=dtype), random(272, 208, dtype=dtype)
        plain.matmul(a, b.T, "leaky_relu")
        persistent.matmul(a, b.T)
        persistent.matmul_persistent(a, b.T)
        if dtype != torch.bfloat16:
            for function in ("matmul_tma", "matmul_tma_persistent", "matmul_descriptor_persistent"):
                getattr(persistent, function)(a, b, False)


def attention():
    module = tutorial("06-fused-attention")
    for causal, width in [(True, 64), (False, 128)]:
        q, k, v = ((random(1, 2, 256, width) / 2).requires_grad_() for _ in range(3))
        module.attention(q, k, v, causal, 0.5, False).backward(random(1, 2, 256, width))


def grouped_matmuls():
    module = tutorial("08-grouped-gemm")
    sides = [256, 128]
    for function in (module.group_gemm_fn, module.group_gemm_tma_fn):
        function([random(side, side) for side in sides], [random(side, side) for side in sides])


run_each([elementwise, rows, matmuls, attention, grouped_matmuls])
