"""Triton's registry of back ends. PyTorch looks here; tilec has the one."""

from types import SimpleNamespace
from typing import Any


def __getattr__(name: str) -> Any:
    if name != "backends":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tilec.backends.compiler import BaseBackend
    from tilec.driver import Driver

    return {"nvidia": SimpleNamespace(compiler=BaseBackend, driver=Driver)}
