"""A recorded launch, and running it again in memory of its own with guard bytes round every storage."""

import ctypes
import dataclasses
import mmap
import pickle
import zlib
from typing import Any, NamedTuple

import numpy as np
import torch

GUARD_BYTES = 1 << 16


class Tensor(NamedTuple):
    storage: int
    offset: int
    """In elements, as the strides are."""
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Reinterpreted(NamedTuple):
    tensor: Tensor
    dtype: Any


class Descriptor(NamedTuple):
    tensor: Tensor
    shape: list[int]
    strides: list[int]
    block_shape: list[int]
    padding: str
    ragged_dim: int | None = None


class Frozen(NamedTuple):
    """A value that belongs to a compiler, such as a kernel or a dtype."""

    data: bytes


class Variant(NamedTuple):
    """How a case differs from the launch that was recorded."""

    name: str = "recorded"
    scalars: dict[str, int] = {}
    lengths: dict[int, int] = {}
    """The bytes that are left of each storage that is cut short."""
    aliases: dict[int, int] = {}
    """Storages whose tensors point into another one instead."""


def tensors_in(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (tuple, dict)):
        for member in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(member)


@dataclasses.dataclass
class Launch:
    kernel: Frozen
    source: str
    grid: tuple[int, ...]
    arguments: dict[str, Any]
    """By name, with the launch's options."""
    constexprs: set[str]
    storages: list[bytes]

    def save(self, path):
        path.write_bytes(zlib.compress(pickle.dumps(self), 1))

    @staticmethod
    def load(path):
        return pickle.loads(zlib.decompress(path.read_bytes()))


class Memory:
    """The storages of one run. Each starts on a page, so a tensor is aligned as it would be on a GPU."""

    def __init__(self, launch, variant, guard):
        self.guard = guard
        self.variant = variant
        self.blocks = []
        for index, data in enumerate(launch.storages):
            data = data[: variant.lengths.get(index)]
            block = np.frombuffer(mmap.mmap(-1, len(data) + 2 * GUARD_BYTES, mmap.MAP_PRIVATE), np.uint8)
            block[:] = guard
            block[GUARD_BYTES : GUARD_BYTES + len(data)] = np.frombuffer(data, np.uint8)
            self.blocks.append(block)

    def contents(self):
        return [block[GUARD_BYTES:-GUARD_BYTES] for block in self.blocks]

    def damaged_guards(self):
        """The storages before or after which something was written."""
        return [
            index
            for index, block in enumerate(self.blocks)
            if (block[:GUARD_BYTES] != self.guard).any() or (block[-GUARD_BYTES:] != self.guard).any()
        ]

    def tensor(self, tensor, may_read_guards):
        """Both compilers let a kernel touch an argument's whole storage, so the guards are in it or they are not."""
        block = self.blocks[self.variant.aliases.get(tensor.storage, tensor.storage)]
        margin, width = GUARD_BYTES * may_read_guards, tensor.dtype.itemsize
        length = len(block) - 2 * GUARD_BYTES + 2 * margin
        if length < width:
            return torch.empty(0, dtype=tensor.dtype)
        buffer = (ctypes.c_char * length).from_address(block.ctypes.data + GUARD_BYTES - margin)
        whole = torch.frombuffer(buffer, dtype=tensor.dtype, count=length // width)
        start = min(margin // width + tensor.offset, len(whole))
        if tensor.storage in self.variant.lengths:
            return whole[start:]
        return whole.as_strided(tensor.shape, tensor.strides, start)

    def argument(self, value, may_read_guards):
        import triton
        from triton.tools.ragged_tma import create_ragged_descriptor
        from triton.tools.tensor_descriptor import TensorDescriptor

        if isinstance(value, Tensor):
            return self.tensor(value, may_read_guards)
        if isinstance(value, Frozen):
            return pickle.loads(value.data)
        if not isinstance(value, tuple):
            return value
        members = [self.argument(member, may_read_guards) for member in value]
        if isinstance(value, Reinterpreted):
            return triton.reinterpret(*members)
        if isinstance(value, Descriptor) and value.ragged_dim is not None:
            return create_ragged_descriptor(members[0], value.block_shape[2:], value.ragged_dim)
        return TensorDescriptor(*members[:-1]) if isinstance(value, Descriptor) else tuple(members)


def run(kernel, launch, variant, may_read_guards, guard=0x7B):
    """Launches under whichever compiler `kernel` belongs to, and gives the Memory afterwards."""
    memory = Memory(launch, variant, guard)
    arguments = {**launch.arguments, **variant.scalars}
    kernel[launch.grid](**{name: memory.argument(value, may_read_guards) for name, value in arguments.items()})
    return memory
