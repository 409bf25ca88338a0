"""The part of the library that is written in the tile language.

This file is embedded in the front end and never imported. Every function here is a jit function, and one whose name
has no leading underscore is a member of `tl`.
"""

import tilec.language as tl


def softmax(x, dim=None, keep_dims=False, ieee_rounding=False):
    axis: tl.constexpr = 0 if dim is None else dim
    weights = tl.exp(x - tl.max(x, axis, keep_dims=True))
    return tl.fdiv(weights, tl.sum(weights, axis, keep_dims=True), ieee_rounding)


def swizzle2d(i, j, size_i, size_j, size_g):
    position = i * size_j + j
    first_row = position // (size_g * size_j) * size_g
    rows = tl.minimum(size_i - first_row, size_g)
    within = position % (size_g * size_j)
    return first_row + within % rows, within // rows


def expect_zero(x, mask):
    tl.device_assert(x == 0, "expect_zero was given a value that is not zero", mask)
    return x


def _round_to_tf32(x):
    """To the nearest, and ties to even."""
    bits = x.to(tl.uint32, bitcast=True)
    rounded = tl.add(bits, 0xFFF + (bits >> 13 & 1), sanitize_overflow=False) >> 13 << 13
    return tl.where(x == x, rounded.to(tl.float32, bitcast=True), x)


