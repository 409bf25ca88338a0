"""Calls into Liger-Kernel, FlagGems and flash-linear-attention, at the sizes of training.

A case names a function of a library, and makes its arguments from a `Sizes`. Where an argument needs a gradient, the
backward pass runs too.
"""

import dataclasses

import torch
from torch.nn import functional


@dataclasses.dataclass(frozen=True)
class Sizes:
    batch: int = 4
    length: int = 2048
    heads: int = 16
    head: int = 128
    hidden: int = 4096
    vocabulary: int = 32000

    @property
    def rows(self):
        return self.batch * self.length


SMALL = Sizes(batch=1, length=128, heads=2, head=64, hidden=128, vocabulary=320)


def data(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda", dtype=dtype)


def single(*shape):
    return data(*shape, dtype=torch.float32)


def labels(limit, *shape):
    return torch.randint(limit, shape, device="cuda")


def trained(*tensors):
    return [tensor.detach().requires_grad_() for tensor in tensors]


def activations(s):
    return data(s.rows, s.hidden)


def logits(s):
    return data(s.length, s.vocabulary)


def image(s):
    return data(8 * s.batch, s.head, 56 * s.heads // 16, 56 * s.heads // 16)


def by_head(s):
    """Queries, keys and values as PyTorch's attention takes them."""
    return [data(s.batch, s.heads, s.length, s.head) for _ in range(3)]


def sequence(s, letters):
    """The inputs of a linear attention: unit vectors (u), values (v), log gates for each channel (G) or head (g), and
    strengths (b)."""
    shape = (s.batch, s.length, s.heads, s.head)
    makers = {
        "u": lambda: functional.normalize(data(*shape), dim=-1),
        "v": lambda: data(*shape),
        "w": lambda: data(*shape) / s.head,
        "G": lambda: functional.logsigmoid(data(*shape)) / 8,
        "g": lambda: functional.logsigmoid(single(*shape[:3])) / 8,
        "b": lambda: data(*shape[:3]).sigmoid(),
    }
    return trained(*(makers[letter]() for letter in letters))


def linear_attention(letters, **changes):
    def arguments(s):
        return sequence(s if s is SMALL else dataclasses.replace(s, **changes), letters)

    return arguments


def gated_channels(s):
    shape = (s.batch, s.length, s.hidden)
    return trained(data(*shape), functional.logsigmoid(data(*shape)))


def norm(s, parameters):
    return trained(activations(s), *(data(s.hidden) for _ in range(parameters)))


def two(s):
    return [activations(s), activations(s)]


def scores(s):
    return single(s.length, s.hidden)


def pair(s):
    return trained(activations(s), activations(s))


LIGER = {
    "cross_entropy": lambda s: [*trained(logits(s)), labels(s.vocabulary, s.length)],
    "fused_linear_cross_entropy": lambda s: [
        *trained(data(s.length, s.hidden), data(s.vocabulary, s.hidden) / 64),
        labels(s.vocabulary, s.length),
    ],
    "geglu": pair,
    "swiglu": pair,
    "relu_squared": lambda s: trained(activations(s)),
    "softmax": lambda s: trained(activations(s)),
    "sparsemax": lambda s: trained(single(s.length, s.hidden)),
    "rms_norm": lambda s: [*norm(s, 1), 1e-6],
    "layer_norm": lambda s: [*norm(s, 2), 1e-6],
    "fused_add_rms_norm": lambda s: [*trained(activations(s)), *norm(s, 1), 1e-6],
    "poly_norm": lambda s: trained(activations(s), data(3), data()),
    "dyt": lambda s: trained(activations(s), data(1), data(s.hidden), data(s.hidden)),
    "group_norm": lambda s: [*trained(single(s.head, 64, s.hidden), single(64), single(64)), 64, 8, 1e-6],
    "jsd": lambda s: [*trained(logits(s).float().log_softmax(-1)), logits(s).float().log_softmax(-1)],
    "kl_div": lambda s: [*trained(logits(s).float().log_softmax(-1)), logits(s).float().softmax(-1)],
    "tvd": lambda s: [*trained(logits(s).float().softmax(-1)), logits(s).float().softmax(-1)],
    "rope": lambda s: [*trained(*by_head(s)[:2]), data(1, s.length, s.head), data(1, s.length, s.head)],
    "fused_neighborhood_attention": lambda s: trained(*(each[:1, :4].contiguous() for each in by_head(s))),
    "modulated_rms_norm": lambda s: [*norm(s, 1), *trained(data(s.batch, s.hidden), data(s.batch, s.hidden)), 1e-6],
    "qwen2vl_mrope": lambda s: [
        *trained(*by_head(s)[:2]),
        *(data(3, s.batch, s.length, s.head) for _ in range(2)),
        [s.head // 8, s.head // 8, s.head // 4],
    ],
    "multi_token_attention": lambda s: trained(data(1, 4, s.length, s.length), data(4, 4, 3, 3)),
}

FLAG_GEMS = {
    "add": lambda s: [activations(s), data(s.hidden)],
    "gelu": lambda s: [activations(s)],
    "silu_and_mul": pair,
    "softmax": lambda s: [activations(s), -1],
    "softmax/columns": lambda s: [activations(s), 0],
    "log_softmax": lambda s: [logits(s), -1],
    "layer_norm": lambda s: [activations(s), [s.hidden], data(s.hidden), data(s.hidden)],
    "rms_norm": lambda s: [*trained(activations(s)), [s.hidden], *trained(data(s.hidden))],
    "skip_layer_norm": lambda s: [activations(s), activations(s), [s.hidden], data(s.hidden), data(s.hidden)],
    "batch_norm": lambda s: [image(s), data(s.head), data(s.head), data(s.head), data(s.head).abs(), True],
    "cross_entropy_loss": lambda s: [*trained(logits(s)), labels(s.vocabulary, s.length)],
    "sum": lambda s: [activations(s)],
    "sum_dim": lambda s: [activations(s), [0]],
    "mean_dim": lambda s: [activations(s), [1]],
    "amax": lambda s: [activations(s), [1]],
    "argmax": lambda s: [logits(s), 1],
    "var_mean": lambda s: [activations(s), [1]],
    "vector_norm": lambda s: [activations(s), 2, [1]],
    "cumsum": lambda s: [activations(s).float(), 1],
    "cummax": lambda s: [single(s.length, s.hidden), 1],
    "topk": lambda s: [single(s.head, s.vocabulary), 16],
    "sort": lambda s: [single(s.head, s.hidden)],
    "nonzero": lambda s: [single(s.length, s.hidden) > 1],
    "embedding": lambda s: [data(s.vocabulary, s.hidden), labels(s.vocabulary, s.rows)],
    "index_select": lambda s: [activations(s), 0, labels(s.rows, s.rows)],
    "gather": lambda s: [activations(s), 1, labels(s.hidden, s.rows, s.head)],
    "cat": lambda s: [[activations(s), activations(s)], 1],
    "flip": lambda s: [activations(s), [1]],
    "triu": lambda s: [activations(s)],
    "constant_pad_nd": lambda s: [image(s), [1, 1, 1, 1]],
    "dropout": lambda s: [activations(s), 0.1],
    "randn_like": lambda s: [activations(s)],
    "upsample_nearest2d": lambda s: [image(s), (112, 112)],
    "max_pool2d_with_indices": lambda s: [image(s), 3, 2, 1],
    "avg_pool2d": lambda s: [image(s), 3, 2, 1],
    "mm": lambda s: [activations(s), data(s.hidden, s.hidden)],
    "addmm": lambda s: [data(s.hidden), activations(s), data(s.hidden, s.hidden)],
    "bmm": lambda s: [data(s.heads, s.length, s.head * 8), data(s.heads, s.head * 8, s.length)],
    "mv": lambda s: [activations(s), data(s.hidden)],
    "conv2d": lambda s: [image(s), data(s.head, s.head, 3, 3), None, 1, 1],
    "scaled_dot_product_attention": lambda s: [*trained(*by_head(s)), None, 0.0, True],
    **dict.fromkeys(
        ["tanh", "erf", "sin", "mish", "softplus", "elu", "lgamma_", "i0", "isfinite"], lambda s: [activations(s)]
    ),
    **dict.fromkeys(
        ["pow_tensor_tensor", "remainder", "atan2", "logaddexp", "isclose", "xlogy", "mse_loss", "dist"], two
    ),
    **dict.fromkeys(["gelu_and_mul", "smooth_l1_loss", "pairwise_distance", "linalg_vecdot"], two),
    **dict.fromkeys(
        ["max", "all", "mean", "prod", "count_nonzero", "nansum", "tril", "glu", "t_copy"], lambda s: [activations(s)]
    ),
    **dict.fromkeys(
        ["rand_like", "exponential_", "hadamard_transform", "aminmax", "argmin", "diff"], lambda s: [activations(s)]
    ),
    **dict.fromkeys(
        ["cummin", "cumprod", "logcumsumexp", "logsumexp", "min_dim", "any_dim", "prod_dim"], lambda s: [scores(s), 1]
    ),
    **{
        f"{name}/columns": lambda s: [scores(s), 0]
        for name in ("cumsum", "argmax", "log_softmax", "max_dim", "logsumexp")
    },
    "std": lambda s: [activations(s), [1]],
    "where_self": lambda s: [activations(s) > 0, *two(s)],
    "masked_fill": lambda s: [activations(s), activations(s) > 0, 1.0],
    "masked_select": lambda s: [scores(s), scores(s) > 0],
    "lerp_tensor": lambda s: [*two(s), activations(s)],
    "softmax_backward": lambda s: [*two(s), -1, torch.bfloat16],
    "log_softmax_backward": lambda s: [logits(s), logits(s), -1, torch.bfloat16],
    "gelu_backward": two,
    "group_norm": lambda s: [image(s), data(s.head), data(s.head), 8 * s.batch, s.head, (56 * s.heads // 16) ** 2, 32],
    "instance_norm": lambda s: [*trained(image(s), data(s.head), data(s.head))],
    "weight_norm": lambda s: [*trained(scores(s), single(s.length, 1)), 0],
    "fused_add_rms_norm": lambda s: [*two(s), [s.hidden], data(s.hidden)],
    "embedding_backward": lambda s: [activations(s), labels(s.vocabulary, s.rows), s.vocabulary],
    "index_add": lambda s: [scores(s), 0, labels(s.length, s.length), scores(s)],
    "index": lambda s: [activations(s), [labels(s.rows, s.rows)]],
    "scatter": lambda s: [scores(s), 1, scores(s).argsort(1), scores(s)],
    "bincount": lambda s: [labels(s.hidden, s.rows * s.head)],
    "histc": lambda s: [scores(s), 100, -3, 3],
    "searchsorted": lambda s: [single(s.vocabulary).sort()[0], single(s.rows * s.head)],
    "one_hot": lambda s: [labels(s.hidden, s.length), s.hidden],
    "argsort": lambda s: [single(s.length, 2 * s.head)],
    "roll": lambda s: [activations(s), 3, 1],
    "repeat": lambda s: [scores(s), (2, 2)],
    "stack": lambda s: [two(s), 1],
    "kron": lambda s: [data(s.head, s.head), data(32, 32)],
    "outer": lambda s: [data(s.rows), data(s.hidden)],
    "dot": lambda s: [each.flatten() for each in two(s)],
    "addmv": lambda s: [data(s.rows), activations(s), data(s.hidden)],
    "baddbmm": lambda s: [
        data(s.heads, s.length, s.head),
        *(data(s.heads, *side) for side in [(s.length, 256), (256, s.head)]),
    ],
    "mm/few rows": lambda s: [data(8, s.hidden), data(s.hidden, s.hidden)],
    "mm/fp32": lambda s: [scores(s), single(s.hidden, s.length)],
    "conv1d": lambda s: [data(8 * s.batch, s.head, s.length), data(s.head, s.head, 5), None, 1, 2],
    "conv3d": lambda s: [data(s.batch, 32, s.heads, 32, 32), data(64, 32, 3, 3, 3), None, 1, 1],
    "pixel_shuffle": lambda s: [image(s), 2],
    "reflection_pad2d": lambda s: [image(s), [2, 2, 2, 2]],
    "replication_pad2d": lambda s: [image(s), [2, 2, 2, 2]],
    "upsample_bilinear2d": lambda s: [image(s), (84, 84), False],
    "upsample_bicubic2d": lambda s: [image(s), (84, 84), False],
    "adaptive_avg_pool2d": lambda s: [image(s), (7, 7)],
    "im2col": lambda s: [image(s)[:4], (3, 3), (1, 1), (1, 1), (1, 1)],
    "per_token_group_quant_fp8": lambda s: [activations(s), 128],
}

LINEAR_ATTENTION = {
    "ops:chunk_linear_attn": linear_attention("uuv"),
    "ops:chunk_retention": linear_attention("uuv", head=64),
    "ops:parallel_retention": linear_attention("uuv"),
    "ops:fused_chunk_retention": linear_attention("uuv"),
    "ops:chunk_simple_gla": linear_attention("uuvg"),
    "ops:fused_recurrent_simple_gla": linear_attention("uuvg", length=512),
    "ops:chunk_gla": linear_attention("uuvG"),
    "ops:chunk_delta_rule": linear_attention("uuvb", head=64),
    "ops:fused_recurrent_delta_rule": linear_attention("uuvb", length=512),
    "ops:chunk_gated_delta_rule": linear_attention("uuvgb"),
    "ops:chunk_kda": linear_attention("uuvGb"),
    "ops:chunk_comba": linear_attention("uuvugb"),
    "ops:chunk_dplr_delta_rule": linear_attention("uuvwwG", head=64),
    "ops:chunk_rwkv6": lambda s: [*linear_attention("uuvG", head=64)(s), *trained(data(s.heads, 64))],
    "ops:chunk_abc": linear_attention("uuvv", head=64),
    "ops:chunk_gsa": linear_attention("uuvvG", head=64),
    "ops:fused_recurrent_gsa": linear_attention("uuvvG", head=64, length=512),
    "ops:chunk_rwkv7": linear_attention("uGuvww", head=64),
    "ops:fused_recurrent_rwkv6": lambda s: [
        *linear_attention("uuvG", head=64, length=512)(s),
        *trained(data(s.heads, 64)),
    ],
    "ops:parallel_simple_gla": linear_attention("uuvg"),
    "ops:parallel_based": lambda s: [*trained(*(data(s.batch, s.length, s.heads, side) / 2 for side in (16, 16, 64)))],
    "ops:fused_chunk_based": lambda s: [
        *trained(*(data(s.batch, s.length, s.heads, side) / 2 for side in (16, 16, 64)))
    ],
    "ops:chunk_mesa_net": lambda s: [*linear_attention("uuvgb", head=64)(s), *trained(single(s.heads, 64).abs() + 1)],
    "ops.gated_oja_rule:chunk_gated_oja_rule": linear_attention("uvuGb", head=64),
    "ops:parallel_attn": linear_attention("vvv"),
    "ops:parallel_forgetting_attn": linear_attention("vvvg", head=64),
    "ops:fused_recurrent_hgrn": gated_channels,
    "ops.hgrn:chunk_hgrn": gated_channels,
    "modules.layernorm:layer_norm": lambda s: norm(s, 2),
    "modules.fused_norm_gate:rms_norm_gated": lambda s: [*trained(activations(s)), *norm(s, 1), None],
    "modules.l2norm:l2norm": linear_attention("v"),
    "modules.activations:swiglu": pair,
    "modules.rotary:rotary_embedding": lambda s: [*sequence(s, "v"), *(data(s.length, s.head // 2) for _ in range(2))],
    "modules.token_shift:token_shift": lambda s: gated_channels(s)[:1],
    "modules.convolution:causal_conv1d": lambda s: [gated_channels(s)[0], *trained(data(s.hidden, 4))],
    "modules.fused_cross_entropy:cross_entropy_loss": LIGER["cross_entropy"],
}

# The key is `module:function`, and then `/variant` if the function has several cases.
CASES = {
    **{f"liger_kernel.transformers.functional:liger_{name}": make for name, make in LIGER.items()},
    **{f"flag_gems:{name}": make for name, make in FLAG_GEMS.items()},
    **{f"fla.{name}": make for name, make in LINEAR_ATTENTION.items()},
}
