"""The cases of test_inductor.py. An eager fallback or a second compile gives right results, so builds are counted."""

import os
import subprocess
import sys
import tempfile

import torch
import triton
import triton.language as tl
from torch._inductor import config, metrics
from triton.language import float32 as wide
from triton.language.extra import libdevice
from triton.language.extra.libdevice import rsqrt

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
config.cpu_backend = "triton"
SHIFT: tl.constexpr = tl.constexpr(3)
builds = []
triton.knobs.compilation.listener = lambda src, **_: builds.append(src)


def same_as_eager(function, *args, tolerance=1e-4, **options):
    compiled = torch.compile(function, fullgraph=True, **options)
    metrics.reset()
    builds.clear()
    torch.testing.assert_close(compiled(*args), function(*args), atol=tolerance, rtol=tolerance)
    assert builds
    return compiled


def training():
    model = torch.nn.Sequential(torch.nn.Linear(24, 40), torch.nn.GELU(), torch.nn.LayerNorm(40)).to(DEVICE)
    x = torch.randn(17, 24, device=DEVICE)
    compiled = same_as_eager(model, x)
    gradients = [torch.autograd.grad(each(x).softmax(1).max(), model[0].weight) for each in (compiled, model)]
    torch.testing.assert_close(*gradients)
    assert len(builds) == len({id(source) for source in builds}) > 1


def dynamic_shapes():
    def function(x, index):
        return (x[index] - x.mean(1, keepdim=True)).cumsum(1)

    def arguments(rows, columns):
        return torch.randn(rows, columns, device=DEVICE), torch.randint(-rows, rows, (rows,), device=DEVICE)

    compiled = same_as_eager(function, *arguments(13, 21), dynamic=True)
    builds.clear()
    for each in (arguments(16, 32), arguments(5, 7)):
        torch.testing.assert_close(compiled(*each), function(*each), atol=1e-4, rtol=1e-4)
    assert not builds


@triton.constexpr_function
def twice(n):
    return 2 * n


@triton.jit
def helper(x):
    return rsqrt(x.to(wide) * x + 1) + libdevice.tanh(x)


@triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64}, num_warps=2)], key=["n"])
@triton.jit
def own(x, out, count, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, helper(tl.load(x + at, at < n)) + twice(SHIFT), at < n)
    if n == 77:
        tl.store(count, n)


def own_kernel():
    def function(x):
        out, count = torch.empty_like(x), torch.zeros(1, dtype=torch.int32, device=x.device)
        own[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x.sin(), out, count, x.numel())
        return out + 1, count

    same_as_eager(function, torch.randn(77, device=DEVICE))


@triton.autotune([triton.Config({"DEPTH": depth}, num_stages=4) for depth in (32, 2048)], key=[])
@triton.jit
def own_product(a, b, out, n, DEPTH: tl.constexpr):
    i, k = tl.arange(0, 64), tl.arange(0, DEPTH)
    acc = tl.zeros((64, 64), tl.float32)
    for done in range(0, n, DEPTH):
        acc = tl.dot(tl.load(a + i[:, None] * n + done + k), tl.load(b + (done + k)[:, None] * 64 + i), acc)
    tl.store(out + i[:, None] * 64 + i, acc)


def oversized_config():
    """Inductor would log a traceback for it, if the refusal came before the kernel is loaded."""

    def function(a, b):
        out = torch.empty(64, 64, device=a.device)
        own_product[(1,)](a, b, out, 2048)
        return out + 1

    with config.patch(compile_threads=1):
        same_as_eager(function, halves(64, 2048), halves(2048, 64), tolerance=1e-3)


@triton.jit
def by_address(x, table, out):
    tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), tl.load(x))


def writes():
    from tilec.torch_support.inductor.user_kernels import written_tensors

    x, table = torch.empty(1), torch.empty(1, dtype=torch.int64)
    assert written_tensors(own, {"x": x, "out": x, "count": table, "n": 5}, {}) == ["out", "count"]
    assert written_tensors(by_address, {"x": x, "table": table, "out": x}, {}) == ["x", "table", "out"]


def halves(*shape):
    return torch.randn(*shape, device=DEVICE, dtype=torch.float16) / 8


def product(a, b):
    return (a @ b).relu()


TEMPLATES = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON"}


def templates():
    """With no cache folder of tilec's own, Inductor's launcher would start these without their tensor maps."""
    for rows in (2048, 1000):
        same_as_eager(product, halves(rows, 1024), halves(1024, 2048), tolerance=1e-2, options=TEMPLATES, dynamic=False)


def cuda_graphs():
    def function(x):
        return x.softmax(1) @ x.T

    compiled = same_as_eager(function, halves(64, 100), tolerance=1e-2, mode="reduce-overhead")
    for x in (halves(64, 100) for _ in range(4)):
        torch.testing.assert_close(compiled(x), function(x), atol=1e-2, rtol=1e-2)


def cpp_wrapper():
    arguments = halves(2048, 1024), halves(1024, 1024)
    same_as_eager(
        lambda a, b: product(a, b).sum(1), *arguments, tolerance=2e-2, options={**TEMPLATES, "cpp_wrapper": True}
    )


def package():
    class Model(torch.nn.Module):
        def forward(self, a, b):
            return product(a, b).softmax(1)

    arguments = halves(2048, 1024), halves(1024, 1024)
    with tempfile.TemporaryDirectory() as folder:
        program = torch.export.export(Model(), arguments)
        torch._inductor.aoti_compile_and_package(
            program, package_path=f"{folder}/a.pt2", inductor_configs=dict(TEMPLATES)
        )
        torch.save((arguments, Model()(*arguments)), f"{folder}/data")
        code = (
            "import sys, torch, torch._inductor.codecache; arguments, expected = torch.load('data');"
            "torch.testing.assert_close(torch._inductor.aoti_load_package('a.pt2')(*arguments), expected);"
            "assert 'tilec' not in sys.modules"
        )
        subprocess.run([sys.executable, "-c", code], cwd=folder, env={**os.environ, "PYTHONPATH": ""}, check=True)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