def _shared_clock():
    """Each thread reads the clock for itself, and a branch needs one time that all agree on."""
    threads = tl.zeros((tl.extra.cuda.num_threads(),), tl.int64)
    return tl.max(tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l,l", [threads], tl.int64, False, 1))


def atomic_poll(pointer, expected_value, sem=None, scope=None, timeout_ns=None):
    tl.static_assert(pointer.dtype.element_ty.is_int(), f"atomic_poll takes integers, not {pointer.dtype.element_ty}")
    expected = tl.cast(expected_value, pointer.dtype.element_ty)
    seen = tl.full(pointer.shape, False, tl.int1)
    if timeout_ns is None:
        while (tl.min(seen) if pointer.shape else seen) == 0:
            seen |= tl.atomic_load(pointer, None, sem, scope) == expected
    else:
        start = _shared_clock()
        goes_on = tl.full((), True, tl.int1)
        while goes_on:
            seen |= tl.atomic_load(pointer, None, sem, scope) == expected
            is_in_time = (_shared_clock() - start).to(tl.uint64) < tl.cast(timeout_ns, tl.uint64)
            goes_on = ((tl.min(seen) if pointer.shape else seen) == 0) & is_in_time
    return seen


# Sorting. The networks work on a matrix, one sequence in each row.


def _exchange(rows, distance, descends):
    """Orders each element with the one whose index differs in the bit `distance`."""
    width: tl.constexpr = rows.shape[1]
    bits = rows.to(tl.get_int_dtype(rows.dtype.primitive_bitwidth, True), bitcast=True)
    pairs = tl.reshape(bits, (rows.shape[0], width // (2 * distance), 2, distance))
    partners = tl.reshape(pairs ^ tl.xor_sum(pairs, 2, keep_dims=True), rows.shape).to(rows.dtype, bitcast=True)
    wants_larger = ((tl.arange(0, width) & distance) != 0) ^ descends
    return tl.where((rows > partners) != wants_larger, partners, rows)


def _merge(rows, run, descending):
    """Sorts each bitonic run of this length: the whole row as asked, and shorter runs up and down in turn."""
    descends: tl.constexpr = bool(descending) if run == rows.shape[1] else (tl.arange(0, rows.shape[1]) & run) != 0
    for level in tl.static_range(tl._log2(run) - 1, -1, -1):
        rows = _exchange(rows, 1 << level, descends)
    return rows


def _swap_with_last(x, dim):
    last: tl.constexpr = len(x.shape) - 1
    tl.static_assert(dim is None or -last - 1 <= dim <= last, f"invalid axis {dim} for a tile of rank {last + 1}")
    axis: tl.constexpr = last if dim is None else dim % (last + 1)
    return tl.permute(x, [last if i == axis else axis if i == last else i for i in range(last + 1)])


def _as_rows(x):
    return tl.reshape(x, (x.numel // x.shape[-1], x.shape[-1]))


def topk(x, k, dim=None, descending=True):
    x = _swap_with_last(x, dim)
    tl.static_assert(0 < k <= x.shape[-1], f"k must be from 1 to {x.shape[-1]}, not {k}")
    width: tl.constexpr = 1 << tl._log2(2 * x.shape[-1] - 1)
    if width != x.shape[-1]:
        # Copies of each row's worst element sort to its end.
        worst = tl.min(x, -1, keep_dims=True) if descending else tl.max(x, -1, keep_dims=True)
        x = tl.cat(x, tl.broadcast_to(worst.to(x.dtype), (*x.shape[:-1], width - x.shape[-1])), dim=-1)
    return _swap_with_last(_best(x, 1 << tl._log2(2 * k - 1), descending)[..., :k], dim)


def _best(x, k, descending):
    rows = _as_rows(x)
    for level in tl.static_range(1, tl._log2(k) + 1):
        rows = _merge(rows, 1 << level, descending)
    for _ in tl.static_range(tl._log2(x.shape[-1] // k)):
        # Of a rising run and the falling one beside it, the better of each two elements form a bitonic run.
        runs = tl.reshape(rows, (rows.shape[0], rows.shape[1] // (2 * k), 2, k))
        best = tl.max(runs, 2) if descending else tl.min(runs, 2)
        rows = _merge(tl.reshape(best, (rows.shape[0], rows.shape[1] // 2)), k, descending)
    return tl.reshape(rows, (*x.shape[:-1], k))


def sort(x, dim=None, descending=False):
    return topk(x, _swap_with_last(x, dim).shape[-1], dim, descending)


def bitonic_merge(x, dim=None, descending=False):
    x = _swap_with_last(x, dim)
    if x.shape[-1] & (x.shape[-1] - 1):
        return _swap_with_last(sort(x, None, descending), dim)
    return _swap_with_last(tl.reshape(_merge(_as_rows(x), x.shape[-1], descending), x.shape), dim)


# Random numbers: the Philox generator of Salmon, Moraes, Dror and Shaw.


def philox_impl(c0, c1, c2, c3, k0, k1, n_rounds=10):
    tl.static_assert(c0.dtype in (tl.uint32, tl.uint64), f"Philox needs uint32 or uint64 counters, not {c0.dtype}")
    wide: tl.constexpr = c0.dtype == tl.uint64
    multiplier0 = tl.full((), 0xD2E7470EE14C6C93 if wide else 0xD2511F53, c0.dtype)
    multiplier2 = tl.full((), 0xCA5A826395121157 if wide else 0xCD9E8D57, c0.dtype)
    for _ in tl.static_range(n_rounds):
        c0, c1, c2, c3 = (
            tl.umulhi(multiplier2, c2) ^ c1 ^ k0,
            tl.mul(multiplier2, c2, sanitize_overflow=False),
            tl.umulhi(multiplier0, c0) ^ c3 ^ k1,
            tl.mul(multiplier0, c0, sanitize_overflow=False),
        )
        k0 = tl.add(k0, 0x9E3779B97F4A7C15 if wide else 0x9E3779B9, sanitize_overflow=False)
        k1 = tl.add(k1, 0xBB67AE8584CAA73B if wide else 0xBB67AE85, sanitize_overflow=False)
    return c0, c1, c2, c3


def philox(seed, c0, c1, c2, c3, n_rounds=10):
    tl.static_assert(seed.dtype.is_int(), f"a seed must be an integer, not {seed.dtype}")
    key = seed.to(tl.uint64)
    word = tl.get_int_dtype(c0.dtype.primitive_bitwidth, False)
    counters = [counter.to(word, bitcast=True) for counter in (c0, c1, c2, c3)]
    return philox_impl(
        *counters, key.to(word), (key >> 32).to(word) if word == tl.uint32 else tl.zeros((), word), n_rounds
    )


def randint4x(seed, offset, n_rounds=10):
    zero = tl.zeros(offset.shape, tl.uint32)
    high = (offset >> 32).to(tl.uint32) if offset.dtype.primitive_bitwidth > 32 else zero
    return philox(seed, offset.to(tl.uint32), high, zero, zero, n_rounds)


def randint(seed, offset, n_rounds=10):
    return randint4x(seed, offset, n_rounds)[0]


def uint_to_uniform_float(x):
    bits: tl.constexpr = x.dtype.primitive_bitwidth
    tl.static_assert(x.dtype.is_int() and bits >= 32, f"expected integers of 32 or 64 bits, not {x.dtype}")
    signed = x.to(tl.get_int_dtype(bits, True), bitcast=True)
    # The largest scales that keep the result below 1.
    return (signed ^ (signed >> (bits - 1))) * (4.6566127342e-10 if bits == 32 else 1.0842020432385337e-19)


def rand(seed, offset, n_rounds=10):
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


def rand4x(seed, offsets, n_rounds=10):
    return [uint_to_uniform_float(word) for word in randint4x(seed, offsets, n_rounds)]


def pair_uniform_to_normal(u1, u2):
    """The Box-Muller transform."""
    radius = tl.sqrt(-2.0 * tl.log(tl.maximum(1e-7, u1)))
    angle = 6.283185307179586 * u2
    return radius * tl.cos(angle), radius * tl.sin(angle)


def randn(seed, offset, n_rounds=10):
    return pair_uniform_to_normal(*rand4x(seed, offset, n_rounds)[:2])[0]


def randn4x(seed, offset, n_rounds=10):
    uniform = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(*uniform[:2]) + pair_uniform_to_normal(*uniform[2:])


# Block-scaled products, as an ordinary product of operands that have been widened and scaled.


def _e2m1_to_fp16(nibbles):
    # In these bits an fp16 has the same value, over 2 ** 14.
    bits = nibbles.to(tl.uint16)
    return ((bits & 8) << 12 | (bits & 7) << 9).to(tl.float16, bitcast=True) * 16384.0


def _unpack(x, number_format, packs_last_axis):
    if number_format == "e2m1":
        tl.static_assert(x.dtype == tl.uint8, f"e2m1 values must be packed in uint8, not {x.dtype}")
        x = x if packs_last_axis else tl.trans(x)
        x = tl.interleave(_e2m1_to_fp16(x), _e2m1_to_fp16(x >> 4))
        return x if packs_last_axis else tl.trans(x)
    dtype = {"e4m3": tl.float8e4nv, "e5m2": tl.float8e5, "bf16": tl.bfloat16, "fp16": tl.float16}.get(number_format)
    tl.static_assert(dtype is not None, f"the format must be e2m1, e4m3, e5m2, bf16 or fp16, not {number_format!r}")
    tl.static_assert(x.dtype == dtype or x.dtype.is_int_unsigned(), f"{x.dtype} cannot hold {number_format} values")
    return x.to(dtype, bitcast=True)


def _scale(x, scale, dtype, fast_math):
    """Scales each group of elements along the last axis."""
    if scale is None:
        return x.to(dtype)
    groups: tl.constexpr = scale.shape[-1]
    tl.static_assert(
        scale.shape[:-1] == x.shape[:-1] and x.shape[-1] in (16 * groups, 32 * groups),
        f"scales of shape {scale.shape} do not give one for each 16 or 32 of {x.shape} values",
    )
    if scale.dtype.is_int():
        exponent = scale.to(tl.uint8, bitcast=True).to(tl.uint32)
        factor = (exponent << 23).to(tl.float32, bitcast=True)
        if not fast_math:
            factor = tl.where(exponent == 0xFF, float("nan"), factor)
    else:
        factor = scale
    grouped = tl.reshape(x.to(dtype), (*scale.shape, x.shape[-1] // groups))
    return tl.reshape(grouped * tl.expand_dims(factor.to(dtype), -1), x.shape)


def _suit_tensor_cores(a, scales, number_format, other_scales, other_format):
    """Whether these are MXFP8, MXFP4 or NVFP4 matrices."""
    if scales is None or other_scales is None or len(a.shape) != 2:
        return False
    if scales.dtype != other_scales.dtype or scales.shape[1] != other_scales.shape[1]:
        return False
    if a.shape[1] == 16 * scales.shape[1]:
        return number_format == "e2m1" and other_format == "e2m1" and scales.dtype == tl.float8e4nv
    return (
        scales.dtype.is_int() and number_format in ("e2m1", "e4m3", "e5m2") and other_format in ("e2m1", "e4m3", "e5m2")
    )


def _narrow_operand(x, number_format, other_format):
    """With K last. Beside fp8, fp4 becomes that type; either holds each of its values."""
    if number_format != "e2m1":
        return _unpack(x, number_format, True)
    if other_format == "e2m1":
        return x
    return _unpack(x, number_format, True).to(tl.float8e4nv if other_format == "e4m3" else tl.float8e5)


def dot_scaled(
    lhs,
    lhs_scale,
    lhs_format,
    rhs,
    rhs_scale,
    rhs_format,
    acc=None,
    fast_math=False,
    lhs_k_pack=True,
    rhs_k_pack=True,
    out_dtype=tl.float32,
):
    tl.static_assert(out_dtype == tl.float32, f"tl.dot_scaled gives fp32, not {out_dtype}")
    dtype = tl.float16 if "fp16" in (lhs_format, rhs_format) else tl.bfloat16
    a = _scale(_unpack(lhs, lhs_format, lhs_k_pack), lhs_scale, dtype, fast_math)
    b = _scale(_unpack(tl.trans(rhs), rhs_format, rhs_k_pack), rhs_scale, dtype, fast_math)
    if lhs_k_pack and rhs_k_pack and _suit_tensor_cores(a, lhs_scale, lhs_format, rhs_scale, rhs_format):
        left = _narrow_operand(lhs, lhs_format, rhs_format)
        right = tl.trans(_narrow_operand(tl.trans(rhs), rhs_format, lhs_format))
        return tl._hint_scales(tl.dot(a, tl.trans(b), acc), left, right, lhs_scale, rhs_scale)
    return tl.dot(a, tl.trans(b), acc)


# The methods of the descriptors in tilec.tma.


def _load_im2col(desc, offsets, taps):
    spatial: tl.constexpr = len(desc.kernel_size)
    tl.static_assert(len(offsets) == 2, f"an im2col load takes [pixel, channel], not {len(offsets)} offsets")
    tl.static_assert(len(taps) == spatial, f"this im2col load takes {spatial} taps, not {len(taps)}")
    aligned: tl.constexpr = 16 // desc.base.dtype.element_ty.itemsize
    strides = [tl.multiple_of(stride.to(tl.int64), aligned) for stride in desc.strides[:-1]]
    rest = offsets[0] + tl.arange(0, desc.block_shape[0])
    inside = rest >= 0
    rows = tl.zeros(rest.shape, tl.int64)
    for axis in tl.static_range(spatial - 1, -1, -1):
        tap: tl.constexpr = taps[axis]
        if isinstance(tap, int):
            tl.static_assert(0 <= tap < desc.kernel_size[axis], f"tap {tap} is outside a kernel of {desc.kernel_size}")
        tl.device_assert(0 <= tap < desc.kernel_size[axis], "an im2col tap is outside the kernel")
        extent: tl.constexpr = desc.output_shape[axis + 1]
        position = rest % extent * desc.stride[axis] - desc.padding[axis] + tap * desc.dilation[axis]
        inside &= 0 <= position < desc.shape[axis + 1]
        rows += position * strides[axis + 1]
        rest //= extent
    inside &= rest < desc.shape[0]
    channels = offsets[1] + tl.arange(0, desc.block_shape[1])
    pointers = tl._hint_im2col(
        desc.base + (rows + rest * strides[0])[:, None] + channels[None, :],
        desc.base,
        desc.shape,
        desc.strides,
        (*offsets, *taps),
        desc.kernel_size + desc.stride + desc.dilation + desc.padding,
    )
    return tl.load(pointers, inside[:, None] & (0 <= channels < desc.shape[-1])[None, :], 0.0)


def _fp4_byte_offsets(offsets):
    if isinstance(offsets[-1], int):
        tl.static_assert(
            offsets[-1] % 2 == 0, f"an FP4 offset must be a whole number of bytes, not {offsets[-1]} values"
        )
    tl.device_assert(offsets[-1] % 2 == 0, "an FP4 offset must be a whole number of bytes")
    return (*offsets[:-1], offsets[-1] >> 1)


def _load_fp4(desc, offsets):
    packed = desc.bytes.load(_fp4_byte_offsets(offsets))
    return tl.interleave(packed & 15, packed >> 4) if desc.unpack else packed


def _store_fp4(desc, offsets, value):
    if desc.unpack:
        low, high = tl.split(tl.reshape(value.to(tl.uint8), (*value.shape[:-1], value.shape[-1] // 2, 2)))
        value = low & 15 | high << 4
    desc.bytes.store(_fp4_byte_offsets(offsets), value)
