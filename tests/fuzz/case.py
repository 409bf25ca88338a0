"""A kernel with its arguments, and how it is run and judged.

A case is Python text that defines `kernel`, `arguments` and `launch`, and finds `tl`, `jit` and the classes of
arguments already defined. The same text runs under tilec and under the NumPy reference.
"""

import functools
import itertools
import linecache
import re
import types
import zlib
from dataclasses import astuple, dataclass

import numpy as np
from sim.forms import uncalibrated_forms

import tilec
import tilec.language
from fuzz import dtypes, reference
from fuzz.reference import memory
from fuzz.reference.tile import Tile, as_tile, require
from tilec.tma import Im2colDescriptor
from tilec.tools.tensor_descriptor import TensorDescriptor

ALIGNMENT = 256
LARGEST_BUFFER = 1 << 23


@dataclass(frozen=True)
class Buffer:
    """Random whole numbers up to `bound` in magnitude; with no bound, any bits. See `reference.memory` for roles."""

    dtype: str
    size: int
    bound: int | None
    role: str = "input"
    offset: int = 0
    """How many elements the argument lies past an aligned address."""

    def contents(self, name):
        dtype = dtypes.BY_NAME[self.dtype]
        count = self.offset + self.size
        require(0 < count <= LARGEST_BUFFER, "the buffer's size is out of range")
        random = np.random.default_rng(zlib.crc32(name.encode()))
        if self.bound is None:
            return np.frombuffer(random.bytes(count * dtype.size), dtype.numpy).copy()
        lowest = -self.bound if dtype.is_signed or dtype.is_float else 0
        choices = np.arange(lowest, self.bound + 1).astype(np.float32 if dtype.is_float else np.int64)
        return choices.astype(dtype.numpy)[random.integers(0, choices.size, count, np.uint16)]


@dataclass(frozen=True)
class Alias:
    """Another argument again: a descriptor as it is, or a pointer moved on by `shift` elements."""

    name: str
    shift: int = 0


@dataclass(frozen=True)
class Huge:
    """A tensor of 2**31 bytes that nothing touches, so that indices are widened. It is small if any integer wraps."""


@dataclass(frozen=True)
class Unplaced:
    """A bare address that nothing touches. Its extent is unknown, so all arguments may overlap it, and each other."""

    dtype = np.dtype("uint8")

    def data_ptr(self):
        return untouched_bytes(16, tilec.get_device() == "cuda").__array_interface__["data"][0]


@dataclass(frozen=True)
class Descriptor:
    """A tensor descriptor that is made on the host."""

    base: Buffer
    shape: tuple
    strides: tuple
    block_shape: tuple
    padding: str = "zero"


@dataclass(frozen=True)
class Windows:
    """An im2col descriptor."""

    base: Buffer
    shape: tuple
    strides: tuple
    block_shape: tuple
    kernel_size: tuple
    stride: tuple
    dilation: tuple
    padding: tuple


@dataclass(frozen=True)
class Failure:
    device: str
    kind: str
    """What failures with one cause are likely to share. The shrinker keeps it."""
    report: str


def execute(text, language, jit, **names):
    path = f"<case {zlib.crc32(text.encode()):08x}>"
    names.update({kind.__name__: kind for kind in (Alias, Buffer, Descriptor, Huge, Unplaced, Windows)})
    names.update(tl=language, jit=jit, __name__="case")
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    try:
        exec(compile(text, path, "exec"), names)
    finally:
        del linecache.cache[path]
    return names["kernel"], names["arguments"], names["launch"]


def buffers_of(arguments):
    members = {name: getattr(value, "base", value) for name, value in arguments.items()}
    return {name: value for name, value in members.items() if isinstance(value, Buffer)}


def im2col_descriptor(pointer, shape, strides, *options):
    byte_strides = tuple(stride * pointer.dtype.itemsize for stride in strides)
    if not isinstance(pointer, OnGpu):
        return Im2colDescriptor(np.lib.stride_tricks.as_strided(pointer, shape, byte_strides), *options)
    view = {"shape": shape, "strides": byte_strides, "typestr": pointer.dtype.str, "data": (pointer.data_ptr(), False)}
    return Im2colDescriptor(types.SimpleNamespace(__cuda_array_interface__=view, dtype=pointer.dtype), *options)


FOR_TILEC = {int: int, Descriptor: TensorDescriptor, Windows: im2col_descriptor}
FOR_REFERENCE = {int: as_tile, Descriptor: memory.make_tensor_descriptor, Windows: memory.Windows}


def moved(pointer, shift):
    return pointer[shift:] if isinstance(pointer, np.ndarray) else pointer + shift


def bind(arguments, pointers, makers, huge=None):
    def value_of(name, argument):
        if isinstance(argument, (Huge, Unplaced)):
            return huge if isinstance(argument, Huge) else argument
        if isinstance(argument, Alias):
            original = value_of(argument.name, arguments[argument.name])
            return moved(original, argument.shift) if argument.shift else original
        if isinstance(argument, (Descriptor, Windows)):
            return makers[type(argument)](pointers[name], *astuple(argument)[1:])
        return pointers[name] if name in pointers else makers[int](argument)

    return {name: value_of(name, argument) for name, argument in arguments.items()}


