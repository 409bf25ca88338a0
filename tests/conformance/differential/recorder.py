"""Saves the launches that a program makes under tilec. It is also a pytest plugin."""

import hashlib
import inspect
import math
import numbers
import os
import sys
from pathlib import Path

import torch
from conformance.differential.launches import Descriptor, Frozen, Launch, Reinterpreted, Tensor, tensors_in

from tilec.replay.freezing import freeze

FOLDER = "TILEC_RECORD_FOLDER"
PER_KERNEL = "TILEC_RECORD_PER_KERNEL"
MOST_BYTES = 6 << 20
MOST_PROGRAMS = 4096


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]


class Storages(dict):
    """The storages of one launch by address, in the order that its arguments name them."""

    def describe(self, value):
        if isinstance(value, torch.Tensor):
            storage = value.untyped_storage()
            self.setdefault(storage._cdata, storage)
            index = list(self).index(storage._cdata)
            return Tensor(index, value.storage_offset(), value.dtype, tuple(value.shape), value.stride())
        if hasattr(value, "block_shape") and hasattr(value, "base"):
            sides = [list(map(int, each)) for each in (value.shape, value.strides, value.block_shape)]
            return Descriptor(self.describe(value.base), *sides, value.padding, getattr(value, "ragged_dim", None))
        if hasattr(value, "data_ptr"):
            # A wrapper, which may have an address and a dtype of its own.
            base = next(each for each in vars(value).values() if isinstance(each, torch.Tensor))
            tensor = self.describe(base)
            shift = (value.data_ptr() - base.data_ptr()) // base.element_size()
            if shift:
                tensor = tensor._replace(offset=tensor.offset + shift, shape=(0,), strides=(1,))
            return tensor if value.dtype == base.dtype else Reinterpreted(tensor, self.describe(value.dtype))
        if isinstance(value, (tuple, list)) and not hasattr(value, "_fields"):
            return tuple(map(self.describe, value))
        if value is None or type(value) in (bool, str):
            return value
        if isinstance(value, numbers.Real):
            return int(value) if isinstance(value, numbers.Integral) else float(value)
        return Frozen(freeze(value)[0])

    def contents(self):
        import ctypes

        return [ctypes.string_at(storage.data_ptr(), storage.nbytes()) for storage in self.values()]


class Recorder:
    """Keeps up to `per_kernel` launches of each kernel that differ in a dtype, a constexpr or an option."""

    def __init__(self, folder, per_kernel):
        self.folder = folder
        self.per_kernel = per_kernel
        self.frozen = {}
        folder.mkdir(parents=True, exist_ok=True)

    def record(self, function, args, kwargs, grid):
        if function not in self.frozen:
            self.frozen[function] = freeze(function)
        data, sources = self.frozen[function]
        kernel = f"{function.__name__}-{digest(sources)}"
        if len(list(self.folder.glob(f"{kernel}-*.launch"))) >= self.per_kernel:
            return
        parameters = inspect.signature(function.fn).parameters
        given = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
        given |= dict(zip(parameters, args, strict=False)) | kwargs
        grid = tuple(map(int, grid(given) if callable(grid) else grid))
        storages = Storages()
        arguments = {name: storages.describe(value) for name, value in given.items()}
        if sum(each.nbytes() for each in storages.values()) > MOST_BYTES or not 0 < math.prod(grid) <= MOST_PROGRAMS:
            return
        constexprs = {each.name for each in function.params if each.is_constexpr}
        constants = [value for name, value in arguments.items() if name in constexprs or name not in parameters]
        path = self.folder / f"{kernel}-{digest([constants, [each.dtype for each in tensors_in(arguments)]])}.launch"
        if not path.exists():
            Launch(Frozen(data), "\n".join(sources), grid, arguments, constexprs, storages.contents()).save(path)

    def install(self):
        import tilec

        original = tilec.JITFunction.run

        def run(function, *args, grid, warmup, **kwargs):
            try:
                if not warmup:
                    self.record(function, args, kwargs, grid)
            except Exception as error:
                print(f"cannot record {function.__name__}: {error!r}", file=sys.__stderr__)
            return original(function, *args, grid=grid, warmup=warmup, **kwargs)

        tilec.JITFunction.run = run


def pytest_load_initial_conftests():
    Recorder(Path(os.environ[FOLDER]), int(os.environ[PER_KERNEL])).install()
