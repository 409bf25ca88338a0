"""Adapts `torch.compile` where it reaches past Triton's interface. Each change is made when its module is imported."""

from __future__ import annotations

import functools
import importlib
import sys

from tilec.torch_support.import_hook import after_import

_CHANGES = (
    ("torch._inductor.runtime.triton_heuristics", "compiling.adapt_tuner", "kernels are compiled for any launch"),
    ("torch._inductor.async_compile", "compiling.adapt_pool", "kernels are compiled one at a time"),
    ("torch._higher_order_ops.triton_kernel_wrap", "user_kernels.adapt_writes", "kernels' tensors are copied"),
    ("torch._inductor.codegen.wrapper", "user_kernels.adapt_imports", "kernels must name functions through `tl`"),
)
"""The module, the function that changes it, and what follows if it says that it found nothing to change."""


def _change(name: str, adapter: str, loss: str) -> None:
    part, _, function = adapter.partition(".")
    if not getattr(importlib.import_module(f"{__name__}.{part}"), function)(sys.modules[name]):
        print(f"tilec: {name} is not as expected, so under torch.compile {loss}", file=sys.stderr)


def install() -> None:
    for name, adapter, loss in _CHANGES:
        after_import(name, functools.partial(_change, name, adapter, loss))
