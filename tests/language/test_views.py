"""Block pointers and tensor descriptors."""

import numpy as np
import pytest
from language.kernels import assert_matches, kernel, offsets, random

import tilec
from tilec.tools.tensor_descriptor import TensorDescriptor


def window(array, start, shape, fill=0):
    """The block of `shape` at `start`, padded where it leaves the array."""
    margin = 64
    padded = np.pad(array, margin, constant_values=fill)
    return padded[
        tuple(slice(margin + first, margin + first + extent) for first, extent in zip(start, shape, strict=True))
    ]


@pytest.mark.parametrize(("dtype", "padding"), [("float16", "zero"), ("float32", "nan"), ("int8", "")])
@pytest.mark.parametrize("start", [(0, 0), (16, 32), (-3, -5), (21, 7), (40, 0)])
def test_block_pointer_checks_both_ends(device, dtype, padding, start):
    body = f"""
        source = tl.make_block_ptr(x, (24, 48), (stride, 1), (row, column), (16, 32), (1, 0))
        tile = tl.load(source, boundary_check=(0, 1), padding_option="{padding}")
        tl.store(out + {offsets((16, 32))}, tile)
        target = tl.make_block_ptr(marks, (24, 48), (stride, 1), (row, column), (16, 32), (1, 0))
        tl.store(target, 1, boundary_check=(1, 0))
    """
    x, out, marks = device.array(random((24, 64), dtype)), device.empty((16, 32), dtype), device.zeros((25, 64), dtype)
    kernel("x, out, marks, stride, row, column", body)[(1,)](x, out, marks, 64, *start)
    assert_matches(out, window(x[:, :48], start, (16, 32), np.nan if padding == "nan" else 0))
    rows, columns = np.ogrid[:25, :64]
    inside = (rows < 24) & (columns < 48) & np.isin(rows - start[0], range(16)) & np.isin(columns - start[1], range(32))
    assert_matches(marks, inside.astype(dtype))


@pytest.mark.parametrize(
    ("k", "num_stages", "step"), [(96, 3, "32"), (40, 1, "32"), (80, 2, "tl.full((), 32, tl.int64)")]
)
def test_block_pointers_advance_through_a_loop(device, k, num_stages, step):
    body = f"""
        left = tl.make_block_ptr(a, (64, K), (K, 1), (0, 0), (64, 32), (1, 0))
        right = tl.make_block_ptr(b, (K, 32), (1, K), (0, 0), (32, 32), (0, 1))
        total = tl.zeros((64, 32), tl.float32)
        for _ in range(tl.cdiv(K, 32)):
            total = tl.dot(tl.load(left, boundary_check=(1,)), tl.load(right, boundary_check=(0,)), total)
            left = tl.advance(left, (0, {step}))
            right = right.advance((32, 0))
        target = tl.make_block_ptr(c, (64, 32), (32, 1), (0, 0), (64, 32), (1, 0))
        tl.store(target, total.to(target.dtype.element_ty))
    """
    a, b, c = (
        random((64, k), "float16", -3, 3),
        random((32, k), "float16", -3, 3, seed=1),
        device.empty((64, 32), "float16"),
    )
    kernel("a, b, c, K", body)[(1,)](device.array(a), device.array(b), c, k, num_stages=num_stages)
    assert_matches(c, a @ b.T)


def test_a_loop_carries_only_the_offset_that_moves(device):
    body = """
        block = tl.make_block_ptr(x, (n, 8), (8, 1), (0, 0), (1, 8), (1, 0))
        for i in range(n):
            tl.store(block, i)
            block = tl.advance(block, (1, 0))
    """
    x = device.empty((5, 8), "int32")
    text = kernel("x, n", body)[(1,)](x, 5).asm["tile"]
    assert_matches(x, np.broadcast_to(np.arange(5)[:, None], x.shape))
    assert [line.split("//")[0].count("%") for line in text.splitlines() if "yield" in line] == [1]


