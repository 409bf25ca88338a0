"""What a host TensorDescriptor accepts."""

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from tilec.errors import LaunchError


@triton.jit
def copy(target, source):
    target.store([0, 0], source.load([0, 0]))


@pytest.mark.parametrize("offset", [0, 4, 8, 16])
def test_view_is_addressed_from_its_own_base(device, offset):
    source, whole = device.array(np.arange(16 * 48).reshape(16, 48), "float32"), device.full((16, 48), -1)
    window = np.s_[2:9, offset : offset + 12]
    copy[(1,)](*(TensorDescriptor.from_tensor(each[window], [8, 16]) for each in (whole, source)))
    expected = np.full((16, 48), -1.0)
    expected[window] = source[window]
    assert (whole == expected).all()


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda x: (x[:, 1:], [8, 8], [16, 1], [8, 8]), "base must be 16-byte aligned, and .* is 4 bytes past"),
        (lambda x: (x, [8, 8], [10, 1], [8, 8]), "strides must be 16-byte aligned, and that of axis 0 is 40 bytes"),
        (lambda x: (x, [8, 8], [16, 2], [8, 8]), "last dimension must be contiguous, and its stride is 2"),
        (lambda x: (x, [9, 16], [16, 1], [8, 8]), "passes its storage: it reaches byte 576 .* ends at 512"),
        (lambda x: (x[4:], [5, 16], [16, 1], [8, 8]), "passes its storage"),
        (lambda x: (x, [8, 8], [16, 1], [8]), "rank mismatch"),
        (lambda x: (x, [1] * 6, [4] * 5 + [1], [1] * 6), "rank must be 1 to 5, got 6"),
        (lambda x: (x, [8, -1], [16, 1], [8, 8]), "axis 1 has the negative extent -1"),
        (lambda x: (x, [8, 8], [16, 1], [8, 8], "one"), "padding must be 'zero' or 'nan', got 'one'"),
        (lambda x: (x.view("int32"), [8, 8], [16, 1], [8, 8], "nan"), "NaN needs a floating-point tensor, got int32"),
        (lambda x: (x.view("complex64"), [8, 8], [8, 1], [8, 8]), "has the dtype complex64"),
    ],
)
def test_bad_descriptor_is_refused_when_it_is_made(make, message):
    with pytest.raises(triton.TritonError, match=message):
        TensorDescriptor(*make(np.zeros((8, 16), "float32")))


@pytest.mark.parametrize(
    "field, value, message",
    [
        ("block_shape", [8, 0], "each side of the block must be positive, got 0"),
        ("block_shape", [8, 2], "the block's last side must span at least 16 bytes, got 8"),
        ("block_shape", [2048, 1024], "a block holds at most 1048576 elements"),
        ("strides", [10, 1], "strides must be 16-byte aligned"),
    ],
)
def test_fields_are_checked_again_at_launch(field, value, message):
    x = np.zeros((8, 16), "float32")
    changed = TensorDescriptor.from_tensor(x, [1, 1])
    changed.block_shape = [8, 8]
    setattr(changed, field, value)
    with pytest.raises(LaunchError, match=f"tensor descriptor source: {message}"):
        copy[(1,)](TensorDescriptor.from_tensor(x, [8, 8]), changed)


def test_single_row_of_a_wider_array_keeps_its_stride():
    assert TensorDescriptor.from_tensor(np.zeros((1, 16), "float16")[:, :12], [1, 16]).strides == [16, 1]


def test_ragged_descriptor_keeps_to_each_batchs_rows(device):
    from triton.tools.ragged_tma import atomic_add_ragged, create_ragged_descriptor, load_ragged, store_ragged

    @triton.jit
    def move(target, source, other, rows):
        tl.static_assert(isinstance(source, tl.tensor_descriptor) and source.dtype == tl.float32)
        target = tl.make_tensor_descriptor(other, target.shape, target.strides[:-1] + (1,), target.block_shape)
        block = load_ragged(source, 1, rows, [0, 0])
        store_ragged(target, 2, 3, [0, 0], block)
        atomic_add_ragged(target, 6, 1, [0, 0], block)

    source, target = device.array(np.arange(8).repeat(4).reshape(8, 4), "float32"), device.full((8, 4), 9)
    move[(1,)](*[create_ragged_descriptor(source, [4, 4])] * 2, target, 2)
    assert target[:, 0].tolist() == [9, 9, 1, 2, 0, 9, 10, 9]


def test_descriptor_made_in_the_kernel_needs_no_allocator(device):
    @triton.jit
    def fill(out):
        tl.make_tensor_descriptor(out, [3, 8], [8, 1], [4, 8]).store([0, 0], tl.full((4, 8), 2, tl.float32))

    out = device.zeros((4, 8))
    fill[(1,)](out)
    assert out.sum(axis=1).tolist() == [16, 16, 16, 0]
