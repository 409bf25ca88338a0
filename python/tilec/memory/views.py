"""Where tensors lie in memory. The CPU executor and the simulator touch nothing else."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator, Sequence
from itertools import compress, filterfalse
from typing import Any, NamedTuple

from tilec.memory import kinds
from tilec.memory.arrays import array_of
from tilec.memory.device_array import DeviceArray


class View(NamedTuple):
    """A tensor, and the whole allocation that it is part of."""

    address: int
    shape: tuple[int, ...]
    byte_strides: tuple[int, ...]
    itemsize: int
    storage_address: int
    storage_bytes: int
    device: str
    """Where the memory really is: "cpu", "cuda", or another of PyTorch's device types, such as "meta"."""


def _contiguous_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize)
        itemsize *= extent
    return tuple(reversed(strides))


def span_of(shape: Sequence[int], byte_strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """The offsets of a view's lowest byte and of the byte after its highest."""
    if 0 in shape:
        return 0, 0
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, byte_strides, strict=True)]
    return sum(reach for reach in reaches if reach < 0), sum(reach for reach in reaches if reach > 0) + itemsize


def _view_of_tensor(tensor: Any) -> View:
    storage, itemsize = tensor.untyped_storage(), tensor.element_size()
    device = storage.device.type
    start = 0 if device == "meta" else storage.data_ptr()
    strides = tuple(stride * itemsize for stride in tensor.stride())
    address = start + tensor.storage_offset() * itemsize
    return View(address, tuple(tensor.shape), strides, itemsize, start, storage.nbytes(), device)


def _view_of_array(value: Any) -> View:
    array = array_of(value)
    strides = array.byte_strides or _contiguous_strides(array.shape, array.itemsize)
    low, high = span_of(array.shape, strides, array.itemsize)
    start, size = array.address + low, high - low
    # NumPy's and CuPy's views name what they were taken from, which may be a view too.
    base = getattr(value, "base", None)
    whole = None if base is None else view_of(base)
    if whole is not None and whole.storage_address <= array.address <= whole.storage_address + whole.storage_bytes:
        start, size = whole.storage_address, whole.storage_bytes
    return View(array.address, array.shape, strides, array.itemsize, start, size, "cuda" if array.on_gpu else "cpu")


def _view_of_pointer(value: Any) -> View | None:
    """An object with `data_ptr()` usually wraps a tensor, perhaps with a shape and strides of its own."""
    address = value.data_ptr()
    members = getattr(value, "__dict__", {}).values()
    for member in (getattr(value, "base", None), *members):
        whole = _view_of_owner(member)
        if whole is None or not whole.storage_address <= address <= whole.storage_address + whole.storage_bytes:
            continue
        shape, stride = getattr(value, "shape", None), getattr(value, "stride", None)
        if shape is not None and callable(stride):
            strides = tuple(step * whole.itemsize for step in stride())
            return whole._replace(address=address, shape=tuple(shape), byte_strides=strides)
        if address == whole.address:
            return whole
        rest = whole.storage_address + whole.storage_bytes - address
        return whole._replace(address=address, shape=(rest // whole.itemsize,), byte_strides=(whole.itemsize,))
    data = _view_of_owner(getattr(value, "data", None))
    return data if data is not None and data.address == address else None


def _view_of_buffer(value: Any) -> View | None:
    import ctypes

    try:
        buffer = memoryview(value)
        address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
    except (TypeError, ValueError, BufferError):
        return None
    return View(address, (buffer.nbytes,), (1,), 1, address, buffer.nbytes, "cpu")


def _view_of_owner(value: Any) -> View | None:
    if kinds.is_instance(value, "torch", "Tensor"):
        return _view_of_tensor(value)
    if kinds.is_instance(value, "numpy", "ndarray") or isinstance(value, DeviceArray):
        return _view_of_array(value)
    if value is None or isinstance(value, (int, float, str, tuple, list, dict)):
        return None
    return _view_of_array(value) if kinds.kind_of(value) == kinds.ARRAY else _view_of_buffer(value)


def view_of(value: Any) -> View | None:
    """Describes a pointer argument. None if it only has an address, which `live_storages` may then place."""
    return _view_of_owner(value) or (_view_of_pointer(value) if hasattr(value, "data_ptr") else None)


def footprint_of(value: Any) -> tuple[int, int, int] | None:
    """For the launch path: where a pointer argument's allocation begins and ends, and how many bytes the view spans."""
    try:
        view = view_of(value)
    except (RuntimeError, NotImplementedError):  # A subclass of Tensor may have an address and no storage.
        return None
    if view is None:
        return None
    low, high = span_of(view.shape, view.byte_strides, view.itemsize)
    return view.storage_address, view.storage_address + view.storage_bytes, high - low


def _instances(objects: list[Any], base: type) -> Iterator[Any]:
    # A process has a million objects, so the loops here and below stay out of Python. Comparing types also leaves
    # proxies and lazy modules asleep, which isinstance does not.
    kinds = [base]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    return compress(objects, map(set(map(id, kinds)).__contains__, map(id, map(type, objects))))


def _untracked_objects(tracked: list[Any]) -> list[Any]:
    """The collector does not list NumPy arrays, nor tuples and dicts that hold only such things."""
    level = gc.get_referents(*tracked)
    for frame in sys._current_frames().values():
        caller: Any = frame
        while caller is not None:
            level += caller.f_locals.values()
            caller = caller.f_back
    found = []
    while level := list(filterfalse(gc.is_tracked, level)):
        found += level
        level = gc.get_referents(*level)
    return found


def live_storages(with_arrays: bool = True) -> list[tuple[int, int]]:
    """The address and size of every PyTorch storage in CPU memory and, more slowly, of every NumPy and ctypes array."""
    tracked = gc.get_objects()
    storages = set()
    if (torch := sys.modules.get("torch")) is not None:
        with torch._C.DisableTorchFunction():
            for tensor in _instances(tracked, torch.Tensor):
                try:
                    storage = tensor.untyped_storage()
                    if storage.device.type == "cpu":
                        storages.add((storage.data_ptr(), storage.nbytes()))
                except (RuntimeError, NotImplementedError):  # Sparse and functional tensors have no storage.
                    continue
    if with_arrays:
        # Every ctypes array is tracked, and of NumPy's only those of a subclass.
        candidates = {"numpy": ("ndarray", tracked + _untracked_objects(tracked)), "ctypes": ("Array", tracked)}
        for module, (name, everything) in candidates.items():
            if module in sys.modules:
                arrays = {id(array): array for array in _instances(everything, getattr(sys.modules[module], name))}
                views = map(_view_of_owner, arrays.values())
                storages.update((view.storage_address, view.storage_bytes) for view in views if view is not None)
    return sorted(storages)
