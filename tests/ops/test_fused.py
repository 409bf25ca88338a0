"""The fused operators and their gradients, at the sizes that take each of their paths."""

import contextlib
import math

import pytest
import torch
import torch.nn.functional as F

import tilec
import tilec.check
from tilec import ops

TOLERANCES = {torch.float16: 3e-3, torch.bfloat16: 2e-2, torch.float32: 1e-5, torch.float64: 1e-12}


def assert_near(result, expected, dtype):
    assert result.dtype == dtype and result.shape == expected.shape
    floor = TOLERANCES[dtype] * expected.abs().max().item()
    torch.testing.assert_close(result.double(), expected, rtol=0, atol=floor)


@pytest.fixture
def compare(device, place):
    """Checks `call(module, *inputs)` and its gradients against PyTorch in float64. On cpu the sanitizer watches."""

    def run(call, *shapes, dtype=torch.float32):
        inputs = [torch.randn(shape, device=place).to(dtype).requires_grad_() for shape in shapes]
        wide = [each.detach().double().requires_grad_() for each in inputs]
        expected = call(F, *wide)
        upstream = torch.randn_like(expected).to(dtype)
        with tilec.check() if device.name == "cpu" else contextlib.nullcontext():
            result = call(ops, *inputs)
            gradients = torch.autograd.grad(result, inputs, upstream)
        for got, want in zip(
            (result, *gradients), (expected, *torch.autograd.grad(expected, wide, upstream.double())), strict=True
        ):
            assert_near(got.detach(), want.detach(), dtype)

    return run


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("shape, dim", [((37, 100), 1), ((2, 17000), -1), ((2, 600, 35), 1)], ids=str)
def test_softmax(compare, name, shape, dim):
    compare(lambda module, x: getattr(module, name)(x, dim), shape)


def test_softmax_of_a_long_row_that_begins_masked(place):
    x = torch.randn(17000, device=place)
    x[:9000] = -math.inf
    torch.testing.assert_close(ops.softmax(x, 0), x.softmax(0))


@pytest.mark.parametrize(
    "shape, dtype", [((3, 5, 70), torch.float64), ((300, 1000), torch.bfloat16), ((3, 17000), torch.float32)], ids=str
)
def test_norms(compare, shape, dtype):
    last = shape[-1:]
    compare(lambda module, x, w, b: module.layer_norm(x + 3, last, w, b), shape, last, last, dtype=dtype)
    compare(lambda module, x, w: module.rms_norm(x, last, w, 1e-6), shape, last, dtype=dtype)


def test_norms_with_parameters_missing(compare):
    compare(lambda module, x, b: module.layer_norm(x.transpose(0, 1), (4, 6), None, b), (4, 3, 6), (4, 6))
    compare(lambda module, x: module.rms_norm(x, (6,), None, 0.1), (4, 6))


@pytest.mark.parametrize(
    "shape, reduction, smoothing, weighted",
    [
        ((9, 5000), "mean", 0, False),
        ((40, 11), "mean", 0.2, True),
        ((3, 7, 5), "none", 0.1, False),
        ((6, 3), "sum", 0, True),
    ],
    ids=str,
)
def test_cross_entropy(compare, place, shape, reduction, smoothing, weighted):
    labels, weight = torch.randint(shape[1], shape[:1] + shape[2:], device=place), torch.rand(shape[1], device=place)
    labels[1] = -100
    options = {"reduction": reduction, "label_smoothing": smoothing}
    compare(lambda module, x: module.cross_entropy(x, labels, weight.to(x) if weighted else None, **options), shape)


def test_embedding(compare, place):
    indices = torch.randint(10, (5, 8), device=place)
    compare(lambda module, table: module.embedding(indices, table, padding_idx=-2), (10, 2100), dtype=torch.float16)


def test_bad_indices_are_reported():
    table, indices = torch.ones(3, 4), torch.tensor([0, 3])
    with pytest.raises(tilec.TritonError, match="index out of range"):
        ops.embedding(indices, table)
    with pytest.raises(tilec.TritonError, match="index out of range"):
        ops.index_add(table, 0, indices, table[:2])
    with pytest.raises(tilec.TritonError, match="target out of bounds"):
        ops.cross_entropy(table[:2], -indices)


def test_index_add_in_place_on_a_view(place):
    x, source = torch.randn(4, 5, 3, device=place).permute(2, 1, 0), torch.randn(3, 6, 4, device=place)
    index = torch.tensor([4, 0, 4, 4, 1, 0], device=place)
    expected = x.index_add(1, index, source, alpha=-2)
    assert ops.index_add_(x, 1, index, source, alpha=-2) is x
    torch.testing.assert_close(x, expected)


@pytest.mark.parametrize("shape, dim", [((40000,), 0), ((2, 1100, 33), 1), ((5, 5000), 1)], ids=str)
def test_cumsum_of_long_rows(place, shape, dim):
    x = torch.randint(-9, 10, shape, device=place)
    assert torch.equal(ops.cumsum(x.int(), dim), x.cumsum(dim))
    assert torch.equal(ops.cumsum(x.float(), dim), x.float().cumsum(dim))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_products_over_several_tiles(compare, dtype):
    compare(
        lambda module, a, b, c: (ops if module is ops else torch).addmm(c, a, b.t(), alpha=2),
        (70, 80),
        (130, 80),
        (130,),
        dtype=dtype,
    )
    compare(
        lambda module, a, b: (ops if module is ops else torch).bmm(a.mT, b), (2, 128, 65), (2, 128, 17), dtype=dtype
    )


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("m, n, k", [(1300, 2500, 1040), (1300, 1200, 96), (1000, 900, 96)])
def test_products_with_the_larger_tiles(place, m, n, k):
    a, b = torch.randn(m, k, device=place).bfloat16(), torch.randn(k, n, device=place).bfloat16()
    assert_near(ops.mm(a, b), a.double() @ b.double(), torch.bfloat16)


