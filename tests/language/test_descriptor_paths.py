"""Every path through a descriptor, on views that start inside a larger tensor whose other bytes must not be touched."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from language.kernels import assert_matches, kernel, offsets, random

import tilec
from tilec.tma import Im2colDescriptor, PackedFp4Descriptor
from tilec.tools.tensor_descriptor import TensorDescriptor

BYTE_OFFSETS = [0, 16, 32, 64]
ROWS, COLUMNS, PITCH = 11, 21, 128
"""The view has every other row of its storage, and ends in the middle of 16 bytes."""

REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
TILED_PATHS = [("load", "float16"), ("store", "float16"), ("store", "int32"), ("atomic_add", "float16")]
TILED_PATHS += [(f"atomic_{name}", "int32") for name in REDUCTIONS]


class Storage:
    """A tensor, a view into it, and a NumPy copy of both that says what the tensor should hold."""

    def __init__(self, device, dtype, byte_offset):
        self.whole = device.array(random((2 * ROWS + 4, PITCH // 2), dtype, 1, 99))
        self.expected = self.whole.copy()
        self.first = byte_offset // self.whole.itemsize
        self.region = np.s_[2 : 2 + 2 * ROWS : 2, self.first : self.first + COLUMNS]

    def launch(self, made, block, body, *arguments):
        """Runs `body` with `view` made on the "host", in the "kernel", or there from a "run-time" offset."""
        source = self.whole[self.region]
        if made == "host":
            source = TensorDescriptor.from_tensor(source, block)
        else:
            base = "view" if made == "kernel" else f"view + {PITCH} + tl.load(first)"
            body = f"view = tl.make_tensor_descriptor({base}, [{ROWS}, {COLUMNS}], [{PITCH}, 1], {block})\n{body}"
        function = kernel("view, first, data, rows, row, column", body)
        function[(1,)](self.whole if made == "run-time" else source, *arguments)

    def places(self, rows, columns):
        """Which elements of the block lie in the view, and their indices in it."""
        rows, columns = np.meshgrid(rows, columns, indexing="ij")
        inside = (rows >= 0) & (rows < ROWS) & (columns >= 0) & (columns < COLUMNS)
        return inside, (rows[inside], columns[inside])


def check_access(device, storage, made, block, call, rows, columns, path):
    """`call` loads a tile or writes `tile`, at these rows and columns of the view."""
    shape = (len(rows), len(columns))
    data = device.array(random(shape, storage.whole.dtype, 1, 99, seed=1))
    given, at = data.copy(), f"data + {offsets(shape)}"
    reads = path in ("load", "gather")
    body = f"tl.store({at}, {call})" if reads else f"tile = tl.load({at})\n{call}"
    first, listed = device.array([storage.first], "int32"), device.array(rows, "int32")
    storage.launch(made, block, body, first, data, listed, int(rows[0]), int(columns[0]))

    inside, indices = storage.places(rows, columns)
    view = storage.expected[storage.region]
    if reads:
        assert_matches(data[inside], view[indices])
        assert not data[~inside].any()
    else:
        combine = REDUCTIONS.get(path.removeprefix("atomic_"), lambda _, new: new)
        view[indices] = combine(view[indices], given[inside])
    assert_matches(storage.whole, storage.expected)


@pytest.mark.parametrize("made", ["host", "kernel", "run-time"])
@pytest.mark.parametrize(("path", "dtype"), TILED_PATHS)
def test_tiles(device, path, dtype, made):
    call = "view.load([row, column])" if path == "load" else f"view.{path}([row, column], tile)"
    for byte_offset, (row, column) in itertools.product(BYTE_OFFSETS, [(0, 0), (8, 16), (-3, -8)]):
        storage = Storage(device, dtype, byte_offset)
        check_access(device, storage, made, [8, 16], call, row + np.arange(8), column + np.arange(16), path)


@pytest.mark.parametrize("made", ["host", "kernel", "run-time"])
@pytest.mark.parametrize("path", ["gather", "scatter"])
@pytest.mark.parametrize("dtype", ["float16", "int32"])
def test_rows(device, path, dtype, made):
    call = f"view.{path}({'tile, ' * (path == 'scatter')}tl.load(rows + tl.arange(0, 8)), column)"
    rows = np.array([7, 0, ROWS, 3, -1, 10, 4, 500])
    for byte_offset, column in itertools.product(BYTE_OFFSETS, [0, 16]):
        check_access(
            device, Storage(device, dtype, byte_offset), made, [1, 16], call, rows, column + np.arange(16), path
        )


def im2col(image, descriptor, taps):
    """The whole matrix for one tap."""
    padded = np.pad(image, [(0, 0), *((each, each) for each in descriptor.padding), (0, 0)])
    geometry = zip(taps, descriptor.dilation, descriptor.stride, descriptor.output_shape[1:], strict=True)
    window = [
        slice(tap * dilation, tap * dilation + count * stride, stride) for tap, dilation, stride, count in geometry
    ]
    return padded[(slice(None), *window)].reshape(-1, image.shape[-1])


@pytest.mark.parametrize(
    ("shape", "kernel_size", "geometry", "dtype", "byte_offset"),
    [
        ((3, 20, 24), 3, {"padding": 1}, "float16", 0),
        ((2, 7, 9, 40), 3, {"padding": 1}, "float16", 16),
        ((2, 9, 8, 21), (3, 2), {"stride": 2, "padding": (2, 0)}, "float32", 32),
        ((1, 11, 11, 32), 3, {"dilation": (2, 3), "stride": (1, 3), "padding": 2}, "int8", 64),
        ((2, 4, 5, 3, 16), (2, 3, 1), {"padding": (1, 1, 0)}, "bfloat16", 16),
        ((1, 1, 1, 8), 1, {}, "float16", 0),
    ],
)
def test_im2col(device, shape, kernel_size, geometry, dtype, byte_offset):
    whole = device.array(random((shape[0], *(side + 2 for side in shape[1:-1]), 128), dtype, 1, 99))
    first = byte_offset // whole.itemsize
    image = whole[(slice(None), *[slice(1, -1)] * (len(shape) - 2), slice(first, first + shape[-1]))]
    descriptor = Im2colDescriptor(image, [32, 32], kernel_size, **geometry)
    grid = (tilec.cdiv(descriptor.pixels, 32), 2)
    body = """
        rows = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None]
        columns = tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]
        tl.store(out + rows * 64 + columns, image.load([tl.program_id(0) * 32, tl.program_id(1) * 32], taps))
    """
    function = kernel("image, out, taps", body)
    for taps in list(np.ndindex(descriptor.kernel_size))[::2]:
        out, matrix = device.empty((grid[0] * 32, 64), dtype), im2col(image, descriptor, taps)
        function[grid](descriptor, out, taps)
        assert_matches(out, np.pad(matrix, [(0, len(out) - len(matrix)), (0, 64 - shape[-1])]))


@pytest.mark.parametrize(("channel", "loaded"), [("8 * tl.load(first)", 3), ("tl.load(first)", 21)])
def test_im2col_from_a_run_time_offset(device, channel, loaded):
    image = device.array(random((2, 8, 8, 128), "float16", 1, 99))[:, 1:-1, 1:-1, 16:64]
    descriptor, out = Im2colDescriptor(image, [128, 32], 3, padding=1), device.empty((128, 32), "float16")
    body = f"tl.store(out + {offsets((128, 32))}, image.load([0, {channel}], [0, 2]))"
    kernel("image, out, first", body)[(1,)](descriptor, out, device.array([loaded], "int32"))
    matrix = im2col(image, descriptor, (0, 2))[:, loaded * (8 if "8" in channel else 1) :]
    assert_matches(out, np.pad(matrix, [(0, 128 - len(matrix)), (0, 32 - matrix.shape[1])]))


@pytest.mark.parametrize(
    ("channels", "geometry"), [(64, {"padding": 1}), (40, {"stride": 2, "dilation": 2, "padding": 1})]
)
@pytest.mark.parametrize("num_stages", [1, 3])
def test_the_example_convolution(device, channels, geometry, num_stages):
    prepare = runpy.run_path(str(Path(__file__).parents[2] / "examples/conv2d.py"))["prepare"]
    image = device.array(random((2, 9, 10, channels), "float16", -2, 2))
    filters = device.array(random((48, 3, 3, channels), "float16", -2, 2, seed=1))
    descriptor = Im2colDescriptor(image, [64, 32], 3, **geometry)
    out = device.empty((*descriptor.output_shape, 48), "float16")
    prepare(image, filters, out, **geometry, block=(64, 32, 32), num_stages=num_stages)()
    expected = sum(
        im2col(image, descriptor, taps).astype("f4") @ filters[:, taps[0], taps[1]].T for taps in np.ndindex(3, 3)
    )
    assert_matches(out.reshape(-1, 48), expected)


@pytest.mark.parametrize(("offset", "unpack"), [(0, False), (32, False), (64, True), (128, True)])
def test_packed_fp4(device, offset, unpack):
    source, target = device.array(random((6, 128), "uint8")), device.zeros((6, 128), "uint8")
    shape = (8, 64 if unpack else 32)
    body = f"tile = source.load([0, column])\ntl.store(out + {offsets(shape)}, tile)\ntarget.store([0, column], tile)"
    views = [PackedFp4Descriptor(x[:5], [8, 64], offset, length=74, unpack=unpack) for x in (source, target)]
    out = device.empty(shape, "uint8")
    kernel("source, target, out, column", body)[(1,)](*views, out, 32)

    moved = np.s_[:5, offset // 2 + 16 : offset // 2 + 37]
    tile = np.pad(source[moved], [(0, 3), (0, 11)])
    assert_matches(out, np.stack([tile & 15, tile >> 4], -1).reshape(shape) if unpack else tile)
    expected = np.zeros_like(target)
    expected[moved] = source[moved]
    assert_matches(target, expected)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda x: Im2colDescriptor(x[..., 4:], [32, 16], 3), "4 bytes past"),
        (lambda x: Im2colDescriptor(x[..., ::2], [32, 16], 3), "stride is 2"),
        (lambda x: Im2colDescriptor(x[0, 0], [32, 16], 3), "3 to 5 axes"),
        (lambda x: Im2colDescriptor(x, [32, 16], (3, 3, 3)), "kernel_size must be 2 integers"),
        (lambda x: Im2colDescriptor(x, [32, 16], 3, stride=0), "at least 1, got 0"),
        (lambda x: Im2colDescriptor(x, [32, 16], 3, dilation=4), "spans 9"),
        (lambda x: PackedFp4Descriptor(x[0, 0], [8, 64], offset=33), "whole number of bytes, got 33"),
        (lambda x: PackedFp4Descriptor(x[0, 0], [8, 64], offset=8), "16-byte aligned"),
        (lambda x: PackedFp4Descriptor(x[0, 0], [8, 64], offset=32, unpack=True), "32-byte aligned"),
        (lambda x: PackedFp4Descriptor(x[0, 0], [8, 64], length=130), "pass the end"),
        (lambda x: PackedFp4Descriptor(x.view("float16"), [8, 64]), "must hold bytes"),
        (lambda x: kernel("d", "d.load([0, 3])")[(1,)](PackedFp4Descriptor(x[0, 0], [8, 64])), "not 3 values"),
        (lambda x: kernel("d", "d.load([0, 0], [0, 3])")[(1,)](Im2colDescriptor(x, [32, 16], 3)), "tap 3 is outside"),
    ],
)
def test_refusals_give_the_value_and_the_rule(device, make, words):
    with pytest.raises(tilec.TritonError, match=words):
        make(device.zeros((2, 8, 8, 64), "uint8"))


@pytest.mark.parametrize("rows", [-5, 0, 1, 19, 32, 64])
@pytest.mark.parametrize(
    ("first", "takes_engine"), [("(tl.program_id(0) - 1) * 16", True), ("tl.program_id(0) * 16 - 9", False)]
)
def test_an_extent_that_only_the_kernel_knows(device, rows, first, takes_engine):
    if rows < 0 and device.name == "cpu":
        pytest.skip("it refuses a negative extent")
    body = f"""
        shape = [tl.load(rows), 64]
        source, target = [tl.make_tensor_descriptor(x + 32 * 64, shape, [64, 1], [16, 64]) for x in (a, b)]
        tile = source.load([{first}, 0])
        target.store([{first}, 0], tile + 1)
        tl.store(sums + tl.program_id(0), tl.sum(tile))
    """
    a, b, sums = random((96, 64), "int32", 1, 9), device.zeros((96, 64), "int32"), device.empty(4, "int32")
    compiled = kernel("a, b, rows, sums", body)[(4,)](device.array(a), b, device.array([rows], "int32"), sums)
    start = 16 if takes_engine else 23
    inside = (np.arange(96) >= 32) & (np.arange(96) < min(32 + rows, start + 64))
    assert_matches(b, (a + 1) * inside[:, None])
    assert_matches(sums, (a * inside[:, None])[start : start + 64].reshape(4, -1).sum(1))
    if device.name != "cpu" and device.capability >= 90:
        assert ("cp.async.bulk.tensor" in compiled.asm["ptx"]) == takes_engine
