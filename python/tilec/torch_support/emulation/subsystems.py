"""Keeps the parts of PyTorch that would reach for the driver, or compile for a GPU, on the CPU."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorConverter, FakeTensorMode

from tilec.torch_support.emulation import streams
from tilec.torch_support.emulation.calls import Function, call_suspended, is_active, suspended
from tilec.torch_support.emulation.placement import HOST, bearer, place_named, place_of_storage, put_storage


def _replace_inductor_helpers() -> None:
    """Kernels that Inductor once generated are kept as source, with wrappers that use these."""
    torch._C._cuda_getCurrentRawStream = lambda index: streams.current_stream(index).cuda_stream
    torch._C._dynamo.guards._empty_strided_cuda = lambda size, stride, dtype: torch.empty_strided(
        size, stride, dtype=dtype, device="cuda"
    )


def _saved_location(storage: Any) -> str | None:
    place = place_of_storage(storage)
    return None if place == HOST else f"cuda:{place}"


def _restore_location(storage: Any, location: str) -> Any:
    if not location.startswith("cuda"):
        return None
    put_storage(getattr(storage, "_untyped_storage", storage), place_named(location))
    return storage


def _use_gloo_for_nccl() -> None:
    init_process_group = torch.distributed.init_process_group

    @functools.wraps(init_process_group)
    def init_on_cpu(backend: Any = None, *args: Any, device_id: Any = None, **kwargs: Any) -> Any:
        return init_process_group("gloo" if backend is None or "nccl" in backend.lower() else backend, *args, **kwargs)

    torch.distributed.init_process_group = init_on_cpu


def _profile_only_the_cpu() -> None:
    initialize = torch.autograd.profiler.profile.__init__

    @functools.wraps(initialize)
    def initialize_for_cpu(*args: Any, **kwargs: Any) -> None:
        if kwargs.pop("use_cuda", False) or kwargs.get("use_device") == "cuda":
            kwargs |= {"use_device": None, "use_cpu": True}
        initialize(*args, **kwargs)

    torch.autograd.profiler.profile.__init__ = initialize_for_cpu


def _as_pytorchs_own(function: Function) -> Function:
    return lambda *args, **kwargs: call_suspended(function, *args, **kwargs)


def _trace_on_the_cpu() -> None:
    """Fake tensors have no memory, so they can truly be on "cuda". Graphs that will be run are traced on the CPU."""
    make_fake = FakeTensorConverter.from_real_tensor

    def from_real_tensor(converter: Any, mode: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        # Autograd asks the driver for the stream of any tensor that claims to be on a GPU.
        place = place_of_storage(bearer(tensor)) if is_active() and not tensor.requires_grad else HOST
        with suspended():
            fake = make_fake(converter, mode, tensor, *args, **kwargs)
        if place != HOST:
            fake.fake_device = torch.device("cuda", place)
        return fake

    FakeTensorConverter.from_real_tensor = from_real_tensor
    FakeTensorMode.avoid_device_init = True
    torch._subclasses.fake_tensor.init_gpu_context = lambda device: None
    torch.export.export = suspended()(torch.export.export)
    for scripted in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        scripted.__call__ = _as_pytorchs_own(scripted.__call__)


def install() -> None:
    _replace_inductor_helpers()
    _profile_only_the_cpu()
    _trace_on_the_cpu()
    torch.backends.cudnn.is_acceptable = lambda tensor: False
    torch.serialization.register_package(0, _saved_location, _restore_location)
    if torch.distributed.is_available():
        _use_gloo_for_nccl()
