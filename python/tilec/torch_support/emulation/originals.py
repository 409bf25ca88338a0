"""Sees through the wrappers that a program puts in place of PyTorch's functions.

PyTorch tells a function mode what was called by looking the name up again. So once a wrapper has called the function
that it replaced, the mode is handed the wrapper, and calling that would run it a second time.
"""

from __future__ import annotations

import inspect
import types
from typing import Any

import torch

_OWNERS = (torch.Tensor, torch.nn.functional, torch.nn.init, torch.functional, torch.autograd)
"""Where PyTorch looks names up. A program can change these, unlike the table of `torch`'s native functions."""

_NEVER_WRAPPERS = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.MethodWrapperType,
    torch._ops.OperatorBase,
    torch._ops.OpOverloadPacket,
)

_members: dict[tuple[Any, str], Any] = {}
_identities: set[int] = set()


def install() -> None:
    _members.update({(owner, name): inspect.getattr_static(owner, name) for owner in _OWNERS for name in dir(owner)})
    _identities.update(map(id, _members.values()))


def _announces_itself() -> bool:
    """Whether the call came from the program's own use of `torch.overrides`, so that its body has yet to run."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "__torch_function__":
        frame = frame.f_back
    dispatcher = frame and frame.f_back
    if dispatcher is None or dispatcher.f_code is not torch.overrides.handle_torch_function.__code__:
        return False
    module = dispatcher.f_back.f_globals.get("__name__", "") if dispatcher.f_back else ""
    return module == "torch.overrides" or module.partition(".")[0] != "torch"


def function_called(func: Any) -> Any:
    """The function that was really called, when a mode is told that `func` was."""
    if isinstance(func, _NEVER_WRAPPERS) or id(func) in _identities:
        return func
    places = [(owner, name) for owner in _OWNERS for name, value in list(vars(owner).items()) if value is func]
    replaced = {_members[place] for place in places if place in _members}
    return replaced.pop() if len(replaced) == 1 and not _announces_itself() else func
