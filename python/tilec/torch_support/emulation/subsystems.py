"""Keeps the parts of PyTorch that would reach for the driver, or compile for a GPU, on the CPU."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorConverter

from tilec.torch_support.emulation import streams
from tilec.torch_support.emulation.calls import Function, call_suspended, is_active, suspended
from tilec.torch_support.emulation.placement import HOST, bearer, place_named, place_of_storage, put_storage, settle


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
    """Autograd asks the driver for the stream of any tensor that claims to be on a GPU, even a fake one."""
    make_fake, true_device = FakeTensorConverter.from_real_tensor, FakeTensor.device.fget

    def from_real_tensor(converter: Any, mode: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        with suspended():
            fake = make_fake(converter, mode, tensor, *args, **kwargs)
            settle(fake, place_of_storage(bearer(tensor)))
        return fake

    def device(fake: Any) -> Any:
        """As with real tensors, the program sees "cuda" and PyTorch's own functions do not."""
        place = place_of_storage(bearer(fake)) if is_active() else HOST
        return true_device(fake) if place == HOST else torch.device("cuda", place)

    FakeTensorConverter.from_real_tensor = from_real_tensor
    FakeTensor.device = property(device)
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
