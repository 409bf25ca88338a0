"""A recorded launch's memory on a device, and its arguments for either compiler."""

from __future__ import annotations

import importlib
import re
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tilec.memory.kinds import dtype_name
from tilec.replay.differences import Difference, difference
from tilec.replay.freezing import thaw
from tilec.replay.launch import ALIGNMENT, Address, Descriptor, Frozen, Launch, Pointer

_DTYPES = {dtype_name(each): each for each in vars(torch).values() if isinstance(each, torch.dtype)}
_DTYPES |= {"fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2, "u8": torch.uint8, "u1": torch.bool}
_FLUSH_BYTES = 256 << 20


class Copies:
    def __init__(self, folder: Path, device: str) -> None:
        self.launch = Launch.load(folder)
        self._device = device
        self._blocks, self.regions = [], []
        for index, (address, size) in enumerate(self.launch.regions):
            block = torch.zeros(size + 2 * ALIGNMENT, dtype=torch.uint8, device=device)
            self._blocks.append(block)
            self.regions.append(block[(address - block.data_ptr()) % ALIGNMENT :][:size])
            self.regions[-1].copy_(torch.from_numpy(np.memmap(folder / f"{index}.bytes", np.uint8, "c")))
        for place in self.launch.tables:
            word = self._bytes_at(place)[:8].view(torch.int64)
            word.fill_(self._bytes_at(int(word)).data_ptr())
        self._before = [region.clone() for region in self.regions]
        self._written = set(range(len(self.regions)))

    def _region_of(self, address: int) -> int | None:
        return next(
            (at for at, each in enumerate(self.launch.regions) if 0 <= address - each.address < each.size), None
        )

    def _bytes_at(self, address: int) -> Any:
        if (index := self._region_of(address)) is None:
            return torch.empty(0, dtype=torch.uint8, device=self._device)
        return self.regions[index][address - self.launch.regions[index].address :]

    def _tensor(self, pointer: Pointer) -> Any:
        view, dtype = pointer.view, _DTYPES[pointer.dtype]
        rest = self._bytes_at(view.address)
        flat = rest[: len(rest) // dtype.itemsize * dtype.itemsize].view(dtype)
        if view.itemsize != dtype.itemsize or min(view.byte_strides, default=0) < 0 or len(flat) == 0:
            return flat
        return flat.as_strided(view.shape, [stride // view.itemsize for stride in view.byte_strides])

    def _argument(self, value: Any, compiler: str) -> Any:
        if isinstance(value, Pointer):
            return self._tensor(value)
        if isinstance(value, Address):
            return self._bytes_at(value.value).data_ptr()
        if isinstance(value, Frozen):
            return thaw(value.data, compiler)
        if isinstance(value, Descriptor) and value.ragged_dim is not None:
            create = importlib.import_module(f"{compiler}.tools.ragged_tma").create_ragged_descriptor
            return create(self._tensor(value.base), value.fields[2][2:], value.ragged_dim)
        if isinstance(value, Descriptor):
            kind = importlib.import_module(f"{compiler}.tools.tensor_descriptor").TensorDescriptor
            return kind(self._tensor(value.base), *value.fields)
        return tuple(self._argument(each, compiler) for each in value) if isinstance(value, tuple) else value

    def arguments(self, compiler: str) -> dict[str, Any]:
        return {name: self._argument(value, compiler) for name, value in self.launch.arguments.items()}

    def _restore(self) -> None:
        for index in self._written:
            self.regions[index].copy_(self._before[index])

    def result_of(self, run: Callable[[], object]) -> dict[int, Any]:
        """The regions that it changes."""
        self._written = set(range(len(self.regions)))
        self._restore()
        run()
        self._written = {at for at, region in enumerate(self.regions) if not torch.equal(region, self._before[at])}
        return {index: self.regions[index].clone() for index in self._written}

    def difference(self, got: dict[int, Any], expected: dict[int, Any], tolerance: float, rounds: bool) -> Difference:
        """A region is read as the type of any tensor in it that explains the difference."""
        found = [Difference(0.0, None)]
        for index in sorted({*got, *expected}):
            before = self._before[index]
            runs = (got.get(index, before), expected.get(index, before), before)
            readings = []
            for name, pointer in self.launch.pointers():
                if self._region_of(pointer.view.storage_address) == index:
                    dtype = _DTYPES.get(pointer.dtype, torch.uint8)
                    skip = (pointer.view.address - self.launch.regions[index].address) % dtype.itemsize
                    ours, theirs, first = (each[skip:].clone() for each in runs)
                    largest, fault = difference(ours, theirs, first, dtype, tolerance, rounds)
                    readings.append(Difference(largest, fault and f"`{name}`: {fault}"))
            found.append(min(readings, key=lambda each: each.fault is not None))
        return max(found, key=lambda each: (each.fault is not None, each.largest))

    def microseconds(self, runs: Sequence[Callable[[], object]], rounds: int) -> list[float]:
        """The median time of each on the GPU. They take turns, each from the recorded memory and a cold L2 cache."""
        flush = torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device="cuda")
        events = [[[torch.cuda.Event(enable_timing=True) for _ in "se"] for _ in runs] for _ in range(rounds + 1)]
        for turn in events:
            for run, (start, end) in zip(runs, turn, strict=True):
                self._restore()
                flush.zero_()
                torch.cuda._sleep(150_000)  # Lets the host get ahead, so that its own time does not count.
                start.record()
                run()
                end.record()
        torch.cuda.synchronize()
        return [
            1e3 * statistics.median(turn[at][0].elapsed_time(turn[at][1]) for turn in events[1:])
            for at in range(len(runs))
        ]


def depends_on_order(tile_ir: str) -> bool:
    """Whether a kernel uses what an atomic returns, so that the order of its programs may show in its results."""
    results = re.findall(r"(%\w+)[^=\n]* = atomic", tile_ir)
    return any(len(re.findall(rf"{result}\b", tile_ir)) > 1 for result in results)
