"""Pieces of models for torch.compile, forward and backward, so that the wide benchmark has Inductor's kernels too."""

import torch
from cases import activations, by_head, data, image, labels, logits, norm, pair, trained
from torch.nn import functional


def rotate(q, angles):
    low, high = q.chunk(2, -1)
    return torch.cat([low * angles.cos() - high * angles.sin(), high * angles.cos() + low * angles.sin()], -1)


def attend(q, k, v):
    causal = torch.ones(q.shape[2], q.shape[2], dtype=torch.bool, device=q.device).tril()
    return (30 * (q @ k.mT / 30).tanh()).masked_fill(~causal, -1e4).softmax(-1) @ v


def quantise(x):
    groups = x.unflatten(1, (-1, 128)).float()
    scales = groups.abs().amax(2, keepdim=True) / 127
    return (groups / scales).round().to(torch.int8), scales


def adam(weight, gradient, first, second):
    first, second = first.lerp(gradient, 0.1), second.abs().lerp(gradient * gradient, 0.001)
    return weight - 1e-3 * first / (second.sqrt() + 1e-8), first, second


def residual_block(x, gain, bias):
    return functional.max_pool2d(functional.batch_norm(x, None, None, gain, bias, True).relu() + x, 3, 2, 1)


def channels(s, last=False):
    form = torch.channels_last if last else torch.contiguous_format
    return trained(image(s).contiguous(memory_format=form), data(s.head), data(s.head))


CASES = {
    "rms_norm": (lambda x, gain: functional.rms_norm(x, gain.shape, gain), lambda s: norm(s, 1)),
    "layer_norm": (lambda x, *rest: functional.layer_norm(x + x.roll(1, 0), x.shape[1:], *rest), lambda s: norm(s, 2)),
    "swiglu": (lambda gate, up: functional.silu(gate) * up, pair),
    "gelu": (lambda x, bias: functional.gelu(x + bias), lambda s: norm(s, 1)),
    "cross_entropy": (
        lambda x, target: functional.cross_entropy(x.float(), target, label_smoothing=0.1),
        lambda s: [*trained(logits(s)), labels(s.vocabulary, s.length)],
    ),
    "cosine": (functional.cosine_similarity, pair),
    "rotary": (rotate, lambda s: [*trained(by_head(s)[0]), data(s.length, s.head // 2)]),
    "attention": (attend, lambda s: trained(*(each[:1, :8] for each in by_head(s)))),
    "heads": (lambda q: functional.normalize(q, dim=-1).transpose(1, 2).contiguous(), lambda s: trained(by_head(s)[0])),
    "embedding": (
        lambda table, tokens: functional.embedding(tokens, table) * 8,
        lambda s: [*trained(data(s.length, s.hidden)), labels(s.length, s.rows)],
    ),
    "quantise": (quantise, lambda s: [activations(s)]),
    "adam": (adam, lambda s: [data(s.length, s.hidden).float() for _ in range(4)]),
    "cumsum": (lambda x: x.float().cumsum(1).sin(), lambda s: trained(activations(s))),
    "router": (lambda x: x.view(-1, 64).float().softmax(1).sort(1), lambda s: [activations(s)[: s.length // 4]]),
    "batch_norm": (residual_block, channels),
    "batch_norm, channels last": (residual_block, lambda s: channels(s, last=True)),
    "group_norm": (lambda x, *rest: functional.silu(functional.group_norm(x, 32, *rest)), channels),
    "upsample": (lambda x: functional.interpolate(x, scale_factor=1.5, mode="bilinear"), lambda s: [image(s)]),
    "pool": (lambda x: functional.avg_pool2d(functional.pad(x, (1,) * 4, "reflect"), 3), lambda s: trained(image(s))),
}