@pytest.mark.parametrize("on_host", [True, False])
@pytest.mark.parametrize(
    ("shape", "block", "start", "dtype", "padding"),
    [
        ((100,), (64,), (64,), "float32", "nan"),
        ((20, 40), (16, 32), (8, 16), "float16", "zero"),
        ((20, 37), (32, 64), (0, 0), "int8", "zero"),
        ((9, 12), (4, 4), (-2, -4), "float64", "nan"),
        ((3, 5, 16), (2, 4, 8), (2, 2, 8), "int32", "zero"),
        ((2, 3, 2, 3, 8), (1, 2, 2, 2, 8), (1, 2, 0, 1, 0), "bfloat16", "zero"),
    ],
)
def test_descriptors_stay_inside_an_offset_view(device, on_host, shape, block, start, dtype, padding):
    storage_shape, first = (*shape[:-1], 128), 32 // np.dtype(dtype).itemsize
    x, y = device.array(random(storage_shape, dtype, 1, 9)), device.zeros(storage_shape, dtype)
    source, target = (array[..., first : first + shape[-1]] for array in (x, y))
    strides = [stride // x.itemsize for stride in x.strides]
    body = (
        ""
        if on_host
        else "".join(f"{v} = tl.make_tensor_descriptor({v}, {shape}, {strides}, {block}, '{padding}')\n" for v in "xy")
    )
    stored_at = tuple(max(index, 0) for index in start)
    body += f"tl.store(out + {offsets(block)}, x.load({start}))\ny.store({stored_at}, x.load({stored_at}))"
    views = [TensorDescriptor.from_tensor(view, block, padding) if on_host else view for view in (source, target)]
    out = device.empty(block, dtype)
    kernel("x, y, out", body)[(1,)](*views, out)

    places = np.indices(block) + np.reshape(start, (-1,) + (1,) * len(block))
    inside = np.all([(place >= 0) & (place < extent) for place, extent in zip(places, shape, strict=True)], 0)
    loaded = source[tuple(np.where(inside, place, 0) for place in places)]
    assert_matches(out, np.where(inside, loaded.astype("f8"), np.nan if padding == "nan" else 0))
    region = tuple(slice(index, index + extent) for index, extent in zip(stored_at, block, strict=True))
    assert_matches(target[region], source[region])
    assert np.count_nonzero(y) == source[region].size


@pytest.mark.parametrize(
    ("name", "combine", "dtype"),
    [
        ("add", np.add, "float32"),
        ("add", np.add, "float16"),
        ("add", np.add, "uint64"),
        ("min", np.minimum, "int32"),
        ("max", np.maximum, "uint32"),
        ("max", np.maximum, "bfloat16"),
        ("and", np.bitwise_and, "int64"),
        ("or", np.bitwise_or, "int32"),
        ("xor", np.bitwise_xor, "uint32"),
    ],
)
def test_descriptor_reductions(device, name, combine, dtype):
    bounds = (-9, 9) if "float" in dtype else ()
    x, initial = random((3, 8, 32), dtype, *bounds), random((8, 32), dtype, *bounds, seed=1)
    out = device.array(initial)
    body = f"out.atomic_{name}([0, 0], tl.load(x + tl.program_id(0) * 256 + {offsets((8, 32))}))"
    kernel("x, out", body)[(3,)](device.array(x), TensorDescriptor.from_tensor(out[:6, :24], [8, 32]))
    initial[:6, :24] = combine.reduce([*x, initial], dtype=x.dtype)[:6, :24]
    assert_matches(out, initial)


@pytest.mark.parametrize(("dtype", "count"), [("float16", 8), ("float32", 32), ("int8", 4)])
def test_descriptors_gather_and_scatter_rows(device, dtype, count):
    body = f"""
        source = tl.make_tensor_descriptor(x, [40, 48], [48, 1], [1, 32])
        target = tl.make_tensor_descriptor(y, source.shape, source.strides[:1] + (1,), source.block_shape)
        at = tl.load(rows + tl.arange(0, {count}))
        tile = source.gather(at, 32)
        tl.store(out + {offsets((count, 32))}, tile)
        target.scatter(tile, at, 32)
    """
    x, y, out = (
        device.array(random((40, 48), dtype, 1, 9)),
        device.zeros((41, 48), dtype),
        device.empty((count, 32), dtype),
    )
    rows = np.append(np.random.default_rng(0).permutation(40)[: count - 1], 40).astype("int32")
    kernel("x, y, rows, out", body)[(1,)](x, y, device.array(rows), out)
    assert_matches(out, np.pad(x, (0, 16))[rows, 32:])
    assert_matches(y[rows[:-1], 32:], x[rows[:-1], 32:])
    assert np.count_nonzero(y) == 16 * (count - 1)


@pytest.mark.parametrize("num_stages", [1, 3])
def test_descriptors_pass_through_calls_branches_and_loops(device, num_stages):
    @tilec.jit
    def load_step(descriptor, step):
        return descriptor.load([0, step * descriptor.block_shape[1]])

    body = f"""
        total = tl.zeros((64, 64), tl.float32)
        current = a
        for step in range(steps):
            total = tl.dot(load_step(current, step), load_step(b, step).T, total)
            if step == 1:
                current = b
        tl.store(out + {offsets((64, 64))}, total)
    """
    a, b = (device.array(random((64, 128), "float16", -3, 3, seed)) for seed in (0, 1))
    out, views = device.empty((64, 64)), [TensorDescriptor.from_tensor(x, [64, 32]) for x in (a, b)]
    kernel("a, b, out, steps", body, load_step=load_step)[(1,)](*views, out, 4, num_stages=num_stages)
    assert_matches(out, np.hstack([a[:, :64], b[:, 64:]]).astype("f4") @ b.T.astype("f4"))