def test_addmm_ignores_an_addend_times_zero(place):
    a = torch.ones(2, 2, device=place)
    assert ops.addmm(a * math.nan, a, a, beta=0).tolist() == [[2, 2], [2, 2]]


@pytest.mark.parametrize(
    "image, weight, options, dtype",
    [
        ((3, 4, 13, 20), (6, 2, 3, 3), ((2, 1), (1, 2), (1, 2), 2), torch.float32),
        ((2, 64, 8, 8), (32, 64, 3, 3), (1, 1), torch.float16),
        ((1, 128, 9, 1), (48, 64, 2, 3), ((2, 1), (1, 2), (3, 1), 2), torch.float16),
        ((2, 64, 5, 6), (16, 64, 2, 2), (1, "same"), torch.float16),
        ((1, 64, 20, 20), (16, 64, 1, 1), (9, 0), torch.bfloat16),
        ((1, 3, 15, 15), (16, 3, 5, 5), (2, 2), torch.float16),
        ((2, 96, 7, 9), (40, 48, 2, 3), (2, 3, 1, 2), torch.bfloat16),
    ],
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "nhwc"])
def test_conv2d(compare, monkeypatch, image, weight, options, dtype, layout):
    def convolve(module, x, *rest):
        result = module.conv2d(x.contiguous(memory_format=layout), *rest, *options)
        assert module is F or result.is_contiguous(memory_format=layout)
        return result

    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    compare(convolve, image, weight, weight[:1], dtype=dtype)


@pytest.mark.parametrize("length", [300, 17000])
def test_quantize_rows(place, length):
    x = torch.randn(4, length, device=place)
    x[1], x[2, -1] = 0, math.nan
    values, scales = ops.quantize_rows(x)
    torch.testing.assert_close(scales, x.abs().amax(1) / 127, equal_nan=True)
    assert torch.equal(values, (x / scales[:, None]).nan_to_num().round().to(torch.int8))


@pytest.mark.parametrize("k, split_k", [(256, 1), (700, 3), (2048, None)])
def test_int8_matmul(device, place, k, split_k):
    with tilec.check() if device.name == "cpu" else contextlib.nullcontext():
        (a, a_scales), (b, b_scales) = (ops.quantize_rows(torch.randn(rows, k, device=place)) for rows in (33, 130))
        result = ops.int8_matmul(a, a_scales, b, b_scales, dtype=torch.float32, split_k=split_k)
    assert torch.equal(result, (a.double() @ b.double().t()).float() * a_scales[:, None] * b_scales)


@pytest.mark.parametrize(
    "queries, keys, width, causal, dtype",
    [
        (200, 200, 64, True, torch.float16),
        (70, 150, 128, False, torch.bfloat16),
        (150, 40, 24, True, torch.float32),
        (3, 70, 200, False, torch.float16),
    ],
    ids=str,
)
def test_attention(compare, queries, keys, width, causal, dtype):
    def attend(module, *inputs):
        q, k, v = (each.transpose(1, 2) for each in inputs)
        return module.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)

    compare(attend, (1, queries, 2, width), (1, keys, 1, width), (1, keys, 1, width), dtype=dtype)


@pytest.mark.parametrize("kind", ["bool", "float"])
def test_attention_with_a_mask(compare, place, kind):
    mask = torch.rand(2, 1, 20, 70, device=place) < 0.5
    mask[0, 0, 3] = False
    if kind == "float":
        mask = torch.where(mask, torch.randn_like(mask, dtype=torch.float32), -math.inf)

    def attend(module, q, k, v):
        return module.scaled_dot_product_attention(q, k, v, mask if kind == "bool" else mask.to(q), scale=0.3)

    compare(attend, (2, 2, 20, 16), (2, 2, 70, 16), (2, 2, 70, 40))


TWICE = {
    "log_softmax": lambda module, x: module.log_softmax(x, 0),
    "layer_norm": lambda module, x: module.layer_norm(x, (4,), x[0], x[1]),
    "rms_norm": lambda module, x: module.rms_norm(x, (4,), x[0]),
    "cross_entropy": lambda module, x: module.cross_entropy(x, torch.tensor([0, 3, 1]), label_smoothing=0.1),
    "embedding": lambda module, x: module.embedding(torch.tensor([0, 2, 0]), x),
    "attention": lambda module, x: module.scaled_dot_product_attention(x, x, x, is_causal=True),
}


@pytest.mark.parametrize("name", TWICE)
def test_second_derivatives(name):
    def curvature(module):
        (slope,) = torch.autograd.grad(TWICE[name](module, x).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)

    x = torch.linspace(-2, 3, 12).cos().view(3, 4).requires_grad_()
    expected = curvature(F)
    torch.testing.assert_close(curvature(ops), expected, rtol=1e-4, atol=1e-4)
    with ops.enable():
        torch.testing.assert_close(curvature(F), expected, rtol=1e-4, atol=1e-4)
