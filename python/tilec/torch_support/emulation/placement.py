"""Which emulated GPU a tensor is on.

All the memory is the CPU's. A storage carries a mark, its place, so views agree and a move has to copy. A storage
has no mark until it is first seen, which is how those that PyTorch's C++ code makes get the place of their inputs.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import torch

HOST = -1
"""The place of true CPU tensors, and of those on other devices such as "meta". A GPU's place is its index."""

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_storage_of = torch.Tensor.untyped_storage


class _ThreadState(threading.local):
    current_gpu = 0
    """What "cuda" without an index means."""
    running_on = HOST
    """The place of the PyTorch call in progress."""


state = _ThreadState()


def bearer(tensor: Any) -> Any:
    """The object that carries a tensor's marks: its storage or, for sparse and wrapper tensors, the tensor itself."""
    try:
        if type(tensor) in _PLAIN_TYPES:
            return _storage_of(tensor)
        with torch._C.DisableTorchFunction():
            return _storage_of(tensor)
    except (RuntimeError, NotImplementedError):
        if torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # Under `vmap` or `grad`, which unwrap results.
            return bearer(torch._C._functorch.get_unwrapped(tensor))
        return tensor


def settle(tensor: Any, place: int = HOST) -> int:
    """The place of a tensor, which becomes `place` if it has none yet."""
    settled: int = vars(bearer(tensor)).setdefault("_tilec_place", place)
    return settled


def place_of_storage(storage: Any) -> int:
    return getattr(storage, "_tilec_place", HOST)


def put_storage(storage: Any, place: int) -> None:
    storage._tilec_place = place


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, (tuple, list)):
            yield from tensors_in(value)


def settle_all(values: Iterable[Any], place: int = HOST) -> int:
    """Settles every tensor among `values`. Gives the place of a call on them: a GPU's, if any is on one."""
    return max([settle(tensor, place) for tensor in tensors_in(values)], default=HOST)


def device_count() -> int:
    """One, or under `torchrun` one for each rank on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def place_named(device: Any) -> int:
    """The place that a `device=` argument asks for."""
    if not isinstance(device, int):
        device = torch.device(device)
        if device.type != "cuda":
            return HOST
        device = state.current_gpu if device.index is None else device.index
    if device >= device_count():
        raise RuntimeError(f"CUDA error: invalid device ordinal {device}")
    return int(device)


def gpu_named(device: Any) -> int:
    """The index of the GPU that an argument of a `torch.cuda` function means."""
    place = state.current_gpu if device is None else place_named(getattr(device, "idx", device))
    if place < 0:
        raise ValueError(f"Expected a cuda device, but got: {device}")
    return place
