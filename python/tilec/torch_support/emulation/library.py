"""Sends emulated tensors to the Python kernels that programs register for "cuda" with `torch.library`.

The dispatcher sees only CPU tensors. So such a kernel is also registered for the CPU, behind a switch that passes
true CPU tensors on to whatever handled them before.
"""

from __future__ import annotations

import functools
import warnings
from typing import Any

import torch

from tilec.torch_support.emulation.calls import Function, call_suspended, is_active, resumed
from tilec.torch_support.emulation.placement import HOST, settle_all, state, tensors_in

_KEYS_FOR_ANY_DEVICE = ("", "CompositeExplicitAutograd", "CompositeImplicitAutograd", "Autograd")

_switched: set[str] = set()
"""The operators that have had a kernel for "cuda" registered."""


def _is_programs(kernel: Function) -> bool:
    """PyTorch's own kernels should see the CPU, except the one that stands for a function given to `custom_op`."""
    module = getattr(kernel, "__module__", None) or ""
    return not module.startswith("torch.") or module == "torch._library.custom_ops"


def _in_emulation(kernel: Function) -> Function:
    @functools.wraps(kernel)
    def call(*args: Any, **kwargs: Any) -> Any:
        settle_all((*args, *kwargs.values()), state.running_on)
        if state.running_on != HOST and kwargs.get("device") == torch.device("cpu"):
            kwargs["device"] = torch.device("cuda", state.running_on)  # What the program asked for.
        with resumed():
            return kernel(*args, **kwargs)

    return call


def _as_tensor(number: Any, args: Any) -> Any:
    """A tensor that promotes with the one in `args` as `number` does."""
    other = next(tensors_in(args), number)
    promoted = torch.result_type(other, number)
    exact = torch.tensor(number, dtype=torch.float64 if isinstance(number, float) else None)
    return exact if torch.result_type(other, exact) == promoted else exact.to(promoted)


def _current_cpu_kernel(name: str) -> Function | None:
    try:
        kernel = torch.library.get_kernel(name, "CPU")
    except RuntimeError:
        return None
    takes_tensor = [str(parameter.type) == "Tensor" for parameter in kernel.op_handle.schema().arguments]

    def call(keyset: Any, *args: Any, **kwargs: Any) -> Any:
        # The 2 of `x + 2` is a tensor in C++ and comes to Python as a number, which `call_boxed` does not take back.
        converted = [
            _as_tensor(value, args) if is_tensor and isinstance(value, (int, float, complex)) else value
            for value, is_tensor in zip(args, takes_tensor, strict=False)
        ]
        return kernel.call_boxed(keyset, *converted, **kwargs)

    return call


def _add_switch(library: Any, name: str, kernel: Function, for_gpu: bool, with_keyset: bool) -> None:
    otherwise = _current_cpu_kernel(name)

    def switch(keyset: Any, *args: Any, **kwargs: Any) -> Any:
        if (state.running_on != HOST) == for_gpu:
            return kernel(keyset, *args, **kwargs) if with_keyset else kernel(*args, **kwargs)
        if otherwise is None:
            backend = "CPU" if for_gpu else "CUDA"
            raise NotImplementedError(f"Could not run '{name}' with arguments from the '{backend}' backend.")
        return otherwise(keyset, *args, **kwargs)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch warns of replacing a kernel.
        library.m.impl(name, "CPU", switch, True)
    _switched.add(name)


def _qualified_name(library: Any, operator: Any) -> str:
    name: str = operator if isinstance(operator, str) else operator.name()
    return name if "::" in name else f"{library.ns}::{name}"


def _cover_redispatch() -> None:
    """Kernels call `redispatch` to reach PyTorch's own, and function modes do not see it."""
    original = torch._ops.OpOverload.redispatch

    @functools.wraps(original)
    def redispatch(*args: Any, **kwargs: Any) -> Any:
        return call_suspended(original, *args, **kwargs) if is_active() else original(*args, **kwargs)

    torch._ops.OpOverload.redispatch = redispatch


def install() -> None:
    _cover_redispatch()
    register = torch.library.Library.impl

    @functools.wraps(register)
    def impl(library: Any, op_name: Any, fn: Function, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or library.dispatch_key
        if not callable(fn) or not _is_programs(fn) or key not in ("CPU", "CUDA", *_KEYS_FOR_ANY_DEVICE):
            register(library, op_name, fn, dispatch_key, **options)
            return
        name, kernel = _qualified_name(library, op_name), _in_emulation(fn)
        if key != "CPU" or name not in _switched:
            register(library, op_name, kernel, dispatch_key, **options)
        if key == "CUDA" or (key == "CPU" and name in _switched):
            _add_switch(library, name, kernel, key == "CUDA", options.get("with_keyset", False))

    torch.library.Library.impl = impl
