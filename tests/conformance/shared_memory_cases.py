"""Kernels and configs whose shared memory is near a GPU's limit. They run unchanged under Triton and tilec."""

from itertools import product

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

SIDE = 4096
DTYPES = {
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8": torch.float8_e5m2,
    "int8": torch.int8,
    "int32": torch.int32,
    "int64": torch.int64,
    "fp32": torch.float32,
    "fp64": torch.float64,
}


@triton.jit
def tile(base, rows, columns, stride):
    return base + rows[:, None] * stride + columns[None, :]


@triton.jit
def matmul(a, b, c, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, FORM: tl.constexpr, P: tl.constexpr):
    rows, columns = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N)
    total = tl.zeros((M, N), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for start in range(0, k, K):
        inner = start + tl.arange(0, K)
        left = tl.load(tile(a, rows, inner, k), (rows[:, None] < m) & (inner[None, :] < k), 0.0)
        if FORM == "nt":
            right = tl.load(b + inner[:, None] + columns[None, :] * k, inner[:, None] < k, 0.0)
        else:
            right = tl.load(tile(b, inner, columns, n), inner[:, None] < k, 0.0)
        if FORM == "scaled":
            total += tl.dot(left, right, input_precision=P) * tl.load(c + rows + start)[:, None]
        else:
            total = tl.dot(left, right.to(left.dtype), total, input_precision=P, out_dtype=total.dtype)
    if FORM == "residual":
        total += tl.load(tile(c, rows, columns, n))
    tl.store(tile(c, rows, columns, n), total, (rows[:, None] < m) & (columns[None, :] < n))


@triton.jit
def unpipelined(a, b, c, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, FORM: tl.constexpr):
    rows, columns, inner = tl.arange(0, M), tl.arange(0, N), tl.arange(0, K)
    total = tl.zeros((M, N), tl.float32)
    if FORM == "once":
        total = tl.dot(tl.load(tile(a, rows, inner, k)), tl.load(tile(b, inner, columns, n)))
    elif FORM == "while":
        start = 0
        while start < k:
            total += tl.dot(tl.load(tile(a + start, rows, inner, k)), tl.load(tile(b, start + inner, columns, n)))
            start += K
    elif FORM == "branch":
        for start in range(0, k, K):
            if tl.load(c + start) > 0:
                total += tl.dot(tl.load(tile(a + start, rows, inner, k)), tl.load(tile(b, start + inner, columns, n)))
    else:
        for start in tl.static_range(0, 3 * K, K):
            total += tl.dot(tl.load(tile(a + start, rows, inner, k)), tl.load(tile(b, start + inner, columns, n)))
    tl.store(tile(c, rows, columns, n), total)


@triton.jit
def described_matmul(a, b, c, tiles, k, PERSISTENT: tl.constexpr):
    M: tl.constexpr = a.block_shape[0]
    N: tl.constexpr = b.block_shape[0]
    first = tl.program_id(0)
    for index in tl.range(first, tiles if PERSISTENT else first + 1, 132, flatten=PERSISTENT):
        total = tl.zeros((M, N), tl.float32)
        for start in range(0, k, a.block_shape[1]):
            total = tl.dot(a.load([index // 16 * M, start]), b.load([index % 16 * N, start]).T, total)
        c.store([index // 16 * M, index % 16 * N], total.to(c.dtype))


@triton.jit
def described_sum(x, y, n, M: tl.constexpr, N: tl.constexpr, STAGES: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [n, n], [n, 1], [M, N])
    target = tl.make_tensor_descriptor(y, [n, n], [n, 1], [M, N])
    for start in tl.range(0, n, M, num_stages=STAGES):
        target.store([start, 0], source.load([start, 0]) + source.load([start, N]))


@triton.jit
def attention(q, k, v, out, length, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr):
    rows, width = tl.program_id(0) * M + tl.arange(0, M), tl.arange(0, D)
    queries = tl.load(tile(q, rows, width, D))
    peak, mass, total = tl.full((M,), -1e30, tl.float32), tl.zeros((M,), tl.float32), tl.zeros((M, D), tl.float32)
    for start in range(0, length, N):
        columns = start + tl.arange(0, N)
        scores = tl.dot(queries, tl.load(tile(k, columns, width, D), columns[:, None] < length, 0.0).T)
        scores = tl.where(rows[:, None] >= columns[None, :], scores, -1e30)
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        values = tl.load(tile(v, columns, width, D), columns[:, None] < length, 0.0)
        total = tl.dot(weights.to(values.dtype), values, total * decay[:, None])
        peak, mass = higher, mass * decay + tl.sum(weights, 1)
    tl.store(tile(out, rows, width, D), total / mass[:, None])


@triton.jit
def attention_backward(q, k, v, do, sums, dq, dk, dv, length, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr, DQ):
    columns, width = tl.program_id(0) * N + tl.arange(0, N), tl.arange(0, D)
    keys, values = tl.load(tile(k, columns, width, D)), tl.load(tile(v, columns, width, D))
    key_total, value_total = tl.zeros((N, D), tl.float32), tl.zeros((N, D), tl.float32)
    for start in range(0, length, M):
        rows = start + tl.arange(0, M)
        queries, upstream = tl.load(tile(q, rows, width, D)), tl.load(tile(do, rows, width, D))
        weights = tl.exp2(tl.dot(keys, queries.T) - tl.load(sums + rows)[None, :])
        value_total += tl.dot(weights.to(keys.dtype), upstream)
        slopes = (weights * (tl.dot(values, upstream.T) - tl.load(sums + length + rows)[None, :])).to(keys.dtype)
        key_total += tl.dot(slopes, queries)
        if DQ is not None:
            tl.atomic_add(tile(dq, rows, width, D), tl.dot(slopes.T, keys))
    tl.store(tile(dk, columns, width, D), key_total)
    tl.store(tile(dv, columns, width, D), value_total)


@triton.jit
def recurrence(k, v, w, states, length, T: tl.constexpr, K: tl.constexpr, V: tl.constexpr):
    """The chunked state update of linear attention, whose accumulator is also an operand."""
    inner, outer = tl.arange(0, K), tl.arange(0, V)
    state = tl.zeros((K, V), tl.float32)
    for start in range(0, length, T):
        steps = start + tl.arange(0, T)
        tl.store(tile(states + start * K * V, inner, outer, V), state)
        keys = tl.load(tile(k, steps, inner, K))
        news = tl.load(tile(v, steps, outer, V)) - tl.dot(tl.load(tile(w, steps, inner, K)), state.to(keys.dtype))
        state += tl.dot(keys.T, news.to(keys.dtype))


@triton.jit
def rearrange(x, indices, y, n, M: tl.constexpr, N: tl.constexpr, FORM: tl.constexpr, AXIS: tl.constexpr):
    rows, columns = tl.arange(0, M), tl.arange(0, N)
    values = tl.load(tile(x, rows, columns, n))
    if FORM == "transpose":
        tl.store(tile(y, columns, rows, n), values.T)
    elif FORM == "gather":
        tl.store(tile(y, rows, columns, n), tl.gather(values, tl.load(tile(indices, rows, columns, n)), AXIS))
    elif FORM == "sum":
        tl.store(tile(y, rows, columns, n), values - tl.sum(values, AXIS, keep_dims=True))
    elif FORM == "argmax":
        tl.store(indices + tl.arange(0, M if AXIS else N), tl.argmax(values, AXIS))
    elif FORM == "scan":
        tl.store(tile(y, rows, columns, n), tl.cumsum(values, AXIS, reverse=AXIS == 0))
    elif FORM == "flip":
        tl.store(tile(y, rows, columns, n), tl.flip(values, AXIS))
    else:
        tl.store(indices + tl.arange(0, N), tl.histogram(tl.ravel(values).to(tl.int32), N))


@triton.jit
def stream(x, y, n, N: tl.constexpr, STAGES: tl.constexpr):
    for row in tl.range(tl.program_id(0), n, 132, num_stages=STAGES):
        offsets = row * n + tl.arange(0, N)
        values = tl.load(x + offsets, tl.arange(0, N) < n) * tl.load(y + offsets, tl.arange(0, N) < n)
        tl.store(y + offsets, values / tl.sum(values))


def tensor(dtype):
    return torch.empty(SIDE, SIDE, dtype=DTYPES[dtype])


def warps_for(elements):
    return 8 if elements > 128 * 128 else 4


def matmuls():
    large = [(128, 128, 64), (128, 256, 64), (256, 128, 128), (128, 128, 128), (64, 64, 256), (16, 256, 256)]
    narrow = [(128, 256, 128), (128, 128, 256), (256, 256, 128)]
    wide = [(64, 64, 64), (128, 128, 32), (128, 128, 64), (128, 256, 32), (128, 128, 128), (128, 256, 64)]
    families = [
        ("fp16", "fp16", None, ["nn"], [*large, (256, 256, 64)]),
        ("bf16", "bf16", None, ["nt", "residual"], large[:4]),
        ("bf16", "int8", None, ["nn"], large[1:4]),
        ("fp8", "fp8", None, ["nt", "nn", "scaled"], narrow),
        ("int8", "int8", None, ["nn"], narrow[:2]),
        ("fp32", "fp32", "tf32", ["nn", "nt"], wide[1:]),
        ("fp32", "fp32", "tf32x3", ["nn"], wide),
        ("fp32", "fp32", "bf16x3", ["nn"], wide[1:4]),
        ("fp32", "fp32", "ieee", ["nn"], wide[1:3]),
    ]
    for left, right, precision, forms, tiles in families:
        result = {"fp8": "fp16", "int8": "int32"}.get(left, left)
        for form, (m, n, k), stages in product(forms, tiles, range(1, 7)):
            arguments = [tensor(left), tensor(right), tensor(result), SIDE, SIDE, SIDE, m, n, k, form, precision]
            name = f"matmul {left}*{right} {precision or ''} {form} {m}x{n}x{k}"
            yield name, matmul, arguments, warps_for(m * n), stages
    for dtype, form, (m, n, k) in product(["fp16", "fp32"], ["once", "while", "branch", "unrolled"], large[1:]):
        arguments = [tensor(dtype), tensor(dtype), tensor(dtype), SIDE, SIDE, m, n, k, form]
        yield f"unpipelined {dtype} {form} {m}x{n}x{k}", unpipelined, arguments, warps_for(m * n), 3


def descriptors():
    tiles = [(128, 128, 64), (128, 256, 64), (128, 128, 128), (256, 128, 128)]
    for dtype, persistent, (m, n, k), stages in product(["fp16", "fp32"], [False, True], tiles, range(1, 6)):
        blocks = [("fp16", [m, k]), ("fp16", [n, k]), (dtype, [m, n])]
        arguments = [*(TensorDescriptor.from_tensor(tensor(each), block) for each, block in blocks), 512, SIDE]
        name = f"descriptors to {dtype} {'persistent' * persistent} {m}x{n}x{k}"
        yield name, described_matmul, [*arguments, persistent], warps_for(m * n), stages
    for (m, n), stages in product([(64, 128), (128, 128), (128, 256), (256, 256)], range(1, 5)):
        arguments = [tensor("fp32"), tensor("fp32"), SIDE, m, n, stages]
        yield f"descriptor sum {m}x{n}", described_sum, arguments, 8, stages


def attentions():
    tiles = [(64, 64), (128, 64), (128, 128)]
    widths = [("fp16", 128), ("fp16", 256), ("fp16", 512), ("fp32", 64), ("fp32", 128), ("fp8", 256)]
    for (dtype, d), (m, n), stages in product(widths, tiles, range(1, 5)):
        arguments = [*(tensor(dtype) for _ in range(4)), SIDE, m, n, d]
        yield f"attention {dtype} {m}x{n}x{d}", attention, arguments, warps_for(2 * m * d), stages
    widths = [("bf16", 64), ("bf16", 128), ("bf16", 256), ("fp32", 64), ("fp32", 128)]
    for (dtype, d), (m, n), dq, stages in product(widths, [(32, 128), (64, 64), (128, 128)], [None, 1], range(1, 4)):
        tensors = map(tensor, [dtype] * 4 + ["fp32"] * 2 + [dtype] * 2)
        name = f"attention backward {dtype} {m}x{n}x{d} {'with dq' if dq else ''}"
        yield name, attention_backward, [*tensors, SIDE, m, n, d, dq], warps_for(2 * n * d), stages
    for dtype, (k, v), stages in product(["bf16", "fp32"], [(128, 64), (128, 128), (256, 64)], range(1, 5)):
        arguments = [*(tensor(dtype) for _ in range(4)), SIDE, 64, k, v]
        yield f"recurrence {dtype} 64x{k}x{v}", recurrence, arguments, 4, stages


def rearrangements():
    forms = [("transpose", 0), ("histogram", 0), *product(["gather", "sum", "argmax", "scan", "flip"], [0, 1])]
    shapes = [(128, 128), (256, 256), (4, 8192), (8192, 4), (1024, 64), (64, 1024)]
    for (form, axis), dtype, (m, n) in product(forms, ["fp16", "fp64"], shapes):
        arguments = [tensor(dtype), tensor("int32"), tensor(dtype), SIDE, m, n, form, axis]
        yield f"{form} axis {axis} {dtype} {m}x{n}", rearrange, arguments, 16, 1
    for n, stages in product([4096, 8192, 16384, 32768], range(1, 5)):
        yield f"stream {n}", stream, [tensor("fp32"), tensor("fp32"), SIDE, n, stages], 16, stages


def cases():
    """Gives each config's name without its stages, its kernel, arguments, warps and stages. Stages only rise."""
    for family in (matmuls, descriptors, attentions, rearrangements):
        for name, *rest in family():
            yield " ".join(name.split()), *rest
