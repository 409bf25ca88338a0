"""Kernels written with odd extents and slices, beside the padded and hand-split forms that Triton needs.

    tilec run benchmarks/extents.py    every form under tilec
    python benchmarks/extents.py       the forms that Triton takes, under Triton

Each time is the best of the configs listed, in microseconds, and each result is checked against PyTorch.
"""

import itertools
import sys
from pathlib import Path

import torch
import triton
import triton.language as tl
from triton.runtime.errors import OutOfResources, PTXASError

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from attention import attention

IS_TILEC = triton.jit.__module__.startswith("tilec")


@triton.jit
def padded_attention(q, k, v, out, scale, length, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr):
    PADDED: tl.constexpr = triton.next_power_of_2(WIDTH)
    head = tl.program_id(1) * length * WIDTH
    columns = tl.arange(0, PADDED)[None, :]
    own = head + (tl.program_id(0) * QUERIES + tl.arange(0, QUERIES))[:, None] * WIDTH + columns
    queries = tl.load(q + own, columns < WIDTH, 0.0)
    scale *= 1.44269504
    peak = tl.full((QUERIES,), -float("inf"), tl.float32)
    total = tl.zeros((QUERIES,), tl.float32)
    result = tl.zeros((QUERIES, PADDED), tl.float32)
    for start in range(0, length, KEYS):
        others = head + (start + tl.arange(0, KEYS))[:, None] * WIDTH + columns
        scores = tl.dot(queries, tl.load(k + others, columns < WIDTH, 0.0).T)
        higher = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - higher[:, None])
        shrink = tl.exp2(peak - higher)
        total = total * shrink + tl.sum(weights, 1)
        result = tl.dot(weights.to(queries.dtype), tl.load(v + others, columns < WIDTH, 0.0), result * shrink[:, None])
        peak = higher
    tl.store(out + own, result / total[:, None], columns < WIDTH)


@triton.jit
def norm(x, weight, out, WIDTH: tl.constexpr, FORM: tl.constexpr):
    columns = tl.arange(0, WIDTH if FORM == "plain" else 8192)
    inside = None if FORM == "plain" else columns < WIDTH
    row = tl.load(x + tl.program_id(0) * WIDTH + columns, inside).to(tl.float32)
    scaled = row * tl.rsqrt(tl.sum(row * row) / WIDTH + 1e-6) * tl.load(weight + columns, inside)
    tl.store(out + tl.program_id(0) * WIDTH + columns, scaled, inside)


@triton.jit
def gated(x, w, out, N: tl.constexpr, K: tl.constexpr, HALF: tl.constexpr, FORM: tl.constexpr):
    """Each 2 * HALF rows of `w` are HALF gates and then their values."""
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    WIDTH: tl.constexpr = HALF if FORM == "two dots" else 2 * HALF
    left = x + rows * K + tl.arange(0, 64)[None, :]
    right = w + (tl.program_id(1) * 2 * HALF + tl.arange(0, WIDTH))[None, :] * K + tl.arange(0, 64)[:, None]
    gate, value = tl.zeros((128, WIDTH), tl.float32), tl.zeros((128, WIDTH), tl.float32)
    for start in range(0, K, 64):
        inputs = tl.load(left + start)
        gate = tl.dot(inputs, tl.load(right + start), gate)
        if FORM == "two dots":
            value = tl.dot(inputs, tl.load(right + HALF * K + start), value)
    if FORM == "plain":
        gate, value = gate[:, :HALF], gate[:, HALF:]
    elif FORM == "split":
        gate, value = tl.split(tl.permute(tl.reshape(gate, (128, 2, HALF)), (0, 2, 1)))
    tl.store(out + rows * N + tl.program_id(1) * HALF + tl.arange(0, HALF)[None, :], gate * tl.sigmoid(gate) * value)


