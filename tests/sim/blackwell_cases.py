"""As triton_cases.py, for the tensor cores of sm_100 and sm_120."""

import itertools

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor
from triton_cases import BF16, E4M3, E5M2, F16, F32, I8, attention, descriptor_matmul, main, matmul, whole_numbers

FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


@triton.jit
def scaled_kernel(
    a,
    a_scales,
    b,
    b_scales,
    c,
    K,
    A: tl.constexpr,
    B: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    GROUP: tl.constexpr,
):
    """Both operands are stored with K innermost."""
    m, n = tl.arange(0, BM)[:, None], tl.arange(0, BN)[:, None]
    PACK: tl.constexpr = 2 if A == "e2m1" else 1
    packed, groups = tl.arange(0, BK // PACK)[None, :], tl.arange(0, BK // GROUP)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        left = tl.load(a + m * (K // PACK) + tl.multiple_of(k // PACK, 16) + packed)
        right = tl.load(b + n * (K // PACK) + tl.multiple_of(k // PACK, 16) + packed)
        left_scales = tl.load(a_scales + m * (K // GROUP) + k // GROUP + groups)
        right_scales = tl.load(b_scales + n * (K // GROUP) + k // GROUP + groups)
        total = tl.dot_scaled(left, left_scales, A, right.T, right_scales, B, total)
    tl.store(c + m * BN + n.T, total)


def scaled_operand(rows, depth, number_format, group):
    """The codes, their scales, and the values that they stand for."""
    if number_format == "e2m1":
        codes = torch.randint(0, 16, (rows, depth), dtype=torch.uint8)
        values, codes = FP4[codes.long()], codes[:, ::2] | codes[:, 1::2] << 4
    else:
        codes = whole_numbers(rows, depth, dtype=E4M3 if number_format == "e4m3" else E5M2)
        values = codes.float()
    steps = torch.randint(-1, 3, (rows, depth // group))
    scales = (steps + 2).to(E4M3) if group == 16 else (steps + 127).to(torch.uint8)
    return codes, scales, values * (steps + 2 if group == 16 else 2.0**steps).repeat_interleave(group, 1)


def scaled_matmul(formats, group, m, n, k, warps=4):
    *a, left = scaled_operand(m, 3 * k, formats[0], group)
    *b, right = scaled_operand(n, 3 * k, formats[1], group)
    c = torch.empty(m, n)
    kernel = scaled_kernel[(1,)](*a, *b, c, 3 * k, *formats, m, n, k, group, num_warps=warps)
    assert torch.equal(c, left @ right.T)
    return kernel


@triton.jit
def rows_kernel(source, target, sources, targets, column, COUNT: tl.constexpr):
    at = tl.arange(0, COUNT)
    target.scatter(source.gather(tl.load(sources + at), column) + 1, tl.load(targets + at), column)


def moved_rows(dtype, count, width):
    """Between views with offsets, from rows and columns that are partly outside."""
    whole, result = whole_numbers(2, 80, 32 + 2 * width, dtype=dtype)
    expected, inside = result.clone(), (slice(3, 73), slice(16, 32 + width - 8))
    sources, targets = torch.randint(-2, 75, (count,)).int(), torch.randperm(75)[:count].int()
    views = [TensorDescriptor.from_tensor(each[inside], [1, width]) for each in (whole, result)]
    kernel = rows_kernel[(1,)](*views, sources, targets, 16, count)
    for source, target in zip(sources, targets, strict=True):
        if target < 70:
            expected[inside][target, 16:] = (whole[inside][source, 16:] if 0 <= source < 70 else 0) + 1
    assert torch.equal(result, expected)
    return kernel


HAS_INT8 = not triton.__version__.startswith("3.6.")
"""That release multiplies int8 with mma.sync."""
SIDES = [(128, 128, 64), (128, 32, 16), (128, 16, 32), (256, 64, 64), (128, 256, 32), (128, 64, 64)]
SCALED = [
    (("e4m3", "e4m3"), 32),
    (("e5m2", "e4m3"), 32),
    (("e4m3", "e5m2"), 32),
    (("e5m2", "e5m2"), 32),
    (("e2m1", "e2m1"), 32),
    (("e2m1", "e2m1"), 16),
]

CASES = [
    *(
        (100, "kind::f16", matmul, (F16, BF16)[index % 2], order, *sides, F32, 8 if sides[1] == 256 else 4)
        for index, sides in enumerate(SIDES)
        for order in ("rr", "rc", "cr", "cc")
    ),
    *((100, "kind::f16", matmul, F16, order, 64, n, 64) for order, n in [("rr", 64), ("cc", 128), ("rc", 16)]),
    *(
        (100, "kind::tf32", matmul, F32, "rc", 128, n, k)
        for n, k in [(128, 32), (32, 16), (64, 16), (16, 64), (256, 32)]
    ),
    *(
        (100, "kind::f8f6f4", matmul, dtype, "rc", 128, n, k)
        for dtype, (n, k) in itertools.product((E4M3, E5M2), [(128, 128), (32, 64), (64, 32), (16, 32), (256, 64)])
    ),
    *(
        (100, "kind::i8", matmul, I8, "rc", 128, n, k, torch.int32)
        for n, k in [(128, 128), (32, 64), (64, 32), (16, 32), (256, 64)]
        if HAS_INT8
    ),
    (100, "ld.sync.aligned.32x32b.x8", matmul, F16, "rr", 128, 16, 32, F32, 8),
    (100, "tcgen05.mma", descriptor_matmul, 128, 128, 64, True),
    (100, "tcgen05.mma", descriptor_matmul, 128, 64, 32, False),
    *((100, "(?s)gather4.*scatter4", moved_rows, F16, 32, width) for width in (16, 32, 64, 128)),
    (100, "(?s)gather4.*scatter4", moved_rows, F32, 8, 32),
    (100, "tcgen05.st", attention, F16, 64, 128, 4),
    (100, "tcgen05.st", attention, BF16, 128, 128, 8),
    *((100, "block_scale", scaled_matmul, *kind, 128, n, k) for kind in SCALED for n, k in [(128, 256), (256, 128)]),
    *((120, "block_scale", scaled_matmul, *kind, *sides) for kind in SCALED for sides in [(64, 32, 128), (32, 64, 64)]),
]

REMOVALS = [
    (0, r"@%p\d+ tcgen05\.commit", "deadlock"),
    (0, r"(@!complete bra|mbarrier\.try_wait)", "missing wait"),
    (0, r"tcgen05\.wait::ld", "tcgen05.wait::ld"),
    (0, r"tcgen05\.wait::st", "tcgen05.wait::st"),
    (0, r"@%p\d+ tcgen05\.dealloc", "without freeing"),
]

if __name__ == "__main__":
    main(CASES, REMOVALS)
