"""A 2-D convolution as a matrix product, with im2col loads: `tilec run examples/conv2d.py`."""

import numpy as np

import tilec
import tilec.language as tl
from tilec.tma import Im2colDescriptor
from tilec.tools.tensor_descriptor import TensorDescriptor


@tilec.jit
def conv2d_kernel(image, filters, out):
    PIXELS: tl.constexpr = image.block_shape[0]
    CHANNELS: tl.constexpr = image.block_shape[1]
    FILTERS: tl.constexpr = filters.block_shape[0]
    # Programs that share pixels are neighbours, so the image is read from memory once.
    groups = tl.cdiv(filters.shape[0], FILTERS)
    pixel = tl.program_id(0) // groups * PIXELS
    first_filter = tl.program_id(0) % groups * FILTERS

    slices = tl.cdiv(image.shape[3], CHANNELS)
    total = tl.zeros((PIXELS, FILTERS), tl.float32)
    for step in range(image.kernel_size[0] * image.kernel_size[1] * slices):
        tap = step // slices
        channel = step % slices * CHANNELS
        inputs = image.load([pixel, channel], [tap // image.kernel_size[1], tap % image.kernel_size[1]])
        # Past the last channel the inputs are zero, so it does not matter that these weights are the next tap's.
        weights = filters.load([first_filter, tap * image.shape[3] + channel])
        total = tl.dot(inputs, weights.T, total)
    out.store([pixel, first_filter], total)


def prepare(image, filters, out, *, stride=1, dilation=1, padding=0, block=(128, 128, 64), **options):
    """Gives a function that convolves `image` [N, H, W, C] with `filters` [K, R, S, C] into `out` [N, P, Q, K].

    `filters` and `out` are contiguous. `block` is the pixels, filters and channels that a program takes at a time.
    """
    count, height, width, channels = filters.shape
    row = height * width * channels
    windows = Im2colDescriptor(image, [block[0], block[2]], (height, width), stride, dilation, padding)
    weights = TensorDescriptor(filters, [count, row], [row, 1], [block[1], block[2]])
    results = TensorDescriptor(out, [windows.pixels, count], [count, 1], [block[0], block[1]])
    grid = (tilec.cdiv(windows.pixels, block[0]) * tilec.cdiv(count, block[1]),)
    return lambda: conv2d_kernel[grid](windows, weights, results, **options)


def main():
    generator = np.random.default_rng(0)
    image = generator.integers(-2, 3, (2, 14, 14, 64)).astype("float16")
    filters = generator.integers(-2, 3, (32, 3, 3, 64)).astype("float16")
    out = tilec.to_device(np.empty((2, 14, 14, 32), "float16"))
    prepare(tilec.to_device(image), tilec.to_device(filters), out, padding=1, block=(64, 32, 64))()

    padded = np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)]).astype("float32")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    np.testing.assert_array_equal(tilec.to_host(out), np.einsum("npqcrs,krsc->npqk", windows, filters))
    print(f"a 3x3 convolution on {tilec.get_device()} matches NumPy's")


if __name__ == "__main__":
    main()
