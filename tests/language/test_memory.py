"""Loads, stores and atomics through pointers."""

import numpy as np
import pytest
from language.kernels import assert_matches, float8e5, kernel, random

import tilec
import tilec.language as tl


@pytest.mark.parametrize("dtype", ["bool", "int8", float8e5, "float16", "bfloat16", "float32", "int64"], ids=str)
@pytest.mark.parametrize(
    ("size", "block", "start", "num_warps"), [(1024, 512, 0, 1), (1000, 256, 0, 4), (48, 32, 1, 4), (1, 1, 3, 2)]
)
def test_masked_copy_touches_nothing_else(device, dtype, size, block, start, num_warps):
    body = """
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at, at < size), at < size)
        tl.store(zeroed + at, tl.load(x + at, at < size))
        tl.store(filled + at, tl.load(x + at, at < size, other=1))
    """
    x, padded = device.array(random((size + start,), dtype, 0, 7))[start:], tilec.cdiv(size, block) * block
    out, zeroed, filled = (device.full(padded + start, 0 if dtype == "bool" else 6, dtype)[start:] for _ in range(3))
    rests = out[size:].copy(), np.zeros(padded - size, dtype), np.ones(padded - size, dtype)
    copy = kernel("x, out, zeroed, filled, size, BLOCK: tl.constexpr", body)
    copy[(padded // block,)](x, out, zeroed, filled, size, block, num_warps=num_warps)
    for actual, rest in zip((out, zeroed, filled), rests, strict=True):
        assert_matches(actual, np.concatenate([x, rest]))


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "int64"])
@pytest.mark.parametrize(("index_type", "num_warps"), [("int32", 1), ("int64", 4), ("uint32", 16)])
def test_a_mask_may_end_at_any_element_of_a_vector(device, dtype, index_type, num_warps):
    body = f"""
        rows, columns = tl.arange(0, 4)[:, None], tl.arange(0, 32).to(tl.{index_type})
        at, size = rows * 32 + columns, tl.load(sizes + tl.program_id(0))
        tile = tl.load(x + at, (columns < size) & (rows < 3) & (columns < 30), tl.load(others + at))
        tl.store(out + tl.program_id(0) * 128 + at, tile, columns < size + 3)
    """
    sizes = np.array([*range(34), *([] if index_type == "uint32" else [-1, -40]), 2**31 - 9], index_type)
    x, others, before = (random(shape, dtype, seed=seed) for seed, shape in enumerate([(4, 32)] * 2 + [(36, 4, 32)]))
    before = np.resize(before, (len(sizes), 4, 32))
    out = device.array(before.copy())
    kernel("x, others, out, sizes", body)[(len(sizes),)](
        device.array(x), device.array(others), out, device.array(sizes), num_warps=num_warps
    )
    rows, columns, size = np.arange(4)[:, None], np.arange(32), sizes.astype("int64")[:, None, None]
    loaded = np.where((columns < size) & (rows < 3) & (columns < 30), x, others)
    assert_matches(out, np.where(columns < size + 3, loaded, before))


@pytest.mark.parametrize("dtype", ["int8", "float16"])
@pytest.mark.parametrize("size", [1, 3, 4])
def test_a_mask_ends_in_each_row_of_a_vector_that_spans_several(device, dtype, size):
    body = """
        columns = tl.arange(0, 4)[None, :]
        at = tl.arange(0, 512)[:, None] * 4 + columns
        tl.store(out + at, tl.load(x + at, columns < size, 7))
        tl.store(out + 2048 + at, tl.load(x + at), columns < size)
    """
    x, out = random((512, 4), dtype, 1, 6), device.zeros((2, 512, 4), dtype)
    kernel("x, out, size", body)[(1,)](device.array(x), out, size)
    assert_matches(out, np.stack([np.where(np.arange(4) < size, x, other) for other in (7, 0)]).astype(dtype))


FALSE_PROMISES = {
    "pointers": "tl.load(tl.multiple_of(x + first + rows * 64 + columns, (1, 16)), columns < width, 0.0)",
    "offset": "tl.load(x + tl.multiple_of(first, 16) + rows * 64 + columns, columns < width, 0.0)",
    "block": """tl.load(
        tl.make_block_ptr(x + tl.multiple_of(first, 16), (64, width), (64, 1), (0, 0), (64, 64), (1, 0)),
        boundary_check=(1,), padding_option="zero")""",
}


