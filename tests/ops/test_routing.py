"""`ops.enable()` and `ops.stats()`."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tilec import ops


class Gpt(nn.Module):
    def __init__(self, words=50, width=32, length=16):
        super().__init__()
        self.words, self.positions = nn.Embedding(words, width), nn.Parameter(torch.randn(length, width) / 10)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.RMSNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        self.head = nn.Linear(width, words, bias=False)

    def forward(self, tokens):
        x = self.words(tokens[:, :-1]) + self.positions
        q, k, v = self.qkv(self.first_norm(x)).unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.mix(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        x = x + self.mlp(self.second_norm(x))
        return F.cross_entropy(self.head(x).flatten(0, 1), tokens[:, 1:].flatten())


def train(model, tokens, steps, autocast=False):
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=3e-3), []
    for _ in range(steps):
        optimizer.zero_grad()
        with torch.autocast(tokens.device.type, torch.bfloat16, enabled=autocast):
            loss = model(tokens)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert all(each.grad.device == tokens.device for each in model.parameters())
    return losses


@pytest.fixture(autouse=True)
def fresh_stats():
    ops.stats(reset=True)


@pytest.mark.parametrize("autocast", [False, True], ids=["float32", "autocast"])
def test_gpt_trains_as_it_does_with_pytorch(device, autocast):
    torch.manual_seed(0)
    model, tokens, steps = Gpt().cuda(), torch.randint(50, (2, 17)).cuda(), 2 if device.name == "sim" else 20
    expected = train(copy.deepcopy(model), tokens, steps, autocast)
    with ops.enable():
        losses = train(model, tokens, steps, autocast)
    assert losses == pytest.approx(expected, rel=2e-2 if autocast else 1e-4) and losses[-1] < losses[0]
    heavy = ["mm", "addmm", "scaled_dot_product_attention", "cross_entropy_loss", "rms_norm", "gelu", "gelu_backward"]
    heavy += ["native_layer_norm", "native_layer_norm_backward", "embedding", "embedding_dense_backward"]
    for name in heavy:
        assert ops.stats().tilec[f"aten.{name}.default"] >= steps and f"aten.{name}.default" not in ops.stats().pytorch


def test_what_is_not_covered_goes_to_pytorch():
    x, z = torch.tensor([2.0, 1.0]), torch.tensor([1j])
    with ops.enable():
        results = (x + 1).sort().values, z + 1
    assert [each.tolist() for each in results] == [[2, 3], [1 + 1j]]
    assert ops.stats() == ({"aten.add.Tensor": 1}, {"aten.add.Tensor": 1, "aten.sort.default": 1})
    assert str(ops.stats()).splitlines()[1].split() == ["1", "1", "aten.add.Tensor"]


def test_refused_attention_is_computed_by_pytorch():
    q, bias = torch.randn(1, 1, 4, 8), torch.randn(4, 4, requires_grad=True)
    expected = torch.autograd.grad(F.scaled_dot_product_attention(q, q, q, bias).square().sum(), bias)
    with ops.enable():
        result = torch.autograd.grad(F.scaled_dot_product_attention(q, q, q, bias).square().sum(), bias)
    torch.testing.assert_close(result, expected)
    assert ops.stats().pytorch["aten.scaled_dot_product_attention.default"] == 1


def test_inference_mode():
    model, tokens = Gpt(), torch.randint(50, (2, 17))
    with torch.inference_mode():
        expected = model(tokens)
        with ops.enable():
            torch.testing.assert_close(model(tokens), expected)
            assert torch.where(torch.tensor([False, True]))[0].tolist() == [1]
    assert {"aten.addmm.default", "aten.scaled_dot_product_attention.default"} <= ops.stats().tilec.keys()


def test_enable_nests_and_ends():
    x = torch.ones(2, 2)
    ops.enable()
    try:
        with ops.enable():
            x.neg()
        F.rms_norm(x, (2,))
    finally:
        ops.disable()
    F.rms_norm(x.neg(), (2,))
    assert ops.stats().tilec == {"aten.neg.default": 1, "aten.rms_norm.default": 1}


def test_meta_and_sparse_tensors_are_left_to_pytorch():
    meta, sparse = torch.ones(2, device="meta"), torch.eye(2).to_sparse()
    with ops.enable():
        assert (meta + meta).is_meta and (sparse + sparse).is_sparse
    assert not ops.stats().tilec


def test_function_transforms():
    x = torch.randn(3, 8)
    function = torch.func.vmap(torch.func.grad(lambda row: F.rms_norm(row, (8,)).softmax(0).square().sum()))
    expected = function(x)
    with ops.enable():
        torch.testing.assert_close(function(x), expected)


ACTIVATIONS = {
    "threshold_backward": F.relu,
    "sigmoid_backward": torch.sigmoid,
    "tanh_backward": torch.tanh,
    "silu_backward": F.silu,
    "gelu_backward": lambda x: F.gelu(x) + 2 * F.gelu(x, approximate="tanh"),
    "_softmax_backward_data": lambda x: x.softmax(0),
    "_log_softmax_backward_data": lambda x: x.log_softmax(0),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_backward_of_activations(place, name):
    x, upstream = torch.linspace(-12, 12, 97, device=place, requires_grad=True), torch.randn(97, device=place)
    expected = torch.autograd.grad(ACTIVATIONS[name](x), x, upstream)
    with ops.enable():
        result = torch.autograd.grad(ACTIVATIONS[name](x), x, upstream)
    torch.testing.assert_close(result, expected)
    assert f"aten.{name}.default" in ops.stats().tilec
