"""Saves the first launches of each kernel, in this process and in those that it starts, and counts them all."""

from __future__ import annotations

import ctypes
import functools
import gc
import hashlib
import json
import numbers
import os
import shutil
import sys
import weakref
from pathlib import Path
from types import FrameType
from typing import Any

from tilec import knobs
from tilec._core import cuda
from tilec.kernels.compiled import CompiledKernel, LazyDict
from tilec.memory.arrays import array_of
from tilec.memory.kinds import dtype_name
from tilec.memory.views import View, view_of
from tilec.replay.freezing import freeze
from tilec.replay.launch import Address, Descriptor, Frozen, Launch, Pointer, Region

VARIABLE = "TILEC_RECORD"
_TIMERS = frozenset({"_tune", "_bench", "benchmark_all_configs", "coordinate_descent_tuning", "benchmark_choice"})
"""The functions in which tilec's tuner and Inductor's try configs."""
_LEAST_ADDRESS = 1 << 32
_LARGEST_TABLE = 1 << 20


class Unrecordable(Exception):
    pass


def _read(address: int, size: int, device: str) -> Any:
    if device == "cpu":
        return (ctypes.c_char * size).from_address(address)
    buffer = (ctypes.c_char * size)()
    cuda.copy(ctypes.addressof(buffer), address, size)
    return buffer


def _pointer_to(tensor: Any) -> Pointer:
    view = view_of(tensor)
    if view is None or view.device not in ("cpu", "cuda"):
        raise Unrecordable(f"the memory of a {type(tensor).__name__} is not known")
    return Pointer(view, dtype_name(tensor.dtype if hasattr(tensor, "dtype") else array_of(tensor).dtype))


