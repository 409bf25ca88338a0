"""Pointers, block pointers and descriptors, and the checks that find races between programs."""

import types

import numpy as np

from fuzz.dtypes import BOOL, I32
from fuzz.reference.tile import Tile, as_tile, require, require_exact

__all__ = [
    "advance", "atomic_add", "atomic_and", "atomic_cas", "atomic_load", "atomic_max", "atomic_min", "atomic_or",
    "atomic_store", "atomic_xchg", "atomic_xor", "debug_barrier", "load", "make_block_ptr", "make_tensor_descriptor",
    "num_programs", "program_id", "store",
]  # fmt: skip

running = types.SimpleNamespace(grid=(1, 1, 1), place=(0, 0, 0), number=0)
"""The program that is being run."""


def program_id(axis):
    return Tile(running.place[axis], I32)


def num_programs(axis):
    return Tile(running.grid[axis], I32)


def debug_barrier():
    pass


class Memory:
    """One buffer. Its `role` says who may touch an element.

    An "input" is only read. Each element of an "output" belongs to the first program that touches it. A "tally" takes
    atomics of one kind from everybody, and nobody sees their results. Everybody may test and raise a "flag".
    """

    def __init__(self, array, start, dtype, role):
        self.array, self.start, self.dtype, self.role = array, start, dtype, role
        self.owners = np.full(array.size, -1) if role == "output" else None
        self.magnitudes = np.abs(array.astype(np.float64)) if role == "tally" else None

    def claim(self, offsets, access):
        """Returns the places in the array."""
        places = offsets + self.start
        require(np.all((places >= self.start) & (places < self.array.size)), "out of bounds")
        roles = ("output", "flag", {"read": "input", "atomic": "tally"}.get(access))
        require(self.role in roles, f"a {access} of {self.role}")
        if self.role == "output":
            require(np.all((self.owners[places] < 0) | (self.owners[places] == running.number)), "programs race")
            require(access == "read" or np.unique(places).size == places.size, "elements race")
            self.owners[places] = running.number
        return places


class Pointer:
    def __init__(self, memory, offsets=0):
        self.memory, self.offsets = memory, np.asarray(offsets, np.int64)

    def __add__(self, offsets):
        offsets = as_tile(offsets)
        require(not offsets.dtype.is_float and offsets.dtype != BOOL, "not an offset")
        return Pointer(self.memory, self.offsets + offsets.data)

    def __getitem__(self, axes):
        return Pointer(self.memory, self.offsets[axes])

    def selection(self, mask):
        require(mask is None or mask.dtype == BOOL, "not a mask")
        return np.broadcast_to(True if mask is None else mask.data, self.offsets.shape)

    def spread(self, value):
        return np.broadcast_to(as_tile(value).to(self.memory.dtype).data, self.offsets.shape)

    def read(self, chosen, padding):
        values = np.array(np.broadcast_to(padding, chosen.shape), self.memory.dtype.numpy)
        values[chosen] = self.memory.array[self.memory.claim(self.offsets[chosen], "read")]
        return Tile(values, self.memory.dtype)

    def write(self, chosen, value):
        self.memory.array[self.memory.claim(self.offsets[chosen], "write")] = self.spread(value)[chosen]

    def update(self, chosen, function, value):
        memory = self.memory
        places = memory.claim(self.offsets[chosen], "atomic")
        values = self.spread(value)[chosen]
        old = self.read(chosen, 0) if memory.role == "output" else None
        if memory.role == "tally":
            np.add.at(memory.magnitudes, places, np.abs(values.astype(np.float64)))
            require_exact(memory.magnitudes[places] * (function is np.add), memory.dtype)
        wide = memory.array.astype(values.dtype)
        function.at(wide, places, values)
        memory.array[...] = wide
        return old


class Window:
    """A block of a strided view: what a block pointer is, and what a descriptor makes from coordinates."""

    def __init__(self, base, shape, strides, offsets, block_shape):
        require(
            base.offsets.ndim == 0 and len(shape) == len(strides) == len(offsets) == len(block_shape), "ranks differ"
        )
        self.base, self.shape, self.strides, self.offsets, self.block_shape = base, shape, strides, offsets, block_shape

    def elements(self, checked_axes):
        """The pointers, and which of them are inside the view."""
        offsets, inside = self.base.offsets, np.ones(self.block_shape, bool)
        for axis, indices in enumerate(np.indices(self.block_shape, sparse=True)):
            indices = indices + int(self.offsets[axis])
            offsets = offsets + indices * int(self.strides[axis])
            within = (indices >= 0) & (indices < int(self.shape[axis]))
            require(axis in checked_axes or within.all(), "an axis that is not checked leaves the view")
            inside &= within
        return Pointer(self.base.memory, offsets), inside

    def require_block(self, value):
        require(
            value.shape == tuple(self.block_shape) and value.dtype == self.base.memory.dtype, "not the block's type"
        )


def padding_value(name):
    return np.nan if name == "nan" else 0


def make_block_ptr(base, shape, strides, offsets, block_shape, order):
    return Window(base, shape, strides, offsets, block_shape)


def advance(window, steps):
    offsets = [int(offset) + int(step) for offset, step in zip(window.offsets, steps, strict=True)]
    return Window(window.base, window.shape, window.strides, offsets, window.block_shape)


