"""Makes `torch.compile` run eagerly where it would need Triton's compiler internals, or a GPU that is not there."""

from __future__ import annotations

import functools
import sys
from types import FunctionType
from typing import Any

import torch


@functools.cache
def _announce() -> None:
    print("tilec: torch.compile runs eagerly, without Inductor", file=sys.stderr)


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


def install(emulating_cuda: bool) -> None:
    original = torch.compile

    @functools.wraps(original)
    def compile(model: Any = None, **options: Any) -> Any:
        if model is None:
            return functools.partial(compile, **options)
        if options.get("disable"):
            return model
        if options.get("backend", "inductor") in ("inductor", None):
            return _eagerly(model)
        if not emulating_cuda:
            return original(model, **options)
        if not _is_pytorchs(model):
            return _eagerly(model)
        from tilec.torch_support.emulation.calls import call_suspended

        return functools.partial(call_suspended, original(model, **options))

    torch.compile = compile