@dataclass(frozen=True)
class OnGpu:
    whole: object
    dtype: np.dtype
    offset: int

    def __add__(self, shift):
        return OnGpu(self.whole, self.dtype, self.offset + shift)

    def data_ptr(self):
        return self.whole.data_ptr() + self.offset * self.dtype.itemsize


@functools.cache
def untouched_bytes(count, on_gpu):
    if not on_gpu:
        return np.empty(count, np.uint8)
    small = tilec.to_device(np.zeros(16, np.uint8))
    view = {"shape": (count,), "typestr": "|u1", "data": (small.data_ptr(), False)}
    return types.SimpleNamespace(__cuda_array_interface__=view, __array_interface__=view, keeps=small)


def aligned_copy(array):
    """Its storage ends where it does, so that the simulator notices an access just past it."""
    raw = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    copy = np.frombuffer(memoryview(raw)[start : start + array.nbytes], array.dtype)
    copy[...] = array
    return copy


def describe_difference(name, actual, expected, initial, offset):
    if actual.tobytes() == expected.tobytes():
        return None
    if actual.dtype.kind not in "iub":  # Zeros of either sign are equal, and so are NaNs.
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    wrong = np.flatnonzero((actual != expected) & ((actual == actual) | (expected == expected)))
    if wrong.size == 0:
        return None
    samples = [f"  [{at - offset}] is {actual[at]}, should be {expected[at]}, was {initial[at]}" for at in wrong[:6]]
    return "\n".join([f"{wrong.size} of {actual.size} elements of {name} are wrong", *samples])


def kind_of(error):
    """The error's first line, less its place and its numbers."""
    message = getattr(error, "message", "") or str(error).partition("\n")[0]
    if not isinstance(error, tilec.errors.InternalError):
        message = re.sub(r"`.*?`|%\w+|-?\b\d\w*", "_", message)
    return f"{type(error).__name__}: {message}"


class Case:
    def __init__(self, text):
        """Runs the reference, which raises if the case is not valid."""
        self.text = text
        kernel, arguments, launch = execute(text, reference.language, lambda f: f, range=reference.language.range)
        self.buffers = buffers_of(arguments)
        self.initial = {name: buffer.contents(name) for name, buffer in self.buffers.items()}
        self.expected = {name: array.copy() for name, array in self.initial.items()}
        pointers = {
            name: memory.Pointer(memory.Memory(self.expected[name], each.offset, dtypes.BY_NAME[each.dtype], each.role))
            for name, each in self.buffers.items()
        }
        values = bind(arguments, pointers, FOR_REFERENCE)
        memory.running.grid = grid = (*launch["grid"], 1, 1)[:3]
        Tile.has_wrapped = False
        with np.errstate(all="ignore"):
            for memory.running.number, memory.running.place in enumerate(itertools.product(*map(range, grid))):
                kernel(**values)
        is_large = Huge() in arguments.values() and not Tile.has_wrapped
        self.huge_bytes = 2**31 if is_large else 16

    def run(self, device):
        """What each buffer holds after a launch on the device that is selected."""
        kernel, arguments, launch = execute(self.text, tilec.language, tilec.jit)
        if device == "cuda":
            pointers = {
                name: OnGpu(tilec.to_device(array.view(np.uint8)), array.dtype, self.buffers[name].offset)
                for name, array in self.initial.items()
            }
        else:
            arrays = {name: aligned_copy(array) for name, array in self.initial.items()}
            pointers = {name: arrays[name][each.offset :] for name, each in self.buffers.items()}
        huge = untouched_bytes(self.huge_bytes, device == "cuda")
        kernel[launch.pop("grid")](**bind(arguments, pointers, FOR_TILEC, huge), **launch)
        if device == "cuda":
            return {name: pointer.whole.numpy().view(pointer.dtype) for name, pointer in pointers.items()}
        return arrays

    def stage(self, name, arch=None):
        """One stage of its compilation for a GPU, such as "ptx"."""
        kernel, arguments, launch = execute(self.text, tilec.language, tilec.jit)
        pointers = {name: aligned_copy(self.initial[name])[each.offset :] for name, each in self.buffers.items()}
        with tilec.using_device("sim", arch):
            huge = untouched_bytes(self.huge_bytes, False)
            return kernel.warmup(**bind(arguments, pointers, FOR_TILEC, huge), **launch).asm[name]

    def check(self, device, arch=None):
        """Returns a Failure, or None if the device agrees with the reference. OutOfResources gets through."""
        try:
            if device == "assembler":
                return None if self.stage("cubin", arch) else Failure(device, "no cubin", "the cubin is empty")
            with tilec.using_device(device, arch):
                results = self.run(device)
        except tilec.OutOfResources:
            raise
        except Exception as error:
            return Failure(device, kind_of(error), str(error))
        if forms := uncalibrated_forms():
            return Failure(device, "not calibrated", ", ".join(forms))
        for name, buffer in self.buffers.items():
            report = describe_difference(name, results[name], self.expected[name], self.initial[name], buffer.offset)
            if report:
                return Failure(device, "wrong result", report)
        return None