@pytest.mark.parametrize("width", [50, 51])
@pytest.mark.parametrize("promise", FALSE_PROMISES)
@pytest.mark.parametrize("use", ["tile.to(tl.float32)", "tl.dot(tile, (rows == columns).to(tl.float16))"])
def test_a_false_promise_is_harmless_where_a_ragged_mask_makes_it_so_in_triton(device, width, promise, use):
    body = f"""
    rows, columns, total = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :], tl.zeros((64, 64), tl.float32)
    for i in range(4):
        first = i * width
        tile = {FALSE_PROMISES[promise]}
        total += {use}
    tl.store(out + rows * 64 + columns, total)
    """
    x, out = (np.arange(68 * 64) % 251).astype("float16"), device.empty((64, 64), "float32")
    kernel("x, out, width: tl.constexpr", body)[(1,)](device.array(x), out, width)
    expected = sum(x[i * width :][: 64 * 64].reshape(64, 64).astype("float32") for i in range(4))
    assert_matches(out, expected * (np.arange(64) < width))


@pytest.mark.parametrize("strides", [(48, 1), (1, 32), (96, 2), (0, 1), (-48, 1)])
def test_strided_tiles(device, strides):
    body = """
        rows, columns = tl.arange(0, 32)[:, None], tl.arange(0, 64)
        inside = (rows < 20) & (columns < 48)
        tile = tl.load(x + first + rows * row_stride + columns * column_stride, inside, -1)
        tl.store(out + rows * 64 + columns, tile)
    """
    x, out = device.array(np.arange(4096, dtype="float32")), device.empty((32, 64))
    kernel("x, out, first, row_stride, column_stride", body)[(1,)](x, out, 1024, *strides)
    rows, columns = np.ogrid[:32, :64]
    assert_matches(out, np.where((rows < 20) & (columns < 48), 1024 + rows * strides[0] + columns * strides[1], -1.0))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint32", "int64"])
def test_offsets_extend_by_their_own_sign(device, dtype):
    body = """
        lanes = tl.arange(0, 64)
        step = tl.load(steps + lanes)
        tl.store(out + lanes, tl.load(x + 256 + step))
        tl.store(out + 64 + lanes, tl.load(x + 256 - step))
    """
    steps, out = random((64,), dtype, *((0, 255) if dtype[0] == "u" else (-128, 127))), device.empty((2, 64), "int32")
    kernel("x, steps, out", body)[(1,)](device.array(np.arange(512, dtype="int32")), device.array(steps), out)
    assert_matches(out, 256 + steps.astype(int) * [[1], [-1]])


def test_grid_scalars_and_hints(device):
    body = """
        program = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
        first = tl.load(starts + program, program != 5, 0, cache_modifier=".cg", eviction_policy="evict_last")
        tl.multiple_of(first, 16)
        tl.assume(first >= 0)
        at = tl.max_contiguous(tl.multiple_of(first + tl.arange(0, 16), 16), 16)
        tl.store(out + program * 16 + tl.arange(0, 16), tl.load(x + at, volatile=True), cache_modifier=".cs")
    """
    x, rows, out = random((8, 16)), random((24,), "int32", 0, 7), device.empty((24, 16))
    kernel("x, starts, out", body)[2, 3, 4](device.array(x), device.array(rows * 16), out)
    assert_matches(out, x[np.where(np.arange(24) == 5, 0, rows)])


def test_pointers_are_values(device):
    body = """
        lanes = tl.arange(0, 8)
        row = tl.load(table + 1).to(tl.pointer_type(tl.float32))
        chosen = tl.where(lanes % 2 == 0, row, tl.load(table.to(tl.pointer_type(row.dtype))))
        if row:
            tl.store(out + lanes, tl.load(chosen + lanes))
        tl.store(out.to(tl.pointer_type(tl.int32)) + 8, 0x3F800000, mask=row != out)
    """
    a, b, out = device.array(random((8,))), device.array(random((8,), seed=1)), device.empty(9)
    kernel("table, out", body)[(1,)](device.array([device.address(a), device.address(b)], "int64"), out)
    assert_matches(out, np.append(np.where(np.arange(8) % 2, a, b), 1))


