"""Triton's registry of back ends, where PyTorch and vLLM look."""

from types import SimpleNamespace
from typing import Any


def __getattr__(name: str) -> Any:
    if name not in ("backends", "BaseBackend"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tilec.backends.compiler import BaseBackend
    from tilec.devices import get_device
    from tilec.driver import Driver

    names = ["nvidia"] if get_device() == "cuda" else ["nvidia", "cpu"]
    backends = dict.fromkeys(names, SimpleNamespace(compiler=BaseBackend, driver=Driver))
    return backends if name == "backends" else BaseBackend
