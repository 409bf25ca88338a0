"""Answers `torch.cuda` and `torch.accelerator` for the emulated GPUs.

Only the functions that reach the driver are replaced. PyTorch builds the others on these.
"""

from __future__ import annotations

import collections
import dataclasses
import operator
import sys
import uuid
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from tilec import driver
from tilec.torch_support.emulation import servers, streams
from tilec.torch_support.emulation.placement import device_count, gpu_named, state

_MEMORY_BYTES = 80 << 30
_CUDA_VERSION = "12.8"
"""What a build of PyTorch for the CPU reports, since libraries parse it once they have found a GPU."""


@dataclasses.dataclass(frozen=True)
class DeviceProperties:
    """Those of the architecture that kernels are compiled for, and otherwise an H100's."""

    name: str
    major: int
    minor: int
    multi_processor_count: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    regs_per_multiprocessor: int
    clock_rate: int
    memory_clock_rate: int
    memory_bus_width: int
    uuid: uuid.UUID
    total_memory: int = _MEMORY_BYTES
    L2_cache_size: int = 50 << 20
    shared_memory_per_block: int = 48 << 10
    max_threads_per_block: int = 1024
    max_threads_per_multi_processor: int = 2048
    warp_size: int = 32
    is_integrated: int = 0
    is_multi_gpu_board: int = 0

    @property
    def gcnArchName(self) -> str:
        return self.name


def get_device_properties(device: Any = None) -> DeviceProperties:
    major, minor = driver.default.get_device_capability()
    known = driver.default.utils.get_device_properties()
    return DeviceProperties(
        name=f"NVIDIA sm_{major}{minor} (emulated by tilec)",
        major=major,
        minor=minor,
        multi_processor_count=known["multiprocessor_count"],
        shared_memory_per_block_optin=known["max_shared_mem"],
        shared_memory_per_multiprocessor=known["max_shared_mem"] + 1024,
        regs_per_multiprocessor=known["max_num_regs"],
        clock_rate=known["sm_clock_rate"],
        memory_clock_rate=known["mem_clock_rate"],
        memory_bus_width=known["mem_bus_width"],
        uuid=uuid.UUID(int=gpu_named(device)),
    )


def _exchange_device(index: int) -> int:
    """Makes a GPU current, and gives the one that was. A negative index changes nothing."""
    if index < 0:
        return -1
    previous, state.current_gpu = state.current_gpu, gpu_named(index)
    return previous


def set_device(device: Any) -> None:
    _exchange_device(device if isinstance(device, int) else gpu_named(device))


def _refuse_graphs(*args: object, **kwargs: object) -> NoReturn:
    raise NotImplementedError("CUDA graphs need a GPU, and tilec is emulating one on the CPU")


def _no_memory_stats(device: Any = None) -> dict[str, int]:
    return collections.defaultdict(int)


def _constant(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def _twin(function: Any) -> Callable[..., Any]:
    """Dynamo keeps tables in which no function may stand twice."""
    return lambda *args, **kwargs: function(*args, **kwargs)


def _replace(package: str, replacements: dict[str, Any]) -> None:
    """Replaces names in a package, and in those of its modules that have imported them."""
    modules = [vars(module) for name, module in list(sys.modules.items()) if f"{name}.".startswith(f"{package}.")]
    for name, replacement in replacements.items():
        if (original := getattr(sys.modules.get(package), name, None)) is None:
            continue  # This release of PyTorch does not have it.
        for namespace in modules:
            if namespace.get(name) is original:
                namespace[name] = replacement


def _replace_device_functions() -> None:
    without_effect = ("synchronize", "empty_cache", "reset_peak_memory_stats", "reset_accumulated_memory_stats")
    shared = {
        "device_count": device_count,
        "current_stream": streams.current_stream,
        "set_stream": streams.set_stream,
        **{name: _constant(None) for name in without_effect},
    }
    cuda = {
        "is_available": servers.is_available,
        "current_device": lambda: state.current_gpu,
        "set_device": set_device,
        "_exchange_device": _exchange_device,
        "_maybe_exchange_device": _twin(_exchange_device),
        "get_device_properties": get_device_properties,
        "is_bf16_supported": _constant(True),
        "default_stream": streams.default_stream,
        "Stream": streams.Stream,
        "Event": streams.Event,
        "is_current_stream_capturing": _constant(False),
        "mem_get_info": _constant((_MEMORY_BYTES, _MEMORY_BYTES)),
        "memory_stats": _no_memory_stats,
        "memory_summary": _constant("tilec is emulating this GPU, and keeps no statistics of its memory"),
        "memory_stats_as_nested_dict": lambda device=None: {},
        **{name: _constant(None) for name in ("ipc_collect", "set_per_process_memory_fraction", "_sleep")},
    }
    accelerator = {
        "current_accelerator": _constant(torch.device("cuda")),
        "current_device_index": lambda: state.current_gpu,
        "set_device_index": set_device,
        "device_index": lambda index: torch.cuda.device(-1 if index is None else index),
        "memory_stats": _no_memory_stats,
        "get_memory_info": _constant((_MEMORY_BYTES, _MEMORY_BYTES)),
    }
    _replace("torch.cuda", shared | cuda)
    _replace("torch.accelerator", {name: _twin(function) for name, function in shared.items()} | accelerator)
    _replace("torch.cuda.nvtx", {name: _constant(0) for name in ("range_push", "range_pop", "mark")})
    torch.Tensor.record_stream = _constant(None)
    torch.cuda.CUDAGraph.__new__ = _refuse_graphs
    torch.cuda._initialized = True
    torch.version.cuda = torch.version.cuda or _CUDA_VERSION


def _replace_tensor_types() -> None:
    """`torch.cuda.FloatTensor` and its relatives."""

    class TensorType(type):
        on_cpu: Any
        dtype: Any

        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return cls.on_cpu(*args).cuda(kwargs.get("device"))

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, torch.Tensor) and bool(value.is_cuda and value.dtype == cls.dtype)

    for name in ("Half", "BFloat16", "Float", "Double", "Byte", "Char", "Short", "Int", "Long", "Bool"):
        on_cpu = getattr(torch, f"{name}Tensor")
        members = {"__module__": "torch.cuda", "on_cpu": on_cpu, "dtype": on_cpu.dtype, "is_cuda": True}
        setattr(torch.cuda, on_cpu.__name__, TensorType(on_cpu.__name__, (), members))

    def set_default_tensor_type(kind: Any) -> None:
        kind = operator.attrgetter(kind.removeprefix("torch."))(torch) if isinstance(kind, str) else kind
        torch.set_default_dtype(kind.dtype)
        torch.set_default_device("cuda" if kind.is_cuda else None)

    torch.set_default_tensor_type = set_default_tensor_type


def install() -> None:
    _replace_device_functions()
    _replace_tensor_types()
