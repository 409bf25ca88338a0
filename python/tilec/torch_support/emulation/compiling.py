"""`torch.compile` on the emulated GPU. It runs eagerly, unless Inductor is asked for Triton kernels on the CPU."""

from __future__ import annotations

import functools
import os
import sys
from types import FunctionType
from typing import Any

import torch

from tilec.torch_support.emulation.calls import call_suspended


@functools.cache
def _announce() -> None:
    remedy = 'options={"cpu_backend": "triton"} runs Inductor\'s kernels'
    print(f"tilec: with no GPU, torch.compile runs eagerly; {remedy}", file=sys.stderr)


def _eagerly(model: Any) -> Any:
    if isinstance(model, torch.nn.Module):
        _announce()
        # The same wrapper as for a compiled module, so `_orig_mod` and the names in a checkpoint are as usual.
        return torch.compiler.disable(model)
    if not isinstance(model, FunctionType):  # Such as a class, which has to stay one.
        _announce()
        return model

    @functools.wraps(model)
    def call(*args: Any, **kwargs: Any) -> Any:
        _announce()
        return model(*args, **kwargs)

    return call


def _is_pytorchs(model: Any) -> bool:
    """Operators such as `torch.cond` and `flex_attention` work only by having Dynamo trace a function of their own."""
    return not isinstance(model, torch.nn.Module) and (getattr(model, "__module__", None) or "").startswith("torch.")


def _asks_for_triton(options: dict[str, Any]) -> bool:
    config = sys.modules.get("torch._inductor.config")
    usual = config.cpu_backend if config is not None else os.environ.get("TORCHINDUCTOR_CPU_BACKEND")
    return bool((options.get("options") or {}).get("cpu_backend", usual) == "triton")


def _on_the_cpu(compiled: Any) -> Any:
    """Dynamo and Inductor see tensors where they really are."""
    if isinstance(compiled, torch.nn.Module):
        compiled.forward = _on_the_cpu(compiled.forward)
        return compiled
    return functools.wraps(compiled)(lambda *args, **kwargs: call_suspended(compiled, *args, **kwargs))


def install() -> None:
    original = torch.compile

    @functools.wraps(original)
    def compile(model: Any = None, **options: Any) -> Any:
        if model is None:
            return functools.partial(compile, **options)
        if options.get("disable"):
            return model
        is_inductor = options.get("backend", "inductor") in ("inductor", None)
        is_traced = _asks_for_triton(options) if is_inductor else _is_pytorchs(model)
        return _on_the_cpu(original(model, **options)) if is_traced else _eagerly(model)

    torch.compile = compile
