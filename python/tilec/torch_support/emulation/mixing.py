"""Refuses an operator or a launch on tensors of different emulated devices, as PyTorch refuses it on real ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from tilec.kernels.host import device_checks
from tilec.memory.kinds import is_instance
from tilec.torch_support.emulation.placement import HOST, bearer, settle, state, tensors_in

_ANY_DEVICES = frozenset(
    """copy_ module_load set_ __set__ is_set_to is_same_size result_type expand_as view_as reshape_as resize_as_
    resize_as tensor as_tensor asarray new_tensor tensor_split atleast_1d atleast_2d atleast_3d broadcast_tensors
    _has_compatible_shallow_copy_type _pack_padded_sequence _pad_packed_sequence ctc_loss lstm gru rnn_tanh rnn_relu
    __deepcopy__ __setstate__ sparse_coo_tensor nested_tensor _shallow_copy_from""".split()  # noqa: SIM905
)
_INDEXING = frozenset({"__getitem__", "__setitem__", "index", "index_put", "index_put_"})


def _is_pytorchs(func: Callable[..., Any]) -> bool:
    """A program's own operators take what they like."""
    if isinstance(func, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return str(func).startswith("aten.")
    module = getattr(func, "__module__", None) or "torch"
    return module.partition(".")[0] == "torch" and not module.startswith(("torch.distributed", "torch.autograd"))


def _places_that_count(values: Any, cpu_counts: bool = True) -> set[int]:
    """A CPU tensor with no dimensions stands for a number, and one with no elements may be a placeholder."""
    places = set()
    for tensor in tensors_in(values):
        if (place := settle(tensor)) != HOST or (
            cpu_counts and tensor.is_cpu and tensor.dim() and tensor.shape != (0,)
        ):
            places.add(place)
    return places


def check_one_device(func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """For a call in which the tensors are not all in one place."""
    name = getattr(func, "__name__", "").partition(".")[0]
    if name in _ANY_DEVICES or name.startswith(("_foreach_", "_fused_")) or not _is_pytorchs(func):
        return
    if name in _INDEXING:
        # Indices may be on the CPU, and what is assigned to a slice is copied from anywhere.
        places = {settle(args[0])} | _places_that_count(args[1:2], cpu_counts=False)
        if name != "__getitem__" and any(each.dim() for each in tensors_in(args[1:2])):
            places |= _places_that_count(args[2:])
    else:
        places = _places_that_count((*args, *kwargs.values()))
    if len(places) > 1:
        first, second = ("cpu" if place == HOST else f"cuda:{place}" for place in sorted(places, reverse=True)[:2])
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but found at least two devices, {first} and {second}!"
        )


def _mixed_places(names: list[str], tensors: list[Any]) -> str | None:
    """A launch on tensors of an emulated GPU stands for one on a real GPU, which cannot reach other memory."""
    places = {}
    for name, tensor in zip(names, tensors, strict=True):
        owner = tensor if isinstance(tensor, torch.Tensor) else getattr(tensor, "base", None)
        if isinstance(owner, torch.Tensor):
            storage = bearer(owner)
            if not hasattr(storage, "_tilec_pinned") and getattr(storage, "nbytes", int)():
                places[getattr(storage, "_tilec_place", state.running_on)] = name
        elif is_instance(tensor, "numpy", "ndarray"):
            places[HOST] = name
    if len(places) < 2:
        return None
    other, gpu = min(places), max(places)
    where = "in CPU memory" if other == HOST else f"a tensor on cuda:{other}"
    return f"argument `{places[other]}` is {where}, and `{places[gpu]}` is on cuda:{gpu}, which a GPU would refuse"


def install() -> None:
    device_checks.append(_mixed_places)