def load(pointer, mask=None, other=None, boundary_check=(), padding_option="", **hints):
    if isinstance(pointer, Window):
        require(padding_option or not boundary_check, "the padding is undefined")
        pointer, inside = pointer.elements(boundary_check)
        return pointer.read(inside, padding_value(padding_option))
    return pointer.read(pointer.selection(mask), 0 if other is None else pointer.spread(other))


def store(pointer, value, mask=None, boundary_check=(), **hints):
    if isinstance(pointer, Window):
        pointer.require_block(value)
        pointer, inside = pointer.elements(boundary_check)
        return pointer.write(inside, value)
    return pointer.write(pointer.selection(mask), value)


def atomic(function):
    def apply(pointer, value, mask=None, sem=None):
        return pointer.update(pointer.selection(mask), function, value)

    return apply


atomic_add, atomic_max, atomic_min = atomic(np.add), atomic(np.maximum), atomic(np.minimum)
atomic_and, atomic_or, atomic_xor = atomic(np.bitwise_and), atomic(np.bitwise_or), atomic(np.bitwise_xor)


def atomic_load(pointer, mask=None, sem=None):
    return load(pointer, mask)


def atomic_store(pointer, value, mask=None, sem=None):
    store(pointer, value, mask)


def atomic_xchg(pointer, value, mask=None, sem=None):
    old = load(pointer, mask)
    store(pointer, value, mask)
    return old


def atomic_cas(pointer, expected, value, sem=None):
    old = load(pointer)
    store(pointer, value, old == expected)
    return old


class make_tensor_descriptor:
    def __init__(self, base, shape, strides, block_shape, padding_option="zero"):
        size = base.memory.dtype.size
        bytes_apart = [(base.memory.start + int(base.offsets)) * size, *(int(stride) * size for stride in strides[:-1])]
        require(all(distance % 16 == 0 for distance in bytes_apart) and int(strides[-1]) == 1, "misaligned")
        require(block_shape[-1] * size >= 16 and min(map(int, shape)) > 0, "too small")
        last = sum((int(extent) - 1) * int(stride) for extent, stride in zip(shape, strides, strict=True))
        require(base.memory.start + int(base.offsets) + last < base.memory.array.size, "the view passes its buffer")
        self.view, self.block_shape, self.padding = (base, shape, strides), block_shape, padding_value(padding_option)

    def elements(self, offsets, value=None):
        window = Window(*self.view, offsets, self.block_shape)
        require(int(offsets[-1]) * window.base.memory.dtype.size % 16 == 0, "misaligned")
        if value is not None:
            window.require_block(value)
            require(min(map(int, offsets)) >= 0, "a store starts before the view")
        return window.elements(range(len(offsets)))

    def load(self, offsets):
        pointer, inside = self.elements(offsets)
        return pointer.read(inside, self.padding)

    def store(self, offsets, value):
        pointer, inside = self.elements(offsets, value)
        pointer.write(inside, value)

    def rows(self, rows, column):
        require(self.block_shape[0] == 1 and rows.data.ndim == 1, "not a block of one row")
        parts = [self.elements([row, column]) for row in rows.data]
        offsets = np.concatenate([pointer.offsets for pointer, _ in parts])
        return Pointer(parts[0][0].memory, offsets), np.concatenate([inside for _, inside in parts])

    def gather(self, rows, column):
        pointer, inside = self.rows(rows, column)
        return pointer.read(inside, self.padding)

    def scatter(self, value, rows, column):
        pointer, inside = self.rows(rows, column)
        pointer.write(inside, value)

    def atomic_add(self, offsets, value):
        pointer, inside = self.elements(offsets, value)
        pointer.update(inside, np.add, value)


class Windows:
    """`tilec.tma.Im2colDescriptor`."""

    def __init__(self, base, shape, strides, block_shape, kernel_size, stride, dilation, padding):
        self.base, self.shape, self.strides, self.block_shape = base, shape, strides, block_shape
        self.kernel_size, self.stride, self.dilation, self.padding = kernel_size, stride, dilation, padding
        spans = (np.array(kernel_size) - 1) * dilation + 1
        self.output_shape = (shape[0], *(np.array(shape[1:-1]) + 2 * np.array(padding) - spans) // stride + 1)

    def load(self, start, taps):
        pixels, channels = (int(first) + np.arange(side) for first, side in zip(start, self.block_shape, strict=True))
        require(
            pixels[0] >= 0 and channels[0] >= 0 and channels[0] * self.base.memory.dtype.size % 16 == 0, "bad start"
        )
        require(all(0 <= int(tap) < size for tap, size in zip(taps, self.kernel_size, strict=True)), "not a tap")
        inside = pixels < np.prod(self.output_shape)
        image, *places = np.unravel_index(pixels * inside, self.output_shape)
        offsets = image * self.strides[0]
        for axis, place in enumerate(places):
            place = place * self.stride[axis] + int(taps[axis]) * self.dilation[axis] - self.padding[axis]
            inside &= (place >= 0) & (place < self.shape[axis + 1])
            offsets = offsets + place * self.strides[axis + 1]
        pointer = Pointer(self.base.memory, offsets[:, None] + channels)
        return pointer.read(inside[:, None] & (channels < self.shape[-1]), 0)
