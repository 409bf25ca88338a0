"""The Python half of the compiler's Python host (python/binding/python_host.cpp).

An answer that may be missing is a tuple of one item or of none.
"""

from __future__ import annotations

import _operator
import builtins
import contextlib
import sys

from . import _aggregates, _types, _values
from ._semantic import call_with_semantic
from ._semantic import library_member as library_member
from ._values import constexpr

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_FUNCTION = type(lambda: None)
_FIXED_MODULES = ("tilec", "triton", "torch", "math", "enum")
_LIBRARY_MODULES = ("tilec.language", "triton.language")


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def _describe_type(value: Any) -> tuple[Any, ...]:
    shape = tuple(map(int, value.shape)) if value.is_block() else ()
    value, indirections = value.scalar, 0
    is_const = bool(value.is_const())
    while value.is_ptr():
        value, indirections = value.element_ty.scalar, indirections + 1
    return "type", value.name, indirections, is_const, shape


def _library_path(value: Any) -> str | None:
    """Where the library has a function or a class. Those of an installed Triton stand for their namesakes."""
    if isinstance(path := getattr(value, "__dict__", {}).get("__tilec_builtin__"), str):
        return path
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not isinstance(module, str) or not isinstance(name, str):
        return None
    if module == "builtins":
        return f"builtins.{name}" if getattr(builtins, name, None) is value else None
    if not module.startswith("triton.language."):
        return None
    return f"extra.libdevice.{name}" if module.endswith("libdevice") else name


def describe(value: Any) -> tuple[Any, ...]:
    """What an object is to the compiler: a tag, and then what that kind of value is made of."""
    cls = type(value)
    is_ours = cls.__module__.startswith(_LIBRARY_MODULES)
    if is_ours and hasattr(cls, "is_ptr"):
        return _describe_type(value)
    if isinstance(value, constexpr) or (is_ours and cls.__name__ == "constexpr"):
        # A plain function keeps its wrapper, which says that it expects wrapped arguments.
        is_plain = isinstance(value.value, _FUNCTION) and _library_path(value.value) is None
        return ("foreign",) if is_plain else ("wrapped", value.value)
    if isinstance(value, _values._RunTimeValue):
        return "handle", value.handle
    if callable(value) and (path := _library_path(value)) is not None:
        return "member", path
    if isinstance(value, type):
        if (fields := getattr(value, "__tilec_fields__", None)) is not None:
            return "class", fields, fields.values()
        return ("class", getattr(value, "_fields", ()), ()) if _is_named_tuple(value) else ("foreign",)
    if hasattr(cls, "__tilec_fields__"):
        return "instance", [getattr(value, name) for name in cls.__tilec_fields__]
    if isinstance(value, (tuple, list)):
        return "instance" if _is_named_tuple(cls) else "same", tuple(value)
    if cls is slice:
        return "slice", value.start, value.stop, value.step
    if cls.__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        return "same", value.item()
    return ("foreign",)


def is_fixed(owner: Any) -> bool:
    """Whether an object's attributes are the library's own, and never change."""
    module = owner.__name__ if isinstance(owner, type(sys)) else type(owner).__module__
    return isinstance(owner, (int, float, str)) or module.partition(".")[0] in _FIXED_MODULES


def reads_of(function: Any) -> list[tuple[Any, Any, Any]]:
    """The globals, closure variables and attributes of those that a user's function, and those that it calls, name.

    Each comes as its owner (a dict, a cell or an object), its name and its value.
    """
    reads, pending = [], [function]
    for each in pending:
        each = getattr(each, "value", each) if isinstance(each, constexpr) else each
        each = getattr(each, "fn", None) or getattr(each, "__func__", each)
        if not isinstance(each, _FUNCTION) or (each.__module__ or "").partition(".")[0] in _FIXED_MODULES:
            continue
        for owner, name, value in _named_in(each, each.__code__):
            if not callable(value) or isinstance(value, (type, constexpr)):
                reads.append((owner, name, value))
            elif not any(value is other for other in pending):
                pending.append(value)
    return reads


