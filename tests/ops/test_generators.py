"""`@ops.pointwise` and `@ops.reduction`: layouts, types, output forms and errors."""

import math

import numpy as np
import pytest
import torch

import tilec
import tilec.language as tl
from tilec import ops
from tilec.ops._base import geometry as _geometry


@ops.pointwise
@tilec.jit
def axpy(x, y, a=2):
    return a * x + y


def _square(x):
    return x * x


def _root(total, count, scale=1):
    return scale * tl.sqrt(total)


@ops.reduction(identity=0, start=_square, finish=_root, promotion="float")
def norm(a, b):
    return a + b


LAYOUTS = {
    "contiguous": lambda make: (make(3, 1000), make(3, 1000)),
    "bias": lambda make: (make(5, 300), make(300)),
    "outer": lambda make: (make(70, 1), make(1, 33)),
    "transposed": lambda make: (make(70, 130), make(130, 70).t()),
    "both transposed": lambda make: (make(9, 70).t(), make(9, 70).t()),
    "permuted": lambda make: (make(2, 3, 4, 5).permute(0, 3, 1, 2), make(2, 5, 3, 4)),
    "channels last": lambda make: (make(2, 4, 5, 3).permute(0, 3, 1, 2), make(3, 1, 1)),
    "gaps": lambda make: (make(8, 40)[::2, 1::3], make(4, 20)[:, 7:]),
    "expanded": lambda make: (make(1).expand(6, 7), make(7).expand(6, 7)),
    "no dimensions": lambda make: (make(()), make(())),
    "empty": lambda make: (make(0, 3), make(3)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pointwise_takes_any_layout_and_lays_out_as_pytorch(place, layout):
    x, y = LAYOUTS[layout](lambda *shape: torch.randn(*shape, device=place))
    result, expected = axpy(x, y, a=3), torch.add(y, x, alpha=3)
    torch.testing.assert_close(result, expected)
    assert result.stride() == (x + y).stride()


def test_repeated_call_notices_every_change(place, monkeypatch):
    monkeypatch.setattr("tilec.ops._generators.pointwise.is_emulating_cuda", lambda: False)
    operator, x = ops.pointwise(axpy.function), torch.randn(4, 4, device=place)
    for other in (x + 1, x.t(), x[:1], x.double(), 3):
        torch.testing.assert_close(operator(x, -x, a=5), 4 * x)
        torch.testing.assert_close(operator(x, other), 2 * x + other)
    operator(x, -x)
    with pytest.raises(RuntimeError, match="has no derivative"):
        operator(x, x.clone().requires_grad_())
    operator(x, -x)
    with pytest.raises(NotImplementedError, match="lazily negated"):
        operator(x, x.clone()._neg_view())


def test_promotion_is_pytorchs():
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int64, torch.float16, torch.bfloat16, torch.float64]
    others = [True, 3, 2.5, *(torch.ones(shape, dtype=dtype) for shape in ((), (1,)) for dtype in dtypes)]
    for dtype in dtypes:
        for other in others:
            x = torch.tensor([0, 1, 100]).to(dtype)
            torch.testing.assert_close(ops.mul(x, other), x * other, rtol=0, atol=0)


def test_numbers_keep_their_precision(place):
    x = torch.ones(2, dtype=torch.float64, device=place)
    assert ops.mul(x, 0.1).tolist() == ops.mul(x, torch.tensor(0.1, dtype=torch.float64)).tolist() == [0.1, 0.1]
    assert ops.add(x.long(), 2**60 + 1).tolist() == [2**60 + 2] * 2
    assert ops.mul(x.half() / 1024, 1e5).isfinite().all()
    assert ops.mul(x, np.float32(0.5)).tolist() == [0.5, 0.5]
    assert ops.eq(x.half() * 0.1, 0.1).all()


def test_integers_follow_the_default_dtype():
    x = torch.arange(3)
    assert ops.sin(x).dtype == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert ops.sin(x).dtype == ops.mul(x, 0.5).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_special_values(place):
    x = torch.tensor([0.0, -0.0, 1.5, 2.5, -100, 100, math.inf, -math.inf, math.nan], device=place)
    for name in ("neg", "abs", "relu", "sign", "round", "exp", "log", "sqrt", "rsqrt", "reciprocal", "tanh", "sigmoid"):
        torch.testing.assert_close(getattr(ops, name)(x), getattr(torch, name)(x), equal_nan=True, msg=name)
    assert torch.equal(ops.neg(x[:2]).signbit(), x[:2].neg().signbit())
    for name in ("maximum", "minimum", "div", "pow", "atan2", "ge", "ne"):
        torch.testing.assert_close(
            getattr(ops, name)(x, x[:, None]), getattr(torch, name)(x, x[:, None]), equal_nan=True
        )
    pairs = torch.cartesian_prod(x, x)
    for name in ("amax", "amin", "argmax", "argmin", "logsumexp", "var", "nansum", "any", "all"):
        torch.testing.assert_close(
            getattr(ops, name)(pairs, 1), getattr(torch, name)(pairs, 1), equal_nan=True, msg=name
        )


def test_out_and_in_place(place):
    x, y = torch.randn(4, 6, device=place), torch.randn(6, device=place)
    expected = 2 * x + y
    for out in (torch.zeros(6, 4, device=place).t(), x.new_empty(0), x.double()):
        assert axpy(x, y, out=out) is out
        torch.testing.assert_close(out.float(), expected)
    with pytest.warns(UserWarning, match="was resized"):
        assert axpy(x, y, out=x.new_empty(2)).shape == x.shape
    assert axpy.inplace(x, y) is x
    torch.testing.assert_close(x, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_addcmul_in_place(place, dtype):
    storage = torch.randn(8, 10, device=place).to(dtype)
    before, view = storage.clone(), storage[::2, 1:].t()
    first, second = torch.randn(4, device=place), torch.randn(9, 1, device=place).half()
    expected = view.float() + 0.3 * (first.to(dtype).float() * second.to(dtype).float())
    assert ops.addcmul_(view, first, second, value=0.3) is view
    torch.testing.assert_close(view, expected.to(dtype))
    assert torch.equal(storage[1::2], before[1::2]) and torch.equal(storage[:, 0], before[:, 0])
    empty = storage[:0]
    assert ops.addcmul_(empty, storage[0], storage[1]) is empty


MISUSES = {
    "shapes": lambda x: (x, x[:3], None),
    "self is too small": lambda x: (x[:1], x[1:].clone(), "self"),
    "self overlaps itself": lambda x: (x[:1].expand(4), x[4:].clone(), "self"),
    "self overlaps an operand": lambda x: (x[1:], x[:-1], "self"),
    "self is an operand transposed": lambda x: (x[:4].view(2, 2), x[:4].view(2, 2).t(), "self"),
    "out overlaps an operand": lambda x: (x[:4], x[:4], x[2:6]),
    "self is an integer": lambda x: (x.long(), x, "self"),
}


@pytest.mark.parametrize("misuse", MISUSES)
def test_misuse_raises_what_pytorch_raises_before_writing(misuse):
    x = torch.arange(8.0)
    first, second, out = MISUSES[misuse](x)
    with pytest.raises(RuntimeError) as expected:
        first.add_(second) if isinstance(out, str) else torch.add(first, second, out=out)
    with pytest.raises(RuntimeError) as raised:
        ops.add.inplace(first, second) if isinstance(out, str) else ops.add(first, second, out=out)
    assert str(raised.value) == str(expected.value)
    assert x.tolist() == list(range(8))


def test_other_errors():
    x = torch.ones(2)
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        ops.add(x, x.cuda())
    with pytest.raises(NotImplementedError, match="complex64"):
        ops.add(x, 1j)
    with pytest.raises(TypeError, match="takes the arguments x, y, a"):
        axpy(x, x, b=1)
    with pytest.raises(IndexError, match="Dimension out of range"):
        ops.sum(x, 1)
    with pytest.raises(RuntimeError, match="appears multiple times"):
        ops.sum(x, (0, -1))
    with pytest.raises(IndexError, match="non-zero size"):
        ops.amax(x[:0], 0)


def test_autograd():
    x = torch.randn(2, 5, requires_grad=True)
    result = ops.prod(ops.addcmul_(ops.gelu(x, approximate="tanh"), ops.sin(x), ops.var(x, 0, correction=0), value=2))
    expected = (torch.nn.functional.gelu(x, approximate="tanh") + 2 * x.sin() * x.var(0, correction=0)).prod()
    torch.testing.assert_close(torch.autograd.grad(result, x), torch.autograd.grad(expected, x))
    for call in (lambda: axpy(x, x), lambda: norm(x)):
        with pytest.raises(RuntimeError, match="has no derivative"):
            call()


def test_autograd_notices_a_write_in_place():
    x, saved = torch.ones(2, requires_grad=True), torch.ones(2)
    result = (x * saved).sum()
    axpy.inplace(saved, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.backward()


@pytest.mark.devices("cpu", "cuda")
def test_offsets_beyond_32_bits(place):
    storage = torch.empty(2**31 + 64, dtype=torch.int8, device=place)  # Only two pages of it are touched.
    view = storage.as_strided((3, 4), (2**30 + 8, 1)).copy_(torch.arange(12).view(3, 4))
    assert ops.add.inplace(view, 1).flatten().tolist() == list(range(1, 13))
    assert ops.sum(view, 0).tolist() == [15, 18, 21, 24]
    assert ops.argmax(view).item() == 11


def test_more_than_32_bits_of_elements_are_counted_in_64():
    assert _geometry.index_type([_geometry.Dimension(2**16, (0,))] * 2) == tl.int64


@pytest.mark.parametrize(
    "shape, dim", [((40000,), None), ((3, 20001), 1), ((3001, 7), 0), ((5, 6, 7, 8), (0, 2)), ((300, 3), -1)], ids=str
)
def test_reductions_of_long_and_scattered_dimensions(place, shape, dim):
    x = torch.randn(shape, device=place) + 100
    torch.testing.assert_close(norm(x, dim, scale=0.5), 0.5 * torch.linalg.vector_norm(x.double(), dim=dim).float())
    torch.testing.assert_close(ops.var(x, dim, True), x.double().var(dim, keepdim=True).float(), rtol=1e-4, atol=0)
    if not isinstance(dim, tuple):
        assert torch.equal(ops.argmax(x.round(), dim), x.round().argmax(dim))


def test_position_counts_in_logical_order(place):
    x = torch.zeros(5, 7, device=place).t()
    x[2, 4] = x[3, 0] = 1
    assert ops.argmax(x).item() == 14


def test_reduction_out():
    x, out = torch.ones(3, 4), torch.zeros(4, 2)[:, 0]
    assert ops.sum(x, 0, out=out) is out and out.tolist() == [3] * 4