class _Memory:
    """Finds what a launch can reach: its tensors' storages, and those whose addresses it is given."""

    def __init__(self) -> None:
        self.pointers: list[Pointer] = []
        self.targets: list[Pointer] = []

    @functools.cached_property
    def _live(self) -> list[Pointer]:
        tensor = getattr(sys.modules.get("torch"), "Tensor", None)
        plain = (tensor, getattr(sys.modules.get("torch.nn"), "Parameter", None))
        tensors = [each for each in gc.get_objects() if type(each) in plain and str(each.layout) == "torch.strided"]
        return [Pointer(view, dtype_name(each.dtype)) for each in tensors if (view := view_of(each))]

    def follow(self, address: int) -> bool:
        if address < _LEAST_ADDRESS or address >> 48:
            return False
        found = (each for each in self._live if 0 <= address - each.view.storage_address < each.view.storage_bytes)
        if (target := next(found, None)) is not None and target not in self.targets:
            self.targets.append(target)
        return target is not None

    def tables(self) -> list[int]:
        views = {each.view for each in self.pointers if each.dtype in ("i64", "u64")}
        places = []
        for view in (view for view in views if 0 < view.storage_bytes <= _LARGEST_TABLE):
            data = bytes(_read(view.storage_address, view.storage_bytes // 8 * 8, view.device))
            places += [
                view.storage_address + 8 * at for at, word in enumerate(memoryview(data).cast("Q")) if self.follow(word)
            ]
        return sorted(set(places))

    def describe(self, value: Any) -> Any:
        if value is None or type(value) in (bool, str):
            return value
        if isinstance(value, numbers.Integral):
            return Address(int(value)) if self.follow(int(value)) else int(value)
        if isinstance(value, numbers.Real):
            return float(value)
        if hasattr(value, "block_shape") and hasattr(value, "base"):
            sides = [list(map(int, each)) for each in (value.shape, value.strides, value.block_shape)]
            return Descriptor(self.describe(value.base), (*sides, value.padding), getattr(value, "ragged_dim", None))
        if isinstance(value, (tuple, list)) and not hasattr(value, "_fields"):
            return tuple(map(self.describe, value))
        if isinstance(value, tuple) and any(hasattr(each, "data_ptr") for each in value):
            raise Unrecordable("a named tuple holds a tensor")
        if any(
            hasattr(value, name)
            for name in ("data_ptr", "__dlpack__", "__array_interface__", "__cuda_array_interface__")
        ):
            self.pointers.append(_pointer_to(value))
            return self.pointers[-1]
        return Frozen(freeze(value)[0])

    def regions(self) -> dict[Region, str]:
        """Each with its device."""
        merged: list[tuple[int, int, str]] = []
        views: list[View] = sorted(
            (each.view for each in self.pointers + self.targets), key=lambda v: v.storage_address
        )
        for view in (view for view in views if view.storage_bytes):
            start, end = view.storage_address, view.storage_address + view.storage_bytes
            if merged and start < merged[-1][1]:
                start, end = merged[-1][0], max(end, merged.pop()[1])
            merged.append((start, end, view.device))
        return {Region(start, end - start): device for start, end, device in merged}


def _callers() -> set[str]:
    names = set()
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        is_tuner = frame.f_code.co_name == "run" and frame.f_code.co_filename.endswith(
            ("autotuner.py", "heuristics.py")
        )
        names.add("tuner" if is_tuner and hasattr(frame.f_locals.get("self"), "configs") else frame.f_code.co_name)
        frame = frame.f_back
    return names


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:10]


class Recorder:
    """Each specialisation has a folder, with one inside for each launch. `launches` has a line for every launch."""

    def __init__(self, folder: str, per_kernel: int, most_bytes: int) -> None:
        self._folder = Path(folder)
        self._per_kernel = per_kernel
        self._most_bytes = most_bytes
        self._log = os.open(self._folder / "launches", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._names: weakref.WeakKeyDictionary[CompiledKernel, str] = weakref.WeakKeyDictionary()
        self._sizes: dict[str, set[str]] = {}

    def __call__(self, metadata: LazyDict | None) -> None:
        if metadata is None or (callers := _callers()) & _TIMERS:
            return
        kernel, grid, values = metadata.launch
        if kernel not in self._names:
            self._names[kernel] = f"{kernel._function.__name__[:80]}-{_digest((kernel.asm['tile'], kernel.options))}"
        name, grid = self._names[kernel], tuple(map(int, grid))
        if min(grid) <= 0:
            return
        size = _digest((grid, [getattr(each, "shape", None) for each in values]))
        os.write(self._log, f"{name} {size}\n".encode())
        sizes = self._sizes.setdefault(name, set())
        if size in sizes or len(sizes) >= self._per_kernel:
            return
        folder = self._folder / name / size
        if is_capturing := kernel._executable.device == "cuda" and cuda.is_capturing():
            folder = folder.with_name("captured")
        else:
            sizes.add(size)
        try:
            folder.mkdir(parents=True)
        except FileExistsError:  # Another process has it.
            return
        try:
            if is_capturing:
                raise Unrecordable("it was launched only while a CUDA graph was being captured")
            self._save(folder, kernel, grid, values, "tuner" in callers)
        except Exception as error:  # The program must run on.
            shutil.rmtree(folder)
            folder.mkdir()
            (folder / "reason").write_text(str(error) if isinstance(error, Unrecordable) else repr(error))

    def _save(self, folder: Path, kernel: CompiledKernel, grid: tuple[int, ...], values: Any, is_tuned: bool) -> None:
        function, memory = kernel._function, _Memory()
        if kernel._executable.is_thread_level:
            raise Unrecordable("it is a simt kernel")
        names = [
            name
            for name in function.arg_names
            if len(values) == len(function.arg_names) or name not in kernel._constants
        ]
        given = {**kernel._given_options, **dict(zip(names, values, strict=True)), **kernel._constants}
        arguments = {name: memory.describe(value) for name, value in given.items()}
        tables = memory.tables()
        regions = memory.regions()
        if (total := sum(region.size for region in regions)) > self._most_bytes:
            raise Unrecordable(f"its tensors take {total / 2**30:.1f} GiB, which is more than --max-gib")
        for index, (region, device) in enumerate(regions.items()):
            (folder / f"{index}.bytes").write_bytes(_read(*region, device))
        frozen = Frozen(freeze(function)[0])
        Launch(function.__name__, frozen, grid, arguments, list(regions), tables, memory.targets, is_tuned).save(folder)


def join() -> Recorder:
    recorder = Recorder(*json.loads(os.environ[VARIABLE]))
    knobs.runtime.launch_enter_hook.add(recorder)
    return recorder


def start(folder: str, per_kernel: int, most_bytes: int) -> Recorder:
    os.environ[VARIABLE] = json.dumps([folder, per_kernel, most_bytes])
    return join()