@pytest.mark.parametrize(("size", "num_warps"), [(32, 8), (4, 4), (16, 1)])
def test_a_barrier_orders_a_programs_own_accesses(device, size, num_warps):
    body = """
        rows, columns = tl.arange(0, N)[:, None], tl.arange(0, N)[None, :]
        for _ in range(3):
            tile = tl.load(x + (N - 1 - columns) * N + rows) + tl.load(x + N * N - 1)
            tl.debug_barrier()
            tl.store(x + rows * N + columns, tile)
            tl.debug_barrier()
    """
    expected = random((size, size), "int32", -99, 99)
    x = device.array(expected)
    kernel("x, N: tl.constexpr", body)[(1,)](x, size, num_warps=num_warps)
    for _ in range(3):
        expected = expected[::-1].T + expected[-1, -1]
    assert_matches(x, expected)


ATOMICS = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
ATOMIC_CASES = [(name, dtype) for name in ATOMICS for dtype in ("int32", "uint32", "int64", "uint64")]
ATOMIC_CASES += [(name, dtype) for name in ("add", "max", "min") for dtype in ("float32", "float64")]
ATOMIC_CASES += [("add", "float16"), ("add", "bfloat16")]


@pytest.mark.parametrize(("name", "dtype"), ATOMIC_CASES)
def test_atomics_combine_across_programs(device, name, dtype):
    body = f"""
        lanes = tl.arange(0, 256)
        values = tl.load(x + tl.program_id(0) * 256 + lanes)
        tl.atomic_{name}(dense + lanes, values, lanes < 250, sem="relaxed")
        tl.atomic_{name}(shared + lanes % 16, values)
    """
    bounds = (-2, 2) if "float" in dtype else ()
    x, initial = random((3, 256), dtype, *bounds), random((256,), dtype, *bounds, seed=1)
    dense, shared = device.array(initial), device.array(initial[:16])
    kernel("x, dense, shared", body)[(3,)](device.array(x), dense, shared, num_warps=2)
    combine = ATOMICS[name].reduce
    assert_matches(dense, np.where(np.arange(256) < 250, combine([*x, initial], dtype=x.dtype), initial))
    assert_matches(shared, combine([*x.reshape(-1, 16), initial[:16]], dtype=x.dtype))


@pytest.mark.parametrize("dtype", ["int32", "float32", "float64", "uint64"])
@pytest.mark.parametrize(("size", "num_warps"), [(2, 4), (256, 2)])
def test_atomics_return_the_old_values(device, dtype, size, num_warps):
    body = """
        lanes = tl.arange(0, N)
        new = tl.load(values + lanes)
        tl.store(old + lanes, tl.atomic_max(x + lanes, new, scope="cta"))
        tl.store(old + N + lanes, tl.atomic_cas(x + lanes, new, new + 1, sem="acquire"))
        tl.store(old + 2 * N + lanes, tl.atomic_xchg(x + lanes, 7, scope="sys"))
    """
    first, new = random((size,), dtype), random((size,), dtype, seed=1)
    x, old = device.array(first), device.empty((3, size), dtype)
    kernel("x, values, old, N: tl.constexpr", body)[(1,)](x, device.array(new), old, size, num_warps=num_warps)
    assert_matches(old, np.stack([first, np.maximum(first, new), np.where(new >= first, new + 1, first)]))
    assert (x == 7).all()


@pytest.mark.parametrize("num_warps", [1, 8])
@pytest.mark.parametrize("lanes", ["0", "tl.arange(0, 1)"])
def test_a_small_atomic_runs_once_and_every_element_sees_it(device, lanes, num_warps):
    body = f"""
        ticket = tl.atomic_add(counter + {lanes}, 1)
        tl.store(rows + ticket * 512 + tl.arange(0, 512), tl.program_id(0))
    """
    counter, rows = device.zeros(1, "int32"), device.full((6, 512), -1, "int32")
    kernel("counter, rows", body)[(6,)](counter, rows, num_warps=num_warps)
    assert counter[0] == 6
    assert_matches(np.sort(rows, 0), np.broadcast_to(np.arange(6)[:, None], rows.shape))


def test_a_spin_lock_excludes(device):
    @tilec.jit
    def add_under_lock(lock, totals):
        lanes = tl.arange(0, 128)
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(totals + lanes, tl.load(totals + lanes, volatile=True) + lanes)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)

    totals = device.zeros(128, "int32")
    add_under_lock[(12,)](device.zeros(1, "int32"), totals)
    assert_matches(totals, np.arange(128) * 12)
