"""`triton.runtime.driver`: what libraries ask about the device.

In Triton that name is both a module and an object in it. Here the module plays both parts.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from tilec._core import cuda
from tilec._core import runtime as core
from tilec.devices import GPUTarget, get_device

# Name, CUdevice_attribute, and the value that stands in on the CPU, which is an H100's.
_PROPERTIES = (
    ("max_shared_mem", 97, 232448),
    ("max_num_regs", 12, 65536),
    ("multiprocessor_count", 16, 132),
    ("warpSize", 10, 32),
    ("sm_clock_rate", 13, 1980000),
    ("mem_clock_rate", 36, 2619000),
    ("mem_bus_width", 37, 5120),
)


class DriverUtils:
    def get_device_properties(self, device: int | None = None) -> dict[str, int]:
        if get_device() == "cuda":
            ordinal = cuda.current_device() if device is None else device
            return {name: cuda.device_attribute(ordinal, attribute) for name, attribute, _ in _PROPERTIES}
        properties = {name: value for name, _, value in _PROPERTIES}
        return {**properties, "max_shared_mem": core.shared_memory_limit(core.current_capability())}


class Driver:
    """On the CPU and in the simulator it answers as the GPU that kernels are compiled for would."""

    utils = DriverUtils()

    @staticmethod
    def is_active() -> bool:
        return True

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", core.current_capability(), 32)

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return divmod(core.current_capability(), 10)

    def get_current_device(self) -> int:
        return cuda.current_device() if get_device() == "cuda" else 0

    def set_current_device(self, device: int) -> None:
        if get_device() == "cuda":
            torch = sys.modules.get("torch")
            (torch.cuda.set_device if torch is not None and torch.cuda.is_available() else cuda.use_device)(device)

    def get_current_stream(self, device: int | None = None) -> int:
        if get_device() != "cuda":
            return 0
        return cuda.current_stream(cuda.current_device() if device is None else device)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda if torch.cuda.is_available() else torch.cpu

    def get_benchmarker(self) -> Callable[..., Any]:
        from tilec.timing import do_bench

        return do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        """A tensor for `clear_cache`, larger than the GPU's L2 cache."""
        import torch

        size = 256 << 20 if get_device() == "cuda" else 0
        return torch.empty(size, dtype=torch.int8, device=self.get_active_torch_device())

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()


default = Driver()
active = default
driver = sys.modules[__name__]


def set_active(replacement: Driver) -> None:
    """Changes what `active` answers. Launches do not go through it."""
    global active
    active = replacement


def reset_active() -> None:
    set_active(default)
