"""The library's members by path, and the `_semantic` that users' builtins get."""

from __future__ import annotations

import builtins
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def library_member(path: str) -> Any:
    if path.startswith("builtins."):
        return getattr(builtins, path.removeprefix("builtins."))
    member = sys.modules["tilec" if path.startswith("simt.") else __name__.rpartition(".")[0]]
    for name in filter(None, path.split(".")):
        member = getattr(member, name)
    return member


class _Semantic:
    """What a user's `@builtin` gets as `_semantic`. Its methods are the library's functions."""

    def __getattr__(self, name: str) -> Any:
        return library_member(name)


def call_with_semantic(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls a function, and gives it `_semantic` if it has such a parameter."""
    code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
    parameters = () if code is None else code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    extra = {name: _Semantic() for name in ("_semantic", "_generator", "_builder") if name in parameters}
    return function(*args, **{**extra, **kwargs})