def _named_in(function: Any, code: Any) -> Iterator[tuple[Any, Any, Any]]:
    import dis

    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    latest: list[Any] = []
    for step in dis.get_instructions(code):
        name, owners, latest = step.argval, latest, []
        if step.opname == "LOAD_GLOBAL" and name in function.__globals__:
            latest = [function.__globals__, name, function.__globals__[name]]
        elif step.opname == "LOAD_DEREF" and name in cells:
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                latest = [cells[name], name, cells[name].cell_contents]
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and owners and not is_fixed(owners[2]):
            latest = [owners[2], name, getattr(owners[2], name, None)]
        elif isinstance(name, type(code)):
            yield from _named_in(function, name)
        if latest:
            yield latest[0], latest[1], latest[2]


def make_type(name: str, indirections: int, is_const: bool, shape: tuple[int, ...]) -> _types.dtype:
    result: _types.dtype = getattr(_types, _types.dtype(name).codegen_name())
    for level in range(1, indirections + 1):
        result = _types.pointer_type(result, const=is_const and level == indirections)
    return _types.block_type(result, shape) if shape else result


def make_instance(owner: Any, fields: list[str], items: tuple[Any, ...]) -> Any:
    if owner is dict:
        return dict(zip(fields, items, strict=True))
    if hasattr(owner, "__tilec_fields__"):
        return _aggregates.from_fields(owner, dict(zip(fields, items, strict=True)))
    return owner(items) if owner is _types.tuple_type else owner(*items)


make_tensor = _values.tensor
make_descriptor = _values.tensor_descriptor


def _own_member(cls: type, name: str) -> tuple[Any, ...]:
    """What the user's classes define, leaving out the parts of `tuple` and `object`."""
    if name == "__init__":
        initialize = getattr(cls, "__tilec_init__", _aggregates._assign_fields)
        return () if initialize is _aggregates._assign_fields else (initialize,)
    return next(
        ((vars(base)[name],) for base in cls.__mro__ if base.__module__ != "builtins" and name in vars(base)), ()
    )


def class_member(cls: type, name: str) -> tuple[Any, ...]:
    found = _own_member(cls, name)
    return (getattr(cls, name),) if found and isinstance(found[0], (staticmethod, classmethod)) else found


def is_method(cls: type, name: str) -> tuple[Any, ...]:
    found = _own_member(cls, name)
    is_bound = found and callable(found[0]) and not isinstance(found[0], (staticmethod, type, constexpr))
    return (True,) if is_bound else ()


def field_default(cls: Any, name: str) -> tuple[Any, ...]:
    if _is_named_tuple(cls):
        return (cls._field_defaults[name],) if name in cls._field_defaults else ()
    return _own_member(cls, name)


def parameter_default(function: Any, name: str) -> tuple[Any, ...]:
    code = function.__code__
    positional = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    defaults.update(function.__kwdefaults__ or {})
    return (defaults[name],) if name in defaults else ()


def apply(name: str, operands: tuple[Any, ...]) -> Any:
    function = getattr(_operator, f"{name}_" if name in ("and", "or") else name, None) or getattr(builtins, name)
    return function(*operands)


def _wrap(value: Any) -> Any:
    if type(value) is tuple:
        return _values.tuple(map(_wrap, value))
    return constexpr(value) if isinstance(value, (int, float, str)) else value


def call(reenter: Any, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs Python for a kernel. `reenter` serves the library's functions meanwhile."""
    if isinstance(callee, constexpr) or hasattr(callee, "__triton_builtin__") or hasattr(callee, "__tilec_fields__"):
        args = tuple(map(_wrap, args))
        kwargs = {name: _wrap(value) for name, value in kwargs.items()}
    outer = getattr(_values._compilation, "reenter", None)
    _values._compilation.reenter = reenter
    try:
        return call_with_semantic(callee, args, kwargs)
    finally:
        _values._compilation.reenter = outer
