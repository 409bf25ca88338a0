"""Launches that run on the CPU: in the executor, in the simulator, or under an interceptor."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tilec._core import cuda
from tilec.errors import LaunchError
from tilec.kernels import intercept
from tilec.memory.kinds import is_instance
from tilec.memory.views import View, live_storages, view_of

if TYPE_CHECKING:
    from tilec._core.runtime import Footprints
    from tilec.kernels.compiled import CompiledKernel


device_checks: list[Callable[[list[str], list[Any]], str | None]] = []
"""Each takes a launch's parameter names and tensors, and says why a GPU would refuse them, if it would."""


class HostCopy:
    """A GPU storage's bytes in CPU memory, at an address with the same alignment."""

    _ALIGNMENT = 1024

    def __init__(self, view: View) -> None:
        import ctypes

        self.origin, self.size = view.storage_address, view.storage_bytes
        self._buffer = ctypes.create_string_buffer(self.size + self._ALIGNMENT)
        start = ctypes.addressof(self._buffer)
        self.address = start + (self.origin - start) % self._ALIGNMENT
        cuda.copy(self.address, self.origin, self.size)

    def write_back(self) -> None:
        cuda.copy(self.origin, self.address, self.size)


def launch(
    kernel: CompiledKernel, grid: tuple[int, int, int], tensors: list[Any], values: list[int], footprints: Footprints
) -> None:
    """Called by the dispatcher. Both lists have an item for each parameter of the tile IR."""
    executable = kernel._executable
    if executable.device != "cuda":
        kernel._init_handles()
    interceptor = intercept.get_interceptor()
    for fault in filter(None, (check(executable.parameter_names, tensors) for check in device_checks)):
        if (note := getattr(interceptor, "note_host_fault", None)) is None:
            raise LaunchError(f"{fault}\n  help: move them to one device")
        note("wrong-device", fault)
    if interceptor is not None:
        arguments = list(zip(executable.parameter_names, tensors, strict=True))
        interceptor(intercept.Launch(kernel, grid, arguments, values, footprints))
        return

    storages = []
    copies: dict[int, HostCopy] = {}
    for index, tensor in enumerate(tensors):
        if tensor is None or (view := view_of(tensor)) is None:
            continue
        if view.device == "cpu":
            storages.append((view.storage_address, view.storage_bytes))
        elif view.device == "cuda":
            copy = copies[view.storage_address] = copies.get(view.storage_address) or HostCopy(view)
            values[index] += copy.address - copy.origin
            storages.append((copy.address, copy.size))
        else:
            name = executable.parameter_names[index]
            raise LaunchError(
                f"argument `{name}` is a tensor on {view.device}, which a kernel on the CPU cannot access"
            )

    def more_storages() -> list[tuple[int, int]]:
        only_torch = all(tensor is None or is_instance(tensor, "torch", "Tensor") for tensor in tensors)
        return live_storages(with_arrays=not (only_torch and storages))

    executable.run_on_host(grid, values, footprints, storages, more_storages)
    for copy in copies.values():
        copy.write_back()
