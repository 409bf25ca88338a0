"""Makes a launch ready to run under an observer of the CPU executor."""

from __future__ import annotations

import sys
from typing import NamedTuple

from tilec._core import cuda
from tilec.check.findings import Argument
from tilec.check.fresh_memory import Allocation, Tracking, allocation_of
from tilec.errors import LaunchError
from tilec.kernels.host import HostCopy
from tilec.kernels.intercept import Launch
from tilec.memory.kinds import is_instance
from tilec.memory.views import View, live_storages, view_of


class StagedTensor(NamedTuple):
    parameter: int
    name: str
    view: View
    allocation: Allocation | None

    @property
    def tracking(self) -> int:
        return int(self.allocation.tracking if self.allocation else Tracking.NONE)

    @property
    def poison_bytes(self) -> int:
        return self.allocation.poison_bytes if self.allocation else 0

    def describe(self) -> Argument:
        view = self.view
        strides = tuple(stride // view.itemsize for stride in view.byte_strides)
        offset = (view.address - view.storage_address) // view.itemsize
        return Argument(self.name, tuple(view.shape), strides, offset, view.storage_bytes // view.itemsize)


class StagedLaunch:
    """The binding reads its public attributes, and calls the three methods that follow `__init__`."""

    def __init__(self, launch: Launch, *, needs_data: bool, tracks_allocations: bool = False) -> None:
        """With `needs_data`, tensors on a GPU are copied to the CPU until `write_back`."""
        self.grid = launch.grid
        self.values = list(launch.values)
        self.footprints = launch.footprints
        self.arguments: list[StagedTensor] = []
        self._tensors = [tensor for _, tensor in launch.arguments if tensor is not None]
        self._copies: dict[int, HostCopy] = {}
        self._copied: set[int] = set()
        for parameter, (name, tensor) in enumerate(launch.arguments):
            if tensor is None or (view := view_of(tensor)) is None:
                continue
            allocation = allocation_of(tensor, view) if tracks_allocations else None
            if needs_data and view.device != "cpu":
                view = self._bring_to_cpu(parameter, name, view)
            self.arguments.append(StagedTensor(parameter, name, view, allocation))

    def more_storages(self) -> list[tuple[int, int]]:
        only_torch = all(is_instance(tensor, "torch", "Tensor") for tensor in self._tensors)
        return live_storages(with_arrays=not (only_torch and self._tensors))

    def print(self, lines: str) -> None:
        print(lines, end="", flush=True)

    def warn(self, report: str) -> None:
        print(report, file=sys.stderr, flush=True)

    def _bring_to_cpu(self, parameter: int, name: str, view: View) -> View:
        if view.device != "cuda":
            advice = "; `tilec check --symbolic` needs no data" if view.device == "meta" else ""
            raise LaunchError(f"argument `{name}` is a tensor on {view.device}, which the CPU cannot access{advice}")
        if not self._copies:
            cuda.synchronize()
        if view.storage_address not in self._copies:
            self._copies[view.storage_address] = HostCopy(view)
        shift = self._copies[view.storage_address].address - view.storage_address
        self.values[parameter] += shift
        self._copied.add(parameter)
        return view._replace(address=view.address + shift, storage_address=view.storage_address + shift)

    @property
    def is_on_gpu(self) -> bool:
        """Whether the launch could run on the GPU as it is."""
        return 0 < len(self._copied) == len(self._tensors)

    def write_back(self) -> None:
        for copy in self._copies.values():
            copy.write_back()

    def argument(self, parameter: int | None) -> StagedTensor | None:
        return next((each for each in self.arguments if each.parameter == parameter), None)
