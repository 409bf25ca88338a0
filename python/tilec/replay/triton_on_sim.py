"""Makes the real Triton run its own PTX on tilec's simulator, with no GPU."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import TMA_DTYPE_DEVICE_TO_HOST

from tilec._core import sim

FLOAT_FORMATS = {"fp16": "e", "fp32": "f", "f32": "f", "fp64": "d"}
SCRATCH_ALIGNMENT = 256
OTHER_MEMORY: list[tuple[int, int, str]] = []
"""What kernels may reach besides their arguments, as through a table of addresses."""


def flatten(types: Sequence[Any], values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for kind, value in zip(types, values, strict=True):
        if isinstance(kind, tuple):
            yield from flatten(kind, value)
        elif kind != "constexpr":
            yield kind, value


class Arguments:
    """The parameters of one launch, and the memory that they give access to."""

    def __init__(self, descriptor_layouts: Sequence[Any] | None) -> None:
        self.descriptor_layouts = list(descriptor_layouts or [])
        self.values: list[bytes | int] = []  # Bytes, or integers whose width the PTX gives.
        self.memory: list[tuple[int, int, str]] = []

    def address_of(self, tensor: Any) -> int:
        storage = getattr(tensor, "base", tensor).untyped_storage()  # `base` unwraps triton.reinterpret.
        self.memory.append((storage.data_ptr(), storage.nbytes(), f"argument {len(self.values)}"))
        return int(tensor.data_ptr())

    def add(self, kind: str, value: Any) -> None:
        if kind.startswith("tensordesc"):
            self.add_descriptor(value)
        elif kind.startswith("*"):
            self.values.append(self.address_of(value) if hasattr(value, "data_ptr") else value or 0)
        elif kind == "bf16":
            self.values.append(struct.pack("f", value)[2:])
        else:
            self.values.append(struct.pack(FLOAT_FORMATS[kind], value) if kind in FLOAT_FORMATS else int(value))

    def add_descriptor(self, descriptor: Any) -> None:
        address, view = self.address_of(descriptor.base), [*descriptor.shape, *descriptor.strides]
        fill_nan = descriptor.padding == "nan"
        if not self.descriptor_layouts:
            self.values += [address, *view, int(fill_nan), *view]
            return
        layout = self.descriptor_layouts.pop(0)
        tensor_map = sim.encode_tiled(
            TMA_DTYPE_DEVICE_TO_HOST[layout["elem_type"]],
            address,
            descriptor.shape[::-1],
            [stride * layout["elem_size"] for stride in descriptor.strides[-2::-1]],
            layout["block_size"][::-1],
            16 << layout["swizzle"] if layout["swizzle"] else 0,
            fill_nan,
        )
        self.values += [tensor_map, *view]

    def add_scratch(self, size: int) -> None:
        self.scratch = np.zeros(size + SCRATCH_ALIGNMENT, np.uint8)
        address = -(-self.scratch.ctypes.data // SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
        self.memory.append((address, size, "scratch"))
        self.values += [address, 0]  # The second is the profiler's scratch.

    def encode(self, sizes: Sequence[int]) -> list[bytes]:
        return [
            value if isinstance(value, bytes) else (value % 256**size).to_bytes(size, "little")
            for value, size in zip(self.values, sizes, strict=True)
        ]


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self.types = list(source.signature.values())
        self.metadata = metadata

    def __call__(self, x: int, y: int, z: int, stream: int, module: sim.Module, *rest: Any) -> None:
        metadata, values = self.metadata, rest[4:]  # After two kinds of metadata and two hooks.
        arguments = Arguments(metadata.tensordesc_meta)
        for kind, value in flatten(self.types, values):
            arguments.add(kind, value)
        arguments.add_scratch(x * y * z * metadata.global_scratch_size)
        parameters = arguments.encode(module.parameter_sizes(metadata.name))
        block = (32 * metadata.num_warps, 1, 1)
        print(
            module.run(metadata.name, (x, y, z), block, metadata.shared, parameters, arguments.memory + OTHER_MEMORY),
            end="",
        )


class Driver:
    """As much of a Triton driver as a launch needs."""

    launcher_cls = Launcher

    def __init__(self, capability: int) -> None:
        self.capability = capability
        self.utils = self
        self.edit_ptx: Callable[[str], str] = lambda ptx: ptx

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self) -> int:
        return self.capability  # Triton keeps its compiled kernels by device.

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_device_properties(self, device: int) -> dict[str, int]:
        return {"max_shared_mem": 227 << 10, "multiprocessor_count": 132}

    def unload_module(self, module: object) -> None:
        """There is nothing to free."""

    def load_binary(self, name: str, ptx: bytes, shared_bytes: int, device: int) -> tuple[Any, ...]:
        # Triton fences only shared memory. It counts on a load being used before the copy engine overwrites it.
        module = sim.Module(self.edit_ptx(ptx.decode()).replace("fence.proxy.async.shared::cta", "fence.proxy.async"))
        return module, module, 0, 0, 1024


def keep_ptx(backend: Any = None, stages: Any = None, *rest: Any) -> tuple[str, str]:
    """Later releases also call it with no arguments, for a part of their cache key."""
    if stages is not None:
        stages["cubin"] = lambda ptx, metadata: ptx.encode()
    return "ptx", "ptx"


def install(capability: int, cache_dir: object) -> Driver:
    """The cache must be this driver's own, because its "cubins" hold PTX."""
    triton.knobs.cache.dir = str(cache_dir)
    triton.knobs.runtime.add_stages_inspection_hook = keep_ptx
    driver = Driver(capability)
    triton.runtime.driver.set_active(driver)
    return driver