@triton.jit
def rotary(x, angles, out, HEADS: tl.constexpr, HALF: tl.constexpr, FORM: tl.constexpr):
    cos = tl.load(angles + tl.program_id(0) * 2 * HALF + tl.arange(0, HALF))[None, :]
    sin = tl.load(angles + tl.program_id(0) * 2 * HALF + HALF + tl.arange(0, HALF))[None, :]
    rows = (tl.program_id(0) * HEADS + tl.arange(0, HEADS))[:, None] * 2 * HALF
    if FORM == "plain":
        tile = tl.load(x + rows + tl.arange(0, 2 * HALF))
        low, high = tile[:, :HALF], tile[:, HALF:]
        tile[:, :HALF], tile[:, HALF:] = low * cos - high * sin, high * cos + low * sin
        tl.store(out + rows + tl.arange(0, 2 * HALF), tile)
    else:
        places = rows + tl.arange(0, HALF)[None, :]
        low, high = tl.load(x + places), tl.load(x + places + HALF)
        tl.store(out + places, low * cos - high * sin)
        tl.store(out + places + HALF, high * cos + low * sin)


def random(*shape):
    return torch.randn(shape, dtype=torch.float16, device="cuda")


def race(name, forms, configs, launch, out, expected):
    times = {}
    for form, config in itertools.product(forms if IS_TILEC else forms[1:], configs):
        try:
            out.zero_()
            launch(form, *config)
        except (OutOfResources, PTXASError):
            continue
        torch.testing.assert_close(out.float(), expected.float(), rtol=2e-2, atol=2e-2)
        time = 1e3 * triton.testing.do_bench(
            lambda form=form, config=config: launch(form, *config), 2, 15, return_mode="median"
        )
        times[form] = min(times.get(form, (time, config)), (time, config))
    print(
        f"{name:16}", *(f"{form} {time:.1f} {config}" for form, (time, config) in times.items()), sep="  ", flush=True
    )


def race_attention(width):
    q, k, v, out = random(4, 32, 4096, width)

    def launch(form, queries, keys, num_warps, num_stages):
        options = {"num_warps": num_warps, "num_stages": num_stages}
        if form == "plain":
            return attention(q, k, v, out, (queries, keys), **options)
        return padded_attention[(4096 // queries, 32)](q, k, v, out, width**-0.5, 4096, width, queries, keys, **options)

    configs = [
        (128, 128, 8, 3),
        (128, 128, 8, 2),
        (128, 64, 8, 3),
        (128, 64, 8, 2),
        (128, 64, 8, 4),
        (256, 64, 16, 3),
        (256, 64, 8, 3),
    ]
    expected = torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]
    race(f"attention {width}", ["plain", "padded"], configs, launch, out, expected)


def race_norm(width):
    (x, out), weight = random(2, 8192, width), random(width)

    def launch(form, num_warps):
        norm[(8192,)](x, weight, out, width, form, num_warps=num_warps)

    expected = torch.nn.functional.rms_norm(x.float(), [width], weight.float(), 1e-6)
    race(f"norm {width}", ["plain", "padded"], [(4,), (8,), (16,)], launch, out, expected)


def race_gated(half=128):
    x, w, out = random(4096, 4096), random(8192, 4096) / 64, random(4096, 4096)

    def launch(form, num_stages):
        gated[(32, 4096 // half)](x, w, out, 4096, 4096, half, form, num_warps=8, num_stages=num_stages)

    gate, value = (x.float() @ w.float().T).view(4096, -1, 2, half).unbind(2)
    expected = (torch.nn.functional.silu(gate) * value).flatten(1)
    race("gated matmul", ["plain", "split", "two dots"], [(3,), (4,)], launch, out, expected)


def race_rotary():
    (x, out), angles = random(2, 16384, 32, 128), random(16384, 128)

    def launch(form, num_warps):
        rotary[(16384,)](x, angles, out, 32, 64, form, num_warps=num_warps)

    (low, high), (cos, sin) = x.chunk(2, -1), angles[:, None].chunk(2, -1)
    expected = torch.cat([low * cos - high * sin, high * cos + low * sin], -1)
    race("rotary", ["plain", "two loads"], [(4,), (8,)], launch, out, expected)


if __name__ == "__main__":
    for width in (5120, 7168):
        race_norm(width)
    race_gated()
    race_rotary()
    for width in (80, 96, 192):
        race_attention(width)
